#pragma once

#include <span>

#include "base/small_vector.h"
#include "runtime/submission/split_launch.h"
#include "scheduler/machine/workload.h"
#include "scheduler/scheduler.h"

/// Decides which rows of a split launch each device runs, and in how many chunks.
namespace tideline {

struct PlacedChunk {
  SplitLaunch::Rows rows;
  scheduler::Device* device;
};

using Chunks = SmallVector<PlacedChunk, 8>;

struct ChunkingRequest {
  const SplitLaunch& launch;
  const scheduler::Workload& workload;
  std::span<scheduler::Device* const> devices;
  bool uses_all_devices;
  bool is_recorded;
};

/// Whether a chunk with these uses has room on `device`, beside its pins.
bool has_room(scheduler::Scheduler& scheduler, const scheduler::Device& device,
              std::span<const scheduler::Use> uses);

/// Returns at least one chunk, in the order in which to submit them. Throws if even the smallest
/// chunk does not fit its device.
Chunks cut_into_chunks(scheduler::Scheduler& scheduler, const ChunkingRequest& request);

/// For a split launch that has not been checked: the device that would get all of its rows. It is
/// null unless that is known at once, and the launch needs no other step than a chunk.
scheduler::Device* sole_device(scheduler::Scheduler& scheduler, const detail::TaskSpec& spec,
                               const detail::LaunchWork& work);

}  // namespace tideline
