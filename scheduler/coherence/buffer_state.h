#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/threading/spin_lock.h"
#include "scheduler/coherence/buffer_context.h"
#include "scheduler/coherence/coherence_directory.h"
#include "scheduler/dependencies/hazards.h"

namespace tideline::scheduler {

/// What the handles of one buffer share: its hazards and its coherence directory. Ops refer to it
/// without counting. When the last handle goes, it is deleted once all its users have ended or are
/// enqueued.
class BufferState {
 public:
  /// Returns the first handle.
  static std::shared_ptr<BufferState> create(BufferContext& context, const BufferSpec& spec);
  ~BufferState();

  BufferContext& context() const { return *context_; }
  std::size_t size() const { return directory_.size(); }
  bool is_placeholder() const { return directory_.is_placeholder(); }
  CoherenceDirectory& directory() { return directory_; }

  /// Guards `hazards`. A submission holds this lock for all its buffers at once, so that any two
  /// submissions are in the same order on every buffer.
  SpinLock& lock() { return lock_; }
  Hazards& hazards() { return hazards_; }

  /// Drops the references to ops that have ended.
  void forget_ended_ops();

 private:
  BufferState(BufferContext& context, const BufferSpec& spec);
  static void delete_after_users(BufferState* last);

  const std::shared_ptr<BufferContext> context_;  // It keeps the whole scheduler alive.
  SpinLock lock_;
  Hazards hazards_;
  /// Workers read this, and submitters write the above, so they are on different cache lines.
  alignas(64) CoherenceDirectory directory_;
  const BufferContext::Registration registration_;
};

/// Locks the hazards of every buffer that `uses` touch.
class HazardLock {
 public:
  explicit HazardLock(std::span<const Use> uses);
  ~HazardLock();
  HazardLock(const HazardLock&) = delete;
  HazardLock& operator=(const HazardLock&) = delete;

 private:
  SmallVector<BufferState*, 8> buffers_;
};

/// Makes `op`, which has `uses` and is being built, depend on the earlier ops that it conflicts
/// with, and commits it. Needs a `Trampoline`.
void commit_in_order(Op& op, std::span<const Use> uses) noexcept;

}  // namespace tideline::scheduler
