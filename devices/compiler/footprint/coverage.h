#pragma once

#include "devices/compiler/footprint/item_set.h"

namespace tideline::compiler {

/// Bytes that are sure to be written, as regular patterns.
class Coverage {
 public:
  /// Adds `bytes` at each value that `offset` takes in `items`. It must have no slack, and `items`
  /// every combination of its terms.
  void add(const Linear& offset, const ItemSet& items, std::size_t bytes);

  bool includes(const ViewShape& view) const;

 private:
  struct Repeat {
    Wide stride;
    Wide count;

    friend bool operator==(const Repeat&, const Repeat&) = default;
  };

  /// A run of bytes, and copies of it at all sums of multiples of the strides.
  struct Pattern {
    Wide start;
    Wide length;
    SmallVector<Repeat, 4> repeats = {};  ///< From the longest stride, each longer than the run.

    /// Takes the repeats that leave no gap into the run.
    void close_gaps();
  };

  SmallVector<Pattern, 2> patterns_;
};

}  // namespace tideline::compiler
