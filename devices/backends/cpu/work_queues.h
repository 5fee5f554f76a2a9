#pragma once

#include <algorithm>
#include <atomic>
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
#include "devices/backends/cpu/fork_queues.h"

namespace tideline::cpu {

/// The work-stealing queues of a worker pool. Each worker, and each outside thread that submits,
/// has its own queue, so they share no lock. Only jobs with a priority share one queue.
///
/// Moving a job to another core costs several cache misses, which is more than a tiny job (under 1
/// us) takes. So a worker with tiny jobs takes a lease on its own queue and on its submitter's
/// queue, and fetches the submitter's jobs in batches. Once that worker meets a long job, other
/// workers steal from its queue within microseconds, and from the submitter's queue when the lease
/// ends. Thread-safe.
class WorkQueues {
 public:
  class Consumer;

  /// At most `threads` workers run at once, and `spare_threads` more are common.
  WorkQueues(std::size_t threads, std::size_t spare_threads);

  /// Thieves look here too, and `size` counts these jobs.
  ForkQueues& forks() { return forks_; }

  /// Queues `job`. `consumer` belongs to the calling thread, or is null. Returns `then()`, which is
  /// called before any worker can take the job.
  template <class Then>
  auto push(Job& job, const Consumer* consumer, Then then);

  /// The number of waiting jobs. For each queue that has jobs, one of two things holds, by
  /// sequential consistency: this count includes at least one of them, or the `then` of the queue's
  /// first job sees what the caller wrote before this call.
  std::size_t size() const;

  /// These two are as in `backend::HostExecutor`.
  const std::atomic<int>& top_priority() const { return prioritized_.top_priority; }
  bool has_job_above(int priority) const {
    const auto has_jobs = [](const Queue& queue) {
      return queue.size.load(std::memory_order_relaxed) != 0;
    };
    return top_priority().load(std::memory_order_relaxed) > priority ||
           (priority < 0 && std::ranges::any_of(queues_, has_jobs));
  }

 private:
  static constexpr int kNoJob = std::numeric_limits<int>::min();

  struct alignas(kCacheLine) Queue {
    /// `lock` must be held for these.
    void push(Job& job);
    Job& pop();

    void note_taken(std::size_t count, Deadline now);

    SpinLock lock;  // No thread holds the locks of two queues.
    JobQueue jobs;
    /// For a submitter's queue: the jobs that have left it since `counted_from`.
    std::size_t taken = 0;
    Deadline counted_from;

    // The remaining members are hints, which are read without the lock.
    alignas(kCacheLine) std::atomic<std::size_t> size{0};
    std::atomic<int> top_priority{kNoJob};
    std::atomic<std::uint32_t> started{0};  // How many jobs its owners have started.
    std::atomic<const Consumer*> lease_holder{nullptr};
    std::atomic<Deadline> leased_until{Deadline()};
    std::atomic<std::size_t> consumers{0};
  };

  std::size_t worker_queue_count() const { return queues_.size() / 2; }

  std::vector<Queue> queues_;  // The workers' queues, and then as many for submitters.
  Queue prioritized_;
  ForkQueues forks_;
};

/// One worker's handle for taking jobs. Not thread-safe.
class WorkQueues::Consumer {
 public:
  explicit Consumer(WorkQueues& owner);
  ~Consumer();
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;

  /// Takes a job of positive priority, or else the next job of the worker's own queue, or null.
  Job* pop();

  /// Whether `job` may run ahead of all waiting jobs.
  bool may_run_next(const Job& job) const {
    return job.priority() >=
           std::max(owner_.prioritized_.top_priority.load(std::memory_order_relaxed), 0);
  }

  void count_start() {
    ++batch_;
    own_->started.store(own_->started.load(std::memory_order_relaxed) + 1,
                        std::memory_order_relaxed);
  }

  /// Moves jobs from other queues to the worker's own queue, and returns whether it found any.
  /// With `has_waited`, it also steals from a worker that has tiny jobs and cannot keep up.
  bool steal(Deadline now, bool has_waited = false);

  /// Takes a job of negative priority, but only if no other kind of job waits.
  Job* pop_low_priority();

  /// Call it when the worker's own queue is empty. If the batch was a submitter's tiny jobs, this
  /// takes a lease, and returns how long to let the next batch grow. Otherwise it returns 0.
  Deadline::duration end_batch(Deadline now);
  void begin_batch(Deadline now) { batch_start_ = now; }

  /// Whether, since the last call, `steal` has left jobs to their worker, or has seen other workers
  /// start jobs at the rate of tiny jobs.
  bool has_seen_tiny_jobs(Deadline now);

 private:
  friend WorkQueues;

  bool is_leased(const Queue& queue, Deadline now) const;
  bool take_from(Queue& queue, bool is_submitters, Deadline now);
  bool keep(JobQueue& taken);

  WorkQueues& owner_;
  Queue* own_;
  ForkQueues::Thief thief_;
  Queue* batch_source_ = nullptr;  // The submitter's queue that the batch came from.
  std::size_t batch_ = 0;
  Deadline batch_start_ = Deadline::clock::now();
  std::size_t victim_ = 0;  // The queue after which the next `steal` begins.

  struct Sample {
    std::uint32_t started;
    Deadline time;
  };
  SmallVector<Sample, 16> samples_;  // The last sample of each worker's queue.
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
