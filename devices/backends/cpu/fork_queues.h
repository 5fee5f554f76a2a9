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

/// The jobs that running jobs have forked: see `HostExecutor::fork`. Each worker has a bounded
/// queue. A job is mostly reclaimed from near that queue's end, while thieves take the oldest,
/// which in a recursion is the largest. Thread-safe.
class ForkQueues {
 public:
  explicit ForkQueues(std::size_t workers);

  /// Returns the index of a queue with the fewest owners, which gets one more until `leave`.
  std::size_t join();
  void leave(std::size_t index) { --queues_[index].owners; }

  /// Returns false, and does nothing, if the queue is full.
  bool push(std::size_t index, Job& job);
  /// Removes `job` if it is in any of the queues, and returns whether it was.
  bool remove(Job& job);

  // These three detach jobs, and move them to `taken`.
  void take_all(std::size_t index, JobQueue& taken);
  void take_all(JobQueue& taken);
  /// Takes from the first queue after `victim` that has a job, and makes that queue the `victim`.
  void steal(std::size_t& victim, JobQueue& taken);

  /// At least the number of jobs, and 0 if there is none. It is ordered as `WorkQueues::size` is.
  std::size_t size() const;

 private:
  static constexpr std::uint32_t kCapacity = 256;

  struct alignas(kCacheLine) Queue {
    /// `lock` must be held for these.
    Job*& at(std::uint32_t position) { return ring[position % kCapacity]; }
    void trim();

    void take(std::uint32_t most, JobQueue& taken);

    SpinLock lock;
    std::uint32_t head = 0;
    std::uint32_t tail = 0;
    std::atomic<std::uint32_t> size{0};  // `tail - head`, which counts the gaps too.
    std::atomic<std::size_t> owners{0};
    std::array<Job*, kCapacity> ring = {};  // Null where no job is.
  };

  /// None until the first fork, so that a program without forks does not scan the queues.
  std::size_t used_count() const { return is_used_.load() ? queues_.size() : 0; }

  std::vector<Queue> queues_;
  std::atomic<bool> is_used_{false};
};

}  // namespace tideline::cpu
