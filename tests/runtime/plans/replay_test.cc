// What each back end must get right when it replays.

#include <memory>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr const char* kSource = R"(
  kernel void add(int amount, global int* x) { x[get_global_id(0)] += amount; }
  kernel void reaches(int goal, global const int* x, global int* flag) { *flag = *x >= goal; })";

class Replay : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    rt = std::make_unique<Runtime>(RuntimeOptions{.devices = GetParam()});
    program = rt->compile(kSource);
    graph = rt->graph();
    x = rt->buffer<int>(4);
  }

  NodeBuilder on_first() const { return graph.task().on(*rt->devices().front()); }
  NodeBuilder on_last() const { return graph.task().on(*rt->devices().back()); }

  template <class Amount>
  void add(const NodeBuilder& task, const Amount& amount, const Buffer<int>& to) const {
    task.launch(program.kernel("add"), {.group_size = {to.size()}}, amount, read_write(to));
  }

  Plan compile() const { return graph.compile({.check = true}); }

  std::unique_ptr<Runtime> rt;
  Program program;
  Graph graph;
  Buffer<int> x;
};

TEST_P(Replay, ABindingHoldsForOneRun) {
  const Param<int> amount = graph.param(1);
  add(on_first(), amount, x.slice(0, 2));
  add(on_first(), 100, x.slice(2, 2));
  add(on_last(), amount, x);
  const Plan plan = compile();
  const auto large = rt->buffer<int>(6);
  plan.run();
  plan.run(bind(amount, 10));
  plan.run(bind(x, large.slice(1, 4)), bind(amount, 3));
  plan.run();
  EXPECT_THAT(rt->download(x), ElementsAre(24, 24, 312, 312));
  EXPECT_THAT(rt->download(large), ElementsAre(0, 6, 6, 103, 103, 0));
}

TEST_P(Replay, APlanKeepsItsBuffersAliveAndMayBeDroppedWhileItRuns) {
  on_first().copy(rt->buffer(std::vector{1, 2, 3, 4}), x);
  add(on_last(), 1, x);
  Plan plan = compile();
  graph = {};
  rt->task().fill(rt->buffer<int>(4), -1);
  const auto gate = make_host_signal();
  rt->task().after(gate->at(1)).run(std::exchange(plan, {}));
  gate->signal(1);
  EXPECT_THAT(rt->download(x), ElementsAre(2, 3, 4, 5));
}

TEST_P(Replay, GridsAndWindowsFollowTheirParameters) {
  const Param<int> offset = graph.param(0, 3);
  const Param<int> count = graph.param(1, 4);
  add(on_first(), 100, x.slice(0, 1));
  on_last().launch(program.kernel("add"), {.groups = {count}, .group_size = {1}}, 1,
                   read_write(x.window(offset, count)));
  add(on_last(), 10, x.slice(3, 1));
  const Plan plan = compile();
  plan.run();
  plan.run(bind(count, 0));
  plan.run(bind(offset, 1), bind(count, 3));
  plan.run(bind(offset, 2));
  EXPECT_THAT(rt->download(x), ElementsAre(401, 1, 2, 41));
}

TEST_P(Replay, DataStaysWhereARunLeavesIt) {
  add(on_last(), 1, x);
  add(on_last(), 1, x);
  const Plan plan = compile();
  plan.run().wait();
  const DeviceStatistics before = rt->devices().back()->statistics();
  const std::uint64_t value = rt->devices().back()->current_timeline();
  for (int i = 0; i < 20; ++i) plan.run().wait();
  const DeviceStatistics after = rt->devices().back()->statistics();
  EXPECT_EQ(after.transfers, before.transfers);
  EXPECT_EQ(after.memory.allocations, before.memory.allocations);
  EXPECT_LE(rt->devices().back()->current_timeline() - value, 2 * 20);
  EXPECT_THAT(rt->download(x), Each(42));
}

TEST_P(Replay, APlanRepeatsAndStopsAtItsFlag) {
  const auto flag = rt->buffer<int>(1);
  const Param<int> goal = graph.param(21);
  add(on_first(), 1, x);
  add(on_last(), 2, x);
  on_last().launch(program.kernel("reaches"), {.group_size = {1}}, goal, read(x), write(flag));
  const Plan plan = compile();
  plan.repeat_until(flag, 1000).run();
  EXPECT_THAT(rt->download(x), Each(21));
  plan.repeat_until(flag, 1000).run();
  EXPECT_THAT(rt->download(x), Each(24)) << "a flag is read only after a round";
  plan.repeat_until(flag, 5).run(bind(goal, 1000));
  EXPECT_THAT(rt->download(x), Each(39));
  plan.repeat(0).run();
  plan.repeat(100).run();
  EXPECT_THAT(rt->download(x), Each(339));
  EXPECT_ERROR(kInvalidArgument, (void)plan.repeat_until(rt->buffer<int>(1), 5), "do not write");
}

TEST_P(Replay, AFlagMayLieInAnyRowOfATile) {
  const auto matrix = rt->buffer<int>(64);
  add(on_last(), 1, x);
  on_last().fill(matrix.tile(0, 4, 4, 16), 1);
  const Plan plan = compile();
  plan.repeat_until(matrix.slice(33, 2), 5).run();
  EXPECT_THAT(rt->download(x), Each(1));
  EXPECT_ERROR(kInvalidArgument, (void)plan.repeat_until(matrix.slice(35, 2), 5), "do not write");
}

TEST_P(Replay, ALoopOfOnePieceNeedsNoTransferForItsFlag) {
  const auto flags = rt->buffer<int>(3);
  add(on_last(), 1, x);
  for (const std::size_t index : {1, 2}) {
    on_last().launch(program.kernel("reaches"), {.group_size = {1}}, index == 1 ? 1000 : 7, read(x),
                     write(flags.slice(index, 1)));
  }
  const Plan plan = graph.compile({.replay = {ReplayMethod::kDriver}});
  plan.repeat_until(flags.slice(1, 2), 100).run().wait();
  EXPECT_EQ(rt->devices().back()->statistics().transfers, 0);
  EXPECT_THAT(rt->download(x), Each(7));
  EXPECT_THAT(rt->download(flags), ElementsAre(0, 0, 1));
}

INSTANTIATE_TEST_SUITE_P(, Replay,
                         testing::Values("cpu", "cpu,sim:0", "sim:0-1", "ze:0-1", "sim:0,ze:0",
                                         "cuda:0", "cpu,cuda:0", "cuda:0/4"),
                         test::name_of_devices);

}  // namespace
}  // namespace tideline
