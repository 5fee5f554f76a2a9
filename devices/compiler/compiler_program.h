#pragma once

#include "devices/compiler/format/protocol.h"

namespace tideline::compiler {

/// The answer of the program tideline-compiler, from the cache if it is there and the files that it
/// included are unchanged. Thread-safe. Throws `kCompilation` with the program's messages, also if
/// it crashes or runs away, and `kUnavailable` if it is not found.
Response ask_compiler(const Request& request);

}  // namespace tideline::compiler
