#include "scheduler/execution/deputy.h"

#include <utility>

#include "base/errors.h"
#include "base/logging.h"

namespace tideline::scheduler {

void Deputy::Charge::wait() const {
  try {
    if (errand) errand();
  } catch (...) {
    op->fail(std::current_exception());
  }
  if (turnstile != nullptr) turnstile->wait_until_open();
}

/// A charge for the calling thread. As a job of its `Trampoline`, it runs once the caller has let
/// go of its locks and of its pass through the turnstile.
class Deputy::InlineCharge final : public Job {
 public:
  explicit InlineCharge(Charge charge) : charge_(std::move(charge)) {}

 private:
  void run() noexcept override {
    charge_.wait();
    Trampoline::defer(*charge_.op);
    delete this;
  }

  const Charge charge_;
};

void Deputy::take(Op& op, Turnstile* turnstile, std::function<void()> errand) {
  Charge charge{&op, turnstile, std::move(errand)};
  try {
    const std::lock_guard lock(mutex_);
    thread_.start();
    charges_.push_back(charge);
    thread_.wake();
  } catch (const Error& error) {
    log(LogLevel::kInfo, "{} waits for the driver on its caller's thread: {}", op.label(),
        error.what());
    Trampoline::defer(*new InlineCharge(std::move(charge)));
  }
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

void Deputy::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!thread_.wait(lock, [&] { return !charges_.empty(); })) return;
    const Charge charge = std::move(charges_.front());
    lock.unlock();
    charge.wait();
    lock.lock();
    charges_.pop_front();
    lock.unlock();
    const Trampoline scope;
    Trampoline::defer(*charge.op);
  }
}

}  // namespace tideline::scheduler
