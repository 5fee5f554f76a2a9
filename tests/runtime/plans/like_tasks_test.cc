// A run behaves as its tasks would: its slot, its windows, the clock and observers change nothing.

#include <atomic>
#include <chrono>
#include <functional>
#include <latch>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/runtime/gpus/fixture.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

void increment(std::span<int> value) { ++value[0]; }

class LikeTasks : public testing::Test {
 protected:
  /// Tasks use the members below.
  ~LikeTasks() override { rt.wait_all(); }

  /// A run takes one value of the device's timeline for each piece, and one for each task that has
  /// fallen back.
  std::uint64_t values_taken(DeviceContext& device, const std::function<void()>& action) {
    const std::uint64_t before = device.current_timeline();
    action();
    rt.wait_all();
    return device.current_timeline() - before;
  }

  static SimFault refuse_kernels(const SimCommand& command) {
    return command.kernel.empty() ? SimFault::kNone : SimFault::kRefuse;
  }

  Runtime rt{{.devices = "cpu,sim:0", .threads = 2, .sim = {.inject = refuse_kernels}}};
  DeviceContext& cpu = rt.device("cpu");
  DeviceContext& sim = rt.device("sim:0");
  const Graph graph = rt.graph();
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
  const std::shared_ptr<TimelineSignal> started = make_host_signal();
  const Buffer<int> x = rt.buffer(std::vector{0});
  const Buffer<int> y = rt.buffer(std::vector{0});
  const Buffer<int> z = rt.buffer(std::vector{0});
};

TEST_F(LikeTasks, ARunThatCannotStartTakesNoSlot) {
  const Buffer<int> tmp = graph.scratch<int>(1);
  graph.task().call(increment, read_write(tmp));
  graph.task().on(sim).copy(tmp, x);
  const Plan plan = graph.compile();
  const Task first = rt.task().after(gate->at(1)).run(plan);
  plan.run(bind(x, y)).wait();
  rt.task().signals(gate->at(1)).run(plan, bind(x, z));
  EXPECT_TRUE(first.wait(10s));
  for (const Buffer<int>& out : {x, y, z}) EXPECT_THAT(rt.download(out), ElementsAre(1));
}

TEST_F(LikeTasks, AnUrgentRunPassesThoseThatAreQueued) {
  std::vector<int> order;
  const Param<int> id = graph.param(0);
  graph.task().call(
      [&](int run, std::span<int>) {
        order.push_back(run);
        started->signal(order.size());
        gate->wait(1);
      },
      id, read_write(x));
  const Plan plan = graph.compile();
  for (int run = 0; run < 25; ++run) plan.run(bind(id, run));
  for (int run = 25; run < 50; ++run) plan.run(bind(id, run), bind(x, rt.buffer<int>(1)));
  started->wait(1);
  rt.task().priority(1).run(plan, bind(id, -1), bind(x, y));
  gate->signal(1);
  rt.wait_all();
  EXPECT_EQ(order.at(1), -1);
}

TEST_F(LikeTasks, AnUrgentRunPassesThoseThatAreEnqueued) {
  Runtime queued({.devices = "sim:0"});
  const Buffer<int> state = queued.buffer<int>(1);
  const Graph step = queued.graph();
  for (int i = 0; i < 2; ++i) step.task().fill(state, i);
  const Plan plan = step.compile();
  test::Spinner spinner(queued, *queued.devices()[0]);
  spinner.hold(state);
  Task last;
  for (int run = 0; run < 50; ++run) last = plan.run();
  EXPECT_TRUE(queued.task().priority(1).run(plan, bind(state, queued.buffer<int>(1))).wait(10s));
  EXPECT_FALSE(last.done());
}

TEST_F(LikeTasks, ARunThatWaitsForAnEarlierOneDoesNotKeepItFromItsSlot) {
  const Buffer<int> tmp = graph.scratch<int>(1);
  graph.task().on(cpu).call(increment, read_write(tmp));
  graph.task().on(sim).uses(read(x)).copy(tmp, y);
  const Plan plan = graph.compile();
  const Buffer<int> link = rt.buffer<int>(1);
  rt.task().after(gate->at(1)).run(plan);
  rt.task().copy(y, link);
  plan.run(bind(x, link), bind(y, z));  // It starts, and then waits for the first run.
  gate->signal(1);
  rt.wait_all();
  EXPECT_THAT(rt.download(z), ElementsAre(1));
}

TEST_F(LikeTasks, ATaskMayWaitForAnotherRunOfItsOwnPlan) {
  Plan plan;
  const Param<bool> is_outer = graph.param(true);
  graph.task().call(
      [&](bool recurses, std::span<int> out) {
        if (recurses) plan.run(bind(is_outer, false), bind(x, y)).wait();
        out[0] = 4;
      },
      is_outer, write(x));
  plan = graph.compile();
  plan.run().wait();
  EXPECT_THAT(rt.download(y), ElementsAre(4));
}

TEST_F(LikeTasks, AlsoWithATimeout) {
  Plan plan;
  const Param<bool> is_outer = graph.param(true);
  graph.task().call(
      [&](bool recurses, std::span<int> out) {
        out[0] = !recurses || plan.run(bind(is_outer, false), bind(x, y)).wait(20s) ? 4 : -1;
      },
      is_outer, write(x));
  plan = graph.compile();
  plan.run().wait();
  EXPECT_THAT(rt.download(x), ElementsAre(4));
}

TEST_F(LikeTasks, RunsWithLateInputsHoldUpNoOtherAndDoNotOverlap) {
  std::atomic<int> running = 0;
  std::atomic<bool> has_overlapped = false;
  const auto tmp = graph.scratch<int>(1);
  graph.task().fill(tmp, 1);
  graph.task().call(
      [&](std::span<const int> one, std::span<const int> in, std::span<int> out) {
        if (++running > 1) has_overlapped = true;
        std::this_thread::sleep_for(5ms);
        out[0] = one[0] + in[0];
        --running;
      },
      read(tmp), read(x), write(y));
  const Plan plan = graph.compile();
  std::vector<Buffer<int>> outputs;
  for (int client = 0; client < 3; ++client) {
    const auto input = rt.buffer<int>(1);
    rt.task().after(gate->at(1)).fill(input, 5);
    plan.run(bind(x, input), bind(y, outputs.emplace_back(rt.buffer<int>(1))));
    std::this_thread::sleep_for(50ms);  // So that it starts, and takes the slot.
  }
  EXPECT_TRUE(plan.run().wait(20s));
  gate->signal(1);
  for (const auto& output : outputs) EXPECT_THAT(rt.download(output), ElementsAre(6));
  EXPECT_FALSE(has_overlapped);
}

TEST_F(LikeTasks, ACycleThatOnlyThePlanMakesIsBrokenWhileNobodyWaits) {
  const auto increment = [](std::span<int> value) { ++value[0]; };
  graph.task().call(increment, read_write(x));
  graph.task().call(increment, read_write(y));
  const Plan plan = graph.compile();
  const auto answer = rt.buffer<int>(1);
  rt.task().after(gate->at(1)).run(plan, bind(y, rt.buffer<int>(1)));
  plan.run(bind(y, answer));  // Only its first task depends on the first run.
  rt.task().signals(gate->at(1)).uses(read(answer)).call([] {});
  EXPECT_TRUE(gate->wait(1, 20s));
}

TEST_F(LikeTasks, ACleanUpFindsItsScratchZeroedAfterAFailure) {
  std::vector<int> seen;
  graph.task().always().call([&](std::span<int> tmp) { seen.push_back(tmp[0]++); },
                             read_write(graph.scratch<int>(1)));
  const Plan plan = graph.compile();
  plan.run().wait();
  const Task failed = rt.task().call([] { throw std::domain_error("boom"); });
  EXPECT_ERROR(kTaskFailed, rt.task().after(failed).run(plan).wait(), "boom");
  EXPECT_THAT(seen, ElementsAre(0, 0));
}

TEST_F(LikeTasks, QueuedRunsReadAGrowingWindow) {
  constexpr std::size_t kSteps = 300, kFailing = 250;
  const Buffer<int> cache = rt.buffer<int>(kSteps), sums = rt.buffer<int>(kSteps);
  const Param<std::size_t> at = graph.param(std::size_t{0}, kSteps - 1);
  const Param<std::size_t> length = graph.param(std::size_t{1}, kSteps);
  graph.task().call(
      [](std::size_t step, std::span<int> cell) {
        if (step == kFailing) throw std::domain_error("boom");
        cell[0] = 2;
      },
      at, write(cache.window(at, 1)));
  graph.task().call(
      [](std::span<const int> cells, std::span<int> sum) {
        for (const int cell : cells) sum[0] += cell;
      },
      read(cache.window(0, length)), read_write(sums.window(at, 1)));
  const Plan plan = graph.compile();
  rt.task().after(gate->at(1)).fill(cache, 0);
  for (std::size_t step = 0; step < kSteps; ++step)
    plan.run(bind(at, step), bind(length, step + 1));
  gate->signal(1);
  EXPECT_ERROR(kTaskFailed, rt.wait_all(), "boom");
  const std::vector<int> found = rt.download(sums.slice(0, kFailing));
  for (std::size_t step = 0; step < kFailing; ++step) EXPECT_EQ(found[step], 2 * (step + 1));
  EXPECT_THAT(rt.download(cache.slice(kFailing + 1, kSteps - kFailing - 1)), Each(2));
  EXPECT_ERROR(kTaskFailed, rt.download(sums.slice(kSteps - 1, 1)), "boom");
}

TEST_F(LikeTasks, AWindowDoesNotNeedTheWriterOfBytesThatItsRunOverwrites) {
  constexpr std::size_t kCells = 256;
  const Buffer<int> cells = rt.buffer<int>(kCells), copy = rt.buffer<int>(kCells);
  const Param<std::size_t> length = graph.param(kCells, kCells);
  graph.task().fill(cells.slice(0, 1), 7);
  graph.task().copy(cells.window(0, length), copy);
  const Plan plan = graph.compile();
  const Task first = rt.task().after(gate->at(1)).fill(cells.slice(0, 1), 1);
  for (std::size_t cell = 1; cell < kCells; ++cell)
    rt.task().after(gate->at(1)).fill(cells.slice(cell, 1), 7);
  // Many readers of many writers make the buffer share joins.
  for (int reader = 0; reader < 4; ++reader) rt.task().uses(read(cells)).call([] {});
  plan.run();
  first.cancel();
  gate->signal(1);
  EXPECT_THAT(rt.download(copy), Each(7));
}

TEST_F(LikeTasks, AReaderInsideAWindowNeedsOnlyItsOwnWriter) {
  constexpr std::size_t kCells = 256;
  const Buffer<int> cells = rt.buffer<int>(kCells), copy = rt.buffer<int>(1);
  const Param<std::size_t> length = graph.param(kCells, kCells);
  graph.task().copy(cells.slice(0, 1), copy);
  graph.task().uses(read(cells.window(0, length))).call([] {});
  const Plan plan = graph.compile();
  for (std::size_t cell = 0; cell + 1 < kCells; ++cell)
    rt.task().after(gate->at(1)).fill(cells.slice(cell, 1), 7);
  const Task last = rt.task().after(gate->at(1)).fill(cells.slice(kCells - 1, 1), 7);
  // Many readers of many writers make the buffer share joins.
  for (int reader = 0; reader < 4; ++reader) rt.task().uses(read(cells)).call([] {});
  plan.run();
  last.cancel();
  gate->signal(1);
  EXPECT_THAT(rt.download(copy), ElementsAre(7));
}

TEST_F(LikeTasks, ARepetitionFailsOnlyItsOwnWindow) {
  const Buffer<int> pool = rt.buffer<int>(4);
  const Param<std::size_t> slot = graph.param(std::size_t{0}, 3);
  graph.task().on(sim).copy(pool.window(slot, 1), pool.window(slot, 1));
  graph.task().call(
      [](std::size_t index, std::span<int> value) {
        if (index == 1) throw std::domain_error("boom");
        ++value[0];
      },
      slot, read_write(pool.window(slot, 1)));
  const Plan plan = graph.compile().repeat(3);
  rt.task().after(gate->at(1)).fill(pool, 0);
  std::vector<Task> runs;
  while (runs.size() < 4) runs.push_back(plan.run(bind(slot, runs.size())));
  EXPECT_TRUE(runs[2].cancel());
  gate->signal(1);
  EXPECT_ERROR(kTaskFailed, rt.download(pool.slice(1, 1)), "boom");
  EXPECT_ERROR(kCancelled, rt.download(pool.slice(2, 1)));
  for (const std::size_t index : {0, 3})
    EXPECT_THAT(rt.download(pool.slice(index, 1)), ElementsAre(3));
}

TEST_F(LikeTasks, ASlowTaskDoesNotBreakUpThePiecesBehindIt) {
  const auto slow = [](std::span<int>) { std::this_thread::sleep_for(80ms); };
  const Graph kernels = rt.graph();
  for (int i = 0; i < 200; ++i) kernels.task().on(sim).uses(read(x)).fill(rt.buffer<int>(1), i);
  graph.task().on(cpu).call(slow, write(x, discard));
  graph.task().run(kernels);
  const Plan inside = graph.compile();
  const Plan outside = kernels.compile();
  // The transfer of `x`, and the piece.
  EXPECT_EQ(values_taken(sim, [&] { inside.run(); }), 2);
  EXPECT_EQ(values_taken(sim,
                         [&] {
                           rt.task().on(cpu).call(slow, write(x, discard));
                           outside.run();
                         }),
            2);
}

TEST_F(LikeTasks, ARefusedTaskFailsOnlyWhatNeedsItHoweverLongThePieceWaited) {
  const Buffer<int> before = rt.buffer<int>(1);
  const Buffer<int> behind = rt.buffer<int>(1);
  const Buffer<int> beside = rt.buffer<int>(1);
  graph.task().on(sim).copy(x, before);
  const Kernel set = rt.compile("kernel void set(global int* x) { x[0] = 1; }").kernel("set");
  graph.task("refused").on(sim).launch(set, {.groups = {1}, .group_size = {1}}, write(y));
  graph.task().on(sim).copy(y, behind);
  graph.task().on(sim).copy(x, beside);
  const Plan plan = graph.compile();

  for (const int delay : {0, 60}) {
    rt.task().on(cpu).call(
        [=](std::span<int> out) {
          std::this_thread::sleep_for(std::chrono::milliseconds(out[0] = delay));
        },
        write(x, discard));
    EXPECT_ERROR(kDevice, plan.run().wait(), "\"refused\"", "injected");
    EXPECT_THAT(rt.download(before), ElementsAre(delay));
    EXPECT_THAT(rt.download(beside), ElementsAre(delay));
    EXPECT_ERROR(kDevice, rt.download(behind), "\"refused\"");
  }
}

TEST_F(LikeTasks, ATaskThatBlocksItsWorkerDoesNotHoldUpItsPiece) {
  Runtime one({.devices = "cpu", .threads = 1});
  const Graph pair = one.graph();
  pair.task().call([&] { gate->wait(1); });
  pair.task().call([&] { gate->signal(1); });
  EXPECT_TRUE(pair.compile().run().wait(10s));
}

TEST_F(LikeTasks, ATaskThatWaitsForALaterPieceDoesNotHangItsRun) {
  std::latch later_piece(1);
  graph.task().on(cpu).call([&] { later_piece.wait(); });
  graph.task().on(cpu).call(increment, read_write(x));
  graph.task().on(sim).call([&](std::span<const int>) { later_piece.count_down(); }, read(x));
  EXPECT_TRUE(graph.compile().run().wait(30s));
}

TEST_F(LikeTasks, ExplainLeavesTheRunAsItIs) {
  graph.task("slow").on(cpu).call(
      [&](std::span<int>) {
        started->signal(1);
        gate->wait(1);
      },
      write(x));
  graph.task().on(cpu).call(increment, read_write(x));
  for (int i = 0; i < 8; ++i) graph.task("next").on(sim).copy(x, rt.buffer<int>(1));
  const Plan plan = graph.compile();
  std::string text;
  EXPECT_EQ(values_taken(sim,
                         [&] {
                           plan.run();
                           started->wait(1);
                           text = rt.explain();
                           gate->signal(1);
                         }),
            2);
  EXPECT_THAT(text, testing::ContainsRegex("\"slow\"[^\n]* is running"));
  EXPECT_THAT(text, testing::ContainsRegex("\"next\"[^\n]* on sim:0 waits for"));
}

TEST_F(LikeTasks, AccessesAreCheckedWithinPieces) {
  Runtime checked({.devices = "sim:0", .sim = {.check = true}});
  DeviceContext& device = checked.device("sim:0");
  const Kernel half =
      checked.compile("kernel void half_of(global int* x) { x[0] = 1; }").kernel("half_of");
  const Buffer<int> a = checked.buffer<int>(2);
  const Buffer<int> b = checked.buffer<int>(2);
  const Graph fills = checked.graph();
  for (int i = 0; i < 8; ++i) fills.task().fill(a, i);
  fills.compile().run().wait();
  EXPECT_EQ(device.current_timeline(), 1);

  fills.task("lazy").launch(half, {.groups = {1}, .group_size = {1}}, write(b, discard));
  EXPECT_ERROR(kTaskFailed, fills.compile().run().wait(), "\"lazy\"", "unwritten");
  EXPECT_THAT(checked.download(a), Each(7));
  EXPECT_ERROR(kTaskFailed, checked.download(b), "\"lazy\"");
}

TEST_F(LikeTasks, AWrongBindingNamesTheLineOfTheRun) {
  graph.task().fill(x, 1);
  const Plan plan = graph.compile();
  const Buffer<int> longer = rt.buffer<int>(2);
  const std::vector<Substitution> list{bind(x, longer)};
  const auto here = [](int line) { return "like_tasks_test.cc:" + std::to_string(line) + ")"; };
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(x, longer)), here(__LINE__));
  EXPECT_ERROR(kInvalidArgument, plan.run(list), here(__LINE__));
  EXPECT_ERROR(kInvalidArgument, plan.repeat(2).run(list), here(__LINE__));
}

TEST_F(LikeTasks, AShutdownRunsTheTaskOfARunThatWouldSignal) {
  std::atomic<bool> has_run = false;
  {
    Runtime doomed({.devices = "cpu"});
    const Buffer<int> late = doomed.buffer<int>(1);
    const Buffer<int> early = doomed.buffer<int>(1);
    doomed.task().after(gate->at(1)).call([&](std::span<int>) { has_run = true; }, write(late));
    const Graph pair = doomed.graph();
    pair.task().call(increment, read_write(late));
    pair.task().call(increment, read_write(early));
    pair.compile().run();
    doomed.task().signals(gate->at(1)).call([](auto) {}, read(early));
  }
  EXPECT_TRUE(has_run);
}

}  // namespace
}  // namespace tideline
