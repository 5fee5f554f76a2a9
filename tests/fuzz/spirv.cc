// SPIR-V, by itself or within a native module.

#include "devices/backends/level_zero/kernels/spirv.h"

#include <tideline/error.h>

#include "tests/fuzz/targets.h"

namespace tideline::fuzz {
namespace {

/// A launch writes each argument at its offset, into a block of `argument_bytes`.
void check(const level_zero::SpirvKernel& kernel) {
  using Kind = backend::Parameter::Kind;
  std::size_t end = 0;
  for (const backend::Parameter& parameter : kernel.parameters) {
    require(parameter.offset >= end);
    require(parameter.size != 0);
    require(parameter.kind == Kind::kValue || parameter.size == sizeof(void*));
    end = parameter.offset + parameter.size;
    require(end >= parameter.offset);
  }
  require(end == kernel.argument_bytes);
}

}  // namespace

bool spirv(std::string_view bytes) {
  try {
    if (bytes.starts_with('\x7f')) bytes = level_zero::embedded_spirv(bytes, "module");
    for (const auto& kernel : level_zero::read_spirv(bytes, "module").kernels) check(kernel);
    return true;
  } catch (const Error& error) {
    require(error.code() == ErrorCode::kInvalidArgument);
    require(std::string_view(error.what()).starts_with("module"));
    return false;
  }
}

}  // namespace tideline::fuzz
