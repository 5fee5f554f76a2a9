#include "base/threading/job.h"

#include <algorithm>
#include <cassert>

namespace tideline {

void JobQueue::push_prioritized(Job& job) {
  prioritized_.push_back({job.priority_, arrivals_++, &job});
  std::push_heap(prioritized_.begin(), prioritized_.end());
}

Job& JobQueue::pop_prioritized() {
  std::pop_heap(prioritized_.begin(), prioritized_.end());
  Job& job = *prioritized_.back().job;
  prioritized_.pop_back();
  return job;
}

Trampoline::Trampoline() noexcept {
  if (outermost == nullptr) outermost = this;
}

Trampoline::~Trampoline() {
  if (outermost != this) return;
  while (!jobs_.empty()) jobs_.pop().run();
  outermost = nullptr;
}

Trampoline::Pause::Pause() noexcept
    : was_paused_(std::exchange(is_paused, entered())),
      paused_(std::exchange(outermost, nullptr)) {}

Trampoline::Pause::~Pause() {
  outermost = paused_;
  is_paused = was_paused_;
}

void Trampoline::defer(Job& job) {
  assert(outermost != nullptr);
  outermost->jobs_.push(job);
}

}  // namespace tideline
