#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "python/core/launch_arguments.h"
#include "python/core/python_call.h"
#include "python/module/kernels.h"

/// What the classes `TaskBuilder` and `NodeBuilder` share, as in `BasicBuilder`.
namespace tideline::python {

/// Gives the builder its work, and returns a `TaskHandle` or a `Node`.
template <class Builder, class Work>
auto submit(const Building<Builder>& self, const Work& work) {
  auto handle =
      self.session->unlocked([&](Runtime&) { return detail::Internals::add(self.builder, work); });
  if constexpr (std::is_same_v<Builder, TaskBuilder>) {
    return TaskHandle{self.session, std::move(handle)};
  } else {
    return handle;
  }
}

template <class Builder>
auto submit_call(const Building<Builder>& self, nb::handle function, const nb::args& arguments,
                 PythonCall::Options options) {
  options.runs_once = std::is_same_v<Builder, TaskBuilder>;
  std::vector<detail::Argument> declared;
  PythonCall call(function, arguments, std::move(options), declared);
  return submit(self, detail::ClosureWork{call.type(), &call, declared});
}

template <class Builder>
auto submit_launch(const Building<Builder>& self, const TypedKernel& kernel, nb::handle shape,
                   const nb::args& arguments) {
  const LaunchArguments list(kernel, arguments);
  if (const Range* range = nullptr;
      nb::try_cast(shape, range, /*convert=*/false) && range != nullptr) {
    return submit(self, detail::LaunchWork{kernel.kernel, Grid(), list.span(), range, true,
                                           detail::Internals::view(*range).get()});
  }
  if (!nb::isinstance<ParamGrid>(shape))
    refuse("a launch needs a Range or a Grid after its kernel, but got " + a_type_of(shape));
  const auto& grid = nb::cast<const ParamGrid&>(shape);
  const std::optional<Dim3> groups = constant_of(grid.groups);
  return submit(self,
                detail::LaunchWork{kernel.kernel,
                                   Grid{groups.value_or(Dim3()), grid.group_size, grid.local_bytes},
                                   list.span(), groups ? nullptr : &grid.groups});
}

inline std::vector<DeviceContext*> contexts_of(const std::vector<Device>& devices,
                                               const Session& owner) {
  std::vector<DeviceContext*> contexts;
  contexts.reserve(devices.size());
  for (const Device& device : devices) contexts.push_back(&device.context_in(owner));
  return contexts;
}

/// Defines a method that calls `set(builder, arguments...)`, and returns the builder.
template <class... Arguments, class Builder, class Set, class... Extra>
void define_option(nb::class_<Building<Builder>>& type, const char* name, Set set,
                   const Extra&... extra) {
  type.def(
      name,
      [set](Building<Builder>& self, Arguments... arguments) -> Building<Builder>& {
        set(self.builder, arguments...);
        return self;
      },
      nb::rv_policy::reference, extra...);
}

template <class Builder>
void define_placement(nb::class_<Building<Builder>>& type) {
  using Self = Building<Builder>&;
  type.def(
      "on",
      [](Self self, const Device& device) -> Self {
        self.builder.on(device.context_in(*self.session));
        return self;
      },
      nb::rv_policy::reference, "Runs the task on this device.");
  type.def(
      "on",
      [](Self self, const std::vector<Device>& devices) -> Self {
        self.builder.on(contexts_of(devices, *self.session));
        return self;
      },
      nb::rv_policy::reference, "Lets Tideline choose only among these devices.");
  define_option<>(
      type, "split", [](Builder& builder) { builder.split(); },
      "Cuts a launch along its last dimension into chunks, for the devices that help.");
  type.def(
      "split",
      [](Self self, const std::vector<Device>& devices) -> Self {
        self.builder.split(contexts_of(devices, *self.session));
        return self;
      },
      nb::rv_policy::reference, "The same, with a chunk for each of these devices.");
}

template <class Builder>
void define_options(nb::class_<Building<Builder>>& type) {
  define_placement(type);
  define_option<int>(
      type, "priority", [](Builder& builder, int rank) { builder.priority(rank); }, "rank"_a,
      "Among ready tasks that no device has yet, the highest goes first. The default is 0.");
  define_option<double>(
      type, "cost",
      [](Builder& builder, double time) { builder.cost(std::chrono::duration<double>(time)); },
      "seconds"_a, "Estimates how long the task runs, to guide its placement.");
  define_option<const ArrayAccess&>(
      type, "uses", [](Builder& builder, const ArrayAccess& used) { builder.uses(used.access); },
      "access"_a, "Declares an access to data that is not among the task's arguments.");
  define_option<const ArrayAccess&>(
      type, "delegates",
      [](Builder& builder, const ArrayAccess& used) { builder.delegates(used.access); }, "access"_a,
      "Orders the task by data that only its children use, and brings none of it.");
  define_option<const Array&>(
      type, "when", [](Builder& builder, const Array& flag) { builder.when(flag.bytes()); },
      "flag"_a, "Carries out the task only if any byte of `flag` is not 0 at its turn.");
  define_option<const Array&>(
      type, "unless", [](Builder& builder, const Array& flag) { builder.unless(flag.bytes()); },
      "flag"_a, "Carries out the task only if every byte of `flag` is 0 at its turn.");
  define_option<>(
      type, "always", [](Builder& builder) { builder.always(); },
      "Runs the task even if a predecessor failed or was cancelled.");
  define_option<>(
      type, "capturable", [](Builder& builder) { builder.capturable(); },
      "Promises that the `native` function enqueues the same work for the same arguments.");
}

template <class Builder>
void define_work(nb::class_<Building<Builder>>& type) {
  using Self = const Building<Builder>&;
  const auto signature = [](const std::string& head) {
    return "def " + head + ", /, *arguments: object) -> " +
           (std::is_same_v<Builder, TaskBuilder> ? "Task" : "Node");
  };
  type.def("launch", submit_launch<Builder>,
           nb::sig(signature("launch(self, kernel: Kernel, shape: Range | Grid").c_str()),
           "Launches a kernel. An argument is an access, a buffer, `local` memory, a NumPy scalar, "
           "or a Python number, which takes its parameter's type.")
      .def(
          "call",
          [](Self self, nb::handle function, const nb::args& arguments) {
            return submit_call(self, function, arguments, {});
          },
          nb::sig(signature("call(self, function: collections.abc.Callable[..., object]").c_str()),
          "Calls `function(*arguments)` on a `cpu` or `sim` device. It gets a NumPy array for each "
          "access, which is valid during the call.")
      .def(
          "native",
          [](Self self, nb::handle function, const nb::args& arguments) {
            return submit_call(self, function, arguments, {.is_native = true});
          },
          nb::sig(
              signature("native(self, function: collections.abc.Callable[..., object]").c_str()),
          "Calls `function(context, *arguments)`, which must only enqueue work in the context's "
          "stream. On a GPU it gets a `DeviceView` for each access.")
      .def(
          "copy",
          [](Self self, const Array& from, const Array& to) {
            if (&from.type() != &to.type())
              refuse("cannot copy " + from.type().name + " to " + to.type().name);
            return submit(self, detail::CopyWork{from.view(), to.view()});
          },
          "source"_a, "target"_a, "Copies a view to another of the same type and size.")
      .def(
          "fill",
          [](Self self, const Array& view, const Value& value) {
            const Scalar element = Scalar::of(value, view.type(), "the buffer");
            return submit(self, detail::FillWork{view.view(), element.bytes()});
          },
          "view"_a, "value"_a, "Sets every element of `view` to `value`.");
}

}  // namespace tideline::python
