// The calls that a recording makes. The test driver ends the process if a call breaks a rule.

#include <tideline/log.h>

#include "tests/devices/recording/player.h"
#include "tests/level_zero_driver/control.h"
#include "tests/support/errors.h"

namespace tideline::test {
namespace {

using test_driver::control;

class ClosedLists : public testing::Test {
 protected:
  void SetUp() override {
    if (test_driver::first_driver_file().empty()) GTEST_SKIP() << "it needs the test driver";
    device = std::make_unique<DeviceContext>("ze:0");
    add = device->compile("kernel void main(global int* x, int n) { atomic_add(x, n); }").kernel();
    sum = device->alloc_device<int>(1);
    device->upload(sum.data(), std::vector{0});
    graph.tasks = {{{}, adding(1)}, {{0}, adding(10)}, {{0}, adding(100)}};
  }

  Write adding(int n) { return launch(*device, add, {{1}, {1}}, sum.data(), n); }
  int total() { return device->download(sum.data(), 1)[0]; }
  static std::uint64_t calls(const char* function) { return control().calls()[function]; }

  std::unique_ptr<DeviceContext> device;
  Kernel add;
  Allocation<int> sum;
  HandMadeGraph graph;
};

TEST_F(ClosedLists, AreRecordedAgainOnlyAfterAChange) {
  Recording recording;
  Player player(*device);
  const std::uint64_t before = calls("zeCommandListAppendLaunchKernel");
  for (std::size_t round = 0; round < 20; ++round) {
    player.replay(recording, graph, {}, round % 2);
    player.synchronize();
  }
  // The fence of a list may be a moment behind the queue, and then the recording makes a second
  // list.
  const std::uint64_t lists = calls("zeCommandListClose");
  EXPECT_LE(calls("zeCommandListAppendLaunchKernel") - before, 2 * graph.size());
  graph.tasks[2].write = adding(1000);
  player.replay(recording, graph, {2});
  player.synchronize();
  EXPECT_EQ(calls("zeCommandListClose"), lists + 1);
  EXPECT_EQ(total(), 20 * 111 + 1011);
}

TEST_F(ClosedLists, AreRecordedAgainAfterAFreeAsItsAddressMayComeBack) {
  Recording recording;
  Player player(*device);
  player.replay(recording, graph);
  player.synchronize();
  device->alloc_device<char>(64 << 20);
  device->allocator().trim();
  const std::uint64_t lists = calls("zeCommandListClose");
  player.replay(recording, graph);
  player.synchronize();
  EXPECT_EQ(calls("zeCommandListClose"), lists + 1);
}

TEST_F(ClosedLists, AreLeftAloneWhileInFlight) {
  Recording recording;
  Player player(*device);
  control().set_paused(true);
  player.replay(recording, graph);
  player.replay(recording, graph);
  graph.tasks[0].write = adding(1000);
  player.replay(recording, graph, {0}, 1);
  control().set_paused(false);
  player.synchronize();
  EXPECT_EQ(total(), 2 * 111 + 1110);
}

TEST_F(ClosedLists, LeaveANativeTaskTheImmediateList) {
  std::vector<ze_command_list_handle_t> lists;
  const Write native = [&](Encoder& encoder) {
    encoder.native([&](NativeContext& context) { lists.push_back(context.level_zero_list()); });
  };
  graph.tasks.push_back({{1}, native});
  Recording recording;
  Player player(*device);
  player.submit(native);
  player.replay(recording, graph);
  player.replay(recording, graph);
  player.synchronize();
  EXPECT_EQ(lists, std::vector(3, lists[0]));
  EXPECT_EQ(total(), 222);
}

TEST_F(ClosedLists, SurviveEveryFailedCall) {
  set_log_level(LogLevel::kOff);
  for (const char* function :
       {"zeCommandListCreate", "zeCommandListClose", "zeCommandQueueCreate",
        "zeCommandListAppendWaitOnEvents", "zeCommandListAppendLaunchKernel", "zeFenceCreate",
        "zeCommandListAppendBarrier", "zeCommandQueueExecuteCommandLists", "zeEventHostReset"}) {
    for (std::uint64_t skipped = 0;; ++skipped) {
      SCOPED_TRACE(std::string(function) + " after " + std::to_string(skipped));
      Recording recording;
      Player player(*device);
      bool threw = false, was_met = false;
      player.submit([&](Encoder& encoder) {
        control().fail({function, skipped});
        try {
          recording.update(encoder, graph, {});
          recording.replay(encoder, graph);
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), testing::HasSubstr(function));
          threw = true;
        }
        was_met = control().stop_failing() != 0;
      });
      player.synchronize();
      const int before = total();
      player.replay(recording, graph);
      player.synchronize();
      EXPECT_EQ(total(), before + 111);
      // The queue's thread resets the events that it recycles, and drops one if that fails.
      EXPECT_TRUE(threw == was_met || std::string_view(function) == "zeEventHostReset");
      if (was_met) continue;
      EXPECT_NE(skipped, 0);
      break;
    }
  }
  set_log_level(LogLevel::kWarning);
}

}  // namespace
}  // namespace tideline::test
