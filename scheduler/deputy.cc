#include "scheduler/deputy.h"

#include <utility>

namespace tideline::scheduler {

void Deputy::take(Op& op, Turnstile* turnstile, std::function<void()> errand) {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  charges_.push_back({&op, turnstile, std::move(errand)});
  op_came_.notify_one();
}

std::vector<OpRef> Deputy::ops() {
  std::vector<OpRef> ops;
  const std::lock_guard lock(mutex_);
  ops.reserve(charges_.size());
  for (const Charge& charge : charges_) ops.emplace_back(*charge.op);
  return ops;
}

bool Deputy::is_idle() {
  const std::lock_guard lock(mutex_);
  return charges_.empty();
}

void Deputy::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  op_came_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Deputy::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    op_came_.wait(lock, [&] { return is_stopped_ || !charges_.empty(); });
    if (charges_.empty()) return;
    const Charge charge = std::move(charges_.front());
    lock.unlock();
    try {
      if (charge.errand) charge.errand();
    } catch (...) {
      charge.op->fail(std::current_exception());
    }
    if (charge.turnstile != nullptr) charge.turnstile->wait_until_open();
    lock.lock();
    charges_.pop_front();
    lock.unlock();
    const Trampoline scope;
    Trampoline::defer(*charge.op);
  }
}

}  // namespace tideline::scheduler
