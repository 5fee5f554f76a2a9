#include "base/threading/thread.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <memory>
#include <system_error>
#include <tuple>

#include <sys/mman.h>
#include <sys/resource.h>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/cpus.h"

namespace tideline {
namespace {

constexpr std::size_t kMiB = 1 << 20;
constexpr std::size_t kUsualStackLimit = 8 * kMiB;

/// No thread starts unless it leaves this much memory under the process's limits. Otherwise stacks
/// could take it all, and the next small allocation would fail where nothing can report that.
constexpr std::size_t kHeadroom = 8 * kMiB;

thread_local bool is_own_thread = false;

void unblock_signals_in_child() {
  if (!std::exchange(is_own_thread, false)) return;
  const sigset_t signals = asynchronous_signals();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

std::size_t stack_limit(std::size_t if_unlimited) {
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return if_unlimited;
  return std::clamp<std::size_t>(limit.rlim_cur, 2 * kMiB, kMiB * kMiB);
}

struct Start {
  const char* name;
  std::function<void()> body;
};

void* run_thread(void* argument) {
  const std::unique_ptr<Start> start(static_cast<Start*>(argument));
  is_own_thread = true;
  sigset_t faults;
  sigemptyset(&faults);
  for (const int signal : kFaultSignals) sigaddset(&faults, signal);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
  pthread_setname_np(pthread_self(), start->name);
  unpin_this_thread();
  start->body();
  return nullptr;
}

/// Returns 0 or an error number, as `pthread_create` does.
int create_thread(pthread_t& handle, Start& start, std::size_t stack_bytes) {
  const std::size_t needed = stack_bytes + kHeadroom;
  void* const room = mmap(nullptr, needed, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return ENOMEM;
  munmap(room, needed);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  const ThreadStartScope scope;
  const int error = pthread_create(&handle, &attributes, run_thread, &start);
  pthread_attr_destroy(&attributes);
  return error;
}

}  // namespace

std::size_t main_stack_limit() { return stack_limit(/*if_unlimited=*/256 * kMiB); }

Thread::Thread(const char* name, std::function<void()> body, Stack stack) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, unblock_signals_in_child);
  available_cpus();  // Its first call allocates, and the new thread could not report a failure.

  const bool is_worker = stack == Stack::kWorker;
  const std::size_t wanted = is_worker ? 2 * main_stack_limit() : stack_limit(kUsualStackLimit);
  const std::size_t usual = is_worker ? 2 * kUsualStackLimit : kUsualStackLimit;
  auto start = std::make_unique<Start>(Start{name, std::move(body)});
  pthread_t handle{};
  int error = create_thread(handle, *start, wanted);
  // A generous stack limit must not stop a program that would run under the usual one.
  if (error != 0 && wanted > usual) {
    error = create_thread(handle, *start, usual);
    static constinit std::atomic_flag has_warned;
    if (error == 0 && !has_warned.test_and_set()) {
      log(LogLevel::kWarning, "there is no room for a stack of {} MiB, so a thread has {} MiB",
          wanted / kMiB, usual / kMiB);
    }
  }
  if (error != 0) {
    raise(ErrorCode::kUnavailable, "cannot start the thread {} with a stack of {} MiB: {}", name,
          std::min(wanted, usual) / kMiB, std::generic_category().message(error));
  }
  std::ignore = start.release();  // The thread owns `start` now.
  handle_ = handle;
}

void Thread::join() noexcept {
  if (handle_) pthread_join(*handle_, nullptr);
  handle_.reset();
}

void Thread::detach() noexcept {
  if (handle_) pthread_detach(*handle_);
  handle_.reset();
}

}  // namespace tideline
