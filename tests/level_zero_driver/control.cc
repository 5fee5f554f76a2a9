// What tests can ask of the driver, and the check for leaks at exit.

#include "tests/level_zero_driver/control.h"

#include <cinttypes>
#include <cstdio>
#include <string_view>

#include <unistd.h>

#include "tests/level_zero_driver/devices.h"
#include "tests/level_zero_driver/engine.h"

namespace tideline::test_driver {
namespace {

class DriverControl final : public Control {
 public:
  std::map<std::string, std::uint64_t> calls() override {
    const std::lock_guard lock(state().mutex);
    return {state().calls.begin(), state().calls.end()};
  }

  void fail(const Failure& failure) override {
    const std::lock_guard lock(state().mutex);
    state().failure = failure;
    state().failed_calls = 0;
  }

  std::uint64_t stop_failing() override {
    const std::lock_guard lock(state().mutex);
    state().failure = {};
    return std::exchange(state().failed_calls, 0);
  }

  ze_command_queue_desc_t last_queue() override {
    const std::lock_guard lock(state().mutex);
    return state().last_queue;
  }

  void lose_devices() override {
    const std::lock_guard lock(state().mutex);
    for (const auto& [handle, object] : state().objects) {
      if (auto* context = dynamic_cast<Context*>(object.get())) context->is_hung = true;
    }
    state().progress.notify_all();
    drop_commands_of_hung_contexts();
  }

  void set_paused(bool paused) override {
    const std::lock_guard lock(state().mutex);
    state().paused = paused;
    state().progress.notify_all();
  }

  std::size_t live_objects() override {
    const std::lock_guard lock(state().mutex);
    // Only the driver and its devices have no parent.
    return std::ranges::count_if(state().objects,
                                 [](const auto& entry) { return entry.second->parent != nullptr; });
  }

  void wrap_clock_in(std::uint64_t nanoseconds) override {
    const std::lock_guard lock(state().mutex);
    test_driver::wrap_clock_in(nanoseconds);
  }
};

DriverControl driver_control;
const pid_t kLoadingProcess = getpid();

/// Runs after the application's static objects have been destroyed.
[[gnu::destructor]] void check_for_leaks() {
  if (getpid() != kLoadingProcess) return;  // A child of `fork` cannot clean up.
  const std::size_t leaked = driver_control.live_objects();
  const std::lock_guard lock(state().mutex);
  state().current_call = "exit";
  require(leaked == 0, "leaks", std::to_string(leaked) + " objects were not destroyed");
  // The loader's leak checker counts the destruction of these objects and not their creation. `run`
  // corrects for that.
  const char* checker = std::getenv("ZEL_ENABLE_BASIC_LEAK_CHECKER");
  if (checker != nullptr && std::string_view(checker) == "1") {
    std::fprintf(stderr, "zeEventCounterBasedCreate = %" PRIu64 "\n", state().counter_events_made);
  }
}

}  // namespace

extern "C" ZE_DLLEXPORT Control* test_driver_control() { return &driver_control; }

}  // namespace tideline::test_driver
