// The driver calls that queues make. The conformance suite checks their results.

#include <algorithm>
#include <chrono>
#include <span>
#include <string>
#include <vector>

#include <tideline/level_zero.h>
#include <tideline/tideline.h>

#include "tests/devices/level_zero/support.h"
#include "tests/support/sanitized.h"

namespace tideline::test {
namespace {

using namespace std::chrono_literals;
using testing::AnyOf;
using testing::Each;
using testing::ElementsAre;
using testing::Key;

class LevelZeroQueue : public testing::Test {
 protected:
  LevelZeroQueue() { device.upload(value.get(), std::vector{0}); }

  std::uint64_t add(Queue& queue, int amount = 1) {
    return queue.launch(kernel, kSingle, value.get(), amount);
  }
  int result() { return device.download(value.get(), 1)[0]; }

  DeviceContext device{"ze:0"};
  const Kernel kernel = device.load(level_zero_kernels()).kernel("add");
  const Block<int> value{device, 1};
};

/// The calls that make nothing and do not wait.
auto only_appends_and_polls() {
  return Each(Key(AnyOf("zeKernelSetArgumentValue", "zeCommandListAppendLaunchKernel",
                        "zeCommandListAppendBarrier", "zeEventHostReset", "zeEventQueryStatus",
                        "zeContextGetStatus", "zeDeviceGetStatus")));
}

TEST_F(LevelZeroQueue, ASteadyChainMakesNothingAndNeverWaits) {
  Queue queue = device.create_queue();
  const auto chain = [&](int launches) {
    {
      const Pause pause;  // A launch that waited for the device would never return.
      for (int i = 0; i < launches; ++i) add(queue);
    }
    queue.synchronize();
  };
  chain(250);
  auto calls = calls_during([&] {
    for (int round = 0; round < 5; ++round) chain(100);
  });
  EXPECT_THAT(calls, only_appends_and_polls());
  EXPECT_EQ(calls["zeCommandListAppendLaunchKernel"], 500);
  EXPECT_EQ(result(), 750);
}

TEST_F(LevelZeroQueue, ALaunchSetsOnlyPointersAndNewValues) {
  Queue queue = device.create_queue();
  const auto arguments_set_for = [&](int amount) {
    return calls_during(
        [&] { queue.launch(kernel, kSingle, value.get(), amount); })["zeKernelSetArgumentValue"];
  };
  EXPECT_GE(arguments_set_for(1), 2);
  EXPECT_EQ(arguments_set_for(1), 1);
  EXPECT_EQ(arguments_set_for(10), 2);
  queue.synchronize();
  EXPECT_EQ(result(), 12);
}

TEST_F(LevelZeroQueue, ASteadyChainOfTasksMakesNothingAndNeverWaits) {
  Runtime rt({.devices = "ze:0"});
  const Buffer<int> sum = rt.buffer<int>(1);
  const auto chain = [&](int launches, std::vector<Task>* handles) {
    {
      const Pause pause;
      for (int i = 0; i < launches; ++i) {
        const Task task = rt.task().launch(kernel, kSingle, read_write(sum), 1);
        if (handles != nullptr) handles->push_back(task);
      }
    }
    rt.wait_all();
  };
  chain(1, nullptr);
  std::vector<Task> handles;  // Each of these gets an event, the most that a task can need.
  chain(249, &handles);
  auto calls = calls_during([&] {
    for (int round = 0; round < 5; ++round) chain(100, nullptr);
  });
  // The lists in which launches are gathered are made once, and used again.
  EXPECT_LE(calls["zeCommandListCreate"], 3);
  for (const char* name : {"zeCommandListCreate", "zeCommandListReset", "zeCommandListClose",
                           "zeCommandListImmediateAppendCommandListsExp"})
    calls.erase(name);
  EXPECT_THAT(calls, only_appends_and_polls());
  EXPECT_EQ(calls["zeCommandListAppendLaunchKernel"], 500);
  EXPECT_THAT(rt.download(sum), ElementsAre(750));
}

TEST_F(LevelZeroQueue, EventsFollowTheWorkInFlight) {
  // A million launches, as on CUDA, would take the test driver half a minute. The driver checks for
  // leaks at exit.
  const int launches = kSanitized ? 5000 : 20'000;
  Runtime rt({.devices = "ze:0"});
  const Buffer<int> sum = rt.buffer<int>(1);
  auto calls = calls_during([&] {
    for (int i = 0; i < launches; ++i) rt.task().launch(kernel, kSingle, read_write(sum), 1);
    EXPECT_THAT(rt.download(sum), ElementsAre(launches));
  });
  const std::uint64_t created = calls["zeEventCreate"] + calls["zeEventCounterBasedCreate"];
  EXPECT_GT(created, 0);
  EXPECT_LT(created, 2000);
}

TEST_F(LevelZeroQueue, EventsAreCounterBasedWhereEveryWaiterCanUseThem) {
  Queue queue = device.create_queue();
  const auto calls = calls_during([&] {
    const Pause pause;
    for (int i = 0; i < 10; ++i) add(queue);
  });
  const bool counters = profile() == "new" || profile() == "two_drivers";
  EXPECT_EQ(calls.contains("zeEventCounterBasedCreate"), counters);
  EXPECT_EQ(calls.contains("zeEventCreate"), !counters);
}

TEST_F(LevelZeroQueue, BatchesHaveFencesAndAreRecycled) {
  Queue queue = device.create_queue({.batched = true});
  auto calls = calls_during([&] {
    for (int round = 0; round < 50; ++round) {
      add(queue);
      queue.synchronize();
    }
  });
  EXPECT_EQ(calls["zeCommandQueueExecuteCommandLists"], 50);
  EXPECT_GE(calls["zeFenceQueryStatus"], 50);
  EXPECT_LE(calls["zeCommandListCreate"], 2);
  EXPECT_LE(calls["zeFenceCreate"], 2);
  EXPECT_EQ(result(), 50);
}

TEST_F(LevelZeroQueue, FlushHandsOverABatchAndDoesNotWait) {
  Queue queue = device.create_queue({.batched = true});
  const Pause pause;
  auto calls = calls_during([&] {
    add(queue);
    queue.flush();
  });
  EXPECT_EQ(calls["zeCommandQueueExecuteCommandLists"], 1);
}

TEST_F(LevelZeroQueue, OptionsReachTheDriver) {
  const auto described = [&](const QueueOptions& options) {
    const Queue queue = device.create_queue(options);
    EXPECT_EQ(level_zero::handles(queue).ordinal, control().last_queue().ordinal);
    return control().last_queue();
  };
  const bool is_old = profile() == "old";  // Its first group is the one that copies.
  EXPECT_EQ(described({}).ordinal, is_old ? 1 : 0);
  EXPECT_EQ(described({.kind = QueueKind::kCopy}).ordinal,
            is_old || profile() == "integrated" ? 0 : 1);
  EXPECT_EQ(described({}).flags, is_old ? 0 : ZE_COMMAND_QUEUE_FLAG_IN_ORDER);
  EXPECT_EQ(described({.in_order = false}).flags, 0);
  EXPECT_EQ(described({}).priority, ZE_COMMAND_QUEUE_PRIORITY_NORMAL);
  EXPECT_EQ(described({.priority = QueuePriority::kLow}).priority,
            ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_LOW);
  EXPECT_EQ(described({.priority = QueuePriority::kHigh, .batched = true}).priority,
            ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH);
}

TEST_F(LevelZeroQueue, WorkThatIsNotInOrderOvertakes) {
  Queue queue = device.create_queue({.in_order = false});
  bool overtook = false;
  for (int round = 0; round < 100 && !overtook; ++round) {
    {
      const Pause pause;
      for (int i = 0; i < 8; ++i) queue.fill(value.get(), 1, i);
    }
    queue.synchronize();
    overtook = result() != 7;
  }
  EXPECT_TRUE(overtook);
}

TEST_F(LevelZeroQueue, DevicesOfOneDriverWaitOnTheDevice) {
  DeviceContext other("ze:1");
  const Block<int> shared(device, 1, MemoryKind::kHost);
  const Block<int> theirs(other, 1);
  Queue producer = device.create_queue();
  Queue consumer = other.create_queue({.kind = QueueKind::kCopy});
  if (profile() == "two_drivers") {
    EXPECT_ERROR(kInvalidArgument, consumer.wait_for(producer), "another driver");
    return;
  }
  auto calls = calls_during([&] {
    const Pause pause;
    add(producer, 42);
    producer.copy(value.get(), shared.get(), sizeof(int));
    consumer.wait_for(producer);
    consumer.copy(shared.get(), theirs.get(), sizeof(int));
  });
  EXPECT_EQ(calls["zeCommandListAppendWaitOnEvents"], 1);
  EXPECT_EQ(calls["zeCommandListAppendMemoryCopyRegion"], 2);
  other.synchronize();
  EXPECT_THAT(other.download(theirs.get(), 1), ElementsAre(42));
}

TEST_F(LevelZeroQueue, PeerAccessIsWhatTheDriverSays) {
  EXPECT_EQ(device.can_access(DeviceContext("ze:1")), profile() == "new" || profile() == "old");
}

TEST_F(LevelZeroQueue, TimingsStayRightWhenTheClockWraps) {
  Queue queue = device.create_queue({.profiling = true});
  const auto timed = [&] {
    const std::uint64_t launched = add(queue);
    device.wait_for(launched);
    return queue.take_timings().at(0);
  };
  using Clock = std::chrono::steady_clock;
  device.dispatch(kernel, kSingle, value.get(), 0);  // PoCL compiles at the first launch.
  control().wrap_clock_in(std::chrono::nanoseconds(50ms).count());
  const Clock::time_point start = Clock::now();
  Timing last = timed();
  const Clock::time_point started = Clock::now();
  ASSERT_LE(last.end, started - start + 1us);
  for (Clock::time_point now = started; now - start < 60ms; now = Clock::now()) {
    const Timing next = timed();
    ASSERT_LE(last.end, next.start);
    ASSERT_LE(next.start, next.end);
    ASSERT_GE(next.start, now - started - 1us);
    ASSERT_LE(next.end, Clock::now() - start + 1us);
    last = next;
  }
}

TEST_F(LevelZeroQueue, WorksPastFourGibibytesOrStatesTheLimit) {
  constexpr std::size_t kCount = (std::size_t{5} << 30) / sizeof(int);
  if (profile() == "old") {
    EXPECT_ERROR(kOutOfMemory, Block<int>(device, kCount),
                 "limit for one block is " + std::to_string(device.properties().max_allocation));
    return;
  }
  const Block<int> huge(device, kCount);
  int* last = huge.get() + kCount - 1;
  Queue queue = device.create_queue();
  queue.fill(huge.get(), 1, 1);
  queue.fill(last, 1, 2);
  queue.launch(kernel, kSingle, last, 40);
  std::vector<int> ends(2);
  // The rows are further apart than a copy region can say.
  queue.copy({huge.get(), (kCount - 1) * sizeof(int), ends.data(), sizeof(int), sizeof(int), 2});
  queue.synchronize();
  EXPECT_THAT(ends, ElementsAre(1, 42));

  Queue copies = device.create_queue({.kind = QueueKind::kCopy});
  const auto regions_in = [&](const int* from, std::size_t pitch) {
    return calls_during([&] {
      copies.copy({from, pitch, ends.data(), sizeof(int), sizeof(int), 2});
      copies.synchronize();
    })["zeCommandListAppendMemoryCopyRegion"];
  };
  const bool has_copy_engine = device.properties().copy_queues != 0;
  EXPECT_EQ(regions_in(huge.get(), 64), 1);
  EXPECT_EQ(regions_in(huge.get(), 1 << 20), has_copy_engine ? 2 : 1);
  EXPECT_EQ(regions_in(last - 16, 64), has_copy_engine ? 0 : 1);
  EXPECT_EQ(ends[1], 42);
}

TEST_F(LevelZeroQueue, NoCopyWaitsForTheDevice) {
  constexpr std::size_t kMost = (1 << 20) + 3;
  const Block<char> on_device(device, kMost);
  const Block<char> pinned(device, kMost, MemoryKind::kHost);
  std::vector<char> sent(kMost);
  for (std::size_t i = 0; i < kMost; ++i) sent[i] = static_cast<char>(i % 251);
  for (const QueueKind kind : {QueueKind::kCompute, QueueKind::kCopy}) {
    Queue queue = device.create_queue({.kind = kind});
    for (const std::size_t bytes : std::vector<std::size_t>{1, 128, 16 << 10, 50 << 10, kMost}) {
      std::vector<char> received(bytes);
      {
        const Pause pause;
        queue.copy(sent.data(), on_device.get(), bytes);
        queue.copy(on_device.get(), pinned.get(), bytes);
        queue.fill(on_device.get(), bytes, 0);
        queue.copy(pinned.get(), on_device.get(), bytes);
        queue.copy(on_device.get(), received.data(), bytes);
      }
      queue.synchronize();
      EXPECT_TRUE(std::ranges::equal(received, std::span(sent).first(bytes))) << bytes;
    }
  }
}

// The driver ends the process if a list holds over 5,000 patterns.
TEST_F(LevelZeroQueue, FillsReleaseTheirPatternsOrDoWithout) {
  const Block<int> values(device, 4);
  Queue queue = device.create_queue();
  constexpr int kFills = 5200;
  const auto calls = calls_during([&] {
    for (int i = 1; i <= kFills; ++i) {
      queue.fill(values.get(), 4, i);
      if (i % 100 == 0) queue.synchronize();
    }
  });
  EXPECT_THAT(device.download(values.get(), 4), Each(kFills));
  // The old driver cannot synchronize a list, so there the later fills go byte by byte.
  EXPECT_EQ(calls.at("zeCommandListAppendMemoryFill") == kFills, profile() != "old");
}

TEST_F(LevelZeroQueue, ACopyFromAPeerOutOfReachIsRefused) {
  if (profile() != "no_peer") GTEST_SKIP() << "it needs one driver with no peer access";
  DeviceContext peer("ze:1");
  const Block<int> far(peer, 1);
  Queue queue = device.create_queue();
  EXPECT_ERROR(kInvalidArgument, queue.copy(far.get(), value.get(), sizeof(int)), "cannot access");
  add(queue, 3);
  queue.synchronize();
  EXPECT_EQ(result(), 3);
}

}  // namespace
}  // namespace tideline::test
