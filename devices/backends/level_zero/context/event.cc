#include "devices/backends/level_zero/context/event.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds kShortestPause = 20us;
constexpr std::chrono::nanoseconds kLongestPause = 5ms;
constexpr std::chrono::nanoseconds kStatusPeriod = 50ms;

}  // namespace

Event::Event(std::shared_ptr<Context> context, ze_device_handle_t counter_device)
    : context_(std::move(context)), pooled_(context_->events().take(counter_device)) {}

Event::~Event() {
  try {
    if (is_submitted_ && context_->has_failed()) Event::wait();
  } catch (const Error&) {
    return;  // A list may still refer to the event, so it is not recycled.
  }
  context_->events().give_back(pooled_);
}

void Event::append_to(ze_command_list_handle_t list) const {
  // Only a barrier follows all earlier work on a list that is not in order.
  TIDELINE_ZE_CALL(zeCommandListAppendBarrier, list, handle(), 0, nullptr);
}

void Event::reset() { TIDELINE_ZE_CALL(zeEventHostReset, handle()); }

void Event::on_submitted(FillPatterns& patterns, std::shared_ptr<const void> inner_lists) noexcept {
  is_submitted_ = true;
  patterns_.swap(patterns);
  inner_lists_ = std::move(inner_lists);
}

bool Event::query() {
  const std::shared_lock lock(context_->mapping_mutex());
  return is_ready(api().zeEventQueryStatus(handle()), "zeEventQueryStatus");
}

// Intel's `zeEventHostSynchronize` spins, so this polls. Each pause is an eighth of the wait so
// far, which bounds both the delay and the number of wake-ups.
void Event::wait() {
  const auto start = std::chrono::steady_clock::now();
  std::chrono::nanoseconds next_status = context_->has_failed() ? 0ns : kStatusPeriod;
  while (!query()) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited >= next_status) {
      // The events of a hung device report no error; they just never become ready.
      context_->check_status();
      next_status = waited + kStatusPeriod;
    }
    std::this_thread::sleep_for(std::clamp(waited / 8, kShortestPause, kLongestPause));
  }
}

}  // namespace tideline::level_zero
