#include "python/core/exchange.h"
#include "python/core/memory.h"
#include "python/core/parameter.h"
#include "python/module/module.h"

namespace tideline::python {
namespace {

using IndexKey = As<"tideline._types.Index">;
using Version = As<"tuple[int, int]">;
using Capsule = As<"typing.Any">;
using StreamHandle = As<"int">;

std::size_t length_of(const Array& self) {
  if (self.layout().shape.empty()) throw nb::type_error("a buffer with no axes has no length");
  return self.layout().shape.front();
}

NumPyArray to_array(const Array& self, const DType& dtype, std::optional<bool> copy) {
  if (copy == false) refuse("numpy.asarray copies a buffer: numpy.from_dlpack does not");
  const nb::object values = download(*self.session(), self, nb::none());
  return dtype.is_none() ? values : values.attr("astype")(dtype, "copy"_a = false);
}

void define_buffer(nb::module_& module) {
  nb::class_<Array>(
      module, "Buffer", nb::is_final(),
      "An array that Tideline moves to the devices where its tasks run, or a view of one.")
      .def_prop_ro(
          "shape",
          [](const Array& self)->As<"tuple[int, ...]"> { return to_tuple(self.layout().shape); },
          "The extent of each axis.")
      .def_prop_ro(
          "dtype", [](const Array& self)->As<"numpy.dtype[typing.Any]"> {
            return nb::borrow(self.type().dtype);
          },
          "The type of the elements.")
      .def_prop_ro(
          "ndim", [](const Array& self) { return self.layout().shape.size(); },
          "The number of axes.")
      .def_prop_ro(
          "size", [](const Array& self) { return self.layout().size(); }, "The number of elements.")
      .def_prop_ro(
          "is_tile", [](const Array& self) { return self.view().is_tile; },
          "Whether a kernel gets the view as a pointer and a stride, and not as a pointer.")
      .def("__len__", length_of)
      // Python would otherwise take the length, and so every flag would be true.
      .def("__bool__",
           [](const Array&) -> bool {
             refuse("a buffer has no truth value: download it, or give it to when() or unless()");
           })
      .def(
          "__getitem__", [](const Array& self, const IndexKey& key) { return self.index(key); },
          "key"_a.none(), "A view, by NumPy's basic indexing.")
      .def(
          "reshape",
          [](const Array& self, const nb::args& shape) {
            return self.reshape(shape.size() == 1 ? shape[0] : nb::handle(shape));
          },
          nb::sig("def reshape(self, *shape: typing.SupportsIndex | "
                  "collections.abc.Sequence[typing.SupportsIndex]) -> Buffer"),
          "The same elements in another shape. One extent may be -1.")
      .def(
          "as_",
          [](const Array& self, const DType& dtype) {
            return self.reinterpret(ElementType::of(dtype));
          },
          "dtype"_a, "The same bytes as elements of another type.")
      .def(
          "slice",
          [](const Array& self, const Count& offset, const Count& count) {
            return self.window(to_count(offset, "an offset"), to_count(count, "a count"));
          },
          "offset"_a, "count"_a, "A view of `count` elements from `offset`, counted in C order.")
      .def(
          "window",
          [](const Array& self, const CountOrParam& offset, const CountOrParam& count) {
            return self.window(to_size(offset, "an offset"), to_size(count, "a count"));
          },
          "offset"_a, "count"_a, "A slice whose offset and count each run of a plan may choose.")
      .def("tile", &Array::tile, "offset"_a, "rows"_a, "columns"_a, "stride"_a,
           "A view of `rows` rows, which start at `offset` and are `stride` elements apart.")
      .def(
          "named",
          [](const Array& self, const std::string& name) {
            unlocked([&] { self.bytes().named(name); });
            return self;
          },
          "name"_a,
          "Names the whole buffer for errors, `explain` and traces, and returns this view.")
      .def("__array__", to_array, "dtype"_a = nb::none(), "copy"_a = nb::none(),
           "Downloads the view.")
      .def("__dlpack_device__", place_of,
           "The GPU that holds the view after the tasks submitted so far, or else the host.")
      .def(
          "__dlpack__",
          [](Self<Array> self, const StreamHandle& stream, const Version& max_version,
             std::optional<dlpack::Place> dl_device, std::optional<bool> copy) -> Capsule {
            return export_array(self, stream, max_version, dl_device, copy);
          },
          nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
          "dl_device"_a = nb::none(), "copy"_a = nb::none(),
          "Shares the view's memory, after the tasks submitted so far. On a GPU, `stream` waits "
          "for them.")
      .def("__repr__", [](const Array& self) {
        return "<Buffer of " + repr_of(to_tuple(self.layout().shape)) + " " + self.type().name +
               ">";
      });
}

void define_memory(nb::module_& module) {
  nb::class_<Memory>(
      module, "DeviceView", nb::type_slots(Memory::kSlots),
      "What a `native` function gets for a view on a GPU. It is valid during the call.")
      .def_prop_ro(
          "data",
          [](const Memory& self) { return reinterpret_cast<std::uintptr_t>(self.tensor.data); },
          "The address of the first element.")
      .def_prop_ro(
          "shape", [](const Memory& self)->As<"tuple[int, ...]"> {
            return to_tuple(self.tensor.elements.layout.shape);
          },
          "The extent of each axis.")
      .def_prop_ro(
          "stride", [](const Memory& self) { return self.tensor.elements.row_stride; },
          "For a tile: how many elements its rows are apart.")
      .def("__dlpack_device__", [](const Memory& self) { return self.tensor.place; })
      .def(
          "__dlpack__",
          [](Self<Memory> self, const StreamHandle&, const Version& max_version,
             std::optional<dlpack::Place> dl_device, std::optional<bool> copy) -> Capsule {
            const dlpack::Tensor& tensor = self.p->tensor;
            if (copy.value_or(false) || dl_device.value_or(tensor.place) != tensor.place)
              refuse_as("ExportError", "a task's view cannot be exported as a copy");
            return dlpack::seal(tensor, keep(nb::borrow(self.h)), max_version);
          },
          nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
          "dl_device"_a = nb::none(), "copy"_a = nb::none(),
          "Shares the memory, for work in the task's own stream.");
}

}  // namespace

void define_buffers(nb::module_& module) {
  define_buffer(module);
  define_memory(module);
}

}  // namespace tideline::python
