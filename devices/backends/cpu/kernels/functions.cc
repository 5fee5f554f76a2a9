#include "devices/backends/cpu/kernels/functions.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "devices/backends/cpu/kernels/groups.h"
#include "devices/backends/cpu/kernels/library.h"
#include "devices/compiler/compiler.h"
#include "devices/compiler/signature.h"

namespace tideline::cpu {
namespace {

std::span<const std::uint32_t> signature_of(const host_abi::Kernel& kernel) {
  return {kernel.signature, kernel.signature_words};
}

class PortableFunction final : public Function {
 public:
  PortableFunction(std::shared_ptr<const Library> library, const host_abi::Kernel& kernel)
      : library_(std::move(library)), entry_(kernel.entry) {
    info_ = compiler::decode_signature(kernel.name, signature_of(kernel));
    info_.max_group_size =
        std::min(info_.required_group_size.value_or(Dim3{kMaxGroupSize}).count(), kMaxGroupSize);
    info_.max_local_bytes = kLocalMemory;
  }

  void run(const Grid& grid, const std::byte* arguments, std::size_t first,
           std::size_t last) const override {
    run_groups(entry_, grid, arguments, first, last);
  }

 private:
  std::shared_ptr<const Library> library_;
  host_abi::Entry entry_;
};

class CallableFunction final : public Function {
 public:
  explicit CallableFunction(const Image& image) : function_(image.function) {
    if (!function_.call)
      throw_invalid("the host function \"{}\" has nothing to call", image.options.name);
    info_ = {.name = image.options.name,
             .max_group_size = kMaxGroupSize,
             .max_local_bytes = kLocalMemory,
             .is_user_code = true};
    using Kind = backend::Parameter::Kind;
    for (const auto& [size, is_pointer, number] : function_.parameters) {
      // The callable copies each argument out, so any alignment would do.
      const std::size_t offset = round_up(info_.argument_bytes, alignof(void*));
      info_.parameters.push_back(
          {is_pointer ? Kind::kPointer : Kind::kValue, size, offset, number});
      info_.argument_bytes = offset + size;
    }
  }

  void run(const Grid& grid, const std::byte* arguments, std::size_t, std::size_t) const override {
    std::vector<const std::byte*> addresses;
    addresses.reserve(info_.parameters.size());
    for (const backend::Parameter& parameter : info_.parameters) {
      addresses.push_back(arguments + parameter.offset);
    }
    function_.call(grid, addresses.data());
  }

 private:
  detail::HostFunction function_;
};

backend::Functions load_library(std::string_view image, const std::string& name) {
  const auto library = std::make_shared<const Library>(image, name);
  std::vector<const host_abi::Kernel*> kernels = library->kernels();
  std::ranges::sort(kernels, {}, [](const host_abi::Kernel* kernel) {
    return compiler::source_order(signature_of(*kernel));
  });
  backend::Functions functions;
  for (const host_abi::Kernel* kernel : kernels) {
    functions.push_back(std::make_shared<PortableFunction>(library, *kernel));
  }
  return functions;
}

}  // namespace

std::optional<backend::Functions> load_functions(const Image& image) {
  switch (image.format) {
    case ImageFormat::kPortable:
      return load_library(compiler::to_host_library(image), image.options.name);
    case ImageFormat::kHostLibrary:
      return load_library(image.bytes, image.options.name);
    case ImageFormat::kHostFunction:
      return backend::Functions{std::make_shared<CallableFunction>(image)};
    default:
      return std::nullopt;
  }
}

}  // namespace tideline::cpu
