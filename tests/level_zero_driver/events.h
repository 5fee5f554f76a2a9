#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <vector>

#include "tests/level_zero_driver/devices.h"

namespace tideline::test_driver {

/// Writes that may still be in a cache.
struct Unflushed {
  bool for_devices = false;  ///< Other queues would not see some write.
  bool for_host = false;     ///< The host would not see some write to memory that it can read.
};

/// One signal of an event. A counter-based event gets a new one each time.
struct Signal {
  bool has_happened = false;
  bool is_submitted = false;
  bool is_awaited = false;       ///< A wait for it was submitted.
  const void* engine = nullptr;  ///< The engine that it was submitted to, and that engine's device.
  const Device* device = nullptr;
  Unflushed hidden = {};  ///< What its scope left unflushed.
};

struct Event : Object {
  Context* context = nullptr;
  bool is_counter_based = false;
  bool is_host_visible = false;
  std::vector<const Device*> devices;  ///< The devices that may use it; empty for all.
  std::uint32_t index = 0;             ///< Its index in its pool.
  ze_event_scope_flags_t signal_scope = 0;
  ze_event_scope_flags_t wait_scope = 0;
  std::shared_ptr<Signal> signal = std::make_shared<Signal>();
  std::size_t host_waiters = 0;
  /// The immediate list that signals it, until the host has seen the signal or reset the event.
  const Object* signaller = nullptr;
};

/// Blocks until `done()`, for at most `timeout` nanoseconds, as the calls that synchronize do.
template <class Predicate>
ze_result_t host_wait(const Context& context, std::uint64_t timeout, Predicate done) {
  const char* call = state().current_call;
  const std::chrono::nanoseconds patience(std::min<std::uint64_t>(timeout, INT64_MAX / 2));
  if (timeout != 0) {
    state().progress.wait_for(state().mutex, patience, [&] { return done() || context.is_lost(); });
  }
  state().current_call = call;
  if (done()) return ZE_RESULT_SUCCESS;
  // As in Intel's driver, only a call that waits notices a hang.
  return timeout != 0 && context.is_lost() ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_NOT_READY;
}

}  // namespace tideline::test_driver
