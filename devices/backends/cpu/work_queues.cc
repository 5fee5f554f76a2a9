#include "devices/backends/cpu/work_queues.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/threading/waiting.h"

namespace tideline::cpu {
namespace {

using namespace std::chrono_literals;

/// More workers than this share queues, which keeps a scan of all queues short.
constexpr std::size_t kMostWorkerQueues = 32;

/// One worker runs jobs shorter than this faster than two workers do.
constexpr auto kTinyJob = 1000ns;

/// After a batch of tiny jobs, a worker waits this long for each job of the batch before it fetches
/// more. So the batches grow if the submitter is any faster, while a single job is hardly delayed.
constexpr auto kBatchDelayPerJob = 1500ns;
constexpr Deadline::duration kMostBatchDelay = 100us;

/// A lease lasts this many times the batch delay.
constexpr int kLeaseFactor = 4;

/// A submitter is in a burst if so many of its jobs are taken within `kBurstPause`.
constexpr std::size_t kBurstJobs = 32;
constexpr auto kBurstPause = 100us;

/// A queue this long is worth stealing from, even if its jobs are tiny.
constexpr std::size_t kLongQueue = 64;
constexpr std::size_t kMostStolen = 16;

}  // namespace

WorkQueues::WorkQueues(std::size_t threads, std::size_t spare_threads)
    : queues_(2 * std::clamp<std::size_t>(threads, 1, kMostWorkerQueues)),
      forks_(threads + spare_threads) {}

void WorkQueues::Queue::push(Job& job) {
  jobs.push(job);
  if (job.priority() != 0)
    top_priority.store(std::max(jobs.top_priority(), kNoJob + 1), std::memory_order_relaxed);
  // Only the first job needs the sequential consistency that `WorkQueues::size` promises.
  jobs.size() == 1 ? size.store(1) : size.store(jobs.size(), std::memory_order_relaxed);
}

Job& WorkQueues::Queue::pop() {
  Job& job = jobs.pop();
  if (job.priority() != 0) {
    top_priority.store(jobs.empty() ? kNoJob : std::max(jobs.top_priority(), kNoJob + 1),
                       std::memory_order_relaxed);
  }
  size.store(jobs.size(), std::memory_order_relaxed);
  return job;
}

/// While workers are right behind a submitter, each submission misses the cache on its predecessors
/// and on the queue, and takes three times as long. So in a burst, the workers leave the queue
/// alone for a while. The tasks that come meanwhile depend on those in the queue, and pass it by.
void WorkQueues::Queue::note_taken(std::size_t count, Deadline now) {
  if (now > counted_from + kBurstPause) {
    counted_from = now;
    taken = 0;
  }
  taken += count;
  if (taken < kBurstJobs) return;
  taken = 0;
  counted_from = now + kBurstPause;
  lease_holder.store(nullptr, std::memory_order_relaxed);
  leased_until.store(counted_from, std::memory_order_relaxed);
}

std::size_t WorkQueues::size() const {
  std::size_t total = prioritized_.size.load() + forks_.size();
  for (const Queue& queue : queues_) total += queue.size.load();
  return total;
}

WorkQueues::Consumer::Consumer(WorkQueues& owner) : owner_(owner) {
  const auto worker_queues = std::span(owner.queues_).first(owner.worker_queue_count());
  own_ = &*std::ranges::min_element(worker_queues, {},
                                    [](const Queue& queue) { return queue.consumers.load(); });
  ++own_->consumers;
  for (const Queue& queue : worker_queues)
    samples_.push_back({queue.started.load(std::memory_order_relaxed), batch_start_});
}

WorkQueues::Consumer::~Consumer() { --own_->consumers; }

Job* WorkQueues::Consumer::pop() {
  if (Queue& prioritized = owner_.prioritized_;
      prioritized.top_priority.load(std::memory_order_relaxed) > 0) {
    const std::lock_guard lock(prioritized.lock);
    if (!prioritized.jobs.empty() && prioritized.jobs.top_priority() > 0) return &prioritized.pop();
  }
  if (own_->size.load(std::memory_order_relaxed) == 0) return nullptr;
  const std::lock_guard lock(own_->lock);
  return own_->jobs.empty() ? nullptr : &own_->pop();
}

Job* WorkQueues::Consumer::pop_low_priority() {
  Queue& prioritized = owner_.prioritized_;
  if (prioritized.size.load(std::memory_order_relaxed) == 0) return nullptr;
  const std::lock_guard lock(prioritized.lock);
  return !prioritized.jobs.empty() && owner_.size() == prioritized.jobs.size() ? &prioritized.pop()
                                                                               : nullptr;
}

bool WorkQueues::Consumer::is_leased(const Queue& queue, Deadline now) const {
  return now < queue.leased_until.load(std::memory_order_relaxed) &&
         queue.lease_holder.load(std::memory_order_relaxed) != this;
}

bool WorkQueues::Consumer::steal(Deadline now, bool has_waited) {
  JobQueue forks;
  owner_.forks_.steal(thief_, forks);
  const bool has_forks = keep(forks);
  // The scan starts after the last victim, so that each queue gets its turn.
  for (std::size_t left = owner_.queues_.size(); left != 0; --left) {
    if (++victim_ == owner_.queues_.size()) victim_ = 0;
    Queue& queue = owner_.queues_[victim_];
    if (&queue == own_) continue;
    const std::size_t size = queue.size.load(std::memory_order_relaxed);
    const bool is_submitters = victim_ >= owner_.worker_queue_count();
    bool is_slow = false;
    if (!is_submitters) {
      const std::uint32_t started = queue.started.load(std::memory_order_relaxed);
      Sample& last = samples_[victim_];
      const std::uint32_t jobs = started - last.started;
      is_slow = (std::int64_t{jobs} + 1) * kTinyJob <= now - last.time;
      jobs_seen_ += jobs;
      last = {started, now};
    }
    if (size == 0) continue;
    const bool is_open =
        is_submitters ? !is_leased(queue, now) || SpinWaiters::any()
                      : is_slow || ((has_waited || size >= kLongQueue) && !is_leased(queue, now));
    if (is_open && take_from(queue, is_submitters, now)) {
      if (is_submitters) batch_source_ = &queue;
      return true;
    }
    has_left_jobs_ = true;
  }
  return has_forks;
}

bool WorkQueues::Consumer::take_from(Queue& queue, bool is_submitters, Deadline now) {
  JobQueue taken;
  {
    const std::lock_guard lock(queue.lock);
    if (is_submitters) {
      queue.note_taken(queue.jobs.size(), now);
      taken.splice(queue.jobs);
    } else {
      for (std::size_t count = std::min((queue.jobs.size() + 1) / 2, kMostStolen); count != 0;
           --count)
        taken.push(queue.jobs.pop());
    }
    queue.size.store(queue.jobs.size(), std::memory_order_relaxed);
  }
  return keep(taken);
}

/// Moves the jobs to the worker's own queue, and returns whether there were any.
bool WorkQueues::Consumer::keep(JobQueue& taken) {
  if (taken.empty()) return false;
  const std::lock_guard lock(own_->lock);
  own_->jobs.splice(taken);
  own_->size.store(own_->jobs.size());
  return true;
}

Deadline::duration WorkQueues::Consumer::end_batch(Deadline now) {
  const auto jobs = static_cast<std::int64_t>(std::exchange(batch_, 0));
  Queue* const source = std::exchange(batch_source_, nullptr);
  if (source == nullptr || now - batch_start_ > jobs * kTinyJob) return {};
  const auto delay = std::min<Deadline::duration>(jobs * kBatchDelayPerJob, kMostBatchDelay);
  for (Queue* queue : {source, own_}) {
    queue->lease_holder.store(this, std::memory_order_relaxed);
    queue->leased_until.store(now + kLeaseFactor * delay, std::memory_order_relaxed);
  }
  return delay;
}

bool WorkQueues::Consumer::has_seen_tiny_jobs(Deadline now) {
  const auto jobs = static_cast<std::int64_t>(std::exchange(jobs_seen_, 0));
  const bool were_many = jobs * kTinyJob > now - std::exchange(watching_since_, now);
  return std::exchange(has_left_jobs_, false) || were_many;
}

}  // namespace tideline::cpu
