#pragma once

#include "devices/compiler/format/protocol.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// A module for resident kernels has a function of this prefix for each kernel. It takes a pointer
/// to the packed arguments, and still has the primitives of blocks and threads.
inline constexpr StringLiteral kBodyPrefix = "tideline_body_";

/// Gives `response` its code and its module.
void compile_to_ptx(Program& program, unsigned architecture, Response& response);

/// The body of a kernel that `is_brief` has this attribute.
inline constexpr StringLiteral kBriefAttribute = "tideline-brief";

/// For a function into which a body was inlined: spares it the loads of the arguments that are 0 in
/// a whole launch, and the branches on them. A short kernel would wait for those loads before it
/// could start its others.
void assume_whole_launch(Function& function);

}  // namespace tideline::compiler
