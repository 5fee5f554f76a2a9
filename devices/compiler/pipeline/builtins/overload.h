#pragma once

#include <optional>
#include <string>

#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// What the mangled name of an overloaded function says.
struct Overload {
  struct Parameter {
    std::string scalar = {};  ///< As in "unsigned int". For a pointer, of what it points to.
    unsigned width = 1;       ///< Of a vector.
    bool is_pointer = false;
    unsigned address_space = kPrivate;

    bool is_unsigned() const { return StringRef(scalar).starts_with("unsigned"); }
  };

  /// Nothing if `function` is not overloaded.
  static std::optional<Overload> of(const Function& function);

  /// The name that `of` would give, found at less cost. Empty if there is none.
  static StringRef name_of(const Function& function);

  std::string name;
  SmallVector<Parameter, 4> parameters = {};
};

}  // namespace tideline::compiler
