#include "scheduler/execution/deferred_submitter.h"

#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/later.h"

namespace tideline::scheduler {

void DeferredSubmitter::Entry::wait() const {
  try {
    if (blocking_call) blocking_call();
  } catch (...) {
    op->fail(std::current_exception());
  }
  if (stall_guard != nullptr) stall_guard->wait_until_open();
}

[[gnu::noinline]] void DeferredSubmitter::take(Op& op, DriverStallGuard* stall_guard,
                                               std::function<void()> blocking_call) {
  Entry entry{&op, stall_guard, std::move(blocking_call)};
  try {
    const std::lock_guard lock(mutex_);
    thread_.start();
    entries_.push_back(entry);
    thread_.wake();
  } catch (const Error& error) {
    log(LogLevel::kInfo, "{} waits for the driver on its caller's thread: {}", op.label(),
        error.what());
    // By then the caller has released its locks and its share of the stall guard.
    later([entry = std::move(entry)] {
      entry.wait();
      Trampoline::defer(*entry.op);
    });
  }
}

std::vector<OpRef> DeferredSubmitter::ops() {
  std::vector<OpRef> ops;
  const std::lock_guard lock(mutex_);
  ops.reserve(entries_.size());
  for (const Entry& entry : entries_) ops.emplace_back(*entry.op);
  return ops;
}

bool DeferredSubmitter::is_idle() {
  const std::lock_guard lock(mutex_);
  return entries_.empty();
}

void DeferredSubmitter::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!thread_.wait(lock, [&] { return !entries_.empty(); })) return;
    const Entry entry = std::move(entries_.front());
    lock.unlock();
    entry.wait();
    lock.lock();
    entries_.pop_front();
    lock.unlock();
    const Trampoline scope;
    Trampoline::defer(*entry.op);
  }
}

}  // namespace tideline::scheduler
