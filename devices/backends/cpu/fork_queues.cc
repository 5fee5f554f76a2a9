#include "devices/backends/cpu/fork_queues.h"

#include <algorithm>
#include <mutex>
#include <span>

#include "base/arithmetic.h"

namespace tideline::cpu {
namespace {

/// So many forks come from a loop rather than from a recursion, and a thief takes several.
constexpr std::uint32_t kManyForks = 128;
constexpr std::uint32_t kMostStolenForks = 16;

/// One theft in so many takes the queues in turn, whatever their depths, so that no job starves.
constexpr std::size_t kTheftsPerTurn = 32;

}  // namespace

ForkQueues::ForkQueues(std::size_t queues) : queues_(std::min<std::size_t>(queues, UINT16_MAX)) {
  std::uint16_t index = 0;
  for (Queue& queue : queues_) queue.index_ = index++;
}

ForkQueues::Queue* ForkQueues::acquire() {
  for (std::size_t index = 0; index < queues_.size(); ++index) {
    std::atomic<bool>& has_owner = queues_[index].has_owner_;
    if (has_owner.load(std::memory_order_relaxed) || has_owner.exchange(true)) continue;
    fetch_max(used_, index + 1);
    return &queues_[index];
  }
  return nullptr;
}

bool ForkQueues::reclaim(Job& job) {
  if (job.fork().depth == 0) return false;
  Queue& queue = queues_[job.fork().queue];
  Queue::Slot slot = Queue::slot_of(job);
  if (queue.slots_[job.fork().slot].compare_exchange_strong(slot, Queue::kReclaimed)) [[likely]]
    return true;
  const std::lock_guard lock(queue.taking_);  // A thief may not have detached the job yet.
  return false;
}

void ForkQueues::take_all(JobQueue& taken) {
  for (Queue& queue : std::span(queues_).first(used_.load())) queue.take_all(taken);
}

void ForkQueues::steal(Thief& thief, JobQueue& taken) {
  const std::size_t used = used_.load();
  const bool goes_in_turn = thief.thefts % kTheftsPerTurn == kTheftsPerTurn - 1;
  std::size_t best = 0;
  std::size_t least_depth = 0;
  for (std::size_t step = 1; step <= used && !(goes_in_turn && least_depth != 0); ++step) {
    const std::size_t index = (thief.victim + step) % used;
    const std::size_t depth = queues_[index].depth();
    if (depth == 0 || (least_depth != 0 && depth >= least_depth)) continue;
    best = index;
    least_depth = depth;
  }
  if (least_depth == 0) return;
  if (goes_in_turn) thief.victim = best;
  ++thief.thefts;
  queues_[best].steal(taken);
}

std::size_t ForkQueues::size() const {
  std::size_t total = 0;
  for (const Queue& queue : std::span(queues_).first(used_.load())) {
    const std::uint32_t end = queue.end_.load();
    total += end - queue.oldest(end);
  }
  return total;
}

bool ForkQueues::Queue::push(Job& job, const Job& parent) {
  std::uint32_t index = end_.load(std::memory_order_relaxed);
  while (index != 0 && !has_job(index - 1)) --index;
  if (index == kCapacity) return false;
  job.set_fork({.queue = index_,
                .slot = static_cast<std::uint8_t>(index),
                .depth = static_cast<std::uint8_t>(std::min(parent.fork().depth + 1, UINT8_MAX))});
  slots_[index].store(slot_of(job), std::memory_order_release);
  index == 0 ? end_.store(1) : end_.store(index + 1, std::memory_order_release);
  return true;
}

void ForkQueues::Queue::take_all(JobQueue& taken) { take(0, end_.load(), taken); }

std::uint32_t ForkQueues::Queue::oldest(std::uint32_t end) const {
  std::uint32_t index = 0;
  while (index != end && !has_job(index)) ++index;
  return index;
}

std::size_t ForkQueues::Queue::depth() const {
  const std::uint32_t end = end_.load();
  const std::uint32_t index = oldest(end);
  return index != end ? slots_[index].load() >> kAddressBits : 0;
}

/// In a recursion, the oldest jobs are the largest. But a parent that has reclaimed the job before
/// the oldest one is waiting for its children in order, and would soon have to wait for the thief.
/// So the thief starts at the other end of those siblings.
std::uint32_t ForkQueues::Queue::best_to_steal(std::uint32_t oldest, std::uint32_t end) const {
  if (oldest == 0 || slots_[oldest - 1].load() != kReclaimed) return oldest;
  std::uint32_t index = oldest;
  while (index + 1 != end && has_job(index + 1)) ++index;
  return index;
}

void ForkQueues::Queue::steal(JobQueue& taken) {
  const std::uint32_t end = end_.load();
  const std::uint32_t first = oldest(end);
  if (first == end) return;
  if (end - first >= kManyForks) return take(first, first + kMostStolenForks, taken);
  const std::uint32_t index = best_to_steal(first, end);
  take(index, index + 1, taken);
}

void ForkQueues::Queue::take(std::uint32_t begin, std::uint32_t end, JobQueue& taken) {
  const std::lock_guard lock(taking_);
  for (std::atomic<Slot>& slot : std::span(slots_).subspan(begin, end - begin)) {
    Slot seen = slot.load();
    if (seen <= kStolen || !slot.compare_exchange_strong(seen, kStolen)) continue;
    Job& job = *reinterpret_cast<Job*>(seen % (Slot{1} << kAddressBits));
    job.detach();  // Under the lock, which keeps the job that forked it from ending.
    taken.push(job);
  }
}

}  // namespace tideline::cpu
