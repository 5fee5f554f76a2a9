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

/// One theft in so many takes the oldest job of the next queue in turn, so that no job starves.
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

void ForkQueues::take(const Job& job, JobQueue& taken) {
  if (job.fork().depth == 0) return;
  Queue& queue = queues_[job.fork().queue];
  const std::lock_guard lock(queue.taking_);
  Queue::take_if(queue.slots_[job.fork().slot], Queue::slot_of(job), taken);
}

void ForkQueues::take_all(JobQueue& taken) {
  for (Queue& queue : std::span(queues_).first(used_.load())) queue.take_all(taken);
}

void ForkQueues::steal(Thief& thief, JobQueue& taken) {
  const std::size_t used = used_.load();
  const bool goes_in_turn = thief.thefts % kTheftsPerTurn == kTheftsPerTurn - 1;
  Queue* best = nullptr;
  std::size_t least_depth = SIZE_MAX;
  for (std::size_t step = 1; step <= used && !(goes_in_turn && best != nullptr); ++step) {
    Queue& queue = queues_[(thief.victim + step) % used];
    const std::size_t depth = queue.depth_of_oldest();
    if (depth == Queue::kNoJob || depth >= least_depth) continue;
    best = &queue;
    least_depth = depth;
  }
  if (best == nullptr) return;
  if (goes_in_turn) thief.victim = best->index_;
  ++thief.thefts;
  best->steal(/*takes_oldest=*/goes_in_turn, taken);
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

std::size_t ForkQueues::Queue::depth_of_oldest() const {
  const std::uint32_t end = end_.load();
  const std::uint32_t index = oldest(end);
  return index != end ? depth_at(index) : kNoJob;
}

/// In a recursion, the oldest jobs are the largest. But their parent may be running the sibling
/// before them, as deeper jobs show. It then waits for its children in order, and would soon have
/// to wait for the thief. So the thief starts at the other end of those siblings.
std::uint32_t ForkQueues::Queue::best_to_steal(std::uint32_t oldest, std::uint32_t end) const {
  if (oldest == 0 || slots_[oldest - 1].load() != kReclaimed) return oldest;
  const std::size_t depth = depth_at(oldest);
  std::uint32_t last_sibling = oldest;
  for (std::uint32_t index = oldest + 1; index != end; ++index) {
    if (depth_at(index) > depth) return last_sibling;
    if (depth_at(index) == depth) last_sibling = index;
  }
  return oldest;
}

void ForkQueues::Queue::steal(bool takes_oldest, JobQueue& taken) {
  const std::uint32_t end = end_.load();
  const std::uint32_t first = oldest(end);
  if (first == end) return;
  if (end - first >= kManyForks) return take(first, first + kMostStolenForks, taken);
  const std::uint32_t index = takes_oldest ? first : best_to_steal(first, end);
  take(index, index + 1, taken);
}

void ForkQueues::Queue::take(std::uint32_t begin, std::uint32_t end, JobQueue& taken) {
  const std::lock_guard lock(taking_);
  for (std::atomic<Slot>& slot : std::span(slots_).subspan(begin, end - begin))
    take_if(slot, slot.load(), taken);
}

void ForkQueues::Queue::take_if(std::atomic<Slot>& slot, Slot expected, JobQueue& taken) {
  if (expected <= kStolen || !slot.compare_exchange_strong(expected, kStolen)) return;
  Job& job = *reinterpret_cast<Job*>(expected % (Slot{1} << kAddressBits));
  job.detach();  // Under the lock, which keeps the job that forked it from ending.
  taken.push(job);
}

}  // namespace tideline::cpu
