#pragma once

#include <string>

#include "devices/compiler/format/protocol.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// The PTX of lane.cu, with the request's kernels inside.
std::string compile_resident(const Request& request, LLVMContext& context);

}  // namespace tideline::compiler
