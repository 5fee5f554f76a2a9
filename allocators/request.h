#pragma once

#include <bit>
#include <cstddef>

#include "base/errors.h"

namespace tideline {

/// Throws for a request that no allocator could serve. A size that passes can be padded and rounded
/// without overflow.
inline void check_request(std::size_t bytes, std::size_t alignment) {
  constexpr std::size_t kAddressSpace = std::size_t{1} << 56;
  if (!std::has_single_bit(alignment) || alignment > kAddressSpace) {
    throw_invalid("an alignment of {} bytes is not a power of two that an address can have",
                  alignment);
  }
  if (bytes > kAddressSpace) {
    raise(ErrorCode::kOutOfMemory, "{} bytes are more than any address space holds", bytes);
  }
}

}  // namespace tideline
