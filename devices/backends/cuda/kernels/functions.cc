#include "devices/backends/cuda/kernels/functions.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include <elf.h>

#include "base/errors.h"
#include "devices/backends/cuda/kernels/module.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/compiler/format/protocol.h"
#include "devices/compiler/images.h"
#include "devices/compiler/nvrtc.h"
#include "devices/hal/portable.h"

namespace tideline::cuda {

namespace {

/// The driver takes a module with no size, and would read past the end of one that was cut off.
void check_binary(const Image& image) {
  struct FatbinHeader {
    std::uint32_t magic;
    std::uint16_t version;
    std::uint16_t header_size;
    std::uint64_t body_size;
  };
  constexpr std::uint32_t kFatbinMagic = 0xBA55ED50;

  const std::size_t size = image.bytes.size();
  const auto holds = [&](std::size_t offset, std::size_t bytes) {
    return offset <= size && bytes <= size - offset;
  };
  Elf64_Ehdr elf{};
  FatbinHeader fatbin{};
  std::memcpy(&elf, image.bytes.data(), std::min(size, sizeof(elf)));
  std::memcpy(&fatbin, image.bytes.data(), std::min(size, sizeof(fatbin)));
  const bool is_cubin = image.bytes.starts_with(ELFMAG) && elf.e_machine == EM_CUDA;
  if (!is_cubin && fatbin.magic != kFatbinMagic) {
    throw_invalid("\"{}\" is not a cubin or a fatbin", image.options.name);
  }
  const bool whole = is_cubin
                         ? holds(0, sizeof(elf)) &&
                               holds(elf.e_shoff, std::size_t{elf.e_shnum} * elf.e_shentsize) &&
                               holds(elf.e_phoff, std::size_t{elf.e_phnum} * elf.e_phentsize)
                         : holds(0, sizeof(fatbin)) && holds(fatbin.header_size, fatbin.body_size);
  if (!whole) throw_invalid("\"{}\" is cut off after {} bytes", image.options.name, size);
}

/// Gives the function the limits of its device.
std::shared_ptr<Function> make_function(const std::shared_ptr<const Module>& module,
                                        CUdevice device, Function::Entries entries,
                                        backend::FunctionInfo info,
                                        std::vector<std::size_t> entry_offsets) {
  info.max_local_bytes = make_ready(entries.general, device);
  info.max_group_size =
      function_attribute(entries.general, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  for (CUfunction* other : {&entries.whole, &entries.early}) {
    if (*other == nullptr) continue;
    make_ready(*other, device);
    // Each entry point is compiled separately, and may need more registers than the general one.
    if (function_attribute(*other, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) < info.max_group_size)
      *other = nullptr;
  }
  return std::make_shared<Function>(module, entries, std::move(info), std::move(entry_offsets));
}

backend::Functions load_portable(const std::shared_ptr<Context>& context,
                                 compiler::CompiledProgram program, const std::string& name) {
  const auto module = std::make_shared<const Module>(context, program.code, name);
  const auto embeddable = program.module.empty()
                              ? nullptr
                              : std::make_shared<const std::string>(std::move(program.module));
  backend::Functions functions;
  for (compiler::KernelDescription& kernel : program.kernels) {
    backend::FunctionInfo info = function_info_of(std::move(kernel));
    info.module = embeddable;
    const Function::Entries entries{
        module->function(std::string(compiler::kEntryPrefix) + info.name),
        module->find(std::string(compiler::kWholeEntryPrefix) + info.name),
        module->find(std::string(compiler::kEarlyEntryPrefix) + info.name)};
    functions.push_back(make_function(module, context->device(), entries, std::move(info), {0}));
  }
  return functions;
}

backend::Functions load_native(const std::shared_ptr<Context>& context, const std::string& code,
                               const Image& image) {
  const auto module = std::make_shared<const Module>(context, code, image.options.name);
  backend::Functions functions;
  for (CUfunction handle : module->functions()) {
    const char* name = nullptr;
    TIDELINE_CUDA(cuFuncGetName, &name, handle);
    backend::FunctionInfo info = {.name = name};
    if (info.name.starts_with(compiler::kEntryPrefix)) compiler::throw_outdated(image.options.name);
    TIDELINE_CUDA(cuFuncLoad, handle);
    // The driver tells the number of parameters only by refusing the first index past them.
    std::vector<std::size_t> offsets;
    backend::Parameter parameter{.kind = backend::Parameter::Kind::kUnknown};
    while (api().cuFuncGetParamInfo(handle, offsets.size(), &parameter.offset, &parameter.size) ==
           CUDA_SUCCESS) {
      info.parameters.push_back(parameter);
      info.argument_bytes = parameter.offset + parameter.size;
      offsets.push_back(parameter.offset);
    }
    functions.push_back(
        make_function(module, context->device(), {handle}, std::move(info), std::move(offsets)));
  }
  // A module keeps no order, so kernels go by where the text has their names, if it is text.
  std::ranges::sort(functions, {}, [&](const std::shared_ptr<const backend::Function>& function) {
    const std::string& name = function->info().name;
    return std::pair(image.bytes.find(" " + name + "("), std::string_view(name));
  });
  return functions;
}

}  // namespace

std::optional<backend::Functions> load_functions(const std::shared_ptr<Context>& context,
                                                 const Image& image, bool checks_bounds) {
  const std::string& name = image.options.name;
  const int architecture = architecture_of(context->device());
  const CurrentContext current(context->handle());
  switch (image.format) {
    case ImageFormat::kPortable: {
      compiler::CompiledProgram program =
          compiler::compile_to_ptx(image, architecture, checks_bounds);
      if (program.kernels.empty()) return backend::Functions();
      return load_portable(context, std::move(program), name);
    }
    case ImageFormat::kCudaSource: {
      const compiler::CudaTarget target = {architecture, driver_version()};
      const std::string code =
          compiler::compile_cuda_source(image, target, compiler::CudaOutput::kLoadable);
      return load_native(context, compiler::fit_ptx_version(code, target.driver_version), image);
    }
    case ImageFormat::kCubin:
      check_binary(image);
      if (auto kernels = compiler::find_description(image.bytes, name))
        return load_portable(context, {image.bytes, std::move(*kernels)}, name);
      return load_native(context, image.bytes, image);
    case ImageFormat::kPtx:
      if (auto kernels = compiler::find_description(image.bytes, name)) {
        return load_portable(
            context, {compiler::fit_ptx_target(image.bytes, architecture), std::move(*kernels)},
            name);
      }
      return load_native(context, compiler::fit_ptx_version(image.bytes, driver_version()), image);
    default:
      return std::nullopt;
  }
}

}  // namespace tideline::cuda
