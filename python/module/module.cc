#include "python/module/module.h"

#include <cmath>

#include <tideline/interruption.h>

namespace tideline::python {

nb::object record(const char* type,
                  std::initializer_list<std::pair<const char*, nb::object>> fields) {
  nb::dict keywords;
  for (const auto& [name, value] : fields) keywords[name] = value;
  return imported("tideline._records", type)(**keywords);
}

nb::object seconds(std::chrono::duration<double> time) { return nb::float_(time.count()); }

bool wait_for(const std::function<bool(Deadline)>& wait, std::optional<double> timeout) {
  if (timeout && std::isnan(*timeout)) refuse("a timeout cannot be NaN");
  const Deadline deadline =
      timeout ? deadline_after(std::chrono::duration<double>(*timeout)) : kNoDeadline;
  const Unlocked scope;
  return detail::wait_interruptibly(wait, deadline);
}

nb::object awaiter(const char* function, nb::handle argument) {
  return imported("tideline._asyncio", function)(argument).attr("__await__")();
}

nb::object device_or_none(const Ref<Session>& session, const DeviceContext* device) {
  if (device == nullptr) return nb::none();
  return nb::cast(Device{session, const_cast<DeviceContext*>(device)});
}

std::vector<Substitution> to_substitutions(const nb::args& bindings) {
  std::vector<Substitution> substitutions;
  substitutions.reserve(bindings.size());
  for (const nb::handle binding : bindings) {
    if (!nb::isinstance<Substitution>(binding))
      refuse("a run takes the results of bind(), but got " + a_type_of(binding));
    substitutions.push_back(nb::cast<const Substitution&>(binding));
  }
  return substitutions;
}

namespace {

void define_process(nb::module_& module) {
  nb::enum_<ErrorCode>(module, "ErrorCode", "The kind of an `Error`.")
      .value("kInvalidArgument", ErrorCode::kInvalidArgument)
      .value("kUnavailable", ErrorCode::kUnavailable)
      .value("kOutOfMemory", ErrorCode::kOutOfMemory)
      .value("kCompilation", ErrorCode::kCompilation)
      .value("kDevice", ErrorCode::kDevice)
      .value("kTaskFailed", ErrorCode::kTaskFailed)
      .value("kCancelled", ErrorCode::kCancelled)
      .value("kDeadlock", ErrorCode::kDeadlock);
  nb::enum_<LogLevel>(module, "LogLevel", "How much Tideline writes to standard error.")
      .value("kTrace", LogLevel::kTrace)
      .value("kDebug", LogLevel::kDebug)
      .value("kInfo", LogLevel::kInfo)
      .value("kWarning", LogLevel::kWarning)
      .value("kError", LogLevel::kError)
      .value("kOff", LogLevel::kOff);
  module.def("set_log_level", set_log_level, "level"_a, "Sets the lowest level that is logged.");
  module.attr("VERSION") = TIDELINE_VERSION;
}

}  // namespace
}  // namespace tideline::python

// NOLINTNEXTLINE(performance-unnecessary-value-param, readability-identifier-naming)
NB_MODULE(_core, module) {
  using namespace tideline::python;
  // Work that an exit abandons keeps its objects.
  nb::set_leak_warnings(false);
  attach_to_interpreter();
  translate_errors();
  for (const auto define :
       {define_process, define_devices, define_signals, define_kernels, define_buffers,
        define_accesses, define_tasks, define_graphs, define_traces, define_runtime})
    define(module);
  imported("atexit", "register")(nb::cpp_function(Session::close_all));
}
