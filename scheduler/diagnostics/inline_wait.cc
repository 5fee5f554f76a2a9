#include "scheduler/diagnostics/inline_wait.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include <pthread.h>

#include "base/floating_point.h"
#include "base/logging.h"
#include "base/process.h"
#include "base/registry.h"
#include "base/threading/asymmetric_fence.h"
#include "base/threading/thread.h"

namespace tideline::scheduler {

/// The waits of one thread, and the bounds of its stack.
class InlineWait::Stack {
 public:
  static Stack& of_this_thread() {
    thread_local Stack stack;
    return stack;
  }

  /// False on a stack that is not the thread's own, such as a fiber's.
  bool has_room() const {
    const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    return frame >= floor_ && frame < ceiling_;
  }

  /// Removes the innermost wait, and returns once no other thread can be reading it.
  void pop(InlineWait* outer) {
    innermost.store(outer, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // It pairs with the readers' heavy fence.
    if (!always_locks_ && readers.load(std::memory_order_acquire) == 0) return;
    const std::lock_guard until_read(lock);
  }

  /// Calls `visit(wait)` for the waits of all threads. A fork costs a tenth more if `pop` has a
  /// fence or a lock, so the rare reader pays for both sides.
  template <class Visit>
  static void for_each_wait(Visit visit) {
    if (Registry<Stack>::size() == 0) return;
    const Reading reading;
    if (has_heavy_fence() && !heavy_fence()) {
      return log(LogLevel::kWarning,
                 "waits inside tasks cannot be examined, as the system call membarrier has been "
                 "forbidden");
    }
    Registry<Stack>::for_each([&](Stack& stack) {
      const std::lock_guard guard(stack.lock);
      for (const InlineWait* wait = stack.innermost.load(); wait != nullptr; wait = wait->outer_)
        visit(*wait);
    });
  }

  SpinLock lock;  // Held to read the waits from another thread, and to change one.
  std::atomic<InlineWait*> innermost{nullptr};

 private:
  struct Reading {
    Reading() { ++readers; }
    ~Reading() { --readers; }
  };

  [[gnu::noinline]] Stack() {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
      void* lowest = nullptr;
      std::size_t size = 0;
      pthread_attr_getstack(&attributes, &lowest, &size);
      pthread_attr_destroy(&attributes);
      floor_ = reinterpret_cast<std::uintptr_t>(lowest) + main_stack_limit();
      ceiling_ = reinterpret_cast<std::uintptr_t>(lowest) + size;
    }
    Registry<Stack>::add(*this);
  }
  ~Stack() {
    if (!was_forked()) Registry<Stack>::remove(*this);
  }

  static inline constinit std::atomic<std::size_t> readers{0};

  const bool always_locks_ = !has_heavy_fence();
  std::uintptr_t floor_ = 0;
  std::uintptr_t ceiling_ = 0;
};

InlineWait::InlineWait(Stack& stack, Op& awaited)
    : stack_(stack), outer_(stack.innermost.load(std::memory_order_relaxed)), awaited_(awaited) {
  stack.innermost.store(this, std::memory_order_release);
}

InlineWait::~InlineWait() { stack_.pop(outer_); }

[[gnu::flatten]] bool InlineWait::try_run(Op& awaited) {
  const Op& waiter = *Op::current();
  Device* const device = waiter.device();
  if (awaited.device() != device || awaited.state() != Op::State::kPending || !awaited.is_task() ||
      Trampoline::active() || was_forked())
    return false;
  Stack& stack = Stack::of_this_thread();
  if (!stack.has_room()) return false;
  if (device->executor()->reclaim(awaited)) {
    awaited.start_reclaimed();
  } else {
    device->executor()->release_fork(awaited);
    if (!awaited.take()) return false;
  }

  const InlineWait wait(stack, awaited);
  const NestedTaskModeScope mode;
  const Op::Running no_task(nullptr);  // A callback at the op's end is no part of the waiter.
  waiter.context().runner().execute(awaited, OpRunner::Caller::kWaiter);
  // Forks may stay behind only under a task, which releases them when it ends.
  if (!waiter.is_task()) device->executor()->release_forks();
  return true;
}

std::vector<InlineWait::Snapshot> InlineWait::all(const OpContext& context) {
  std::vector<Snapshot> waits;
  Stack::for_each_wait([&](const InlineWait& wait) {
    if (&wait.awaited_.context() != &context) return;
    waits.push_back({wait.proxy_ ? wait.proxy_ : OpRef(wait.worker_op_), OpRef(wait.awaited_),
                     &wait.worker_op_});
  });
  return waits;
}

void InlineWait::name_outermost_waiter() {
  Stack& stack = Stack::of_this_thread();
  InlineWait* wait = stack.innermost.load(std::memory_order_relaxed);
  while (wait != nullptr && wait->worker_op_.is_task()) wait = wait->outer_;
  if (wait == nullptr || wait->proxy_) return;
  OpRef proxy(wait->worker_op_.body().acting_op(wait->worker_op_, /*exactly=*/true));
  const std::lock_guard lock(stack.lock);
  wait->proxy_ = std::move(proxy);
}

}  // namespace tideline::scheduler
