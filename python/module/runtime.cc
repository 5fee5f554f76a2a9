#include <cstdint>

#include <tideline/cuda_interop.h>
#include <tideline/language_binding.h>

#include "python/core/exchange.h"
#include "python/core/source_line.h"
#include "python/module/kernels.h"

namespace tideline::python {
namespace {

using ArrayLike = As<"tideline._types.SupportsDLPack">;

SimOptions to_sim_options(nb::handle sim) {
  if (sim.is_none()) return {};
  return {.max_delay = to_duration<std::chrono::microseconds>(
              nb::cast<double>(sim.attr("max_delay")), "max_delay"),
          .seed = nb::cast<std::uint64_t>(sim.attr("seed")),
          .peer_access = nb::cast<bool>(sim.attr("peer_access")),
          .check = nb::cast<bool>(sim.attr("check"))};
}

void open_session(Session* self, std::string devices, std::size_t threads, std::size_t memory_limit,
                  std::size_t max_pending, double stall_warning, bool synchronous,
                  bool check_bounds, bool learn, const As<"tideline._records.SimOptions">& sim) {
  new (self) Session(
      {.devices = std::move(devices),
       .threads = threads,
       .memory_limit = memory_limit,
       .sim = to_sim_options(sim),
       .max_pending = max_pending,
       .stall_warning = to_duration<std::chrono::milliseconds>(stall_warning, "stall_warning"),
       .synchronous = synchronous,
       .check_bounds = check_bounds,
       .learn = learn});
}

Array new_buffer(const Ref<Session>& session, nb::handle shape, nb::handle dtype,
                 bool is_uninitialized) {
  return Array::create(session, ElementType::of(dtype), to_shape(shape),
                       [&](Runtime& runtime, std::size_t bytes) {
                         return is_uninitialized ? runtime.buffer<std::byte>(bytes, uninitialized)
                                                 : runtime.buffer<std::byte>(bytes);
                       });
}

Array buffer_of_values(Self<Session> self, const ArrayLike& values) {
  if ((PyIndex_Check(values.ptr()) != 0 || PyTuple_Check(values.ptr())) &&
      !nb::hasattr(values, "__dlpack__"))
    refuse("a new buffer needs a dtype after its shape");
  const nb::object source = host_array(values);
  Array array =
      new_buffer(self, source.attr("shape"), source.attr("dtype"), /*is_uninitialized=*/true);
  upload(*self.p, array, source);
  return array;
}

/// The task that `submit(runtime, line)` gives.
template <class Submit>
TaskHandle submit_from_line(Self<Session> self, Submit submit) {
  const std::source_location line = python_line();
  return {self, self.p->unlocked([&](Runtime& runtime) { return submit(runtime, line); })};
}

void define_data(nb::class_<Session>& type) {
  type.def("buffer", buffer_of_values, "values"_a, "A buffer with a copy of an array on the host.")
      .def(
          "buffer",
          [](Self<Session> self, const ShapeLike& shape, const DType& dtype,
             bool is_uninitialized) { return new_buffer(self, shape, dtype, is_uninitialized); },
          "shape"_a, "dtype"_a, "uninitialized"_a = false,
          "A buffer of zeros. It takes a device's memory only once it is used there.")
      .def(
          "wrap",
          [](Self<Session> self, const ArrayLike& array, bool is_exclusive) {
            return wrap(self, array, is_exclusive);
          },
          "array"_a, "exclusive"_a = false,
          "A buffer over the memory of `array`, on the host or on a CUDA GPU. With `exclusive`, "
          "the caller leaves the array alone until `write_back` or `wait_all`.")
      .def(
          "upload",
          [](const Session& self, const Array& view, const ArrayLike& values) {
            upload(self, view, values);
          },
          "view"_a, "values"_a,
          "Overwrites `view` in order with the tasks. `values` may be reused at once.")
      .def(
          "download",
          [](const Session& self, const Array& view, const NumPyArray& out) -> NumPyArray {
            return download(self, view, out);
          },
          "view"_a, "out"_a = nb::none(),
          "Waits for the writers of `view`, and returns its contents in `out` or in a new array.")
      .def(
          "write_back",
          [](Self<Session> self, const Array& view) {
            return submit_from_line(self, [&](Runtime& runtime, auto line) {
              return runtime.write_back(view.bytes(), line);
            });
          },
          "view"_a,
          "Brings the contents of `view` to the array that it wraps, or else to the host.")
      .def(
          "prefetch",
          [](Self<Session> self, const Array& view, const Device& device) {
            DeviceContext& context = device.context();
            return submit_from_line(self, [&](Runtime& runtime, auto line) {
              return runtime.prefetch(view.bytes(), context, line);
            });
          },
          "view"_a, "device"_a, "Copies `view` to `device` ahead of its use.")
      .def(
          "pin",
          [](Self<Session> self, const Array& view, const Device& device) {
            DeviceContext& context = device.context();
            return submit_from_line(self, [&](Runtime& runtime, auto line) {
              return runtime.pin(view.bytes(), context, line);
            });
          },
          "view"_a, "device"_a, "Prefetches `view`, and protects it from eviction until `unpin`.")
      .def(
          "unpin",
          [](const Session& self, const Array& view, const Device& device) {
            DeviceContext& context = device.context();
            self.unlocked([&](Runtime& runtime) { runtime.unpin(view.bytes(), context); });
          },
          "view"_a, "device"_a, "Ends every pin on `device` that overlaps `view`.");
}

ProgramHandle load_images(Self<Session> self, const std::vector<Image>& images) {
  return {self, self.p->unlocked([&](Runtime& runtime) { return runtime.load(images); })};
}

void define_submission(nb::class_<Session>& type) {
  type.def(
          "compile",
          [](Self<Session> self, std::string source, std::string name, const Defines& defines,
             const Paths& include_paths) {
            return load_images(
                self, {portable(std::move(source),
                                to_compile_options(std::move(name), defines, include_paths))});
          },
          "source"_a, nb::kw_only(), "name"_a = CompileOptions().name, "defines"_a = nb::dict(),
          "include_paths"_a = nb::tuple(),
          "Builds OpenCL C for every device. Messages call it `name`.")
      .def(
          "load", [](Self<Session> self, const Image& image) { return load_images(self, {image}); },
          "image"_a, "Loads an image on every device that can use it.")
      .def("load", load_images, "images"_a, "Loads on each device the images that it can use.")
      .def(
          "task",
          [](Self<Session> self, std::string name) {
            return Building<TaskBuilder>{self,
                                         self.p->runtime().task(std::move(name), python_line())};
          },
          "name"_a = "", "A builder for a new task. Messages give its name and the caller's line.")
      .def(
          "graph", [](Self<Session> self) { return GraphHandle(self, self.p->runtime().graph()); },
          "An empty graph, for this runtime's buffers and devices.")
      .def(
          "wait_all", [](const Session& self) { self.unlocked(std::mem_fn(&Runtime::wait_all)); },
          "Waits until no task is pending, and raises the first failure that no wait has raised.");
}

void define_observation(nb::class_<Session>& type) {
  type.def(
          "devices", [](Self<Session> self)->As<"list[DeviceContext]"> {
            return list_of(self.p->runtime().devices(), [&](const DeviceContext* device) {
              return device_or_none(self, device);
            });
          },
          "The devices, in the order of the constructor's list.")
      .def(
          "device",
          [](Self<Session> self, const std::string& name) {
            return Device{self, &self.p->runtime().device(name)};
          },
          "name"_a, "The device of a name such as \"cuda:0\".")
      .def(
          "explain",
          [](const Session& self) { return self.unlocked(std::mem_fn(&Runtime::explain)); },
          "Describes what each pending task waits for.")
      .def(
          "start_trace",
          [](const Session& self, const std::string& process, std::size_t max_bytes,
             bool split_plans) {
            self.unlocked(
                [&](Runtime& runtime) { runtime.start_trace({process, max_bytes, split_plans}); });
          },
          nb::kw_only(), "process"_a = "", "max_bytes"_a = TraceOptions().max_bytes,
          "split_plans"_a = false, "Records the work that is submitted from now on.")
      .def(
          "stop_trace",
          [](const Session& self) { return self.unlocked(std::mem_fn(&Runtime::stop_trace)); },
          "Ends the trace, and returns the recorded work that has ended.");
}

void define_cuda_interop(nb::module_& module) {
  module.def("_time_point", [](const Session& session, const Device& gpu, std::uintptr_t event) {
    DeviceContext& context = gpu.context();
    return session.unlocked([&](Runtime& runtime) {
      return cuda::time_point(runtime, context, reinterpret_cast<CUevent_st*>(event), {});
    });
  });
  module.def("_stream_wait", [](const Session& session, const Device& gpu, std::uintptr_t stream,
                                const TaskHandle& task) {
    DeviceContext& context = gpu.context();
    session.unlocked([&](Runtime& runtime) {
      detail::stream_wait_in_context(runtime, context, reinterpret_cast<CUstream_st*>(stream),
                                     task.task, {});
    });
  });
}

}  // namespace

void define_runtime(nb::module_& module) {
  nb::class_<Session> type(
      module, "Runtime", nb::is_weak_referenceable(),
      "Runs tasks across devices, with the results of running them one by one.");
  const RuntimeOptions defaults;
  type.def("__init__", open_session, "devices"_a = "", nb::kw_only(),
           "threads"_a = defaults.threads, "memory_limit"_a = defaults.memory_limit,
           "max_pending"_a = defaults.max_pending,
           "stall_warning"_a = seconds(defaults.stall_warning), "synchronous"_a = false,
           "check_bounds"_a = false, "learn"_a = defaults.learn, "sim"_a = nb::none(),
           "Opens a list such as \"cpu,cuda:0-3\", or with none every real device.")
      .def("close", &Session::close,
           "Runs every task that can run, cancels those that wait for signals, and closes the "
           "devices.")
      .def(
          "__enter__", [](Session& self) -> Session& { return self; }, nb::rv_policy::reference)
      .def(
          "__exit__",
          [](Session& self, const nb::args& exception) {
            self.leave(exception.empty() ? nb::handle(Py_None) : nb::handle(exception[0]));
          },
          nb::sig("def __exit__(self, *exception: object) -> None"));
  define_data(type);
  define_submission(type);
  define_observation(type);
  define_cuda_interop(module);
}

}  // namespace tideline::python
