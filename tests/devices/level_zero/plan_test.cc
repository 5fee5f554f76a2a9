// The driver calls that plans make.

#include <algorithm>
#include <cstdint>
#include <vector>

#include <tideline/tideline.h>

#include "tests/devices/level_zero/support.h"

namespace tideline::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class LevelZeroPlan : public testing::Test {
 protected:
  static bool has_mutable_lists() { return profile() != "old" && profile() != "integrated"; }

  /// Calls `run` until it has met a copy of the plan's lists that has seen a change before. A
  /// list's fence may lag behind its queue, so a plan may have a few copies.
  template <class Run>
  static bool comes_to_record_nothing(Run run) {
    for (int round = 0; round < 10; ++round) {
      if (!calls_during(run).contains("zeCommandListAppendLaunchKernel")) return true;
    }
    return false;
  }

  Runtime rt{{.devices = "ze:0-1"}};
  DeviceContext& first = rt.device("ze:0");
  DeviceContext& second = rt.device("ze:1");
  const Kernel add = rt.load(level_zero_kernels()).kernel("add");
};

TEST_F(LevelZeroPlan, OtherValuesAndBuffersUpdateTheList) {
  const std::vector<Buffer<int>> sums = {rt.buffer<int>(1), rt.buffer<int>(1)};
  for (const Buffer<int>& sum : sums) rt.prefetch(sum, first).wait();
  const Graph graph = rt.graph();
  const auto amount = graph.param(0);
  graph.task().on(first).launch(add, kSingle, read_write(sums[0]), 1);
  graph.task().on(first).launch(add, kSingle, read_write(sums[0]), amount);
  const Plan plan = graph.compile();

  int next = 0;
  std::vector<int> expected(2);
  const auto run = [&] {
    const int index = ++next % 2;
    expected[index] += 1 + next;
    plan.run(bind(sums[0], sums[index]), bind(amount, next)).wait();
  };
  EXPECT_EQ(comes_to_record_nothing(run), has_mutable_lists());
  for (std::size_t index = 0; index < 2; ++index)
    EXPECT_THAT(rt.download(sums[index]), ElementsAre(expected[index]));
}

TEST_F(LevelZeroPlan, OtherRangesUpdateTheList) {
  constexpr std::uint32_t kMost = 2000;
  const auto values = rt.buffer<int>(kMost);
  const Graph graph = rt.graph();
  const auto items = graph.param(kMost, kMost);
  for (const int amount : {3, -2})
    graph.task().on(first).launch(add, Range{items}, read_write(values), amount);
  const Plan plan = graph.compile();

  std::vector<int> expected(kMost);
  const auto run = [&](std::uint32_t count) {
    for (std::uint32_t i = 0; i < count; ++i) ++expected[i];
    plan.run(bind(items, count)).wait();
  };
  std::uint32_t count = 1;
  EXPECT_EQ(comes_to_record_nothing([&] { run(count = count * 7 % kMost); }), has_mutable_lists());
  // A list has no command for an empty launch.
  for (const std::uint32_t later : {0U, 5U, kMost, 0U, 1U}) run(later);
  EXPECT_EQ(rt.download(values), expected);
}

TEST_F(LevelZeroPlan, AnUpdateThatTheDriverRefusesRecordsTheListAgain) {
  if (!has_mutable_lists()) GTEST_SKIP() << "it needs mutable lists";
  const auto sum = rt.buffer<int>(1);
  const Graph graph = rt.graph();
  const auto amount = graph.param(0);
  graph.task().on(first).launch(add, kSingle, read_write(sum), 0);
  graph.task().on(first).launch(add, kSingle, read_write(sum), amount);
  const Plan plan = graph.compile();
  control().fail({.function = "zeCommandListUpdateMutableCommandsExp", .times = UINT64_MAX});
  for (int value = 1; value <= 10; ++value) plan.run(bind(amount, value)).wait();
  EXPECT_GT(control().stop_failing(), 0);
  EXPECT_THAT(rt.download(sum), ElementsAre(55));
}

TEST_F(LevelZeroPlan, DevicesWithPeerAccessTakeTurnsWithoutTheHost) {
  constexpr int kTurns = 6;
  const auto sum = rt.buffer<int>(64);
  const Graph graph = rt.graph();
  const auto amount = graph.param(1);
  for (int turn = 0; turn < kTurns; ++turn)
    graph.task().on(turn % 2 == 0 ? first : second).launch(add, Range{64}, read_write(sum), amount);
  const Plan plan = graph.compile({.check = true});
  plan.run().wait();

  const bool is_joint = std::ranges::all_of(
      plan.layout().pieces, [](const PlanLayout::Piece& piece) { return piece.leader == 0; });
  EXPECT_EQ(is_joint, first.can_access(second));
  if (is_joint) {
    const Pause pause;
    auto calls = calls_during([&] { plan.run(bind(amount, 10)); });
    EXPECT_EQ(calls["zeCommandQueueExecuteCommandLists"], kTurns);
  } else {
    plan.run(bind(amount, 10));
  }
  plan.repeat(3).run(bind(amount, 100));
  EXPECT_THAT(rt.download(sum), Each(kTurns * 311));
}

TEST_F(LevelZeroPlan, AFailureAmongTheListsOfSeveralDevicesLeavesNothingRunning) {
  if (!first.can_access(second)) GTEST_SKIP() << "it needs peer access";
  for (std::uint64_t skipped = 0; skipped < 3; ++skipped) {
    const auto sum = rt.buffer<int>(1);
    const Graph graph = rt.graph();
    for (DeviceContext* device : {&first, &second, &first})
      graph.task().on(*device).launch(add, kSingle, read_write(sum), 1);
    const Plan plan = graph.compile();
    control().fail({"zeCommandQueueExecuteCommandLists", skipped});
    EXPECT_ERROR(kDevice, plan.run().wait(), "zeCommandQueueExecuteCommandLists");
    EXPECT_EQ(control().stop_failing(), 1);
    rt.upload(sum, std::vector{10});
    plan.run();
    EXPECT_THAT(rt.download(sum), ElementsAre(13));
  }
}

}  // namespace
}  // namespace tideline::test
