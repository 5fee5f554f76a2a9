#include "devices/backends/cpu/arena_threads.h"

#include <algorithm>
#include <exception>
#include <future>
#include <memory>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/cpus.h"

namespace tideline::cpu {

ArenaThreads::ArenaThreads(std::size_t limit, SleepObserver& observer)
    : limit_(limit),
      least_(std::min(limit, available_cpus())),
      observer_(observer),
      arena_(std::in_place, limit) {
  // The first thread also initializes the arena, which captures that thread's default
  // floating-point mode.
  const auto outcome = std::make_shared<std::promise<void>>();
  std::future<void> has_joined = outcome->get_future();
  threads_.start([this, outcome] {
    try {
      serve([&] { outcome->set_value(); });
    } catch (...) {
      outcome->set_exception(std::current_exception());
    }
  });
  try {
    has_joined.get();
  } catch (const std::exception& error) {
    raise(ErrorCode::kUnavailable, "a worker thread cannot join oneTBB: {}", error.what());
  }
}

void ArenaThreads::grow_to(std::size_t count) noexcept {
  fetch_max(wanted_, std::clamp(count, least_, limit_));
  start_next();
}

void ArenaThreads::start_next() noexcept {
  std::size_t started = started_.load();
  do {
    if (started >= wanted_.load()) return;
  } while (!started_.compare_exchange_weak(started, started + 1));
  const bool has_started = threads_.try_start([this] {
    try {
      serve([this] { start_next(); });
    } catch (const std::exception& error) {
      log(LogLevel::kWarning, "a worker thread cannot join oneTBB: {}", error.what());
      --started_;
    }
  });
  if (!has_started) --started_;
}

void ArenaThreads::serve(const std::function<void()>& on_joined) {
  arena().serve([&] {
    SleepObserver::install(&observer_);
    ++joined_;
    on_joined();
  });
}

void ArenaThreads::close() noexcept {
  if (!arena_) return;
  arena_->stop_serving();
  threads_.join();
  arena_.reset();
}

}  // namespace tideline::cpu
