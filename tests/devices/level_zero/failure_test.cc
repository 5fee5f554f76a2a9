// Failed calls and lost devices. The driver ends the process if cleaning up breaks a rule.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tideline/log.h>
#include <tideline/tideline.h>

#include "tests/devices/level_zero/support.h"

namespace tideline::test {
namespace {

using test_driver::Failure;
using testing::ElementsAre;
using testing::HasSubstr;

/// Uses every kind of queue, memory and command. It returns 42, or throws.
int use_queues() {
  DeviceContext device("ze:0");
  const DeviceContext other("ze:1");
  device.can_access(other);
  const Kernel add = device.load(level_zero_kernels()).kernel("add");
  const Block<int> values(device, 4);
  const Block<int> pinned(device, 2, MemoryKind::kHost);
  const Block<int> shared(device, 1, MemoryKind::kShared);
  Queue copies = device.create_queue({.kind = QueueKind::kCopy});
  Queue timed = device.create_queue({.profiling = true});
  Queue batches = device.create_queue({.in_order = false, .batched = true});
  timed.fill(values.get(), 4, 20);
  for (int round = 0; round < 3; ++round) {
    batches.wait_for(timed);
    batches.launch(add, kSingle, values.get(), 1);
    batches.flush();
    timed.wait_for(batches);
    timed.launch(add, kSingle, values.get() + 2, -1);
    timed.synchronize();
  }
  timed.launch(add, kSingle, values.get(), 2);
  copies.wait_for(timed);
  copies.copy({values.get(), 2 * sizeof(int), pinned.get(), sizeof(int), sizeof(int), 2});
  copies.copy(pinned.get(), shared.get(), sizeof(int));
  device.synchronize();
  return *shared.get() + pinned.get()[1];
}

/// Like `use_queues`, through the scheduler, on two devices and the host.
int use_tasks() {
  Runtime rt({.devices = "ze:0-1"});
  const Kernel add = rt.load(level_zero_kernels()).kernel("add");
  const Buffer<int> sum = rt.buffer<int>(std::vector{36});
  for (int i = 0; i < 6; ++i) {
    rt.task().on(*rt.devices()[i / 2 % 2]).launch(add, kSingle, read_write(sum), 1);
  }
  rt.wait_all();  // A download right behind its kernel would be tried again, with no message.
  return rt.download(sum)[0];
}

/// Failures that cost nothing but a message or a question to the driver.
bool is_harmless(const std::string& function) {
  return function.ends_with("Destroy") || function == "zeMemFree" ||
         function == "zeEventHostReset" || function.ends_with("GetStatus") ||
         function == "zeModuleBuildLogGetString";
}

/// Returns whether a call hit the failure. If so, an error must report it, or the log must if
/// Tideline has worked around it.
bool expect_right_or_told(const std::function<int()>& program, const Failure& failure) {
  SCOPED_TRACE(failure.function + " after " + std::to_string(failure.skipped));
  std::string detours;
  set_log_level(LogLevel::kInfo);
  set_log_sink([&](LogLevel, std::string_view line) {
    for (const char* detour : {"staged through the host", "pageable memory"}) {
      if (line.find(detour) != std::string_view::npos) detours += line;
    }
  });
  std::optional<std::string> message;
  control().fail(failure);
  try {
    EXPECT_EQ(program(), 42);
  } catch (const Error& error) {
    message = error.what();
  }
  const bool was_met = control().stop_failing() != 0;
  set_log_sink(nullptr);
  set_log_level(LogLevel::kOff);

  // A poll is repeated if an earlier event has happened, and so is an allocation, in a smaller
  // size.
  const bool may_go_untold = !was_met || is_harmless(failure.function) ||
                             failure.function.ends_with("QueryStatus") ||
                             failure.result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  if (message || !may_go_untold) {
    EXPECT_THAT(message.value_or(detours),
                HasSubstr(failure.function + " failed with ZE_RESULT_ERROR_"));
  }
  EXPECT_EQ(control().live_objects(), 0);
  return was_met;
}

void fail_each_call(const std::function<int()>& program, Failure failure) {
  discover();  // Its calls are made only once; discovery_test.cc fails them.
  const auto calls = calls_during([&] { EXPECT_EQ(program(), 42); });
  ASSERT_GT(calls.size(), 15);
  for (const auto& [function, count] : calls) {
    failure.function = function;
    // How often a thread polls is a matter of timing.
    const std::uint64_t turns = function.ends_with("QueryStatus") ? 12 : count;
    for (failure.skipped = 0; failure.skipped < turns; ++failure.skipped) {
      if (!expect_right_or_told(program, failure)) break;
    }
  }
}

TEST(LevelZeroFailure, OfEachCallOfQueues) { fail_each_call(use_queues, {}); }

TEST(LevelZeroFailure, OfEachCallOfTasks) { fail_each_call(use_tasks, {}); }

TEST(LevelZeroFailure, OfEachCallForGood) {
  if (profile() == "old") GTEST_SKIP() << "before API 1.6, a list cannot be drained with no event";
  fail_each_call(use_queues, {.times = UINT64_MAX, .result = ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY});
}

TEST(LevelZeroFailure, ALostDeviceFailsEveryWaitAndOpensAnew) {
  {
    DeviceContext device("ze:0");
    const Kernel add = device.load(level_zero_kernels()).kernel("add");
    const Block<int> value(device, 1);
    Queue immediate = device.create_queue();
    Queue batches = device.create_queue({.profiling = true, .batched = true});
    const std::uint64_t good = immediate.fill(value.get(), 1, 0);
    device.wait_for(good);
    std::uint64_t lost = 0;
    {
      const Pause pause;
      lost = immediate.launch(add, kSingle, value.get(), 1);
      batches.wait_for(immediate);
      batches.launch(add, kSingle, value.get(), 1);
      batches.flush();
      control().lose_devices();
    }
    EXPECT_ERROR(kDevice, device.wait_for(lost), "DEVICE_LOST");
    EXPECT_ERROR(kDevice, immediate.synchronize(), "DEVICE_LOST");
    EXPECT_ERROR(kDevice, batches.synchronize(), "DEVICE_LOST");
    EXPECT_ERROR(kDevice, device.synchronize(), "DEVICE_LOST");
    EXPECT_ERROR(kDevice, device.download(value.get(), 1), "DEVICE_LOST");
    EXPECT_NO_THROW(device.wait_for(good));
    EXPECT_THAT(batches.take_timings(), testing::IsEmpty());
    EXPECT_EQ(use_queues(), 42);
  }
  EXPECT_EQ(control().live_objects(), 0);
}

TEST(LevelZeroFailure, ALostDeviceTakesOnlyThoseOfItsDriver) {
  Runtime rt({.devices = "ze:0-1"});
  const Kernel add = rt.load(level_zero_kernels()).kernel("add");
  const Buffer<int> first = rt.buffer<int>(1);
  const Buffer<int> second = rt.buffer<int>(1);
  Task doomed;
  {
    const Pause pause;
    doomed = rt.task("doomed").on(rt.device("ze:0")).launch(add, kSingle, read_write(first), 1);
    control().lose_devices();
  }
  EXPECT_ERROR(kDevice, doomed.wait(), "doomed", "ze:0", "DEVICE_LOST");
  const Task next = rt.task().on(rt.device("ze:1")).launch(add, kSingle, read_write(second), 2);
  if (profile() == "two_drivers") {
    EXPECT_THAT(rt.download(second), ElementsAre(2));
  } else {
    EXPECT_ERROR(kDevice, next.wait(), "DEVICE_LOST");
  }
}

}  // namespace
}  // namespace tideline::test
