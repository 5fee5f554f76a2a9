// What a task finds of the bytes that it does not write.

#include <numeric>
#include <vector>

#include "tests/runtime/defaults/fixture.h"

namespace tideline::test {
namespace {

using testing::Each;
using testing::ElementsAre;

using Writes = OnDevices;

TEST_P(Writes, KeepWhatTheTaskLeavesAlone) {
  for (const bool is_recorded : {false, true}) {
    const auto x = rt->buffer(std::vector<int>(100, 5));
    const auto zeros = rt->buffer<int>(100);
    run(is_recorded, [&](auto& to) {
      launch(to, "set", 64, write(zeros), 1);
      return launch(to, "set", 64, write(x), 1);
    });
    EXPECT_THAT(rt->download(x.slice(0, 64)), Each(1));
    EXPECT_THAT(rt->download(x.slice(64, 36)), Each(5));
    EXPECT_THAT(rt->download(zeros.slice(64, 36)), Each(0));
  }
}

TEST_P(Writes, ThatOnlyOrderATaskChangeNothing) {
  for (const bool is_recorded : {false, true}) {
    const auto x = rt->buffer(std::vector<int>(100, 5));
    const auto y = rt->buffer<int>(1);
    run(is_recorded,
        [&](auto& to) { return to.task().on(*far).uses(write(x.tile(0, 5, 5, 10))).fill(y, 1); });
    EXPECT_THAT(rt->download(x), Each(5));
  }
}

TEST_P(Writes, MoveNothingIfTheyDiscard) {
  for (const bool is_recorded : {false, true}) {
    const auto x = rt->buffer(std::vector<int>(64, 5));
    const auto y = rt->buffer(std::vector<int>(64, 5));
    const auto z = rt->buffer(std::vector<int>(64, 5));
    const std::uint64_t before = bytes_moved();
    run(is_recorded, [&](auto& to) {
      launch(to, "set", 64, write(x, discard), 1);
      to.task().on(*far).fill(y, 2);
      return to.task().on(*far).copy(x, z);
    });
    EXPECT_EQ(bytes_moved(), before);
    EXPECT_THAT(rt->download(z), Each(1));
  }
}

TEST_P(Writes, FindFailedBytesAsZerosAndMakeThemReadable) {
  for (const bool is_recorded : {false, true}) {
    const auto x = rt->buffer(std::vector<int>{5, 5, 5, 5});
    rt->task().uses(write(x.slice(0, 3))).call(throw_boom);
    run(is_recorded, [&](auto& to) {
      to.task().on(*far).fill(rt->template buffer<int>(1),
                              0);  // So that a plan has a piece of several.
      return launch(to, "set", 1, write(x), 1);
    });
    EXPECT_THAT(rt->download(x), ElementsAre(1, 0, 0, 5));
    EXPECT_ERROR(kTaskFailed, rt->wait_all(), "boom");
  }
}

TEST_P(Writes, FindZerosAfterAFailureInTheirOwnRunOrInARepetition) {
  const auto x = rt->buffer(std::vector<int>{5, 5});
  Graph graph = rt->graph();
  graph.task().call([] {});
  graph.task().uses(write(x)).call(throw_boom);
  EXPECT_ERROR(kTaskFailed, graph.compile().repeat(2).run().wait(), "boom");
  launch(*rt, "set", 1, write(x), 1);
  EXPECT_THAT(rt->download(x), ElementsAre(1, 0));

  rt->task().fill(x, 5);
  launch(graph, "set", 1, write(x), 2);
  EXPECT_ERROR(kTaskFailed, graph.compile().run().wait(), "boom");
  EXPECT_THAT(rt->download(x), ElementsAre(2, 0));
}

TEST_P(Writes, ThatDoNotRunLeaveTheBytesFailed) {
  const auto x = rt->buffer(std::vector<int>{5, 5});
  const Task failed = rt->task().uses(write(x)).call(throw_boom);
  rt->task().on(*far).after(failed).launch(program.kernel("set"), {.group_size = {1}}, write(x), 1);
  EXPECT_ERROR(kTaskFailed, rt->download(x), "boom");
}

TEST_P(Writes, ACleanUpThatAlsoReadsLeavesTheBytesFailed) {
  for (const bool is_recorded : {false, true}) {
    const auto x = rt->buffer(std::vector<int>{5, 5});
    const auto copy = rt->buffer<int>(2);
    const auto other = rt->buffer<int>(2);
    rt->task("first").uses(write(x)).call(throw_boom);
    run(is_recorded, [&](auto& to) {
      return to.task().on(*far).always().launch(program.kernel("add"), Grid{.group_size = {1}},
                                                read_write(x), 0);
    });
    EXPECT_ERROR(kTaskFailed, rt->download(x), "\"first\"", "boom");
    EXPECT_ERROR(kTaskFailed,
                 run(is_recorded,
                     [&](auto& to) {
                       to.task().on(*far).fill(other, 3);
                       return to.task().on(*far).copy(x, copy);
                     }),
                 "boom");
    EXPECT_THAT(rt->download(other), Each(3));
    rt->task().on(*far).always().fill(x, 4);
    EXPECT_THAT(rt->download(x), Each(4));
  }
}

TEST_P(Writes, ScratchStartsEachRunAndEachRoundAsZeros) {
  const auto out = rt->buffer<int>(4);
  Graph graph = rt->graph();
  const auto counter = graph.scratch<int>(4);
  launch(graph, "set", 1, write(counter.slice(2, 2)), 7);
  launch(graph, "add", 1, read_write(counter), 1);
  graph.task().copy(counter, out);
  const Plan plan = graph.compile({.check = true});
  for (const Plan& each : {plan, plan, plan, plan.repeat(3)}) {
    each.run();
    EXPECT_THAT(rt->download(out), ElementsAre(1, 0, 7, 0));
  }
  EXPECT_EQ(plan.profile().size(), 3);
}

TEST_P(Writes, ScratchThatSharesMemoryStartsAsZerosToo) {
  constexpr std::size_t kSize = 1024;
  const auto out = rt->buffer<int>(kSize);
  Graph graph = rt->graph();
  Buffer<int> last = out;
  for (int layer = 0; layer < 20; ++layer) {
    const auto next = graph.scratch<int>(kSize);
    launch(graph, "move", 1, read(last), write(next));
    launch(graph, "add", 2, read_write(next), 1);
    last = next;
  }
  graph.task().on(*far).copy(last, out);
  const Plan plan = graph.compile({.check = true});
  plan.run();
  EXPECT_THAT(rt->download(out.slice(0, 3)), ElementsAre(20, 1, 0));
  EXPECT_LE(plan.peak_memory(*far), 4 * kSize * sizeof(int));
}

TEST_P(Writes, ScratchThatIsDiscardedFirstGetsNoFill) {
  Graph graph = rt->graph();
  const auto scratch = graph.scratch<int>(4);
  launch(graph, "set", 4, write(scratch, discard), 1);
  launch(graph, "add", 4, read_write(scratch), 1);
  EXPECT_EQ(graph.compile().layout().tasks.size(), 2);
}

INSTANTIATE_TEST_SUITE_P(, Writes, testing::Values("cpu", "cpu,sim:0", "cpu,ze:0", "cpu,cuda:0"),
                         name_of_devices);

}  // namespace
}  // namespace tideline::test
