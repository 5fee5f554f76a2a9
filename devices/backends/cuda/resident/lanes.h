#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "devices/backends/cuda/resident/launches.h"

namespace tideline::cuda::resident {

/// Which lanes run each launch. Every lane takes its launches in the command graph's order, in
/// which all edges lead forwards, so no wait can be part of a cycle.
struct Lanes {
  /// Launches are numbered through all tasks.
  struct Place {
    std::vector<std::uint32_t> follows = {};  ///< Launches.
    std::vector<std::uint32_t> lanes = {};    ///< One for each share of its groups.
    bool is_brief = false;
    Launch::Role role = Launch::Role::kWork;  ///< An end of a branch has all lanes.
  };

  std::vector<Place> places = {};
  std::size_t count = 0;
  /// There were too few: some group waits for its lane, and not only for what it depends on.
  bool is_crowded = false;
};

/// A group goes where it waits for nothing but its predecessors: into the lane of one of them,
/// which saves a wait; else into that of an earlier ancestor; else into a new lane, up to `most`,
/// which is from 1 to `kMostLanes`. Failing those, it takes the lane that should be free first.
Lanes assign_lanes(const backend::CommandGraph& command_graph, const Launches& launches,
                   std::size_t most);

/// Like `assign_lanes`, but uses a single lane if all launches are brief and that is expected to
/// end sooner: a few brief launches in a row take less time than one wait between lanes.
Lanes fastest_lanes(const backend::CommandGraph& command_graph, const Launches& launches,
                    std::size_t most);

using Microseconds = std::chrono::duration<double, std::micro>;

/// About how much sooner `lanes` end than a CUDA Graph does. It counts only what lies between the
/// kernels, and may be negative.
Microseconds expected_gain(const Lanes& lanes);

}  // namespace tideline::cuda::resident
