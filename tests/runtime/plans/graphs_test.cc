// Recording and compiling.

#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void add_to(int amount, std::span<int> values) {
  for (int& value : values) value += amount;
}

class Graphs : public testing::Test {
 protected:
  Plan compile(PlanOptions options = {}) const {
    options.check = true;
    return graph.compile(options);
  }

  Runtime rt{{.devices = "cpu,sim:0-1", .threads = 2}};
  DeviceContext& sim0 = rt.device("sim:0");
  DeviceContext& sim1 = rt.device("sim:1");
  const Graph graph = rt.graph();
  const Buffer<int> x = rt.buffer<int>(4);
  const Buffer<int> y = rt.buffer<int>(4);
};

TEST_F(Graphs, AnEmptyOneRunsAndKeepsItsPlace) {
  const auto gate = make_host_signal();
  const auto done = make_host_signal();
  compile().run().wait();
  const Task run = rt.task().after(gate->at(1)).signals(done->at(1)).run(compile());
  EXPECT_FALSE(run.done());
  gate->signal(1);
  done->wait(1);
  compile().repeat(3).run().wait();
}

TEST_F(Graphs, ACycleIsRefusedByNameBeforeAnythingRuns) {
  const Node a = graph.task("A").call([] { FAIL(); });
  const Node b = graph.task("B").after(a).call([] { FAIL(); });
  graph.precede(b, a);
  EXPECT_ERROR(kInvalidArgument, compile(), "cycle", "\"A\" (graphs_test.cc:", "\"B\"");

  const Graph other = rt.graph();
  const Node self = other.task("self").call([] { FAIL(); });
  other.precede(self, self);
  EXPECT_ERROR(kInvalidArgument, other.compile(), "cycle", "\"self\"");
}

TEST_F(Graphs, AnEdgeAgainstTheDataIsACycle) {
  const Node writer = graph.task("writer").fill(x, 1);
  graph.precede(graph.task("reader").copy(x, y), writer);
  EXPECT_ERROR(kInvalidArgument, compile(), "cycle", "\"writer\"", "\"reader\"");
}

TEST_F(Graphs, AnEdgeMayLeadToAnEarlierNode) {
  std::vector<int> order;
  const Node second = graph.task().call([&] { order.push_back(2); });
  graph.precede(graph.task().after(Node()).call([&] { order.push_back(1); }), second);
  const Plan plan = compile();
  plan.run().wait();
  EXPECT_THAT(order, ElementsAre(1, 2));
  EXPECT_THAT(plan.layout().tasks[0].waits, ElementsAre(1));
}

TEST_F(Graphs, OneMayGrowAfterItIsCompiled) {
  graph.task().call(add_to, 1, read_write(x));
  const Plan small = compile();
  graph.task().call(add_to, 10, read_write(x));
  small.run();
  compile().run();
  EXPECT_THAT(rt.download(x), Each(12));
}

TEST_F(Graphs, OneContainsAnother) {
  const Graph inner = rt.graph();
  const Param<int> amount = inner.param(1);
  const Buffer<int> tmp = inner.scratch<int>(4);
  inner.task().on(sim0).copy(x, tmp);
  inner.task().call(add_to, amount, read_write(tmp));
  inner.task().on(sim1).copy(tmp, x);

  const Param<int> outer = graph.param(100);
  const Node first = graph.task().run(inner);
  graph.task().after(first).run(inner, bind(x, y), bind(amount, outer));
  graph.task().run(inner, bind(amount, 20));
  const Plan plan = compile();
  plan.run();
  plan.run(bind(outer, 5));
  EXPECT_THAT(rt.download(x), Each(42));
  EXPECT_THAT(rt.download(y), Each(105));
}

TEST_F(Graphs, BindingsReachThroughManyLevels) {
  const Buffer<int> lowest = rt.buffer<int>(1), replaced = rt.buffer<int>(1);
  Graph nest = rt.graph();
  nest.task().fill(lowest, 1);
  nest.task().fill(replaced, 2);
  const Buffer<int> replacement = rt.buffer<int>(1);
  for (int level = 0; level < 200; ++level) {
    const Graph inner = std::exchange(nest, rt.graph());
    level == 100 ? nest.task().run(inner, bind(replaced, replacement)) : nest.task().run(inner);
    nest.task().fill(rt.buffer<int>(1), level);
  }
  // The first inclusion takes the graph's interface away, and the later ones make it anew.
  const Buffer<int> first = rt.buffer<int>(1), second = rt.buffer<int>(1);
  const Graph outer = rt.graph();
  outer.task().run(nest, bind(lowest, first));
  EXPECT_ERROR(kInvalidArgument, outer.task().run(nest, bind(replaced, second)), "no task");
  outer.task().run(nest, bind(replacement, second));
  outer.compile().run();
  EXPECT_EQ(rt.download(first)[0], 1);
  EXPECT_EQ(rt.download(second)[0], 2);
  EXPECT_EQ(rt.download(replaced)[0], 0);
}

TEST_F(Graphs, AnInnerOneSharesTheScratchOfTheOuter) {
  const Buffer<int> tmp = graph.scratch<int>(4);
  const Graph inner = rt.graph();
  const Graph middle = rt.graph();
  inner.task().call(add_to, 10, read_write(tmp));
  middle.task().run(inner);
  middle.task().run(inner);
  graph.task().fill(tmp, 7);
  graph.task().run(middle);
  graph.task().copy(tmp, x);
  compile().run();
  EXPECT_THAT(rt.download(x), Each(27));
}

TEST(GraphsOnSim, TheCheckAcceptsAShiftThroughWindows) {
  Runtime rt({.devices = "sim:0", .sim = {.check = true}});
  const auto x = rt.buffer(std::vector{1, 2, 3, 4, 5});
  const Graph graph = rt.graph();
  const Param<int> count = graph.param(2, 4);
  graph.task().copy(x.window(1, count), x.window(0, count));
  graph.compile({.check = true}).run();
  EXPECT_THAT(rt.download(x), ElementsAre(2, 3, 3, 4, 5));
}

TEST_F(Graphs, OneAlgorithmServesARuntimeAndAGraph) {
  const auto algorithm = [&](auto& target) {
    const auto first = target.task().on(sim0).call(add_to, 2, read_write(x));
    target.task().after(first).copy(x, y);
  };
  algorithm(rt);
  algorithm(graph);
  compile().run();
  EXPECT_THAT(rt.download(y), Each(4));
}

TEST_F(Graphs, ScratchWhoseLivesDoNotOverlapSharesMemory) {
  constexpr std::size_t kCount = 1 << 18;
  const auto data = rt.buffer<int>(kCount);
  for (int i = 0; i < 8; ++i) {
    const auto tmp = graph.scratch<int>(kCount);
    graph.task().on(sim0).copy(data, tmp);
    graph.task().on(sim0).call(add_to, 1, read_write(tmp));
    graph.task().on(sim0).copy(tmp, data);
  }
  const Plan plan = compile();
  EXPECT_EQ(plan.peak_memory(sim0), 2 * kCount * sizeof(int));
  EXPECT_EQ(plan.peak_memory(sim1), 0);
  plan.run();
  EXPECT_EQ(rt.download(data), std::vector<int>(kCount, 8));
  EXPECT_EQ(sim0.statistics().memory.device.peak, plan.peak_memory(sim0));
}

TEST(GraphsUnderALimit, APlanStaysWithinIt) {
  constexpr std::size_t kLimit = 1 << 20;
  Runtime rt({.devices = "sim:0", .memory_limit = kLimit});
  const Graph graph = rt.graph();
  const auto from = rt.buffer(std::vector<char>(4 * kLimit, 7));
  const auto to = rt.buffer<char>(from.size());
  for (std::size_t at = 0; at < from.size(); at += kLimit / 16)
    graph.task().copy(from.slice(at, kLimit / 16), to.slice(at, kLimit / 16));
  const Plan plan = graph.compile({.check = true});
  EXPECT_LE(plan.peak_memory(rt.device("sim:0")), kLimit);
  plan.run();
  plan.run();
  EXPECT_EQ(rt.download(to), rt.download(from));
  EXPECT_LE(rt.device("sim:0").statistics().memory.device.peak, kLimit);
  EXPECT_ERROR(kOutOfMemory, graph.task("huge").copy(from, to), "\"huge\"");
}

TEST_F(Graphs, TheLayoutSaysWhatRunsWhereAndWhy) {
  graph.task("make").on(sim0).fill(x, 1);
  graph.task("move").on(sim0).copy(x, y);
  graph.task("use").on(sim1).copy(y, x);
  const Plan plan = compile();
  const PlanLayout layout = plan.layout();
  ASSERT_EQ(layout.pieces.size(), 2);
  EXPECT_EQ(layout.pieces[0].device, &sim0);
  EXPECT_THAT(layout.pieces[0].tasks, ElementsAre(0, 1));
  EXPECT_EQ(layout.pieces[1].device, &sim1);
  EXPECT_EQ(layout.pieces[1].leader, 0);
  EXPECT_EQ(layout.pieces[1].incoming_bytes, 16);
  EXPECT_THAT(layout.tasks[0].waits, IsEmpty());
  EXPECT_THAT(layout.tasks[1].waits, ElementsAre(0));
  EXPECT_THAT(plan.describe(), HasSubstr("piece 1 on sim:1, with piece 0, receives 16 bytes"));
  EXPECT_THAT(compile({.max_in_flight = 2}).describe(),
              HasSubstr("piece 1 on sim:1, after piece 0, receives 16 bytes"));
  EXPECT_THAT(layout.tasks[2].reason, HasSubstr("no other device"));
}

TEST_F(Graphs, EachPolicySpreadsCostlyTasksAndObeysOn) {
  for (int i = 0; i < 12; ++i) graph.task().cost(1s).fill(rt.buffer<int>(1), i);
  for (int i = 0; i < 4; ++i) graph.task().on(sim1).cost(1s).fill(rt.buffer<int>(1), i);
  for (const Policy policy : {Policy::kDefault, Policy::kHeft, Policy::kPeft, Policy::kBest}) {
    const PlanLayout layout = compile({.policy = policy}).layout();
    EXPECT_GE(layout.pieces.size(), 2);
    EXPECT_LT(layout.makespan, 9s);
    for (std::size_t task = 12; task < 16; ++task)
      EXPECT_EQ(layout.pieces[layout.tasks[task].piece].device, &sim1);
  }
}

TEST_F(Graphs, AProfileTakesThePlaceOfWrongCosts) {
  graph.task().cost(1000s).call([] { std::this_thread::sleep_for(2ms); });
  graph.task().on(sim0).cost(1000s).fill(x, 3);
  const std::vector<TaskTime> profile = compile().profile();
  ASSERT_EQ(profile.size(), 2);
  EXPECT_GE(profile[0].time, 2ms);
  EXPECT_EQ(profile[1].device, &sim0);
  EXPECT_THAT(rt.download(x), Each(3));
  EXPECT_GE(compile().layout().makespan, 1000s);
  EXPECT_LT(compile({.profile = profile}).layout().makespan, 900s);
  EXPECT_ERROR(kInvalidArgument, compile({.profile = {profile[0]}}), "has 1 tasks", "has 2");
}

TEST_F(Graphs, MisuseNamesItsCause) {
  const Param<int> amount = graph.param(1);
  const Buffer<int> tmp = graph.scratch<int>(4);
  const Node foreign = rt.graph().task().call([] {});
  Runtime other({.devices = "cpu"});
  EXPECT_ERROR(kInvalidArgument, graph.task("t").after(make_host_signal()->at(1)), "time point");
  EXPECT_ERROR(kInvalidArgument, graph.task().after(foreign).call([] {}), "another graph");
  EXPECT_ERROR(kInvalidArgument, graph.task().fill(other.buffer<int>(1), 1), "another runtime");
  EXPECT_ERROR(kInvalidArgument, rt.task().fill(tmp, 1), "scratch");
  EXPECT_ERROR(kInvalidArgument, rt.download(tmp), "scratch");
  EXPECT_ERROR(kInvalidArgument, rt.task().call(add_to, amount, read_write(x)), "parameter");
  EXPECT_ERROR(kInvalidArgument, rt.task().fill(x.window(graph.param(0, 2), 1), 1), "window");
  EXPECT_ERROR(kInvalidArgument, graph.param(5, 4), "bounded by 4");
  EXPECT_ERROR(kInvalidArgument, compile({.max_in_flight = 0}), "max_in_flight");
  EXPECT_ERROR(kInvalidArgument, Graph().compile(), "empty handle");
  EXPECT_ERROR(kInvalidArgument, Plan().run(), "empty handle");
  EXPECT_THAT(compile().layout().tasks, IsEmpty());
}

TEST_F(Graphs, ABindingThatDoesNotFitIsRefusedByName) {
  const Param<int> offset = graph.param(0, 4);
  graph.task("shift").copy(x.window(offset, 2), y.slice(0, 2));
  const Plan plan = compile();
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(x, rt.buffer<int>(5))), "\"shift\"", "4", "5");
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(x, y)), "\"shift\"", "overlap");
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(offset, 3)), "\"shift\"", "out of range");
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(offset, 5)), "bounded by 4");
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(offset, -1)), "-1");
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(offset, 1), bind(offset, 2)), "twice");
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(rt.graph().param(1), 1)),
               "no task of the graph uses");
  EXPECT_ERROR(kInvalidArgument, plan.run(bind(rt.buffer<int>(4), x)), "no task");

  rt.upload(y, std::vector{1, 2, 3, 4});
  plan.run(bind(x, y), bind(y, x), bind(offset, 2));
  EXPECT_THAT(rt.download(x), ElementsAre(3, 4, 0, 0));
}

}  // namespace
}  // namespace tideline
