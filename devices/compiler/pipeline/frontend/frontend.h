#pragma once

#include <vector>

#include "devices/compiler/format/protocol.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// Runs Clang on the source, as OpenCL C 3.0 or else as 1.2, and fails with its errors. The kernels
/// get their names, parameters and required sizes. `dependencies` gets what `#include` tried.
Program parse(const Request& request, LLVMContext& context, std::vector<Dependency>& dependencies);

}  // namespace tideline::compiler
