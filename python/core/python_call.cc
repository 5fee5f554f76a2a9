#include "python/core/python_call.h"

#include <optional>
#include <utility>

#include "python/core/array.h"
#include "python/core/errors.h"
#include "python/core/memory.h"
#include "python/core/parameter.h"

namespace tideline::python {
namespace {

/// What `kClosureType` needs to know of a closure.
template <bool kNative>
struct PythonClosure : PythonCall {
  static constexpr bool kIsNative = kNative;
  static constexpr bool kIsStateful = false;

  explicit PythonClosure(PythonCall&& call) : PythonCall(std::move(call)) {}

  std::nullptr_t function = nullptr;  // Only a stateful closure has its function copied.
};

dlpack::Place place_of_task(const NativeContext* context) {
  const DeviceSpec device = context != nullptr ? context->device() : DeviceSpec();
  const auto ordinal = static_cast<int>(device.ordinal);
  if (device.backend == Backend::kCuda) return {dlpack::kCuda, ordinal};
  if (device.backend == Backend::kLevelZero) return {dlpack::kOneApi, ordinal};
  return {dlpack::kCpu, 0};
}

NativeQueue queue_of(const NativeContext& context) {
  const Backend backend = context.device().backend;
  const void* const handle = backend == Backend::kCuda ? static_cast<void*>(context.cuda_stream())
                             : backend == Backend::kLevelZero ? context.level_zero_list()
                                                              : nullptr;
  return {context.device(), reinterpret_cast<std::uintptr_t>(handle)};
}

/// The frames of a traceback hold the task's arrays, whose memory may be gone when a debugger or a
/// test runner prints them. This keeps the lines, and drops the variables.
void clear_frames(nb::handle exception) {
  imported("traceback", "clear_frames")(exception.attr("__traceback__"));
}

/// The task of an `async def` would otherwise end well, having run none of it.
void refuse_coroutine(nb::handle value) {
  static const nb::handle kCoroutine = imported("types", "CoroutineType").release();
  if (!value.type().is(kCoroutine)) return;
  value.attr("close")();
  PyErr_SetString(PyExc_TypeError, "a task cannot run a coroutine: give it a plain function");
  throw nb::python_error();
}

/// The same for a function with a `yield`, if no future hands its generator on.
void refuse_generator(nb::handle value) {
  static const nb::handle kGenerator = imported("types", "GeneratorType").release();
  if (!value.type().is(kGenerator)) return;
  PyErr_SetString(PyExc_TypeError, "a task cannot run a generator: give it a plain function");
  throw nb::python_error();
}

}  // namespace

PythonCall::PythonCall(nb::handle function, const nb::tuple& arguments, Options options,
                       std::vector<detail::Argument>& declared)
    : options_(std::move(options)), function_(keep(nb::borrow(function))) {
  if (PyCallable_Check(function.ptr()) == 0) refuse("a task cannot call " + a_type_of(function));
  nb::list constants;
  if (options_.is_native) constants.append(nb::none());
  for (const nb::handle argument : arguments) {
    const std::size_t position = constants.size();
    if (nb::isinstance<ArrayAccess>(argument)) {
      const auto& [array, access] = nb::cast<const ArrayAccess&>(argument);
      declared.push_back(detail::closure_argument(access));
      const detail::View& view = access.view;
      const bool is_temporary =
          options_.runs_once &&
          (view.is_snapshot || access.division.kind == detail::Division::Kind::kReduction);
      operands_.push_back(
          {position, ViewOperand{array->layout(), access.mode == AccessMode::kRead,
                                 view.window != nullptr, is_temporary, detail::storage_of(view)}});
    } else if (nb::isinstance<GraphParameter>(argument)) {
      auto& parameter = nb::cast<GraphParameter&>(argument);
      declared.push_back({.param = &parameter.info()});
      operands_.push_back(
          {position, ParameterOperand{&parameter.type(), parameter.is_python_number()}});
    } else if (nb::isinstance<Array>(argument)) {
      refuse("say what the task does with a buffer: read(), write() or read_write()");
    } else {
      constants.append(argument);
      continue;
    }
    constants.append(nb::none());
  }
  constants_ = keep(std::move(constants));
}

const detail::ClosureType& PythonCall::type() const {
  return options_.is_native ? detail::kClosureType<PythonClosure<true>, PythonCall>
                            : detail::kClosureType<PythonClosure<false>, PythonCall>;
}

void PythonCall::operator()(const detail::Binding* bindings, NativeContext* context) {
  const Locked lock;
  std::optional<PythonException> raised;
  try {
    const TaskScope scope;
    call(bindings, context);
  } catch (const nb::python_error& error) {
    raised.emplace(error.value());
    clear_frames(error.value());
  }
  if (options_.runs_once) {
    // So whoever has seen the task end finds its objects released.
    function_.reset();
    constants_.reset();
    options_.result.reset();
    release_dropped();
  }
  if (raised) throw *raised;
}

void PythonCall::call(const detail::Binding* bindings, NativeContext* context) const {
  nb::list arguments = nb::steal<nb::list>(PySequence_List(constants_.get()));
  if (options_.is_native) arguments[0] = nb::cast(queue_of(*context));
  for (const Operand& operand : operands_)
    arguments[operand.position] = argument_for(operand, *bindings++, context);
  nb::object value = call_from_task(function_.get(), nb::tuple(arguments));
  if (!value.is_none()) refuse_coroutine(value);
  if (!options_.result) return refuse_generator(value);
  *options_.result = keep(std::move(value));
}

nb::object PythonCall::argument_for(const Operand& operand, const detail::Binding& binding,
                                    const NativeContext* context) {
  if (const auto* const parameter = std::get_if<ParameterOperand>(&operand.what)) {
    const nb::object value = Scalar(*parameter->type, binding.data).to_numpy();
    return parameter->is_python_number ? value.attr("item")() : value;
  }
  const auto& view = std::get<ViewOperand>(operand.what);
  const std::size_t element = view.layout.type->size;
  Memory memory{{binding.data,
                 place_of_task(context),
                 {view.layout, binding.pitch / element},
                 view.is_read_only},
                view.is_temporary ? detail::storage_in_task(binding.data) : view.storage.lock()};
  if (view.is_window) memory.tensor.elements.layout.shape.front() = binding.width / element;
  return memory.tensor.place.first == dlpack::kCpu ? to_numpy(std::move(memory))
                                                   : nb::cast(std::move(memory));
}

}  // namespace tideline::python
