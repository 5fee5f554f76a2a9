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

Job* look_for_job(WorkQueues::Consumer& consumer, Deadline now, bool has_waited) {
  Job* job = consumer.pop();
  if (job == nullptr && consumer.steal(now, has_waited)) job = consumer.pop();
  return job != nullptr ? job : consumer.pop_low_priority();
}

/// Polls for a job for `kSpinTime`. It starts after `batch_delay`, or at once if a thread spins for
/// a result.
Job* spin_for_job(WorkQueues::Consumer& consumer, Deadline now, Deadline::duration batch_delay) {
  const Deadline begin = now + batch_delay;
  while (now < begin + kSpinTime) {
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
Job* watch_for_job(WorkQueues::Consumer& consumer) {
  for (;;) {
    nap();
    const Deadline now = Deadline::clock::now();
    Job* const job = look_for_job(consumer, now, /*has_waited=*/true);
    if (job != nullptr || !consumer.has_seen_tiny_jobs(now)) return job;
  }
}

}  // namespace

/// The state of a thread while it runs a pool's jobs.
class WorkerPool::Worker final : public SleepObserver {
 public:
  static thread_local Worker* current;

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

  WorkerPool& pool;
  WorkQueues::Consumer consumer;
  Deadline::duration batch_delay = {};  // The result of the last `end_batch`.
  Job* continuation = nullptr;
  bool asleep = false;

 private:
  Worker* outer_;
  SleepObserver* outer_observer_;
  const DefaultFloatingPointScope mode_;
  clockid_t clock_{};
};

thread_local WorkerPool::Worker* WorkerPool::Worker::current = nullptr;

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
    if (awake_ + starting_ + asleep_ + enqueuers_.load() + queues_.size() != 0) continue;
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
  if (!self) return;
  Lock lock(lock_);
  wake_workers(lock, threads_);
}

void WorkerPool::submit_continuation(Job& job) {
  Worker* const worker = calling_worker();
  if (worker == nullptr || worker->continuation != nullptr) return submit(job);
  worker->continuation = &job;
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
  if (--asleep_ == 0) extra_workers_ = 0;
  update_hints();
}

void WorkerPool::update_hints() {
  const auto set = [](std::atomic<bool>& hint, bool value) {
    if (hint.load(std::memory_order_relaxed) != value) hint.store(value);
  };
  set(needs_wake_up_, idle_ == 0 && (asleep_ != 0 || (starting_ == 0 && awake_ < threads_)));
  set(is_oversubscribed_, awake_ > threads_ + extra_workers_);
}

void WorkerPool::wake_workers(Lock& lock, std::size_t most) {
  update_hints();
  // The sleepers may be the arena's own threads, so while any thread sleeps, only a compensation
  // thread is sure to come.
  const std::size_t looking = asleep_ != 0 ? idle_ : idle_ + starting_;
  const std::size_t room = asleep_ != 0 ? 1 : threads_ - std::min(awake_ + starting_, threads_);
  if (room == 0 || looking >= most) return lock.unlock();
  const std::size_t jobs = std::min(queues_.size(), most);
  if (jobs <= looking || is_closed_.load()) return lock.unlock();

  if (asleep_ == 0) {
    enqueue_workers(lock, std::min(jobs - looking, room));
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
  const std::size_t busy = awake_ + starting_;
  ++enqueuers_;
  update_hints();
  lock.unlock();
  for (; count != 0; --count) {
    arena_threads_.arena().enqueue([this] {
      Lock worker_lock(lock_);
      --starting_;
      work(worker_lock);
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
  for (bool needed = true;
       !is_closed_.load() && (needed || queues_.size() != 0 || is_the_last_awake());) {
    if (queues_.size() != 0 && has_room()) {
      --idle_compensators_;
      work(lock);
      ++idle_compensators_;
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
      extra_workers_ = std::max(2 * extra_workers_, std::size_t{1});
    }
  }
  --idle_compensators_;
  --compensators_;
}

void WorkerPool::work(Lock& lock) {
  if (has_room()) {
    Worker worker(*this);
    workers_.push_back(&worker);
    ++awake_;
    while (awake_ <= threads_ + extra_workers_) {
      Job* const job = idle(worker, lock);
      if (job == nullptr) break;
      // Tiny jobs need only one more worker, for `watch_for_job`.
      wake_workers(lock, worker.batch_delay.count() != 0 ? 1 : threads_);
      run_jobs(*job, worker);
      lock.lock();
    }
    --awake_;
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
  if (!worker.consumer.steal(Deadline::clock::now()) || !needs_wake_up_.load()) return;
  Lock lock(lock_);
  wake_workers(lock, threads_);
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
  if (job == nullptr) job = spin_for_job(consumer, now, worker.batch_delay);
  const bool would_watch = job == nullptr && consumer.has_seen_tiny_jobs(Deadline::clock::now());
  lock.lock();
  if (would_watch && !std::exchange(has_watcher_, true)) {
    lock.unlock();
    worker.batch_delay = {};
    job = watch_for_job(consumer);
    lock.lock();
    has_watcher_ = false;
  }
  --idle_;
  return job;
}

}  // namespace tideline::cpu
