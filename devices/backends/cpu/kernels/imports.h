#pragma once

#include <string>

namespace tideline::cpu {

/// The address of a function that compiled kernels call: one of SLEEF, of the C library, or of the
/// compiler's support library. Throws `kUnavailable`. Thread-safe.
void* find_import(const std::string& symbol);

}  // namespace tideline::cpu
