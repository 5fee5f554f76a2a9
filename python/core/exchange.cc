#include "python/core/exchange.h"

#include <cstdint>
#include <utility>

#include "python/core/errors.h"
#include "python/core/memory.h"
#include "python/core/source_line.h"

namespace tideline::python {
namespace {

/// The bytes of a contiguous NumPy array.
class HostBytes {
 public:
  HostBytes(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, flags) != 0) throw nb::python_error();
  }
  ~HostBytes() { PyBuffer_Release(&buffer_); }
  HostBytes(const HostBytes&) = delete;
  HostBytes& operator=(const HostBytes&) = delete;

  std::span<std::byte> span() const {
    return {static_cast<std::byte*>(buffer_.buf), static_cast<std::size_t>(buffer_.len)};
  }

 private:
  Py_buffer buffer_ = {};
};

bool is_ndarray(nb::handle object) { return nb::isinstance(object, imported("numpy", "ndarray")); }

dlpack::Place place_of_producer(nb::handle array) {
  if (!nb::hasattr(array, "__dlpack__") || !nb::hasattr(array, "__dlpack_device__"))
    refuse(a_type_of(array) + " is not an array: it has no __dlpack__");
  const nb::object place = array.attr("__dlpack_device__")();
  return {nb::cast<int>(nb::int_(place[0])), nb::cast<int>(nb::int_(place[1]))};
}

bool is_on_host(dlpack::Place place) {
  return place.first == dlpack::kCpu || place.first == nb::device::cuda_host::value;
}

std::string name_of(dlpack::Place place) {
  if (is_on_host(place)) return "the host";
  if (place.first == dlpack::kCuda || place.first == nb::device::cuda_managed::value)
    return DeviceSpec{Backend::kCuda, static_cast<std::size_t>(place.second)}.name();
  return "a device of DLPack's type " + std::to_string(place.first);
}

/// The runtime's first device on the GPU at `place`, or null for the host.
DeviceContext* device_at(const Session& session, dlpack::Place place) {
  if (is_on_host(place)) return nullptr;
  const std::string name = name_of(place);
  for (DeviceContext* device : session.runtime().devices()) {
    if (DeviceSpec{device->spec().backend, device->spec().ordinal}.name() == name) return device;
  }
  refuse("the runtime cannot use memory on " + name);
}

/// Throws unless `values`, a NumPy array, has the type of `array`, and its shape if both have
/// several axes. Tideline checks the size.
void check_matches(const Array& array, nb::handle values) {
  const ElementType& type = ElementType::of(values.attr("dtype"));
  if (&type != &array.type())
    refuse("the buffer has the type " + array.type().name + ", but the array has " + type.name);
  const nb::tuple shape(values.attr("shape")), own = to_tuple(array.layout().shape);
  if (shape.size() > 1 && own.size() > 1 && !shape.equal(own))
    refuse("the buffer has the shape " + repr_of(own) + ", but the array has " + repr_of(shape));
}

/// The stream that a consumer means. With -1 it wants no ordering, and some does no harm.
CUstream_st* to_stream(nb::handle stream) {
  constexpr std::intptr_t kLegacyDefault = 1;
  const auto number = stream.is_none() ? kLegacyDefault : nb::cast<std::intptr_t>(stream);
  return reinterpret_cast<CUstream_st*>(number == -1 ? kLegacyDefault : number);
}

nb::object export_download(const Array& array, nb::handle max_version) {
  const nb::object copy = download(*array.session(), array, nb::none());
  const Layout layout{&array.type(), array.layout().shape};
  const dlpack::Tensor tensor{
      HostBytes(copy, PyBUF_WRITABLE).span().data(), {dlpack::kCpu, 0}, {layout, layout.size()}};
  return dlpack::seal(tensor, keep(copy), max_version, /*is_copy=*/true);
}

}  // namespace

Array wrap(const Ref<Session>& session, nb::handle array, bool is_exclusive) {
  const std::source_location line = python_line();
  DeviceContext* const gpu = device_at(*session, place_of_producer(array));
  nb::object capsule;
  TimePoint produced;
  if (gpu == nullptr) {
    capsule = dlpack::request(array, nb::none());
  } else {
    // The producer makes the stream wait for its own work.
    const auto request = [&](CUstream_st* stream) {
      const Locked lock;
      capsule = dlpack::request(array, nb::int_(reinterpret_cast<std::uintptr_t>(stream)));
    };
    produced = session->unlocked(
        [&](Runtime& runtime) { return detail::time_point_of_work(runtime, *gpu, request, line); });
  }

  const dlpack::Tensor tensor = dlpack::open(capsule);
  const ElementType& type = *tensor.elements.layout.type;
  if (tensor.is_read_only)
    refuse("cannot wrap a read-only array: Runtime.buffer makes a buffer with a copy");
  if (device_at(*session, tensor.place) != gpu)
    refuse("the array's __dlpack__ and __dlpack_device__ name different devices");
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % type.alignment != 0)
    refuse("cannot wrap an array of " + type.name + " that is not aligned");

  const Kept owner = keep(capsule);
  const std::span memory(tensor.data, tensor.elements.extent() * type.size);
  const auto wrap_memory = [&](Runtime& runtime) {
    const auto with = [&](auto... promise) {
      return gpu != nullptr ? runtime.wrap(*gpu, memory.data(), memory.size(), promise...)
                            : runtime.wrap(memory, promise...);
    };
    Buffer<std::byte> buffer = is_exclusive ? with(exclusive) : with();
    detail::keep_alive(detail::Internals::view(buffer), owner);
    if (gpu != nullptr) {
      runtime.task("the import of an array", line)
          .on(*gpu)
          .after(produced)
          .native([](NativeContext&, std::span<std::byte>) {}, read_write(buffer));
    }
    return buffer;
  };
  return {session, session->unlocked(wrap_memory), tensor.elements, /*is_wrapped=*/true};
}

dlpack::Place place_of(const Array& array) {
  const DeviceContext* const gpu = array.session()->unlocked(
      [&](Runtime& runtime) { return detail::cuda_device_of(runtime, array.view()); });
  if (gpu == nullptr) return {dlpack::kCpu, 0};
  return {dlpack::kCuda, static_cast<int>(gpu->spec().ordinal)};
}

nb::object export_array(const Ref<Array>& array, nb::handle stream, nb::handle max_version,
                        std::optional<dlpack::Place> wanted, std::optional<bool> copy) {
  const Session& session = *array->session();
  const dlpack::Place own = place_of(*array), place = wanted.value_or(own);
  // Wrapped memory cannot move, and a runtime's own buffer can.
  const bool is_away = array->is_wrapped() && place != own;
  if (copy.value_or(is_away) && place.first == dlpack::kCpu)
    return export_download(*array, max_version);
  if (is_away) {
    refuse_as("ExportError",
              "the buffer wraps memory on " + name_of(own) + ", and not on " + name_of(place));
  }
  if (copy.value_or(false)) refuse_as("ExportError", "a copy can be exported only to the host");

  DeviceContext* const gpu = device_at(session, place);
  CUstream_st* const consumer = gpu != nullptr ? to_stream(stream) : nullptr;
  const detail::View& view = array->view();
  const std::source_location line = python_line();
  std::byte* const data = session.unlocked([&](Runtime& runtime) -> std::byte* {
    if (view.region.empty()) return nullptr;
    const Task task = detail::hand_over(runtime, view, gpu, line);
    gpu != nullptr ? detail::stream_wait_in_context(runtime, *gpu, consumer, task, line)
                   : task.wait();
    return detail::fixed_address(runtime, view, gpu) + view.region.offset;
  });
  const dlpack::Tensor tensor{
      data, place, {array->layout(), view.region.pitch / array->type().size}};
  // A handle of a wrapped buffer would keep the consumer's array from being wrapped in turn.
  nb::object owner = array->is_wrapped() ? nb::cast(Memory{tensor, detail::storage_of(view).lock()})
                                         : array.object();
  return dlpack::seal(tensor, keep(std::move(owner)), max_version);
}

nb::object host_array(nb::handle values) {
  if (is_ndarray(values)) return nb::borrow(values);
  if (const dlpack::Place place = place_of_producer(values); !is_on_host(place))
    refuse("the array is on " + name_of(place) + ": wrap it, and copy it with a task");
  const nb::object capsule = dlpack::request(values, nb::none());
  dlpack::Tensor tensor = dlpack::open(capsule);
  tensor.place = {dlpack::kCpu, 0};
  return to_numpy({std::move(tensor), keep(capsule)});
}

void upload(const Session& session, const Array& array, nb::handle values) {
  const nb::object source = host_array(values);
  check_matches(array, source);
  const HostBytes bytes(imported("numpy", "ascontiguousarray")(source), PyBUF_SIMPLE);
  const std::source_location line = python_line();
  session.unlocked([&](Runtime& runtime) { runtime.upload(array.bytes(), bytes.span(), line); });
}

nb::object download(const Session& session, const Array& array, nb::handle out) {
  const nb::object result =
      out.is_none() ? imported("numpy", "empty")(to_tuple(array.layout().shape), array.type().dtype)
                    : nb::borrow(out);
  if (!out.is_none()) {
    const nb::object flags = is_ndarray(out) ? nb::object(out.attr("flags")) : nb::object();
    if (!flags || !nb::cast<bool>(flags.attr("c_contiguous")))
      refuse("a download needs a NumPy array that is contiguous in C order");
    if (!nb::cast<bool>(flags.attr("writeable"))) refuse("cannot download to a read-only array");
    check_matches(array, out);
  }
  const HostBytes bytes(result, PyBUF_WRITABLE);
  const std::source_location line = python_line();
  session.unlocked([&](Runtime& runtime) { runtime.download(array.bytes(), bytes.span(), line); });
  return result;
}

}  // namespace tideline::python
