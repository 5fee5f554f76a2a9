#pragma once

#include <cstddef>

namespace tideline {

/// Whether a transfer takes less time than the start of a command, so that it should not get a copy
/// engine or a queue of its own.
constexpr bool is_small_transfer(std::size_t bytes) { return bytes <= 128 << 10; }

}  // namespace tideline
