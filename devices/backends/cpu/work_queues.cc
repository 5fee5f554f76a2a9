#include "devices/backends/cpu/work_queues.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/threading/waiting.h"

namespace tideline::cpu {
namespace {

using namespace std::chrono_literals;

/// More workers than this share lines, which keeps a look at all of them short.
constexpr std::size_t kMostLines = 32;

/// One worker gets through jobs that are shorter than this faster than two do.
constexpr auto kTinyJob = 1000ns;

/// After a batch of tiny jobs, a worker waits this long for each before it looks for more. So a
/// submitter that is any faster makes the batches grow, and one job alone is hardly delayed.
constexpr auto kPatiencePerJob = 1500ns;
constexpr Deadline::duration kMostPatience = 100us;

/// A line stays with its keeper for this many times its patience.
constexpr int kLease = 4;

/// A line this long is worth sharing whatever its jobs are.
constexpr std::size_t kLongLine = 64;
constexpr std::size_t kMostStolen = 16;

}  // namespace

WorkQueues::WorkQueues(std::size_t threads)
    : lines_(2 * std::clamp<std::size_t>(threads, 1, kMostLines)) {}

void WorkQueues::Line::push(Job& job) {
  jobs.push(job);
  if (job.priority() != 0)
    top_priority.store(std::max(jobs.top_priority(), kNoJob + 1), std::memory_order_relaxed);
  // Only the first job needs what `WorkQueues::size` promises.
  jobs.size() == 1 ? size.store(1) : size.store(jobs.size(), std::memory_order_relaxed);
}

Job& WorkQueues::Line::pop() {
  Job& job = jobs.pop();
  if (job.priority() != 0) {
    top_priority.store(jobs.empty() ? kNoJob : std::max(jobs.top_priority(), kNoJob + 1),
                       std::memory_order_relaxed);
  }
  size.store(jobs.size(), std::memory_order_relaxed);
  return job;
}

std::size_t WorkQueues::size() const {
  std::size_t total = ranked_.size.load();
  for (const Line& line : lines_) total += line.size.load();
  return total;
}

WorkQueues::Consumer::Consumer(WorkQueues& queues) : queues_(queues) {
  const auto lines = std::span(queues.lines_).first(queues.worker_lines());
  own_ = &*std::ranges::min_element(lines, {}, [](const Line& line) { return line.takers.load(); });
  ++own_->takers;
  for (const Line& line : lines)
    sightings_.push_back({line.started.load(std::memory_order_relaxed), batch_start_});
}

Job* WorkQueues::Consumer::pop() {
  if (Line& ranked = queues_.ranked_; ranked.top_priority.load(std::memory_order_relaxed) > 0) {
    const std::lock_guard lock(ranked.lock);
    if (!ranked.jobs.empty() && ranked.jobs.top_priority() > 0) return &ranked.pop();
  }
  if (own_->size.load(std::memory_order_relaxed) == 0) return nullptr;
  const std::lock_guard lock(own_->lock);
  return own_->jobs.empty() ? nullptr : &own_->pop();
}

Job* WorkQueues::Consumer::pop_lowly() {
  Line& ranked = queues_.ranked_;
  if (ranked.size.load(std::memory_order_relaxed) == 0) return nullptr;
  const std::lock_guard lock(ranked.lock);
  return !ranked.jobs.empty() && queues_.size() == ranked.jobs.size() ? &ranked.pop() : nullptr;
}

bool WorkQueues::Consumer::is_kept(const Line& line, Deadline now) const {
  return now < line.kept_until.load(std::memory_order_relaxed) &&
         line.keeper.load(std::memory_order_relaxed) != this;
}

bool WorkQueues::Consumer::gather(Deadline now, bool has_waited) {
  // It begins behind the line that it last took from, so that each has its turn.
  for (std::size_t left = queues_.lines_.size(); left != 0; --left) {
    if (++turn_ == queues_.lines_.size()) turn_ = 0;
    Line& line = queues_.lines_[turn_];
    if (&line == own_) continue;
    const std::size_t size = line.size.load(std::memory_order_relaxed);
    const bool is_submitters = turn_ >= queues_.worker_lines();
    bool is_slow = false;
    if (!is_submitters) {
      const std::uint32_t started = line.started.load(std::memory_order_relaxed);
      Sighting& last = sightings_[turn_];
      const std::uint32_t jobs = started - last.started;
      is_slow = (std::int64_t{jobs} + 1) * kTinyJob <= now - last.time;
      jobs_seen_ += jobs;
      last = {started, now};
    }
    if (size == 0) continue;
    const bool is_open =
        is_submitters ? !is_kept(line, now) || SpinWaiters::any()
                      : is_slow || ((has_waited || size >= kLongLine) && !is_kept(line, now));
    if (is_open && take_from(line, /*takes_all=*/is_submitters)) {
      if (is_submitters) stream_ = &line;
      return true;
    }
    has_left_jobs_ = true;
  }
  return false;
}

bool WorkQueues::Consumer::take_from(Line& line, bool takes_all) {
  JobQueue taken;
  {
    const std::lock_guard lock(line.lock);
    if (takes_all) {
      taken.take_unranked(line.jobs);
    } else {
      for (std::size_t count = std::min((line.jobs.size() + 1) / 2, kMostStolen); count != 0;
           --count)
        taken.push(line.jobs.pop());
    }
    line.size.store(line.jobs.size(), std::memory_order_relaxed);
  }
  if (taken.empty()) return false;
  const std::lock_guard lock(own_->lock);
  own_->jobs.take_unranked(taken);
  own_->size.store(own_->jobs.size());
  return true;
}

Deadline::duration WorkQueues::Consumer::end_batch(Deadline now) {
  const auto jobs = static_cast<std::int64_t>(std::exchange(batch_, 0));
  Line* const stream = std::exchange(stream_, nullptr);
  if (stream == nullptr || now - batch_start_ > jobs * kTinyJob) return {};
  const auto patience = std::min<Deadline::duration>(jobs * kPatiencePerJob, kMostPatience);
  for (Line* line : {stream, own_}) {
    line->keeper.store(this, std::memory_order_relaxed);
    line->kept_until.store(now + kLease * patience, std::memory_order_relaxed);
  }
  return patience;
}

bool WorkQueues::Consumer::has_seen_haste(Deadline now) {
  const auto jobs = static_cast<std::int64_t>(std::exchange(jobs_seen_, 0));
  const bool were_many = jobs * kTinyJob > now - std::exchange(watching_since_, now);
  return std::exchange(has_left_jobs_, false) || were_many;
}

}  // namespace tideline::cpu
