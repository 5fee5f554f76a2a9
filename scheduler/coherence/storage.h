#pragma once

#include <cstddef>
#include <memory>

#include "base/spin_lock.h"
#include "scheduler/coherence/residence.h"
#include "scheduler/dependencies/hazards.h"
#include "scheduler/diagnostics/housekeeper.h"

namespace tideline::scheduler {

/// What the handles of one buffer share. Ops refer to it without counting: when the last handle
/// goes, an op deletes it once all its users have ended or are enqueued.
class Storage {
 public:
  static std::shared_ptr<Storage> create(std::shared_ptr<Scheduler> scheduler,
                                         const BufferSpec& spec);
  ~Storage();

  Scheduler& scheduler() const { return *scheduler_; }
  std::size_t size() const { return residence_.size(); }
  bool is_placeholder() const { return residence_.is_placeholder(); }
  Residence& residence() { return residence_; }

  /// Guards `hazards`. A submission holds it for all its buffers at once, so that any two are in
  /// the same order on each.
  SpinLock& lock() { return lock_; }
  Hazards& hazards() { return hazards_; }

  /// Drops its references to ops that have ended.
  void forget_ended_ops();

 private:
  Storage(std::shared_ptr<Scheduler> scheduler, const BufferSpec& spec);
  static void delete_after_users(Storage* last);

  const std::shared_ptr<Scheduler> scheduler_;
  SpinLock lock_;
  Hazards hazards_;
  /// Workers read this, and submitters write the above, so they are on different cache lines.
  alignas(64) Residence residence_;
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
  SmallVector<Storage*, 8> storages_;
};

}  // namespace tideline::scheduler
