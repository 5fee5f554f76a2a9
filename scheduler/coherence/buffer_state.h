#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/threading/spin_lock.h"
#include "scheduler/coherence/buffer_context.h"
#include "scheduler/coherence/coherence_directory.h"
#include "scheduler/dependencies/hazards.h"

namespace tideline::scheduler {

class Distribution;

/// What the handles of one buffer share: its hazards and its coherence directory. Ops refer to it
/// without counting. When the last handle goes, it lives on until all its users have ended or are
/// enqueued. A share from `shared_from_this` keeps it alive too, and does not count as a handle.
class BufferState : public std::enable_shared_from_this<BufferState> {
 public:
  /// Returns the first handle.
  static std::shared_ptr<BufferState> create(BufferContext& context, const BufferSpec& spec);

  /// Only for `create`.
  BufferState(BufferContext& context, const BufferSpec& spec);
  ~BufferState();

  BufferContext& context() const { return *context_; }
  std::size_t size() const { return directory_.size(); }
  bool is_placeholder() const { return directory_.is_placeholder(); }
  CoherenceDirectory& directory() { return directory_; }
  const CoherenceDirectory& directory() const { return directory_; }

  /// As `Buffer::named`. The name is empty until then. These three are thread-safe.
  void set_name(std::string_view name);
  std::string name() const;
  /// For messages: `buffer "halo"`, or `unnamed` if it has no name.
  std::string label(std::string_view unnamed = "the buffer") const;

  /// Guards `hazards`. A submission holds this lock for all its buffers at once, so that any two
  /// submissions are in the same order on every buffer.
  SpinLock& lock() { return lock_; }
  Hazards& hazards() { return hazards_; }
  /// How the last split launch divided the buffer among devices, or null. `lock` guards it.
  std::shared_ptr<Distribution>& distribution() { return distribution_; }

  /// For a new wrapped buffer: keeps `owner` until no task or transfer can touch the memory.
  void keep_alive(std::shared_ptr<void> owner) { owner_ = std::move(owner); }

  /// What placement has lost by leaving the buffer where it is: see `Ranking`. Under `lock`.
  struct Rent {
    double paid = 0;
    double price_factor = 1;
  };
  Rent& rent() { return rent_; }

  /// For placement, which leaves data on the host if the caller wants each new value. `note_write`
  /// returns whether a download has followed each of the last two writes. Both are only hints.
  void note_download() { downloads_.fetch_or(1, std::memory_order_relaxed); }
  bool note_write() {
    const unsigned downloads = downloads_.load(std::memory_order_relaxed);
    if (downloads != 0) downloads_.store((downloads & 1) << 1, std::memory_order_relaxed);
    return downloads == 3;
  }

  /// For placement: notes whether a slice of `bytes` is written by its `block_owner`. The buffer
  /// `lies_in_blocks` once that has held for twice its size in a row. Both are only hints.
  void note_slice(std::size_t bytes, bool is_with_owner) {
    const std::size_t before = bytes_with_owners_.load(std::memory_order_relaxed);
    bytes_with_owners_.store(is_with_owner ? before + bytes : 0, std::memory_order_relaxed);
  }
  bool lies_in_blocks() const {
    return bytes_with_owners_.load(std::memory_order_relaxed) >= 2 * size();
  }

  /// False once the last handle is gone, and for scratch between runs. This is a hint.
  bool may_get_users() const {
    return has_handle_.load(std::memory_order_relaxed) &&
           !is_idle_scratch_.load(std::memory_order_relaxed);
  }
  /// Whether nothing can read the present contents of `region` but ops that have their data
  /// already. It may give false negatives, as it never waits for `lock`.
  bool is_dead(const Region& region);
  /// See `IdleScratch`.
  void set_idle_scratch(bool is_idle) { is_idle_scratch_.store(is_idle); }

  /// Drops the references to ops that have ended, unless the buffer is in use. It never waits for
  /// `lock`.
  void forget_ended_ops();

 private:
  friend class HazardLock;
  friend class Reservation;

  static void keep_for_users(std::shared_ptr<BufferState> buffer);

  std::shared_ptr<void> owner_;
  const std::shared_ptr<BufferContext> context_;  // It keeps the whole scheduler alive.
  SpinLock lock_;
  bool is_reserved_ = false;  // It changes under `lock_`.
  Hazards hazards_;
  Rent rent_;
  std::atomic<std::size_t> bytes_with_owners_{0};
  std::atomic<unsigned> downloads_{0};  // A bit for each of the last two writes.
  std::atomic<bool> has_handle_{true};
  std::atomic<bool> is_idle_scratch_{false};
  std::shared_ptr<Distribution> distribution_;
  mutable SpinLock name_lock_;  // No other lock is taken under it.
  std::string name_;
  /// Workers read this, and submitters write the above, so they are on different cache lines.
  alignas(64) CoherenceDirectory directory_;
  const BufferContext::Registration registration_;
};

/// The end of a message about an op with `uses`, as in `; it uses buffer "x" and buffer "y"`. It is
/// empty if none of the buffers has a name.
std::string mention_of_buffers(std::span<const Use> uses);

/// The labels of a runtime's named buffers at one moment, for ops whose buffers may be gone.
class BufferLabels {
 public:
  explicit BufferLabels(BufferContext& context);

  /// As `mention_of_buffers`.
  std::string mention(const Op& op) const;

 private:
  std::map<const BufferState*, std::string> labels_;
};

/// Locks the hazards of every buffer that `uses` touch, once no other thread has reserved them.
class HazardLock {
 public:
  explicit HazardLock(std::span<const Use> uses);
  ~HazardLock();
  HazardLock(const HazardLock&) = delete;
  HazardLock& operator=(const HazardLock&) = delete;

 private:
  friend class Reservation;

  /// Returns whether any of the buffers is reserved.
  bool lock();
  void unlock();
  void lock_after_reservation();

  SmallVector<BufferState*, 8> buffers_;
};

/// Keeps other threads from submitting ops on some buffers. So the ops that this thread submits
/// meanwhile take one place in the order, as a single op would. A `Trampoline` must outlive it, and
/// the thread must wait for nothing while it lives.
class Reservation {
 public:
  Reservation(BufferContext& context, std::span<const Use> uses);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

 private:
  const std::lock_guard<std::mutex> lock_;
  SmallVector<BufferState*, 8> buffers_;
};

/// Makes `op`, which has `uses` and is being built, depend on the earlier ops that it conflicts
/// with, and commits it. Needs a `Trampoline`.
void commit_in_order(Op& op, std::span<const Use> uses) noexcept;

}  // namespace tideline::scheduler
