#include "devices/backends/cuda/kernels/functions.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include <elf.h>

#include "base/errors.h"
#include "devices/backends/cuda/kernels/module.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/compiler/compiler.h"
#include "devices/compiler/signature.h"
#include "devices/compiler/translation_unit.h"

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

/// What the driver loads for the image; nothing if it is for another back end.
std::optional<std::string> code_for(const Image& image, CUdevice device) {
  switch (image.format) {
    case ImageFormat::kPortable:
    case ImageFormat::kCudaSource:
      return compiler::to_cubin(image, architecture_of(device));
    case ImageFormat::kCubin:
      check_binary(image);
      return image.bytes;
    case ImageFormat::kPtx:
      return image.bytes;
    default:
      return std::nullopt;
  }
}

struct Described {
  CUfunction handle = nullptr;
  backend::FunctionInfo info = {};
  std::vector<std::size_t> entry_offsets = {};
  std::size_t order = 0;
};

Described describe_portable(const Module& module, const std::string& name) {
  const std::vector<std::uint32_t> words =
      module.read_words(std::string(compiler::kSignaturePrefix) + name);
  return {.info = compiler::decode_signature(name, words),
          .entry_offsets = {0},
          .order = compiler::source_order(words)};
}

Described describe_native(CUfunction function, const std::string& name, const Image& image) {
  // A module keeps no order, so kernels go by where the text has their names, if it is text.
  Described result{.info = {.name = name}, .order = image.bytes.find(" " + name + "(")};
  // The driver tells the number of parameters only by refusing the first index past them.
  backend::Parameter parameter{.kind = backend::Parameter::Kind::kUnknown};
  while (api().cuFuncGetParamInfo(function, result.entry_offsets.size(), &parameter.offset,
                                  &parameter.size) == CUDA_SUCCESS) {
    result.info.parameters.push_back(parameter);
    result.info.argument_bytes = parameter.offset + parameter.size;
    result.entry_offsets.push_back(parameter.offset);
  }
  return result;
}

Described describe(const Module& module, CUfunction function, const std::string& name,
                   const Image& image, CUdevice device) {
  const std::size_t max_local_bytes = make_ready(function, device);
  const std::string_view prefix = compiler::kEntryPrefix;
  Described result = name.starts_with(prefix)
                         ? describe_portable(module, name.substr(prefix.size()))
                         : describe_native(function, name, image);
  result.handle = function;
  result.info.max_group_size =
      function_attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  result.info.max_local_bytes = max_local_bytes;
  return result;
}

}  // namespace

std::optional<backend::Functions> load_functions(const std::shared_ptr<Context>& context,
                                                 const Image& image) {
  const std::optional<std::string> code = code_for(image, context->device());
  if (!code) return std::nullopt;

  const CurrentContext current(context->handle());
  const auto module = std::make_shared<const Module>(context, *code, image.options.name);
  std::vector<Described> kernels;
  std::map<std::string, CUfunction> early_entries;
  for (CUfunction function : module->functions()) {
    const char* symbol = nullptr;
    TIDELINE_CUDA(cuFuncGetName, &symbol, function);
    const std::string name = symbol;
    if (name.starts_with(compiler::kEarlyEntryPrefix)) {
      make_ready(function, context->device());
      early_entries[name.substr(compiler::kEarlyEntryPrefix.size())] = function;
    } else {
      kernels.push_back(describe(*module, function, name, image, context->device()));
    }
  }
  std::ranges::sort(kernels, {}, [](const Described& k) { return std::tie(k.order, k.info.name); });

  const auto source = image.format == ImageFormat::kPortable
                          ? std::make_shared<const std::string>(compiler::embeddable(image))
                          : nullptr;
  // The compiler may move a load of memory that it takes for constant ahead of the wait.
  if (!source || compiler::has_restrict(*source)) early_entries.clear();
  backend::Functions functions;
  for (Described& kernel : kernels) {
    kernel.info.source = source;
    CUfunction early = early_entries[kernel.info.name];
    functions.push_back(std::make_shared<Function>(module, kernel.handle, std::move(kernel.info),
                                                   std::move(kernel.entry_offsets), early));
  }
  return functions;
}

}  // namespace tideline::cuda
