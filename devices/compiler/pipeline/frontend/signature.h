#pragma once

#include "devices/compiler/format/kernel_description.h"

namespace clang {
class FunctionDecl;
}

namespace tideline::compiler {

/// The name, the parameters with their offsets, and the required group size of a kernel.
KernelDescription describe_signature(const clang::FunctionDecl& kernel);

}  // namespace tideline::compiler
