#include "python/core/dlpack.h"

#include <memory>

#include "python/core/errors.h"

namespace tideline::python::dlpack {
namespace {

constexpr std::uint64_t kReadOnlyFlag = 1;
constexpr std::uint64_t kCopiedFlag = 2;

/// `DLManagedTensor`.
struct Unversioned {
  static constexpr const char* kName = "dltensor";

  nb::dlpack::dltensor tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

/// `DLManagedTensorVersioned`.
struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";

  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  nb::dlpack::dltensor tensor;
};

/// Null if `capsule` holds something else, or if a consumer has taken it.
template <class Managed>
Managed* contents_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::kName) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
}

template <class Managed>
nb::object seal_as(Managed managed, const Tensor& tensor, nb::dlpack::dtype dtype, Kept owner) {
  struct Export {
    Managed managed;
    Strides shape;
    Strides strides;
    Kept owner;
  };
  const Layout& layout = tensor.elements.layout;
  auto made =
      std::make_unique<Export>(managed, Strides(layout.shape.begin(), layout.shape.end()),
                               layout.strides(tensor.elements.row_stride), std::move(owner));
  made->managed.context = made.get();
  made->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->context); };
  made->managed.tensor = {tensor.data,
                          {tensor.place.first, tensor.place.second},
                          static_cast<std::int32_t>(layout.shape.size()),
                          dtype,
                          made->shape.data(),
                          made->strides.data()};
  PyObject* const capsule = PyCapsule_New(&made->managed, Managed::kName, [](PyObject* self) {
    if (Managed* const unused = contents_of<Managed>(self)) unused->deleter(unused);
  });
  if (capsule == nullptr) throw nb::python_error();
  std::ignore = made.release();
  return nb::steal(capsule);
}

StridedLayout elements_of(const nb::dlpack::dltensor& tensor) {
  const ElementType* const type = ElementType::of(tensor.dtype);
  if (type == nullptr) {
    refuse("no buffer has the array's type of element: DLPack's code " +
           std::to_string(tensor.dtype.code) + ", of " + std::to_string(tensor.dtype.bits) +
           " bits and " + std::to_string(tensor.dtype.lanes) + " lanes");
  }
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  const Strides strides = tensor.strides != nullptr
                              ? Strides(tensor.strides, tensor.strides + tensor.ndim)
                              : Layout{type, shape}.strides(0);
  std::optional<StridedLayout> elements = find_layout(*type, shape, strides);
  if (elements) return *std::move(elements);
  refuse("no view can express an array of the shape " + repr_of(to_tuple(shape)) +
         " with strides of " + repr_of(to_tuple(strides)) +
         " elements: a view has contiguous rows at one rising stride");
}

}  // namespace

nb::object request(nb::handle array, nb::handle stream) {
  using namespace nb::literals;
  const nb::object method = array.attr("__dlpack__");
  try {
    try {
      return method("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0), "copy"_a = false);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
    }
    return method("stream"_a = stream);  // A producer of version 0, which never copies.
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse_as("Error", a_type_of(array) + " cannot be shared: " + str_of(error.value()),
              error.value());
  }
}

Tensor open(nb::handle capsule) {
  const nb::dlpack::dltensor* tensor = nullptr;
  std::uint64_t flags = 0;
  if (const auto* const versioned = contents_of<Versioned>(capsule.ptr())) {
    if (versioned->major != 1)
      refuse("the array speaks DLPack " + std::to_string(versioned->major) + ", and not 0 or 1");
    tensor = &versioned->tensor;
    flags = versioned->flags;
  } else if (const auto* const unversioned = contents_of<Unversioned>(capsule.ptr())) {
    tensor = &unversioned->tensor;
  } else {
    refuse("the array's __dlpack__ gave " + repr_of(capsule) +
           ", which is no unused DLPack capsule");
  }
  if ((flags & kCopiedFlag) != 0) refuse("the array's __dlpack__ gave a copy, and not the array");
  return {static_cast<std::byte*>(tensor->data) + tensor->byte_offset,
          {tensor->device.device_type, tensor->device.device_id},
          elements_of(*tensor),
          (flags & kReadOnlyFlag) != 0};
}

nb::object seal(const Tensor& tensor, Kept owner, nb::handle max_version, bool is_copy) {
  const ElementType& type = *tensor.elements.layout.type;
  const std::optional<nb::dlpack::dtype> dtype = type.dlpack();
  if (!dtype) refuse_as("ExportError", "DLPack cannot describe the type " + type.name);
  // Version 0 cannot say that memory is read-only. Only a `native` function has such memory.
  if (max_version.is_none() || nb::cast<int>(max_version[0]) < 1)
    return seal_as(Unversioned{}, tensor, *dtype, std::move(owner));
  const std::uint64_t flags =
      (tensor.is_read_only ? kReadOnlyFlag : 0) | (is_copy ? kCopiedFlag : 0);
  return seal_as(Versioned{1, 0, nullptr, nullptr, flags, {}}, tensor, *dtype, std::move(owner));
}

}  // namespace tideline::python::dlpack
