#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "devices/hal/backend.h"

namespace tideline::cuda::resident {

/// Consecutive tasks of a command graph.
struct Segment {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  std::uint32_t size() const { return end - begin; }
  friend bool operator==(const Segment&, const Segment&) = default;
};

/// A segment as a command graph of its own, with no edges from earlier tasks. `whole` must outlive
/// it.
class SegmentView final : public backend::CommandGraph {
 public:
  SegmentView(const backend::CommandGraph& whole, Segment segment)
      : whole_(whole), segment_(segment) {}

  std::size_t size() const override { return segment_.size(); }
  /// The result lasts until the next call.
  std::span<const std::uint32_t> waits(std::size_t task) const override;
  void write(std::size_t task, backend::CommandSink& sink) const override {
    whole_.write(segment_.begin + task, sink);
  }

  /// Those of some tasks of the whole that it has, by its own numbers.
  std::vector<std::uint32_t> select(std::span<const std::uint32_t> tasks) const;

 private:
  const backend::CommandGraph& whole_;
  const Segment segment_;
  mutable std::vector<std::uint32_t> waits_;
};

/// Each one costs two launches, for which a queue must have room.
inline constexpr std::size_t kMostSegments = 32;

/// The longest segments, in order, of two or more tasks that can be resident and have at most
/// `most_groups` each. Every other task precedes all of a segment or follows all of it, so to run
/// one by itself adds no wait.
std::vector<Segment> find_segments(const backend::CommandGraph& command_graph,
                                   std::size_t most_groups);

}  // namespace tideline::cuda::resident
