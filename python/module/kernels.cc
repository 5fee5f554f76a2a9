#include "python/module/kernels.h"

#include <tuple>

#include <nanobind/stl/map.h>

#include "python/core/launch_arguments.h"
#include "python/core/parameter.h"

namespace tideline::python {
namespace {

using Extents =
    As<"typing.SupportsIndex | Param | collections.abc.Sequence[typing.SupportsIndex | Param]">;

ParamGrid::Groups to_groups(nb::handle extents, const char* place) {
  if (!PyTuple_Check(extents.ptr()) && !PyList_Check(extents.ptr()))
    return {to_size(extents, place)};
  const nb::tuple axes(extents);
  if (axes.empty() || axes.size() > 3) refuse(std::string(place) + " must have 1 to 3 axes");
  const auto along = [&](std::size_t axis) { return to_size(nb::object(axes[axis]), place); };
  if (axes.size() == 1) return {along(0)};
  if (axes.size() == 2) return {along(0), along(1)};
  return {along(0), along(1), along(2)};
}

Range range_from(const Array& count, const Count& most) {
  if (&count.type() != ElementType::of(ElementType::Kind::kUnsigned, sizeof(std::uint32_t)))
    refuse("the size of a range is a uint32, but the buffer has " + count.type().name);
  return Range::from(detail::Internals::make<Buffer<std::uint32_t>>(count.view()),
                     to_count(most, "the largest size of a range"));
}

void define_range(nb::module_& module) {
  static constexpr const char* kPlace = "a range's extent";
  nb::class_<Range> type(module, "Range",
                         "How many work-items a launch has. Tideline chooses the groups.");
  const auto define_constructor = [&]<class... Extent>(const char* doc) {
    type.def(
        "__init__",
        [](Range* self, const Extent&... extents) {
          new (self) Range{to_size(extents, kPlace)...};
        },
        doc);
  };
  define_constructor.operator()<CountOrParam>("The extent along `get_global_id(0)`.");
  define_constructor.operator()<CountOrParam, CountOrParam>(
      "Columns and rows: the reverse of a NumPy shape.");
  define_constructor.operator()<CountOrParam, CountOrParam, CountOrParam>(
      "Columns, rows and planes.");
  type.def_static("from_", range_from, "count"_a, "most"_a,
                  "A 1-D range whose size is the one uint32 in `count` at the task's turn. Above "
                  "`most`, the task fails.");
}

void make_grid(ParamGrid* self, const Extents& groups, const ShapeLike& group_size,
               const Count& local_bytes) {
  ParamGrid grid{.groups = to_groups(groups, "a grid's groups"),
                 .local_bytes = to_count(local_bytes, "local_bytes")};
  if (!group_size.is_none()) {
    const std::optional<Dim3> size = constant_of(to_groups(group_size, "a group's size"));
    if (!size) refuse("a group's size cannot be a parameter");
    grid.group_size = *size;
  }
  new (self) ParamGrid(std::move(grid));
}

TypedKernel kernel_of(const ProgramHandle& self, const As<"str | int">& which) {
  const Kernel kernel = nb::isinstance<nb::str>(which)
                            ? self.program.kernel(str_of(which))
                            : self.program.kernel(to_count(which, "a kernel's index"));
  return {kernel, detail::parameter_types(self.session->runtime(), kernel)};
}

void define_image(nb::module_& module, const char* function, ImageFormat format,
                  const char* default_name, const char* doc) {
  module.def(
      function,
      [format](const As<"str | bytes">& code, std::string name, const Defines& defines,
               const Paths& include_paths, std::vector<std::string> build_options,
               std::map<std::uint32_t, std::uint64_t> constants) {
        if (!nb::isinstance<nb::str>(code) && PyObject_CheckBuffer(code.ptr()) == 0)
          refuse("an image is made of a str or of bytes, and not of " + a_type_of(code));
        const nb::bytes bytes(nb::isinstance<nb::str>(code) ? code.attr("encode")()
                                                            : nb::object(code));
        CompileOptions options = to_compile_options(std::move(name), defines, include_paths);
        options.build_options = std::move(build_options);
        options.constants = std::move(constants);
        return Image{format, {bytes.c_str(), bytes.size()}, std::move(options)};
      },
      "code"_a, nb::kw_only(), "name"_a = default_name, "defines"_a = nb::dict(),
      "include_paths"_a = nb::tuple(), "build_options"_a = nb::tuple(), "constants"_a = nb::dict(),
      doc);
}

}  // namespace

std::optional<Dim3> constant_of(const ParamGrid::Groups& groups) {
  if (groups.x.param || groups.y.param || groups.z.param) return std::nullopt;
  return Dim3{groups.x.constant, groups.y.constant, groups.z.constant};
}

CompileOptions to_compile_options(std::string name, const Defines& defines,
                                  const Paths& include_paths) {
  CompileOptions options{.name = std::move(name)};
  for (const auto [macro, value] : nb::borrow<nb::dict>(imported("builtins", "dict")(defines))) {
    // To the preprocessor, `True` would be an unknown name, and so false.
    options.defines[str_of(macro)] =
        str_of(PyBool_Check(value.ptr()) ? nb::int_(value.is(Py_True) ? 1 : 0) : value);
  }
  if (nb::isinstance<nb::str>(include_paths))
    refuse("include_paths is a list of directories, and not one");
  for (const nb::handle path : include_paths) {
    const nb::bytes encoded(imported("os", "fsencode")(path));
    options.include_paths.emplace_back(encoded.c_str(), encoded.size());
  }
  return options;
}

void define_kernels(nb::module_& module) {
  std::ignore = nb::class_<GraphParameter>(
      module, "Param", "A value in a graph that each run may replace with `bind`.");

  define_range(module);
  nb::class_<ParamGrid>(module, "Grid", "The groups of a launch, and their size.")
      .def("__init__", make_grid, "groups"_a, "group_size"_a = nb::none(), "local_bytes"_a = 0,
           "With no `group_size`, groups have the size that the kernel requires, or else 64.");

  std::ignore = nb::class_<LocalMemory>(module, "LocalMemory",
                                        "The argument for a `local` pointer: see `local`.");
  module.def(
      "local",
      [](const Count& count, const DType& dtype) {
        std::size_t bytes = 0;
        if (__builtin_mul_overflow(to_count(count, "a count"), ElementType::of(dtype).size, &bytes))
          refuse("local memory for " + repr_of(count) + " elements is larger than any memory");
        return LocalMemory{bytes};
      },
      "count"_a, "dtype"_a, "Local memory for `count` elements in each group.");

  nb::class_<TypedKernel>(module, "Kernel", "A kernel, for every device that could build it.")
      .def(
          "name", [](const TypedKernel& self) { return self.kernel.name(); },
          "Its name in the source.")
      .def(
          "runs_on",
          [](const TypedKernel& self, const Device& device) {
            return self.kernel.runs_on(device.context());
          },
          "device"_a, "Whether `device` has code for the kernel.")
      .def(
          "max_group_size",
          [](const TypedKernel& self, const Device& device) {
            return self.kernel.max_group_size(device.context());
          },
          "device"_a, "The most work-items that a group can have on `device`.")
      .def("__repr__",
           [](const TypedKernel& self) { return "<Kernel " + self.kernel.name() + ">"; });
  nb::class_<ProgramHandle>(module, "Program", "The kernels of a source, or of a list of images.")
      .def("kernel", kernel_of, "name"_a = "main", "The kernel of this name, or at this index.")
      .def("__len__", [](const ProgramHandle& self) { return self.program.size(); });

  std::ignore = nb::class_<Image>(module, "Image", "Kernels in one format, for `Runtime.load`.");
  define_image(module, "portable", ImageFormat::kPortable, "kernel.cl",
               "OpenCL C, for every device.");
  define_image(module, "cuda_source", ImageFormat::kCudaSource, "kernel.cu",
               "CUDA C++ whose kernels are `extern \"C\"`. It needs NVRTC.");
  define_image(module, "ptx", ImageFormat::kPtx, "module.ptx", "PTX, for CUDA.");
  define_image(module, "cubin", ImageFormat::kCubin, "module.cubin",
               "A cubin or a fatbin, for CUDA.");
  define_image(module, "spirv", ImageFormat::kSpirv, "module.spv", "SPIR-V, for Level Zero.");
  define_image(module, "level_zero_binary", ImageFormat::kLevelZeroBinary, "module.bin",
               "A native module of one Level Zero device.");
}

}  // namespace tideline::python
