#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <ranges>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tideline/grid.h>
#include <tideline/queue.h>

namespace tideline {

enum class ImageFormat {
  kPortable,         ///< Portable source, for every back end.
  kSpirv,            ///< For Level Zero.
  kLevelZeroBinary,  ///< A native module of one Level Zero device.
  kPtx,              ///< For CUDA, as are the next two.
  kCubin,            ///< A cubin or a fatbin.
  kCudaSource,       ///< CUDA C++ whose kernels are `extern "C"`.
  kHostLibrary,      ///< Portable source compiled ahead, for `cpu` and `sim`.
  kHostFunction,     ///< A C++ callable, for `cpu` and `sim`.
};

struct CompileOptions {
  /// What messages call the source, as in "blur.cl:12:5: error".
  std::string name = "kernel.cl";
  /// Macros for source, by name.
  std::map<std::string, std::string> defines = {};
  /// Passed on to NVRTC with CUDA C++, and to the Level Zero driver with SPIR-V.
  std::vector<std::string> build_options = {};
  /// SPIR-V specialization constants by id, each as the bits of its value.
  std::map<std::uint32_t, std::uint64_t> constants = {};
  /// Directories in which `#include` looks, in order.
  std::vector<std::string> include_paths = {};
};

namespace detail {

struct HostFunction {
  struct Parameter {
    std::size_t size;
    bool is_pointer;
    KernelArgument::Number number;
  };
  std::vector<Parameter> parameters = {};
  /// Gets the address of each argument's bytes.
  std::function<void(const Grid&, const std::byte* const* arguments)> call = nullptr;
};

template <class T>
T load_argument(const std::byte* bytes) {
  static_assert(std::is_trivially_copyable_v<T>, "a kernel's arguments are copied as bytes");
  T value;
  std::memcpy(static_cast<void*>(&value), bytes, sizeof(T));
  return value;
}

template <class GridParameter, class... Parameters>
HostFunction erase_host_function(std::function<void(GridParameter, Parameters...)> function) {
  return {{{sizeof(Parameters), std::is_pointer_v<Parameters>,
            KernelArgument::kNumberOf<std::remove_cvref_t<Parameters>>}...},
          [function = std::move(function)](const Grid& grid, const std::byte* const* arguments) {
            [&]<std::size_t... I>(std::index_sequence<I...>) {
              function(grid, load_argument<std::remove_cvref_t<Parameters>>(arguments[I])...);
            }(std::index_sequence_for<Parameters...>());
          }};
}

}  // namespace detail

/// Kernels in one format. A program is loaded from a list of images: each device takes those that
/// it can use, and where two of them have a kernel of the same name, the earlier one counts. An
/// image that one device cannot build spoils no other image and no other device.
struct Image {
  ImageFormat format = ImageFormat::kPortable;
  std::string bytes = {};
  CompileOptions options = {};
  detail::HostFunction function = {};
};

namespace detail {

template <std::ranges::contiguous_range Range>
Image make_image(ImageFormat format, const Range& range, CompileOptions options) {
  const auto* first = reinterpret_cast<const char*>(std::ranges::data(range));
  const std::size_t size = std::ranges::size(range) * sizeof(std::ranges::range_value_t<Range>);
  return {format, std::string(first, first + size), std::move(options)};
}

}  // namespace detail

inline Image portable(std::string source, CompileOptions options = {}) {
  return {ImageFormat::kPortable, std::move(source), std::move(options)};
}

template <std::ranges::contiguous_range Range>
Image spirv(const Range& module, CompileOptions options = {.name = "module.spv"}) {
  return detail::make_image(ImageFormat::kSpirv, module, std::move(options));
}

template <std::ranges::contiguous_range Range>
Image level_zero_binary(const Range& module, CompileOptions options = {.name = "module.bin"}) {
  return detail::make_image(ImageFormat::kLevelZeroBinary, module, std::move(options));
}

inline Image ptx(std::string text, CompileOptions options = {.name = "module.ptx"}) {
  return {ImageFormat::kPtx, std::move(text), std::move(options)};
}

template <std::ranges::contiguous_range Range>
Image cubin(const Range& module, CompileOptions options = {.name = "module.cubin"}) {
  return detail::make_image(ImageFormat::kCubin, module, std::move(options));
}

inline Image cuda_source(std::string source, CompileOptions options = {.name = "kernel.cu"}) {
  return {ImageFormat::kCudaSource, std::move(source), std::move(options)};
}

/// A kernel for `cpu` and `sim` that is a C++ callable: `function(grid, arguments...)`, with a
/// pointer for each buffer. It is called once for each launch, and from many threads at once.
template <class Function>
Image host_function(const std::string& name, Function function) {
  return {.format = ImageFormat::kHostFunction,
          .options = {.name = name},
          .function = detail::erase_host_function(std::function(std::move(function)))};
}

}  // namespace tideline
