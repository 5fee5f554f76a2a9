#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "devices/hal/backend.h"

namespace tideline::cuda::resident {

/// Consecutive tasks of a script.
struct Stretch {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  std::uint32_t size() const { return end - begin; }
  friend bool operator==(const Stretch&, const Stretch&) = default;
};

/// A stretch as a script of its own, with no edges from earlier tasks. `whole` must outlive it.
class Excerpt final : public backend::CommandGraph {
 public:
  Excerpt(const backend::CommandGraph& whole, Stretch stretch) : whole_(whole), stretch_(stretch) {}

  std::size_t size() const override { return stretch_.size(); }
  /// The result lasts until the next call.
  std::span<const std::uint32_t> waits(std::size_t task) const override;
  void write(std::size_t task, backend::CommandSink& sink) const override {
    whole_.write(stretch_.begin + task, sink);
  }

  /// Those of some tasks of the whole that it has, by its own numbers.
  std::vector<std::uint32_t> select(std::span<const std::uint32_t> tasks) const;

 private:
  const backend::CommandGraph& whole_;
  const Stretch stretch_;
  mutable std::vector<std::uint32_t> waits_;
};

/// Each one costs two launches, for which a queue must have room.
inline constexpr std::size_t kMostStretches = 32;

/// The longest stretches, in order, of two or more tasks that can be resident and have at most
/// `most_groups` each. Every other task precedes all of a stretch or follows all of it, so to run
/// one by itself adds no wait.
std::vector<Stretch> find_stretches(const backend::CommandGraph& command_graph,
                                    std::size_t most_groups);

}  // namespace tideline::cuda::resident
