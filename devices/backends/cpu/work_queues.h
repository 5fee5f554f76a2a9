#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <vector>

#include <tideline/deadline.h>

#include "base/small_vector.h"
#include "base/threading/cache_line.h"
#include "base/threading/job.h"
#include "base/threading/spin_lock.h"

namespace tideline::cpu {

/// The jobs that wait for a pool's workers. Each worker, and each thread that submits from outside,
/// has a line of its own, so they share no lock; only jobs with a priority share a line.
///
/// A job that changes cores costs several cache misses, which is more than a tiny one takes. So a
/// worker that gets through tiny jobs keeps its line to itself, and comes for those of a submitter
/// in batches. Once it meets a long job, others take over its line within microseconds, and the
/// submitter's when its lease on that ends. Thread-safe.
class WorkQueues {
 public:
  class Consumer;

  explicit WorkQueues(std::size_t threads);

  /// `consumer` is the calling thread's, or null. Returns `then()`, which is called while the job
  /// cannot be taken.
  template <class Then>
  auto push(Job& job, const Consumer* consumer, Then then);

  /// Either this counts some job of each line that has one, or the `then` of the line's first job
  /// sees what the caller wrote before with sequential consistency.
  std::size_t size() const;

 private:
  static constexpr int kNoJob = std::numeric_limits<int>::min();

  struct alignas(kCacheLine) Queue {
    /// `lock` must be held for these.
    void push(Job& job);
    Job& pop();

    SpinLock lock;  // No thread holds two.
    JobQueue jobs;

    // The rest is read without the lock, as hints.
    alignas(kCacheLine) std::atomic<std::size_t> size{0};
    std::atomic<int> top_priority{kNoJob};
    std::atomic<std::uint32_t> started{0};  // Jobs, by the workers whose own line it is.
    std::atomic<const Consumer*> lease_holder{nullptr};
    std::atomic<Deadline> leased_until{Deadline()};
    std::atomic<std::size_t> consumers{0};
  };

  std::size_t worker_queue_count() const { return queues_.size() / 2; }

  std::vector<Queue> queues_;  // The workers', and then as many for submitters.
  Queue prioritized_;
};

/// One worker's way to take jobs. Not thread-safe.
class WorkQueues::Consumer {
 public:
  explicit Consumer(WorkQueues& owner);
  ~Consumer() { --own_->consumers; }
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;

  /// The next job of its own line, or one that ranks higher; null if there is none.
  Job* pop();

  /// Whether `job` may run ahead of all that wait.
  bool may_run_next(const Job& job) const {
    return job.priority() >=
           std::max(owner_.prioritized_.top_priority.load(std::memory_order_relaxed), 0);
  }

  void count_start() {
    ++batch_;
    own_->started.store(own_->started.load(std::memory_order_relaxed) + 1,
                        std::memory_order_relaxed);
  }

  /// Moves jobs of one other line to its own, and returns whether it found any. One that
  /// `has_waited` also helps a worker that has tiny jobs and cannot keep up.
  bool steal(Deadline now, bool has_waited = false);

  /// A job with a priority below 0, unless any other waits.
  Job* pop_low_priority();

  /// Says that it has run dry. Returns how long to leave a submitter alone, who is likely to bring
  /// more tiny jobs meanwhile.
  Deadline::duration end_batch(Deadline now);
  void begin_batch(Deadline now) { batch_start_ = now; }

  /// Whether, since the last call, it has left jobs to others or seen them run many.
  bool has_seen_tiny_jobs(Deadline now);

 private:
  friend WorkQueues;

  bool is_leased(const Queue& queue, Deadline now) const;
  bool take_from(Queue& queue, bool takes_all);

  WorkQueues& owner_;
  Queue* own_;
  Queue* batch_source_ = nullptr;  // The submitter's line from which its batch came.
  std::size_t batch_ = 0;
  Deadline batch_start_ = Deadline::clock::now();
  std::size_t victim_ = 0;  // Where the next look begins.

  struct Sample {
    std::uint32_t started;
    Deadline time;
  };
  SmallVector<Sample, 16> samples_;  // The last of each worker's line.
  std::size_t jobs_seen_ = 0;
  bool has_left_jobs_ = false;
  Deadline watching_since_ = batch_start_;
};

template <class Then>
auto WorkQueues::push(Job& job, const Consumer* consumer, Then then) {
  Queue& queue = job.priority() != 0 ? prioritized_
                 : consumer != nullptr
                     ? *consumer->own_
                     : queues_[worker_queue_count() + thread_number() % worker_queue_count()];
  const std::lock_guard lock(queue.lock);
  queue.push(job);
  return then();
}

}  // namespace tideline::cpu
