#pragma once

#include "devices/compiler/pipeline/builtins/overload.h"

namespace tideline::compiler {

/// Gives `function` a body if it is one of the built-in functions that come in too many overloads
/// for the library: conversions, loads and stores of vectors, shuffles and selections.
bool generate_builtin(Function& function, const Overload& overload);

/// Gives `function` a body that calls `callee`, which may take generic pointers, and scalars in
/// place of vectors.
void generate_adapter(Function& function, const Overload& overload, Function& callee);

}  // namespace tideline::compiler
