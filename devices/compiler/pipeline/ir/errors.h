#pragma once

#include <string>

#include <llvm/ADT/Twine.h>

#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// As in "blur.cl:12". An instruction with no line of its own gets its function's.
std::string location_of(const Instruction& instruction);

/// Each prints its message for the user, and ends the program with status 1.
[[noreturn]] void fail(const Twine& message);
[[noreturn]] void fail_at(const Instruction& instruction, const Twine& message);

/// Fails if a step of the pipeline has left invalid code.
void verify(const Module& module, StringRef step);

}  // namespace tideline::compiler
