#include "python/core/memory.h"

#include <utility>

namespace tideline::python {
namespace {

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  const dlpack::Tensor& tensor = nb::inst_ptr<Memory>(self)->tensor;
  if (tensor.place.first != dlpack::kCpu) {
    buffer->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, "the memory is on a GPU");
    return -1;
  }
  const std::size_t bytes = tensor.elements.extent() * tensor.elements.layout.type->size;
  return PyBuffer_FillInfo(buffer, self, tensor.data, static_cast<Py_ssize_t>(bytes),
                           tensor.is_read_only ? 1 : 0, flags);
}

}  // namespace

const PyType_Slot Memory::kSlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                      {0, nullptr}};

nb::object to_numpy(Memory memory) {
  static const nb::handle kNdarray = imported("numpy", "ndarray").release();
  const auto& [layout, row_stride] = memory.tensor.elements;
  const ElementType& type = *layout.type;
  const nb::tuple shape = to_tuple(layout.shape);
  nb::object byte_strides = nb::none();
  if (layout.row_axes != 0 && layout.size() != 0) {
    Strides strides = layout.strides(row_stride);
    for (std::int64_t& stride : strides) stride *= static_cast<std::int64_t>(type.size);
    byte_strides = to_tuple(strides);
  }
  return kNdarray(shape, type.dtype, nb::cast(std::move(memory)), 0, byte_strides);
}

}  // namespace tideline::python
