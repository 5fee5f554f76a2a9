#pragma once

#include <string>

namespace tideline::test_driver {

/// PoCL has no maths functions of halves. Returns the valid module `spirv` with its calls of the
/// common ones on scalars computed in floats. Only `fma` can lose by that, as it is rounded twice.
std::string widen_half_maths(const std::string& spirv);

}  // namespace tideline::test_driver
