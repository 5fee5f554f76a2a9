#pragma once

#include <cstddef>
#include <memory>

#include "base/threading/spin_lock.h"
#include "scheduler/coherence/coherence_directory.h"
#include "scheduler/dependencies/hazards.h"
#include "scheduler/diagnostics/housekeeper.h"

namespace tideline::scheduler {

/// What the handles of one buffer share. Ops refer to it without counting: when the last handle
/// goes, an op deletes it once all its users have ended or are enqueued.
class BufferState {
 public:
  static std::shared_ptr<BufferState> create(std::shared_ptr<Scheduler> scheduler,
                                             const BufferSpec& spec);
  ~BufferState();

  Scheduler& scheduler() const { return *scheduler_; }
  std::size_t size() const { return directory_.size(); }
  bool is_placeholder() const { return directory_.is_placeholder(); }
  CoherenceDirectory& directory() { return directory_; }

  /// Guards `hazards`. A submission holds it for all its buffers at once, so that any two are in
  /// the same order on each.
  SpinLock& lock() { return lock_; }
  Hazards& hazards() { return hazards_; }

  /// Drops its references to ops that have ended.
  void forget_ended_ops();

 private:
  BufferState(std::shared_ptr<Scheduler> scheduler, const BufferSpec& spec);
  static void delete_after_users(BufferState* last);

  const std::shared_ptr<Scheduler> scheduler_;
  SpinLock lock_;
  Hazards hazards_;
  /// Workers read this, and submitters write the above, so they are on different cache lines.
  alignas(64) CoherenceDirectory directory_;
  const Housekeeper::Registration registration_;
};

/// Holds the hazards of all buffers that some uses have bytes of.
class HazardLock {
 public:
  explicit HazardLock(std::span<const Use> uses);
  ~HazardLock();
  HazardLock(const HazardLock&) = delete;
  HazardLock& operator=(const HazardLock&) = delete;

 private:
  SmallVector<BufferState*, 8> buffers_;
};

}  // namespace tideline::scheduler
