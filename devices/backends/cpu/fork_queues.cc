#include "devices/backends/cpu/fork_queues.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace tideline::cpu {
namespace {

/// More workers than this share queues.
constexpr std::size_t kMostForkQueues = 128;

/// So many forks come from a loop rather than from a recursion, and a thief takes several.
constexpr std::uint32_t kManyForks = 128;
constexpr std::uint32_t kMostStolenForks = 16;

}  // namespace

ForkQueues::ForkQueues(std::size_t workers) : queues_(std::min(workers, kMostForkQueues)) {}

std::size_t ForkQueues::join() {
  const auto queue =
      std::ranges::min_element(queues_, {}, [](const Queue& each) { return each.owners.load(); });
  ++queue->owners;
  return queue - queues_.begin();
}

bool ForkQueues::push(std::size_t index, Job& job) {
  if (!is_used_.load()) is_used_.store(true);
  Queue& queue = queues_[index];
  const std::lock_guard lock(queue.lock);
  const std::uint32_t size = queue.tail - queue.head;
  if (size == kCapacity) return false;
  job.set_slot(static_cast<std::uint32_t>(index) * kCapacity + queue.tail % kCapacity);
  queue.at(queue.tail++) = &job;
  size == 0 ? queue.size.store(1) : queue.size.store(size + 1, std::memory_order_relaxed);
  return true;
}

[[gnu::flatten]] bool ForkQueues::remove(Job& job) {
  if (job.slot() == Job::kNoSlot) return false;
  Queue& queue = queues_[job.slot() / kCapacity];
  const std::lock_guard lock(queue.lock);
  if (queue.at(job.slot()) != &job) return false;
  queue.at(job.slot()) = nullptr;
  queue.trim();
  return true;
}

/// Drops the gaps at both ends.
void ForkQueues::Queue::trim() {
  while (head != tail && at(tail - 1) == nullptr) --tail;
  while (head != tail && at(head) == nullptr) ++head;
  size.store(tail - head, std::memory_order_relaxed);
}

void ForkQueues::Queue::take(std::uint32_t most, JobQueue& taken) {
  const std::lock_guard guard(lock);
  for (; most != 0 && head != tail; --most) {
    Job& job = *std::exchange(at(head), nullptr);
    job.detach();  // Under the lock, which keeps the job that forked it from ending.
    taken.push(job);
    trim();
  }
}

void ForkQueues::take_all(std::size_t index, JobQueue& taken) {
  queues_[index].take(kCapacity, taken);
}

void ForkQueues::take_all(JobQueue& taken) {
  for (std::size_t index = 0; index < used_count(); ++index) take_all(index, taken);
}

void ForkQueues::steal(std::size_t& victim, JobQueue& taken) {
  for (std::size_t left = used_count(); left != 0 && taken.empty(); --left) {
    if (++victim >= queues_.size()) victim = 0;
    Queue& queue = queues_[victim];
    if (const std::uint32_t size = queue.size.load(std::memory_order_relaxed); size != 0)
      queue.take(size < kManyForks ? 1 : kMostStolenForks, taken);
  }
}

std::size_t ForkQueues::size() const {
  std::size_t total = 0;
  for (std::size_t index = used_count(); index-- != 0;) total += queues_[index].size.load();
  return total;
}

}  // namespace tideline::cpu
