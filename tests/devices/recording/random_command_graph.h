#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tests/devices/recording/player.h"

namespace tideline::test {

/// The kernels of random graphs. They come from two sources, whose names and macros clash.
struct RandomKernels {
  explicit RandomKernels(DeviceContext& device);

  Program first;
  Program second;
};

/// A random graph. Each task writes a region of its own, from the regions of its ancestors, so a
/// lost edge or a stale argument shows in memory.
class RandomCommandGraph {
 public:
  static constexpr std::size_t kRegion = 1024;  ///< In words.

  enum class Tasks {
    kKernels,
    kCommands,
    kPhases,  ///< Now and then a native task follows all before it, and precedes all others.
  };

  /// Equal seeds give equal tasks and changes.
  RandomCommandGraph(DeviceContext& device, const RandomKernels& kernels, unsigned seed,
                     Tasks tasks);

  const HandMadeGraph& graph() const { return graph_; }

  /// Gives some tasks other addresses, values and sizes, and returns them.
  std::vector<std::uint32_t> change();

  /// The first task whose region differs from that of a twin; empty if there is none.
  std::string difference_from(RandomCommandGraph& twin);

 private:
  enum class Kind { kMix, kRotate, kCount, kNothing, kPair, kCopy, kFill, kNative };

  std::size_t words() const { return kinds_.size() * kRegion; }
  std::vector<std::uint32_t> download() { return device_.download(memory_.data(), words()); }
  std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(random_() % limit); }
  std::vector<Kind> draw_kinds(Tasks tasks);
  const std::uint32_t* input_of(std::size_t task);
  Write draw(std::size_t task, Kind kind);

  DeviceContext& device_;
  const RandomKernels& kernels_;
  std::mt19937 random_;
  const std::vector<Kind> kinds_;
  Allocation<std::uint32_t> memory_;
  HandMadeGraph graph_;
  std::vector<std::string> descriptions_{kinds_.size()};  // Everything that each task was given.
};

}  // namespace tideline::test
