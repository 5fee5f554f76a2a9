#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/threading/job.h"
#include "base/threading/spin_lock.h"
#include "base/threading/waiting.h"
#include "base/threading/worker_threads.h"
#include "devices/backends/cpu/arena_threads.h"
#include "devices/backends/cpu/work_queues.h"
#include "devices/hal/backend.h"

namespace tideline::cpu {

/// Runs jobs by priority, at most `threads` at once. Workers are tasks of a TBB arena that each
/// take jobs until none is left, so a job costs no TBB task of its own.
///
/// A job that sleeps in one of Tideline's waits does not count towards `threads`. A compensation
/// thread takes its place, and nothing else runs on the sleeper's stack. The job resumes as soon as
/// it wakes, even above `threads`. If it then calls `wait_for_turn`, it goes ahead of all jobs that
/// have not started, and above `threads` once the others are stuck, as it may hold a lock that they
/// need.
///
/// The pool's threads do not keep the pool alive, so the owner must `close` it.
class WorkerPool final : public backend::HostExecutor,
                         public std::enable_shared_from_this<WorkerPool>,
                         private SleepObserver {
 public:
  /// Throws `kUnavailable` if not even one thread can start.
  explicit WorkerPool(std::size_t threads)
      : threads_(threads), arena_threads_(threads, *this), queues_(threads, kJoinCompensators) {}

  /// Waits for the jobs that are left, and ends the threads. No job may come after that.
  void close() noexcept;

  void submit(Job& job) override;
  void submit_continuation(Job& job) override;
  bool has_job_above(int priority) const override { return queues_.has_job_above(priority); }
  const std::atomic<int>& top_priority() const override { return queues_.top_priority(); }
  void fork(Job& job, const Job& parent) override;
  bool reclaim(Job& job) override;
  void release_fork(Job& job) override;
  void release_forks() override;
  void release_all_forks() override;
  void join(const std::function<bool(Deadline)>& wait) override;
  void wait_for_turn() override;
  void run(const backend::Function& function, const Grid& grid,
           const std::byte* arguments) override;

 private:
  class Worker;
  using Lock = std::unique_lock<SpinLock>;

  /// How many compensation threads the jobs that `join` share.
  static constexpr std::size_t kJoinCompensators = 4;

  Worker* calling_worker() const;
  bool has_room() const { return awake_ < threads_ + extra_workers_; }
  bool is_oversubscribed() const { return awake_ + resumers_.size() > threads_ + extra_workers_; }
  /// Workers that are on their way.
  std::size_t coming() const { return starting_ + (is_compensator_coming_ ? 1 : 0); }
  void submit_all(JobQueue& jobs);
  void fork_slowly(Job& job, const Job& parent);
  void wake_for_new_jobs();

  /// These observe an arena thread that is not a `Worker`. Such a thread runs part of a TBB
  /// algorithm that a job has started, and may sleep there as a job does.
  void before_sleep() override;
  void after_sleep() noexcept override;
  bool is_starved() override;
  /// Count a sleeping thread of either kind. Both need the lock, and `add_sleeper` releases it.
  void add_sleeper(Lock& lock);
  void remove_sleeper();

  /// Recomputes `needs_wake_up_` and `is_oversubscribed_`.
  void update_hints();
  /// Starts workers for up to `most` waiting jobs, within the limit on workers. Releases `lock`.
  void wake_workers(Lock& lock, std::size_t most);
  /// Gives the free places to the jobs in `wait_for_turn`.
  void resume_workers();
  /// Doubles the number of workers beyond `threads_`, for jobs that are stuck.
  void allow_more_workers();
  /// Enqueues `count` workers as tasks of the arena. Releases `lock`.
  void enqueue_workers(Lock& lock, std::size_t count);
  /// Starts a compensation thread, or returns false if the system refuses. The lock must be held.
  bool start_compensator();
  void compensate();
  std::size_t thread_count() const { return arena_threads_.size() + compensators_; }
  std::chrono::nanoseconds total_cpu_time() const;

  /// Runs jobs until none is left or too many workers are awake. Returns with `lock` held.
  void work(Lock& lock, bool is_in_arena);
  void run_jobs(Job& first, Worker& worker);
  Job* next_job(Worker& worker);
  void steal(Worker& worker);
  Job* idle(Worker& worker, Lock& lock);

  const std::size_t threads_;
  ArenaThreads arena_threads_;
  WorkerThreads compensation_threads_{"tideline-spare"};
  WorkQueues queues_;

  /// Guards the counts below. A submission skips this lock if a worker is sure to see the job.
  /// Taken before the lock of any queue.
  alignas(64) SpinLock lock_;
  std::size_t awake_ = 0;               // Workers that run a job or look for one.
  std::size_t idle_ = 0;                // Awake workers that look for a job.
  std::size_t starting_ = 0;            // Workers that are enqueued in the arena.
  std::size_t asleep_ = 0;              // Threads that sleep in a wait.
  std::size_t joining_ = 0;             // Workers in `join`. They are neither awake nor asleep.
  std::size_t arena_workers_ = 0;       // Workers on the arena's threads, awake or not.
  bool is_compensator_coming_ = false;  // One was called for a worker in `join`.
  std::deque<Worker*> resumers_;        // Workers in `wait_for_turn`.
  std::size_t compensators_ = 0;        // Compensation threads.
  std::size_t idle_compensators_ = 0;   // Compensation threads that are not working.
  std::size_t extra_workers_ = 0;       // Workers allowed beyond `threads_`; see `compensate`.
  bool has_watcher_ = false;            // An idle worker is in `watch_for_job`.
  std::vector<Worker*> workers_;
  EventCount compensator_wanted_;
  std::atomic<std::size_t> compensator_requests_{0};
  std::atomic<std::size_t> enqueuers_{0};  // Threads that have released the lock to call the arena.
  std::atomic<bool> is_closed_{false};

  // Written under `lock_`, and read without it.
  /// No worker is sure to look at the queues, so a new job must call `wake_workers`. It is
  /// sequentially consistent, as `WorkQueues::size` requires.
  alignas(64) std::atomic<bool> needs_wake_up_{true};
  std::atomic<bool> is_oversubscribed_{false};  // A worker should leave.
};

}  // namespace tideline::cpu
