#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/threading/cache_line.h"
#include "base/threading/job.h"
#include "base/threading/spin_lock.h"

namespace tideline::cpu {

/// The jobs that running jobs have forked: see `HostExecutor::fork`. A worker that forks owns a
/// queue, which is a bounded stack of slots. A job stays in its slot until the owner reclaims it or
/// a thief takes it, and a compare-and-swap decides between the two. Thread-safe.
class ForkQueues {
 public:
  class Queue;

  /// What a worker remembers from one theft to the next.
  struct Thief {
    std::size_t victim = 0;
    std::size_t thefts = 0;
  };

  explicit ForkQueues(std::size_t queues);

  /// Gives the caller a queue of its own until `Queue::release`. Null if none is free.
  Queue* acquire();

  // These three detach jobs, and move them to `taken`.
  /// Afterwards `job` is detached, unless it was reclaimed or is no fork.
  void take(const Job& job, JobQueue& taken);
  void take_all(JobQueue& taken);
  /// Takes what is likely the largest job, since each theft may leave a waiter with nothing to run.
  void steal(Thief& thief, JobQueue& taken);

  /// At least the number of jobs, and 0 if there is none. For its ordering, see `Queue::push`.
  std::size_t size() const;

 private:
  std::vector<Queue> queues_;
  std::atomic<std::size_t> used_{0};  // No later queue has ever had an owner.
};

class alignas(kCacheLine) ForkQueues::Queue {
 public:
  /// Only for the owner. Returns false, and does nothing, if the queue is full.
  ///
  /// A push to an empty queue is sequentially consistent, as `WorkQueues::size` requires. Any other
  /// push has no fence. A worker that is about to sleep then sees the older job, unless another
  /// thread has just detached that. Some worker then comes for that job, and polls for more.
  bool push(Job& job, const Job& parent);

  /// Only for the owner. Removes `job`, and returns whether it was here.
  bool reclaim(const Job& job) {
    Slot slot = slot_of(job);
    return slots_[job.fork().slot].compare_exchange_strong(slot, kReclaimed);
  }

  /// Detaches the jobs, and moves them to `taken`.
  void take_all(JobQueue& taken);

  /// The queue must be empty.
  void release() { has_owner_.store(false, std::memory_order_release); }

 private:
  friend ForkQueues;

  static constexpr std::uint32_t kCapacity = 256;
  /// A slot has a job's address under its depth, or else says where its last job went.
  using Slot = std::uintptr_t;
  static constexpr int kAddressBits = 56;
  static constexpr Slot kReclaimed = 0;  // Or never used.
  static constexpr Slot kStolen = 1;
  static constexpr std::size_t kNoJob = 0;  // As a depth.

  static Slot slot_of(const Job& job) {
    return reinterpret_cast<Slot>(&job) | Slot{job.fork().depth} << kAddressBits;
  }
  bool has_job(std::uint32_t index) const { return slots_[index].load() > kStolen; }
  /// The first index below `end` that has a job, or else `end`.
  std::uint32_t oldest(std::uint32_t end) const;
  /// That of the job at `index`, or `kNoJob`.
  std::size_t depth_at(std::uint32_t index) const { return slots_[index].load() >> kAddressBits; }
  std::size_t depth_of_oldest() const;
  std::uint32_t best_to_steal(std::uint32_t oldest, std::uint32_t end) const;
  void steal(bool takes_oldest, JobQueue& taken);
  void take(std::uint32_t begin, std::uint32_t end, JobQueue& taken);
  /// Needs `taking_`.
  static void take_if(std::atomic<Slot>& slot, Slot expected, JobQueue& taken);

  std::uint16_t index_ = 0;  // Among the queues.
  std::atomic<bool> has_owner_{false};
  SpinLock taking_;
  std::atomic<std::uint32_t> end_{0};  // No job is at or above it. Only the owner changes it.
  std::array<std::atomic<Slot>, kCapacity> slots_ = {};
};

}  // namespace tideline::cpu
