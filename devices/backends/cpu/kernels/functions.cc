#include "devices/backends/cpu/kernels/functions.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "devices/backends/cpu/kernels/loaded_code.h"
#include "devices/compiler/format/archive.h"
#include "devices/compiler/images.h"
#include "devices/hal/launch.h"
#include "devices/hal/portable.h"

namespace tideline::cpu {
namespace {

/// A thread keeps a workspace of up to this size between launches.
constexpr std::size_t kMostKeptBytes = std::size_t{8} << 20;

class PortableFunction final : public Function {
 public:
  PortableFunction(std::shared_ptr<const LoadedCode> code, const compiler::HostKernel& kernel,
                   compiler::KernelDescription description)
      : code_(std::move(code)), entry_(code_->entry_of(kernel)), kernel_(kernel) {
    info_ = function_info_of(std::move(description));
    if (kernel.local_bytes > kLocalMemory) {
      raise(ErrorCode::kCompilation,
            "kernel \"{}\" has {} bytes of local variables, and the limit is {}", info_.name,
            kernel.local_bytes, kLocalMemory);
    }
    info_.max_group_size =
        std::min(info_.required_group_size.value_or(Dim3{kMaxGroupSize}).count(), kMaxGroupSize);
    info_.max_local_bytes = kLocalMemory - kernel.local_bytes;
  }

  void run(const Grid& grid, const std::byte* arguments, std::size_t first,
           std::size_t last) const override {
    if (first == last) return;
    compiler::BoundsFault* place = nullptr;
    if (info_.fault_offset)
      std::memcpy(static_cast<void*>(&place), arguments + *info_.fault_offset, sizeof(void*));
    if (!info_.fault_offset || place != nullptr) return run_groups(grid, arguments, first, last);

    compiler::BoundsFault fault = {};
    place = &fault;
    ArgumentBlock own({arguments, info_.argument_bytes});
    std::memcpy(own.data() + *info_.fault_offset, static_cast<const void*>(&place), sizeof(void*));
    run_groups(grid, own.data(), first, last);
    throw_if_faulted(*info_.portable, fault);
  }

 private:
  void run_groups(const Grid& grid, const std::byte* arguments, std::size_t first,
                  std::size_t last) const {
    const auto& [groups, size, local_bytes] = grid;
    const compiler::HostGrid shape = {{groups.x, groups.y, groups.z}, {size.x, size.y, size.z}};
    const std::size_t workspace_bytes =
        round_up(kernel_.workspace_bytes + kernel_.bytes_per_item * size.count(),
                 compiler::LocalArgument::kAlignment);
    const std::size_t bytes = workspace_bytes + local_bytes;
    if (bytes == 0) return entry_(arguments, &shape, first, last, nullptr, nullptr);

    // A kernel calls nothing that could come back here, so one workspace is enough for a thread.
    thread_local Mapping kept;
    Mapping own;
    Mapping& workspace = bytes <= kMostKeptBytes ? kept : own;
    if (workspace.size() < bytes) workspace = Mapping(bytes, "the variables of a group");
    entry_(arguments, &shape, first, last, workspace.data(), workspace.data() + workspace_bytes);
  }

  std::shared_ptr<const LoadedCode> code_;
  compiler::HostEntry entry_;
  compiler::HostKernel kernel_;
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

}  // namespace

backend::Functions load_program(compiler::CompiledProgram program, const std::string& name) {
  const std::optional<compiler::HostCode> code =
      compiler::deserialize<compiler::HostCode>(program.code);
  if (!code || code->kernels.size() != program.kernels.size()) compiler::throw_outdated(name);
  const auto loaded = std::make_shared<const LoadedCode>(*code);
  backend::Functions functions;
  for (std::size_t i = 0; i < code->kernels.size(); ++i)
    functions.push_back(std::make_shared<PortableFunction>(loaded, code->kernels[i],
                                                           std::move(program.kernels[i])));
  return functions;
}

std::optional<backend::Functions> load_functions(const Image& image, bool checks_bounds) {
  switch (image.format) {
    case ImageFormat::kPortable:
      return load_program(
          compiler::compile_for_host(image, compiler::this_processor(), checks_bounds),
          image.options.name);
    case ImageFormat::kHostLibrary:
      return load_program(compiler::open_host_library(image, checks_bounds), image.options.name);
    case ImageFormat::kHostFunction:
      return backend::Functions{std::make_shared<CallableFunction>(image)};
    default:
      return std::nullopt;
  }
}

}  // namespace tideline::cpu
