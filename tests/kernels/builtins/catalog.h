#pragma once

#include <string>
#include <vector>

#include "tests/kernels/builtins/values.h"

namespace tideline::test {

/// One overload of a built-in function, for scalars and for each width of a vector.
///
/// Its expressions use the operands `x`, `y` and `z`. In them, `$` stands for the type of `x`, `#`
/// for the width (nothing for a scalar), and `@` for a minus sign that only vectors have.
struct Call {
  std::string expression;
  Scalar result;
  std::vector<Scalar> operands;

  /// The specification's bound on the error, in units in the last place. Unless it is 0, PoCL
  /// computes in doubles.
  double ulps = 0;
  double absolute_error = 0;  ///< For a function whose bound is not relative.
  Domain domain = Domain::kAll;
  bool has_unsigned_zero = false;  ///< A zero result may have either sign.

  /// If empty, the function works on each element alone, and PoCL is asked only for scalars.
  std::vector<int> widths = {};
  /// What PoCL computes, if that is not `expression`. PoCL gets floats in place of halves.
  std::string reference = {};
  std::string half_rounding = {};  ///< How PoCL's result becomes a half, as in "_rtz".
};

/// The calls whose first operand is of `type`.
std::vector<Call> calls_on(const Scalar& type);

}  // namespace tideline::test
