#include "devices/user_queues/user_queues.h"

#include "devices/user_queues/queue_state.h"

namespace tideline {

Queue UserQueues::create(const QueueOptions& options) {
  auto state = std::make_shared<QueueState>(device_, options);
  const std::lock_guard lock(mutex_);
  std::erase_if(queues_, [](const auto& queue) { return queue.expired(); });
  queues_.push_back(state);
  return detail::Internals::make<Queue>(std::move(state));
}

Queue& UserQueues::blocking() {
  const std::lock_guard lock(blocking_mutex_);
  if (blocking_) return *blocking_;
  const bool computes = device_->properties().compute_queues != 0;
  return blocking_.emplace(create({.kind = computes ? QueueKind::kCompute : QueueKind::kCopy}));
}

void UserQueues::synchronize() {
  std::vector<std::shared_ptr<QueueState>> live;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& queue : queues_) {
      if (auto state = queue.lock()) live.push_back(std::move(state));
    }
  }
  std::exception_ptr first_fault;
  for (const auto& state : live) {
    try {
      state->queue().synchronize();
    } catch (...) {
      if (!first_fault) first_fault = std::current_exception();
    }
  }
  if (first_fault) std::rethrow_exception(first_fault);
}

}  // namespace tideline
