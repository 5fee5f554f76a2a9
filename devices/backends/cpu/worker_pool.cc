#include "devices/backends/cpu/worker_pool.h"

#include <algorithm>
#include <ctime>
#include <functional>
#include <utility>

#include <pthread.h>

#include "base/errors.h"
#include "base/floating_point.h"
#include "base/logging.h"
#include "base/process.h"
#include "base/threading/thread.h"
#include "devices/backends/cpu/kernels/functions.h"

namespace tideline::cpu {
namespace {

using namespace std::chrono_literals;

/// After this many jobs, a worker steals once and queues its continuation, so that neither other
/// queues nor the jobs behind a chain of continuations starve.
constexpr std::size_t kJobsBetweenSteals = 64;

/// How often an idle worker looks for a job. Each look takes cache lines from the busy workers.
constexpr auto kPollInterval = 1us;

/// How often a compensation thread checks whether the workers are stuck, and whether it is needed.
constexpr auto kCompensatorInterval = 50ms;

/// How long the few compensation threads of a recursion stay for the next one. To start a thread
/// takes as long as thousands of small tasks do.
constexpr auto kJoinCompensatorLinger = 2s;

/// How long a wait in `join` or `wait_for_turn` lasts at most, while other workers use the CPU.
/// They may be spinning for something that only a job without a thread can give them.
constexpr auto kMostPatience = 1s;

Job* look_for_job(WorkQueues::Consumer& consumer, Deadline now, bool has_waited) {
  Job* job = consumer.pop();
  if (job == nullptr && consumer.steal(now, has_waited)) job = consumer.pop();
  return job != nullptr ? job : consumer.pop_low_priority();
}

/// Polls for a job for `kSpinTime`. It starts after `batch_delay`, or at once if a thread spins for
/// a result.
Job* spin_for_job(WorkQueues::Consumer& consumer, Deadline now, Deadline::duration batch_delay,
                  const std::atomic<bool>& must_leave) {
  const Deadline begin = now + batch_delay;
  while (now < begin + kSpinTime && !must_leave.load(std::memory_order_relaxed)) {
    const Deadline next = now + kPollInterval;
    yield_cpu();
    while ((now = Deadline::clock::now()) < next) cpu_relax();
    if (now < begin && !SpinWaiters::any()) continue;
    if (Job* job = look_for_job(consumer, now, /*has_waited=*/false)) return job;
  }
  return nullptr;
}

/// Checks for a job about every 100 us, as long as other workers are busy with tiny jobs. So a
/// second worker steps in when the first meets a long job or falls behind.
Job* watch_for_job(WorkQueues::Consumer& consumer, const std::atomic<bool>& must_leave) {
  while (!must_leave.load(std::memory_order_relaxed)) {
    nap();
    const Deadline now = Deadline::clock::now();
    Job* const job = look_for_job(consumer, now, /*has_waited=*/true);
    if (job != nullptr || !consumer.has_seen_tiny_jobs(now)) return job;
  }
  return nullptr;
}

}  // namespace

/// The state of a thread while it runs a pool's jobs.
class WorkerPool::Worker final : public SleepObserver {
 public:
  static inline constinit thread_local Worker* current = nullptr;

  explicit Worker(WorkerPool& owner)
      : pool(owner),
        consumer(owner.queues_),
        outer_(std::exchange(current, this)),
        outer_observer_(install(this)) {
    pthread_getcpuclockid(pthread_self(), &clock_);
  }
  ~Worker() {
    install(outer_observer_);
    current = outer_;
  }

  std::chrono::nanoseconds cpu_time() const {
    timespec time{};
    clock_gettime(clock_, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  void enqueue_continuation() {
    if (continuation != nullptr) pool.submit(*std::exchange(continuation, nullptr));
  }

  void before_sleep() override {
    enqueue_continuation();
    pool.release_forks();  // Any number of workers may sleep, and there are only so many queues.
    Lock lock(pool.lock_);
    --pool.awake_;
    asleep = true;
    pool.add_sleeper(lock);
  }

  void after_sleep() noexcept override {
    const Lock lock(pool.lock_);
    ++pool.awake_;
    asleep = false;
    pool.remove_sleeper();
  }

  bool is_starved() override { return pool.is_starved(); }

  /// Tells a worker in `wait_for_turn` that it may go on, or is the next that may.
  void call() {
    ++calls;
    called.notify();
  }

  WorkerPool& pool;
  WorkQueues::Consumer consumer;
  Deadline::duration batch_delay = {};  // The result of the last `end_batch`.
  Job* continuation = nullptr;
  ForkQueues::Queue* forks = nullptr;  // From a fork until the next `release_forks`.
  bool asleep = false;
  std::atomic<std::size_t> calls{0};
  EventCount called;

 private:
  Worker* outer_;
  SleepObserver* outer_observer_;
  const DefaultFloatingPointScope mode_;
  clockid_t clock_{};
};

WorkerPool::Worker* WorkerPool::calling_worker() const {
  Worker* const worker = Worker::current;
  return worker != nullptr && &worker->pool == this ? worker : nullptr;
}

void WorkerPool::close() noexcept {
  if (was_forked()) return abandon(shared_from_this());
  if (is_closed_.load()) return;
  if (arena_threads_.has_current() || compensation_threads_.has_current()) {
    // A job has dropped the last reference to the device, and a thread cannot join itself.
    try {
      Thread("tideline-close", [self = shared_from_this()] { self->close(); }).detach();
    } catch (const Error& error) {
      log(LogLevel::kWarning, "the threads of a closed device stay: {}", error.what());
      abandon(shared_from_this());
    }
    return;
  }
  for (;; nap()) {
    const Lock lock(lock_);
    if (workers_.size() + starting_ + asleep_ + enqueuers_.load() + queues_.size() != 0) continue;
    if (is_closed_.exchange(true)) return;
    break;
  }
  compensator_wanted_.notify();
  compensation_threads_.join();
  arena_threads_.close();
}

void WorkerPool::submit(Job& job) {
  const Worker* const worker = calling_worker();
  // Once a worker can take the job, the job may end and the pool's owner may release the pool.
  const std::shared_ptr<WorkerPool> self =
      queues_.push(job, worker != nullptr ? &worker->consumer : nullptr,
                   [&] { return needs_wake_up_.load() ? shared_from_this() : nullptr; });
  if (self) wake_for_new_jobs();
}

[[gnu::noinline]] void WorkerPool::wake_for_new_jobs() {
  Lock lock(lock_);
  wake_workers(lock, threads_);
}

void WorkerPool::submit_continuation(Job& job) {
  Worker* const worker = calling_worker();
  if (worker == nullptr || worker->continuation != nullptr) return submit(job);
  worker->continuation = &job;
}

[[gnu::flatten]] void WorkerPool::fork(Job& job, const Job& parent) {
  const Worker* const worker = calling_worker();
  if (worker == nullptr || worker->forks == nullptr || !worker->forks->push(job, parent))
    return fork_slowly(job, parent);
  if (needs_wake_up_.load()) wake_for_new_jobs();
}

[[gnu::noinline]] void WorkerPool::fork_slowly(Job& job, const Job& parent) {
  release_forks();  // A full queue is emptied first, so that the jobs keep their order.
  Worker* const worker = calling_worker();
  if (worker != nullptr) worker->forks = queues_.forks().acquire();
  if (worker != nullptr && worker->forks != nullptr) return fork(job, parent);
  job.detach();
  submit(job);
}

[[gnu::flatten]] bool WorkerPool::reclaim(Job& job) {
  const Worker* const worker = calling_worker();
  return worker != nullptr && worker->forks != nullptr && worker->forks->reclaim(job);
}

void WorkerPool::release_fork(Job& job) {
  JobQueue jobs;
  queues_.forks().take(job, jobs);
  submit_all(jobs);
}

void WorkerPool::release_forks() {
  Worker* const worker = calling_worker();
  if (worker == nullptr || worker->forks == nullptr) return;
  JobQueue jobs;
  worker->forks->take_all(jobs);
  std::exchange(worker->forks, nullptr)->release();
  submit_all(jobs);
}

void WorkerPool::release_all_forks() {
  JobQueue jobs;
  queues_.forks().take_all(jobs);
  submit_all(jobs);
}

void WorkerPool::submit_all(JobQueue& jobs) {
  while (!jobs.empty()) submit(jobs.pop());
}

void WorkerPool::join(const std::function<bool(Deadline)>& wait) {
  Worker* const worker = calling_worker();
  if (worker == nullptr || worker->asleep) return;
  Lock lock(lock_);
  --awake_;
  ++joining_;
  worker->asleep = true;
  wake_workers(lock, threads_);

  SleepObserver* const observer = install(nullptr);
  const Deadline end = deadline_after(kMostPatience);
  for (std::chrono::nanoseconds before{-1};
       !wait(deadline_after(kCompensatorInterval)) && Deadline::clock::now() < end;) {
    const Lock sampling(lock_);
    const std::chrono::nanoseconds now = total_cpu_time();
    if (std::exchange(before, now) == now) break;
  }
  install(observer);

  lock.lock();
  ++awake_;
  --joining_;
  worker->asleep = false;
  update_hints();
}

void WorkerPool::wait_for_turn() {
  Worker* const worker = calling_worker();
  if (worker == nullptr || worker->asleep || !is_oversubscribed_.load()) return;
  Lock lock(lock_);
  if (awake_ <= threads_ + extra_workers_) return;
  --awake_;
  worker->asleep = true;
  resumers_.push_back(worker);

  SleepObserver* const observer = install(nullptr);
  // Only the first in line watches the other workers.
  Deadline end = kNoDeadline;
  for (std::chrono::nanoseconds before{-1}; worker->asleep;) {
    const bool is_first = resumers_.front() == worker;
    if (is_first && end == kNoDeadline) end = deadline_after(kMostPatience);
    const std::size_t calls = worker->calls;
    lock.unlock();
    worker->called.sleep([&] { return worker->calls != calls; },
                         is_first ? deadline_after(kCompensatorInterval / 2) : kNoDeadline);
    lock.lock();
    if (!is_first || !worker->asleep) continue;
    const std::chrono::nanoseconds now = total_cpu_time();
    if (std::exchange(before, now) != now && Deadline::clock::now() < end) continue;
    allow_more_workers();
    wake_workers(lock, threads_);
    lock.lock();
  }
  install(observer);
  if (asleep_ == 0 && resumers_.empty()) extra_workers_ = 0;
  update_hints();
}

void WorkerPool::resume_workers() {
  if (resumers_.empty() || !has_room()) return;
  for (; !resumers_.empty() && has_room(); resumers_.pop_front()) {
    ++awake_;
    resumers_.front()->asleep = false;
    resumers_.front()->call();
  }
  if (!resumers_.empty()) resumers_.front()->call();
}

void WorkerPool::allow_more_workers() {
  extra_workers_ = std::max(2 * extra_workers_, std::size_t{1});
}

void WorkerPool::run(const backend::Function& function, const Grid& grid,
                     const std::byte* arguments) {
  const auto& kernel = static_cast<const Function&>(function);
  const std::size_t groups = grid.groups.count();
  const auto run_in_default_mode = [&](std::size_t first, std::size_t last) {
    const DefaultFloatingPointScope mode;
    kernel.run(grid, arguments, first, last);
  };
  if (function.info().is_user_code) {
    TbbArena::clear_cancellation();
    run_in_default_mode(0, groups);
  } else if (groups == 1 || threads_ == 1) {
    kernel.run(grid, arguments, 0, groups);  // A worker has the default mode between its jobs.
  } else {
    arena_threads_.arena().parallel_for(groups, std::cref(run_in_default_mode));
  }
}

void WorkerPool::before_sleep() {
  Lock lock(lock_);
  add_sleeper(lock);
}

void WorkerPool::after_sleep() noexcept {
  const Lock lock(lock_);
  remove_sleeper();
}

bool WorkerPool::is_starved() {
  const Lock lock(lock_);
  return asleep_ >= thread_count();
}

void WorkerPool::add_sleeper(Lock& lock) {
  // Keep one thread awake even if no job waits yet: a later submitter could not report that the
  // system refuses a thread.
  if (++asleep_ >= thread_count()) start_compensator();
  wake_workers(lock, threads_);
}

void WorkerPool::remove_sleeper() {
  if (--asleep_ == 0 && resumers_.empty()) extra_workers_ = 0;
  update_hints();
}

void WorkerPool::update_hints() {
  const auto set = [](std::atomic<bool>& hint, bool value) {
    if (hint.load(std::memory_order_relaxed) != value) hint.store(value);
  };
  const bool has_thread =
      arena_workers_ < threads_ || idle_compensators_ != 0 || compensators_ < kJoinCompensators;
  // While a thread sleeps, an idle compensation thread must watch the jobs that have no room.
  const bool wants_thread = asleep_ != 0 ? has_room() || idle_compensators_ == 0
                                         : coming() == 0 && awake_ < threads_ && has_thread;
  set(needs_wake_up_, idle_ == 0 && wants_thread);
  set(is_oversubscribed_, is_oversubscribed());
}

void WorkerPool::wake_workers(Lock& lock, std::size_t most) {
  resume_workers();
  update_hints();
  // The sleepers may be the arena's own threads, so while any thread sleeps, only a compensation
  // thread is sure to come.
  const std::size_t looking = asleep_ != 0 ? idle_ : idle_ + coming();
  const std::size_t room = asleep_ != 0 ? 1 : threads_ - std::min(awake_ + coming(), threads_);
  if (room == 0 || looking >= most) return lock.unlock();
  const std::size_t jobs = std::min(queues_.size(), most);
  if (jobs <= looking || is_closed_.load()) return lock.unlock();

  const std::size_t free_threads = threads_ - std::min(arena_workers_ + starting_, threads_);
  if (asleep_ == 0 && free_threads != 0) {
    enqueue_workers(lock, std::min({jobs - looking, room, free_threads}));
  } else if (asleep_ == 0) {
    // Some of the arena's threads are in `join`.
    is_compensator_coming_ =
        idle_compensators_ != 0 || (compensators_ < kJoinCompensators && start_compensator());
    ++compensator_requests_;
    update_hints();
    lock.unlock();
    compensator_wanted_.notify();
  } else if (idle_compensators_ != 0) {
    if (has_room()) ++compensator_requests_;
    lock.unlock();
    compensator_wanted_.notify();
  } else if (start_compensator() || starting_ != 0) {
    lock.unlock();
  } else {
    // No compensation thread could start, so the thread that is still awake must come through the
    // arena.
    enqueue_workers(lock, 1);
  }
}

void WorkerPool::enqueue_workers(Lock& lock, std::size_t count) {
  starting_ += count;
  const std::size_t busy = awake_ + joining_ + starting_;
  ++enqueuers_;
  update_hints();
  lock.unlock();
  for (; count != 0; --count) {
    arena_threads_.arena().enqueue([this] {
      Lock worker_lock(lock_);
      --starting_;
      work(worker_lock, /*is_in_arena=*/true);
    });
  }
  arena_threads_.grow_to(busy);
  --enqueuers_;
}

bool WorkerPool::start_compensator() {
  if (!compensation_threads_.try_start([this] { compensate(); })) return false;
  ++compensators_;
  ++idle_compensators_;
  return true;
}

/// The CPU time of the awake workers. It changes whenever any of them makes progress.
std::chrono::nanoseconds WorkerPool::total_cpu_time() const {
  std::chrono::nanoseconds total{};
  for (const Worker* worker : workers_) {
    if (!worker->asleep) total += worker->cpu_time();
  }
  return total;
}

void WorkerPool::compensate() {
  Lock lock(lock_);
  const auto is_the_last_awake = [&] { return asleep_ + 1 == thread_count(); };
  Deadline worked_at = Deadline::clock::now();
  const auto lingers = [&] {
    return compensators_ <= kJoinCompensators &&
           Deadline::clock::now() < worked_at + kJoinCompensatorLinger;
  };
  for (bool needed = true;
       !is_closed_.load() && (needed || queues_.size() != 0 || is_the_last_awake() || lingers());) {
    is_compensator_coming_ = false;
    update_hints();
    if (queues_.size() != 0 && has_room()) {
      --idle_compensators_;
      work(lock, /*is_in_arena=*/false);
      ++idle_compensators_;
      needed = true;
      worked_at = Deadline::clock::now();
      // While this thread was not counted as idle, a job may have come for which none could start.
      update_hints();
      if (queues_.size() != 0 && has_room()) continue;
    }
    const std::size_t requests = compensator_requests_;
    const auto before = total_cpu_time();
    lock.unlock();
    needed = compensator_wanted_.sleep(
        [&] { return compensator_requests_ != requests || is_closed_.load(); },
        deadline_after(kCompensatorInterval));
    lock.lock();
    // If jobs wait while no worker uses the CPU, the workers may be blocked on a lock that a
    // sleeper holds, and the job that the sleeper waits for may be among the waiting ones.
    if (!needed && asleep_ != 0 && queues_.size() != 0 && total_cpu_time() == before) {
      allow_more_workers();
      resume_workers();
    }
  }
  --idle_compensators_;
  --compensators_;
  is_compensator_coming_ = false;
  wake_workers(lock, 1);  // A job may have arrived whose submitter relied on this thread.
}

void WorkerPool::work(Lock& lock, bool is_in_arena) {
  if (has_room()) {
    Worker worker(*this);
    workers_.push_back(&worker);
    ++awake_;
    arena_workers_ += is_in_arena ? 1 : 0;
    while (!is_oversubscribed()) {
      Job* const job = idle(worker, lock);
      if (job == nullptr) break;
      // Tiny jobs need only one more worker, for `watch_for_job`.
      wake_workers(lock, worker.batch_delay.count() != 0 ? 1 : threads_);
      run_jobs(*job, worker);
      lock.lock();
    }
    --awake_;
    arena_workers_ -= is_in_arena ? 1 : 0;
    std::erase(workers_, &worker);
  }
  // A job may have arrived whose submitter relied on this worker to see it.
  wake_workers(lock, 1);
  lock.lock();
}

void WorkerPool::run_jobs(Job& first, Worker& worker) {
  worker.consumer.begin_batch(Deadline::clock::now());
  std::size_t count = 0;
  for (Job* job = &first; job != nullptr; job = next_job(worker)) {
    worker.consumer.count_start();
    job->run();
    if (is_oversubscribed_.load(std::memory_order_relaxed)) return worker.enqueue_continuation();
    if (++count % kJobsBetweenSteals != 0) continue;
    steal(worker);
    worker.enqueue_continuation();
  }
}

/// Returns null if the worker should go idle.
Job* WorkerPool::next_job(Worker& worker) {
  if (worker.continuation != nullptr && worker.consumer.may_run_next(*worker.continuation))
    return std::exchange(worker.continuation, nullptr);
  worker.enqueue_continuation();
  if (Job* job = worker.consumer.pop()) return job;
  worker.batch_delay = worker.consumer.end_batch(Deadline::clock::now());
  return nullptr;
}

void WorkerPool::steal(Worker& worker) {
  // A worker that left while the stolen jobs were between two queues did not count them.
  if (worker.consumer.steal(Deadline::clock::now()) && needs_wake_up_.load()) wake_for_new_jobs();
}

/// Looks for a job, and returns null if the worker should leave. Returns with `lock` held.
Job* WorkerPool::idle(Worker& worker, Lock& lock) {
  ++idle_;
  update_hints();
  lock.unlock();
  WorkQueues::Consumer& consumer = worker.consumer;
  const Deadline now = Deadline::clock::now();
  Job* job =
      worker.batch_delay.count() == 0 ? look_for_job(consumer, now, /*has_waited=*/false) : nullptr;
  consumer.has_seen_tiny_jobs(now);
  if (job == nullptr) job = spin_for_job(consumer, now, worker.batch_delay, is_oversubscribed_);
  const bool would_watch = job == nullptr && consumer.has_seen_tiny_jobs(Deadline::clock::now());
  lock.lock();
  if (would_watch && !std::exchange(has_watcher_, true)) {
    lock.unlock();
    worker.batch_delay = {};
    job = watch_for_job(consumer, is_oversubscribed_);
    lock.lock();
    has_watcher_ = false;
  }
  --idle_;
  return job;
}

}  // namespace tideline::cpu
