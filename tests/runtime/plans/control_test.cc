// Plans whose shape is known only as they run: conditions, loops, counts, rounds and withdrawals.

#include <cstdint>
#include <future>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kControlSource = R"(
  kernel void add(global int* x, int value) { x[get_global_id(0)] += value; }
  kernel void put(global int* x, uint value) { x[get_global_id(0)] = value; }
  kernel void sizes(global int* x) { x[get_global_id(0)] += get_global_size(0); }
  kernel void total(global const int* x, global int* sum) { atomic_add(sum, x[get_global_id(0)]); }
  kernel void least(global const int* x, global int* min) { atomic_min(min, x[get_global_id(0)]); }
  kernel void test(global const int* x, int step, global int* flag) { *flag = *x % step == 0; })";

struct Target {
  const char* devices;
  ReplayMethod method = ReplayMethod::kAutomatic;
};

class ControlFlow : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam().devices);
    rt = std::make_unique<Runtime>(RuntimeOptions{.devices = GetParam().devices, .threads = 2});
    program = rt->compile(kControlSource);
    far = rt->devices().back();
    graph = rt->graph();
    x = rt->buffer<int>(4);
    y = rt->buffer<int>(4);
    flag = rt->buffer<int>(1);
    done = rt->buffer<int>(1);
  }

  NodeBuilder in(const Graph& target) const { return target.task().on(*far); }
  Node add(const NodeBuilder& task, const Buffer<int>& to, const auto& value) const {
    return task.launch(program.kernel("add"), Range{to.size()}, to, value);
  }
  /// Adds 1 to `counter`, and sets `stop` if the result is a multiple of `step`.
  Graph counting(const Buffer<int>& counter, int step, const Buffer<int>& stop) const {
    const Graph inner = rt->graph();
    add(in(inner), counter, 1);
    in(inner).launch(program.kernel("test"), Range{1}, counter, step, write(stop));
    return inner;
  }
  Plan compile() const {
    return graph.compile({.check = true, .replay = {.method = GetParam().method}});
  }
  void set(const Buffer<int>& view, int value) const { rt->task().fill(view, value); }
  void spoil(const Buffer<int>& view) const {
    const Task task =
        rt->task().call([](std::span<int>) { throw std::domain_error("boom"); }, write(view));
    EXPECT_ERROR(kTaskFailed, task.wait(), "boom");
  }

  std::unique_ptr<Runtime> rt;
  Program program;
  DeviceContext* far = nullptr;
  Graph graph;
  Buffer<int> x, y, flag, done;
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
};

TEST_P(ControlFlow, TheFlagAtEachTasksTurnDecides) {
  in(graph).when(flag).fill(x, 5);
  add(in(graph).unless(flag), x, 1);
  in(graph).when(flag).fill(flag, 0);
  add(in(graph).unless(flag).unless(done), y, 10);
  const Plan plan = compile();
  plan.run();
  EXPECT_THAT(rt->download(x), Each(1));
  set(flag, 1 << 24);
  plan.run();
  EXPECT_THAT(rt->download(x), Each(5));
  set(done, 1);
  plan.run();
  EXPECT_THAT(rt->download(x), Each(6));
  EXPECT_THAT(rt->download(y), Each(20));
  EXPECT_THAT(plan.describe(), HasSubstr(far->name().starts_with("cuda") ? "the device decides"
                                                                         : "the host decides"));
}

TEST_P(ControlFlow, ABranchTakesBindingsScratchAndWindows) {
  const Graph inner = rt->graph();
  const Param<int> amount = inner.param(0);
  const Buffer<int> own = inner.scratch<int>(4), shared = graph.scratch<int>(4);
  add(in(inner), own, amount);
  in(inner).copy(own, x);
  add(in(inner), shared, 7);

  const Buffer<int> wide = rt->buffer<int>(8), flags = rt->buffer(std::vector{0, 1});
  const Param<int> outer = graph.param(2);
  const Param<std::size_t> which = graph.param(std::size_t{0}, 1);
  graph.task()
      .when(flags.window(which, 1))
      .run(inner, bind(amount, outer), bind(x, wide.slice(4, 4)));
  in(graph).copy(shared, y);
  in(graph).unless(flag).fill(wide.window(which, 1), -1);
  const Plan plan = compile();

  plan.run(bind(which, 1), bind(outer, 3));
  EXPECT_THAT(rt->download(wide), ElementsAre(0, -1, 0, 0, 3, 3, 3, 3));
  EXPECT_THAT(rt->download(y), Each(7));
  const Buffer<int> other = rt->buffer<int>(9);
  plan.run(bind(which, 1), bind(wide, other.slice(1, 8)));
  EXPECT_THAT(rt->download(other), ElementsAre(0, 0, -1, 0, 0, 2, 2, 2, 2));
  plan.run();
  EXPECT_THAT(rt->download(wide), ElementsAre(-1, -1, 0, 0, 3, 3, 3, 3));
  EXPECT_THAT(rt->download(y), Each(0));
  EXPECT_THAT(rt->download(x), Each(0));
}

TEST_P(ControlFlow, LoopsAndConditionsNest) {
  const Buffer<int> inner_done = rt->buffer<int>(1), odd = rt->buffer<int>(1);
  const Graph middle = rt->graph();
  middle.task().repeat_until(inner_done, 100).run(counting(x, 3, inner_done));
  in(middle).launch(program.kernel("test"), Range{1}, x, 2, write(odd));
  add(in(middle).unless(odd), y, 1);
  in(middle).launch(program.kernel("test"), Range{1}, x, 5, write(done));
  graph.task().unless(flag).repeat_until(done, 100).run(middle);
  const Plan plan = compile();
  for (int run = 1; run <= 2; ++run) {
    plan.run();
    EXPECT_THAT(rt->download(x), Each(15 * run));
    EXPECT_THAT(rt->download(y), Each(run == 1 ? 3 : 5));
  }
  set(flag, 1);
  plan.run();
  EXPECT_THAT(rt->download(x), Each(30));
}

TEST_P(ControlFlow, ALoopStopsAtItsLimitAndFollowsItsBindings) {
  const Graph inner = counting(x, 10, done);
  graph.task().repeat_until(done, 4).run(inner);
  graph.task().repeat_until(done, 0).run(inner);
  graph.task().repeat_until(flag, 50).run(inner, bind(x, y), bind(done, flag));
  graph.task().repeat_until(done, 50).run(inner, bind(x, y), bind(done, flag));
  compile().run();
  EXPECT_THAT(rt->download(x), Each(4));
  EXPECT_THAT(rt->download(y), Each(20));
}

TEST_P(ControlFlow, ReductionsAndScratchStartAnewInEachRound) {
  const Buffer<int> sum = rt->buffer<int>(1), min = rt->buffer(std::vector{1000});
  const Graph inner = counting(x, 3, done);
  const Buffer<int> ones = inner.scratch<int>(4);
  add(in(inner), ones, 1);
  inner.task()
      .split(rt->devices())
      .unless(flag)
      .launch(program.kernel("total"), Range{4}, read(ones, part), reduce(sum));
  in(inner).unless(flag).launch(program.kernel("least"), Range{4}, x, reduce(min, Reduction::kMin));
  graph.task().repeat_until(done, 10).run(inner);
  const Plan plan = compile();
  plan.run();
  set(flag, 1);
  plan.run();
  EXPECT_THAT(rt->download(sum), Each(12));
  EXPECT_THAT(rt->download(min), Each(1));
}

TEST_P(ControlFlow, ACountSizesALaunch) {
  const Buffer<std::uint32_t> count = rt->buffer<std::uint32_t>(1);
  const Buffer<int> wide = rt->buffer<int>(1000), split = rt->buffer<int>(1000);
  in(graph).launch(program.kernel("sizes"), Range::from(count, 1000), wide);
  graph.task()
      .split(rt->devices())
      .launch(program.kernel("sizes"), Range::from(count, 1000), read_write(split, part));
  const Plan plan = compile();
  std::vector<int> expected(1000);
  for (const std::uint32_t size : {700U, 0U, 3U, 1000U, 256U}) {
    rt->task().fill(count, size);
    plan.run();
    for (std::uint32_t i = 0; i < size; ++i) expected[i] += static_cast<int>(size);
    EXPECT_EQ(rt->download(wide), expected) << size;
    EXPECT_EQ(rt->download(split), expected) << size;
  }
  rt->task().fill(count, 1001);
  EXPECT_ERROR(kInvalidArgument, plan.run().wait(), "1001 work-items", "at most 1000");
  EXPECT_ERROR(kInvalidArgument, rt->download(wide), "1001 work-items");
  EXPECT_ERROR(kInvalidArgument, rt->download(split), "1001 work-items");
}

TEST_P(ControlFlow, ACountThatIsTooLargeEndsItsLoop) {
  const Buffer<std::uint32_t> count = rt->buffer<std::uint32_t>(1);
  const Graph inner = rt->graph();
  in(inner).launch(rt->compile("kernel void up(global uint* n) { ++*n; }").kernel("up"), Range{1},
                   count);
  in(inner).launch(program.kernel("sizes"), Range::from(count, 4), x);
  in(inner).fill(done, 0);
  graph.task().repeat_until(done, 1'000'000'000).run(inner);
  EXPECT_ERROR(kInvalidArgument, compile().run().wait(), "5 work-items");
}

TEST_P(ControlFlow, TheRoundIsThatOfTheInnermostRepetition) {
  const Graph leaf = rt->graph();
  in(leaf).unless(flag).launch(program.kernel("put"), Range{1}, x.window(leaf.round(), 1),
                               graph.round());
  in(leaf).fill(done, 0);
  graph.task().repeat_until(done, 3).run(leaf);
  graph.task().run(leaf, bind(x, y));
  const Plan plan = compile();
  plan.repeat(4).run();
  EXPECT_THAT(rt->download(x), ElementsAre(3, 3, 3, 0));
  EXPECT_THAT(rt->download(y), ElementsAre(0, 1, 2, 3));
  plan.run();
  EXPECT_THAT(rt->download(x), Each(0));

  EXPECT_ERROR(kInvalidArgument, plan.repeat(5).run(), "at offset 4 is out of range");
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(graph.round(), 1U)), "round() cannot be bound");
  graph.task().repeat_until(done, 5).run(leaf);
  EXPECT_ERROR(kInvalidArgument, compile().run(), "at offset 4 is out of range");
}

TEST_P(ControlFlow, ARepetitionTellsItsRounds) {
  graph = counting(x, 1500, done);
  const Plan plan = compile();
  EXPECT_EQ(plan.repeat_until(done, 7).run().rounds(), (RoundCount{7, false}));
  EXPECT_EQ(plan.repeat_until(done, 5000).run().rounds(), (RoundCount{1493, true}));
  EXPECT_EQ(plan.repeat(1497).run().rounds(), (RoundCount{1497, false}));
  EXPECT_EQ(plan.repeat_until(done, 3).run().rounds(), (RoundCount{3, true}));
  EXPECT_EQ(plan.repeat(0).run().rounds(), (RoundCount{0, false}));
  EXPECT_THAT(rt->download(x), Each(3000));
  EXPECT_ERROR(kInvalidArgument, plan.run().rounds(), "only for a run of Plan::repeat");
  EXPECT_ERROR(kInvalidArgument, Task().rounds(), "only for a run of Plan::repeat");
}

TEST_P(ControlFlow, ALongLoopOverSeveralDevicesStopsAtItsFlag) {
  DeviceContext& near = *rt->devices()[rt->devices().size() > 2 ? 1 : 0];
  const Param<int> step = graph.param(100);
  add(graph.task().on(near), x, 1);
  in(graph).launch(program.kernel("test"), Range{1}, x, step, write(done));
  in(graph).uses(read(done)).launch(program.kernel("add"), Range{4}, y, 2);
  const Plan plan = compile();
  EXPECT_EQ(plan.repeat_until(done, 1000).run().rounds(), (RoundCount{100, true}));
  plan.run();
  EXPECT_EQ(plan.repeat_until(done, 50).run().rounds(), (RoundCount{50, false}));
  for (const int rounds : {1, 2, 3, 16, 17, 32, 33}) {
    const int goal = rt->download(x)[0] + rounds;
    EXPECT_EQ(plan.repeat_until(done, 1000).run(bind(step, goal)).rounds(),
              (RoundCount{static_cast<std::size_t>(rounds), true}));
    EXPECT_THAT(rt->download(x), Each(goal));
    EXPECT_THAT(rt->download(y), Each(2 * goal));
  }
}

TEST_P(ControlFlow, AnOmittedTaskNeedsNoInputAndHealsNothing) {
  in(graph).when(flag).copy(x, y);
  const Plan plan = compile();
  spoil(x);
  plan.run().wait();
  EXPECT_THAT(rt->download(y), Each(0));
  set(x, 1);
  spoil(y);
  plan.run().wait();
  EXPECT_ERROR(kTaskFailed, rt->download(y), "boom");
  set(flag, 1);
  plan.run().wait();
  EXPECT_THAT(rt->download(y), Each(1));
  spoil(flag);
  EXPECT_ERROR(kTaskFailed, plan.run().wait(), "boom");
  EXPECT_ERROR(kTaskFailed, rt->download(y), "boom");
}

TEST_P(ControlFlow, FailuresPassOnlyAlongEdgesAndBytesThatAreUsed) {
  const Node thrower =
      graph.task().call([](std::span<int>) { throw std::domain_error("boom"); }, write(x));
  in(graph).when(flag).copy(x, y);
  in(graph).when(flag).after(thrower).fill(done, 1);
  EXPECT_ERROR(kTaskFailed, compile().run().wait(), "boom");
  EXPECT_THAT(rt->download(y), Each(0));
  EXPECT_ERROR(kTaskFailed, rt->download(done), "boom");
}

TEST_P(ControlFlow, CancellingARunStopsItsLoop) {
  const Graph inner = rt->graph();
  inner.task().call([this](std::span<int>) { gate->value() == 0 ? gate->signal(1) : void(); },
                    read_write(done));
  graph.task().repeat_until(done, 1'000'000'000).run(inner);
  const Task run = compile().run();
  gate->wait(1);
  run.cancel();
  EXPECT_ERROR(kCancelled, run.wait());
}

TEST_P(ControlFlow, ASnapshotLetsLaterWritersGoOn) {
  std::promise<void> go;
  std::vector<int> saved;
  in(graph).fill(x, 1);
  graph.task().unless(flag).call(
      [&saved, may_go = go.get_future().share()](std::span<const int> seen) {
        may_go.wait();
        saved.assign(seen.begin(), seen.end());
      },
      read(x, snapshot));
  add(in(graph), x, 1);
  const Task run = compile().run();
  EXPECT_THAT(rt->download(x), Each(2));
  go.set_value();
  run.wait();
  EXPECT_THAT(saved, ElementsAre(1, 1, 1, 1));
}

TEST_P(ControlFlow, AWithdrawnRunLeavesItsViewsAndKeepsItsFollowersWaiting) {
  in(graph).fill(x, 1);
  add(in(graph), x, 1);
  graph.task().call([](std::span<int> out) { ++out[0]; }, read_write(done));
  const Plan plan = compile();
  const auto signal = make_host_signal();
  const Task blocker = rt->task().after(gate->at(1)).fill(flag, 1);
  const Task first = rt->task().after(gate->at(1)).signals(signal->at(1)).run(plan);
  const Task second = rt->task().after(blocker).run(plan);
  const Task repetition = rt->task().after(blocker).run(plan.repeat(3));
  const Task early = rt->task().after(first).run(plan, bind(x, y), bind(done, rt->buffer<int>(1)));
  for (const Task& task : {second, first, repetition}) {
    EXPECT_TRUE(task.withdraw());
    EXPECT_FALSE(task.withdraw());
    task.wait();
  }
  EXPECT_EQ(repetition.rounds(), (RoundCount{0, false}));
  EXPECT_THAT(rt->download(x), Each(0));
  const Task plain = plan.run();
  EXPECT_THAT(rt->download(x), Each(2));
  plain.wait();
  EXPECT_FALSE(plain.withdraw());
  const Task late = rt->task().after(second).run(plan);
  EXPECT_FALSE(early.done() || late.done());
  EXPECT_EQ(signal->value(), 0U);
  gate->signal(1);
  signal->wait(1);
  EXPECT_THAT(rt->download(y), Each(2));
  EXPECT_THAT(rt->download(done), Each(2));
}

TEST_P(ControlFlow, AWithdrawnRepetitionEndsWellAfterARound) {
  const auto go = make_host_signal();
  add(in(graph), x, 1);
  graph.task().call(
      [&](std::uint32_t round, std::span<int>) {
        if (round != 2) return;
        gate->signal(1);
        go->wait(1);
      },
      graph.round(), read_write(done));
  const Task run = compile().repeat_until(done, 100).run();
  gate->wait(1);
  EXPECT_TRUE(run.withdraw());
  go->signal(1);
  EXPECT_EQ(run.rounds(), (RoundCount{3, false}));
  EXPECT_THAT(rt->download(x), Each(3));
}

TEST_P(ControlFlow, MisuseIsRefusedAndLeavesTheGraphAsItWas) {
  const Graph inner = counting(x, 2, done);
  EXPECT_ERROR(kInvalidArgument, graph.task().repeat_until(flag, 2).run(inner), "do not write");
  EXPECT_ERROR(kInvalidArgument, graph.task().when(Buffer<int>()).run(inner));
  EXPECT_ERROR(kInvalidArgument, graph.task().when(flag).run(inner, bind(y, x)), "no task");
  EXPECT_ERROR(
      kInvalidArgument,
      graph.task().launch(program.kernel("sizes"), Range::from(rt->buffer<std::uint32_t>(2), 4), x),
      "one element");
  EXPECT_TRUE(compile().layout().tasks.empty());

  Graph deep = inner;
  const auto nest = [&] {
    for (int depth = 0; depth < 20; ++depth) {
      const Graph outer = rt->graph();
      outer.task().unless(flag).run(deep);
      deep = outer;
    }
  };
  EXPECT_ERROR(kInvalidArgument, nest(), "at most 16 deep");
  graph = deep;
  compile().run();
  EXPECT_THAT(rt->download(x), Each(1));
}

INSTANTIATE_TEST_SUITE_P(, ControlFlow,
                         testing::Values(Target{"cpu"}, Target{"cpu,sim:0-1"}, Target{"cpu,ze:0"},
                                         Target{"cpu,cuda:0"},
                                         Target{"cpu,cuda:0", ReplayMethod::kDriver},
                                         Target{"cpu,cuda:0/2"}),
                         [](const testing::TestParamInfo<Target>& setup) {
                           return test::name_of_devices({setup.param.devices, setup.index}) +
                                  (setup.param.method == ReplayMethod::kDriver ? "_graph" : "");
                         });

}  // namespace
}  // namespace tideline
