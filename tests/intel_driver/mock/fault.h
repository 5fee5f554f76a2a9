#pragma once

#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace tideline::xe_mock {

/// Ends the process, for something that would hang or fault a real GPU.
[[noreturn]] inline void fault(const char* what, std::uint64_t address) {
  std::fprintf(stderr, "xe mock: GPU fault: %s %#" PRIx64 "\n", what, address);
  std::abort();
}

}  // namespace tideline::xe_mock
