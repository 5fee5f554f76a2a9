#include "base/process.h"

#include <pthread.h>

#include "base/errors.h"

namespace tideline {
namespace {

std::atomic<int> guards{0};

void in_child() {
  if (guards.load() != 0) detail::forked.store(true);
}

}  // namespace

void detail::throw_forked() {
  raise(ErrorCode::kUnavailable,
        "this process is a fork of one in which Tideline was running, and cannot use it: exec, or "
        "fork before any runtime or context is made");
}

ForkGuard::ForkGuard() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, in_child);
  check_process();
  ++guards;
}

ForkGuard::~ForkGuard() { --guards; }

}  // namespace tideline
