#pragma once

#include "devices/compiler/format/protocol.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// A module for resident kernels has a function of this prefix for each kernel. It takes a pointer
/// to the packed arguments, and still has the primitives of blocks and threads.
inline constexpr StringLiteral kBodyPrefix = "tideline_body_";

/// Gives `response` its code and its module.
void compile_to_ptx(Program& program, unsigned architecture, Response& response);

}  // namespace tideline::compiler
