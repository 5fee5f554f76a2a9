#pragma once

#include <csignal>
#include <initializer_list>

#include "base/floating_point.h"

namespace tideline {

/// The signals that a thread's own instruction or system call raises. Blocking one would disable
/// its handler.
inline constexpr int kFaultSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};

/// The signals that Tideline's threads block, to leave them to the application's threads.
inline sigset_t asynchronous_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int signal : kFaultSignals) sigdelset(&signals, signal);
  // A thread's own writes and use of the CPU raise these, so they stay as the application set them.
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGPROF, SIGVTALRM}) sigdelset(&signals, signal);
  return signals;
}

/// A new thread inherits its creator's signal mask and floating-point mode. Within this scope the
/// calling thread blocks asynchronous signals and has the default mode, so a thread that it or a
/// driver starts meanwhile inherits both. Faults and the timers of profilers are not blocked.
class ThreadStartScope {
 public:
  ThreadStartScope() noexcept {
    const sigset_t signals = asynchronous_signals();
    pthread_sigmask(SIG_BLOCK, &signals, &outer_mask_);
  }
  ~ThreadStartScope() { pthread_sigmask(SIG_SETMASK, &outer_mask_, nullptr); }
  ThreadStartScope(const ThreadStartScope&) = delete;
  ThreadStartScope& operator=(const ThreadStartScope&) = delete;

 private:
  const DefaultFloatingPointScope mode_;
  sigset_t outer_mask_{};
};

}  // namespace tideline
