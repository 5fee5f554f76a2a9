#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "scheduler/regions/region.h"

namespace tideline::scheduler {

/// A predecessor, and the bytes for which it is one.
template <class Ref>
struct JoinInput {
  Ref task;
  Region region;
};

/// A join is added only for more than this many predecessors.
inline constexpr std::size_t kFewJoinInputs = 32;

/// A cache of joins, which lets many readers of many small writes share their edges. A *join* is an
/// empty task that depends on the writers of some bytes, so that each reader needs only one edge.
///
/// The joins form a segment tree over the buffer, which is built on demand. So reading a range
/// takes a logarithmic number of edges, and a write invalidates a logarithmic number of joins. In a
/// buffer that is cut into tiles, only readers of exactly the same region share a join.
///
/// A `Ref` refers to a task, or is false. Not thread-safe.
template <class Ref>
class JoinTree {
 public:
  using Inputs = std::vector<JoinInput<Ref>>;

  explicit JoinTree(std::size_t size) : size_(size) {}

  /// Returns the writers and joins that a read of `region` must wait for. `cells` is a `RegionMap`.
  /// `source` has:
  /// - `collect(region, inputs)`, which appends the writers themselves;
  /// - `join(inputs)`, which returns a new join of them;
  /// - `is_usable(join)`, which says whether a cached join may still get successors.
  ///
  /// A range is joined only if it has more than `few` cells.
  template <class Cells, class Source>
  Inputs read(const Region& region, const Cells& cells, Source& source,
              std::size_t few = kFewJoinInputs) {
    Inputs inputs;
    few_ = few;
    if (cells.is_matrix() || !is_contiguous(region)) {
      read_tile(region, cells, source, inputs);
    } else {
      read_range(root_, 0, std::bit_ceil(size_), normalized(region), cells, source, inputs);
    }
    return inputs;
  }

  /// Forgets the joins that cover any byte of `region`.
  void invalidate(const Region& region) {
    std::erase_if(tiles_, [&](const auto& tile) { return may_overlap(tile.region, region); });
    invalidate(root_, 0, std::bit_ceil(size_), region.offset, end_of(region));
  }

 private:
  struct Node {
    bool is_joined = false;
    Ref join = {};  // False for bytes with no pending writer.
    std::array<std::unique_ptr<Node>, 2> halves;
  };

  static constexpr std::size_t kMostTiles = 64;

  template <class Cells>
  bool is_fragmented(const Cells& cells, const Region& region) const {
    std::size_t count = 0;
    return cells.any_of(region, [&](const auto&, const Region&) { return ++count > few_; });
  }

  template <class Cells, class Source>
  void read_range(std::unique_ptr<Node>& node, std::size_t start, std::size_t span,
                  const Region& region, const Cells& cells, Source& source, Inputs& inputs) {
    const std::size_t begin = std::max(start, region.offset);
    const std::size_t end = std::min(start + span, end_of(region));
    if (begin >= end) return;
    const Region part = linear(begin, end - begin);
    const bool is_covered = begin == start && end == std::min(start + span, size_);
    if (!is_covered || !node || !node->is_joined || (node->join && !source.is_usable(node->join))) {
      // A node's halves cost less to visit than its cells do to count.
      if ((is_covered || !node) && !is_fragmented(cells, part)) return source.collect(part, inputs);
      if (!node) node = std::make_unique<Node>();
      Inputs joined;
      for (const std::size_t half : {0, 1}) {
        read_range(node->halves[half], start + half * span / 2, span / 2, region, cells, source,
                   is_covered ? joined : inputs);
      }
      if (!is_covered) return;
      node->join = joined.empty() ? Ref() : source.join(joined);
      node->is_joined = true;
    }
    if (node->join) inputs.push_back({node->join, part});
  }

  template <class Cells, class Source>
  void read_tile(const Region& region, const Cells& cells, Source& source, Inputs& inputs) {
    std::erase_if(tiles_,
                  [&](const auto& tile) { return tile.task && !source.is_usable(tile.task); });
    auto tile = std::ranges::find(tiles_, region, &JoinInput<Ref>::region);
    if (tile == tiles_.end()) {
      if (!is_fragmented(cells, region)) return source.collect(region, inputs);
      Inputs joined;
      source.collect(region, joined);
      if (tiles_.size() == kMostTiles) tiles_.pop_front();
      tile = tiles_.insert(tiles_.end(), {joined.empty() ? Ref() : source.join(joined), region});
    }
    if (tile->task) inputs.push_back(*tile);
  }

  static void invalidate(std::unique_ptr<Node>& node, std::size_t start, std::size_t span,
                         std::size_t begin, std::size_t end) {
    if (!node || end <= start || start + span <= begin) return;
    if (begin <= start && start + span <= end) return node.reset();
    node->is_joined = false;
    node->join = {};
    for (const std::size_t half : {0, 1})
      invalidate(node->halves[half], start + half * span / 2, span / 2, begin, end);
  }

  const std::size_t size_;
  std::size_t few_ = kFewJoinInputs;  // For the current read.
  std::unique_ptr<Node> root_;
  std::deque<JoinInput<Ref>> tiles_;  // The newest last.
};

}  // namespace tideline::scheduler
