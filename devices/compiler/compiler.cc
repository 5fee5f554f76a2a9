#include "devices/compiler/compiler.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "devices/compiler/compiler_program.h"
#include "devices/compiler/format/archive.h"
#include "devices/compiler/source.h"

namespace tideline::compiler {
namespace {

CompiledProgram compile_portable(const Image& source, bool checks_bounds, Request request) {
  if (source.format != ImageFormat::kPortable)
    throw_invalid("{} is not portable source", source.options.name);
  request.name = source.options.name;
  request.source = text_of(source);
  request.defines = definitions_of(source.options);
  request.include_paths = include_paths_of(source.options);
  request.checks_bounds = checks_bounds;
  Response response = ask_compiler(request);
  std::optional<ProgramDescription> kernels = deserialize<ProgramDescription>(response.description);
  if (!kernels)
    raise(ErrorCode::kCompilation, "the compiler's answer for {} is damaged", request.name);
  return {std::move(response.code), std::move(*kernels), std::move(response.module)};
}

}  // namespace

Processor this_processor() {
  __builtin_cpu_init();  // This may run in a static constructor.
  if (__builtin_cpu_supports("x86-64-v4")) return Processor::kAvx512;
  return __builtin_cpu_supports("x86-64-v3") ? Processor::kAvx2 : Processor::kBaseline;
}

CompiledProgram compile_for_host(const Image& source, Processor processor, bool checks_bounds) {
  return compile_portable(source, checks_bounds, {.target = Target::kHost, .processor = processor});
}

CompiledProgram compile_to_spirv(const Image& source, std::uint8_t float_atomics,
                                 bool checks_bounds, bool has_doubles) {
  return compile_portable(
      source, checks_bounds,
      {.target = Target::kSpirv, .float_atomics = float_atomics, .has_doubles = has_doubles});
}

CompiledProgram compile_to_ptx(const Image& source, int architecture, bool checks_bounds) {
  return compile_portable(
      source, checks_bounds,
      {.target = Target::kPtx, .architecture = static_cast<std::uint32_t>(architecture)});
}

std::string compile_resident(std::span<const EmbeddedKernel> kernels, std::size_t threads,
                             int architecture) {
  Request request{.target = Target::kResident,
                  .name = "a resident kernel",
                  .architecture = static_cast<std::uint32_t>(architecture),
                  .threads = static_cast<std::uint32_t>(threads)};
  for (const auto& [module, name] : kernels) {
    const auto index = std::ranges::find(request.modules, module) - request.modules.begin();
    if (std::cmp_equal(index, request.modules.size())) request.modules.emplace_back(module);
    request.kernels.push_back({static_cast<std::uint32_t>(index), std::string(name)});
  }
  return ask_compiler(request).code;
}

}  // namespace tideline::compiler
