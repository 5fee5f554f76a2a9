#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "scheduler/policies/place.h"
#include "scheduler/policies/reasons.h"
#include "tests/scheduler/policies/example.h"
#include "tests/support/errors.h"
#include "tests/support/sanitized.h"

namespace tideline::policies {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

Machine equal_processors(std::uint32_t count) { return {.groups = {{.processors = count}}}; }

/// Ten tasks on three processors, with a time for each pair. The papers count tasks from 1.
Example paper(const std::vector<double>& times,
              const std::vector<std::vector<Example::Input>>& inputs) {
  Example example{.machine = connect({{}, {}, {}}, {.bandwidth = 1}), .factors = times};
  for (std::vector<Example::Input> of_task : inputs) {
    for (Example::Input& input : of_task) --input.task;
    example.add(1, of_task);
  }
  return example;
}

/// From Topcuoglu, Hariri and Wu, 2002.
Example heft_paper() {
  return paper({14, 16, 9, 13, 19, 18, 11, 13, 19, 13, 8,  17, 12, 13, 10,
                13, 16, 9, 7,  15, 11, 5,  11, 14, 18, 12, 20, 21, 7,  16},
               {{},
                {{1, 18}},
                {{1, 12}},
                {{1, 9}},
                {{1, 11}},
                {{1, 14}},
                {{3, 23}},
                {{2, 19}, {4, 27}, {6, 15}},
                {{2, 16}, {4, 23}, {5, 13}},
                {{7, 17}, {8, 11}, {9, 13}}});
}

/// From Arabnejad and Barbosa, 2014.
Example peft_paper() {
  return paper({22, 21, 36, 22, 18, 18, 32, 27, 43, 7,  10, 4, 29, 27, 35,
                26, 17, 24, 14, 25, 30, 29, 23, 36, 15, 21, 8, 13, 16, 33},
               {{},
                {{1, 17}},
                {{1, 31}},
                {{1, 29}},
                {{1, 13}},
                {{1, 7}},
                {{3, 16}},
                {{2, 3}, {4, 11}, {6, 5}},
                {{2, 30}, {4, 7}, {5, 57}},
                {{7, 9}, {8, 42}, {9, 7}}});
}

TEST(Papers, TheirAnswersComeOut) {
  EXPECT_EQ(heft_paper().place(Policy::kHeft).makespan, 80);
  EXPECT_EQ(peft_paper().place(Policy::kPeft).makespan, 122);
  EXPECT_EQ(peft_paper().place(Policy::kHeft).makespan, 133);
}

TEST(Checker, FindsEachKindOfFlaw) {
  Example example{.machine = connect({{}, {}}, {.latency = 1}),
                  .factors = {1, kInfinity, 1, 1, 1, 1}};
  example.add(2, {{example.add(2), 0}});
  example.add(2);
  const auto flaw = [&](const std::vector<ProcessorId>& processors,
                        const std::vector<double>& starts, double length = 2) {
    Schedule schedule;
    schedule.processors = processors;
    schedule.starts = starts;
    for (const double start : starts) schedule.ends.push_back(start + length);
    schedule.makespan = 5;
    return example.flaw(schedule);
  };
  EXPECT_EQ(flaw({0, 1, 1}, {0, 3, 0}), std::nullopt);
  EXPECT_THAT(flaw({1, 1, 0}, {0, 3, 0}), Optional(HasSubstr("cannot run")));
  EXPECT_THAT(flaw({0, 1, 1}, {0, 2, 0}), Optional(HasSubstr("before its inputs")));
  EXPECT_THAT(flaw({0, 1, 1}, {0, 3, 2}), Optional(HasSubstr("overlaps")));
  EXPECT_THAT(flaw({0, 1, 1}, {0, 3, 0}, 1), Optional(HasSubstr("length")));
  EXPECT_THAT(flaw({0, 1, 1}, {0, 4, 0}), Optional(HasSubstr("makespan")));
}

class EveryPolicy : public testing::TestWithParam<Policy> {};

INSTANTIATE_TEST_SUITE_P(Policies, EveryPolicy,
                         testing::Values(Policy::kDefault, Policy::kHeft, Policy::kPeft,
                                         Policy::kBest));

TEST_P(EveryPolicy, TakesAnEmptyGraph) {
  EXPECT_EQ(place({}, equal_processors(2), GetParam()), Schedule());
  EXPECT_EQ(Example{.machine = connect({{}, {}}, {1, 1})}.place(GetParam()).makespan, 0);
}

TEST_P(EveryPolicy, GivesValidAndRepeatableSchedulesOfRandomGraphs) {
  constexpr std::uint32_t kSeeds = test::kSanitized ? 60 : 300;
  for (std::uint32_t seed = 0; seed < (GetParam() == Policy::kBest ? 5 : kSeeds); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Example example = random_example(seed, 1 + seed * 7 % 200);
    EXPECT_EQ(example.place(GetParam()), place(example.graph(), example.machine, GetParam()));
  }
}

TEST_P(EveryPolicy, ObeysAPinHoweverSlowTheGroup) {
  Example example{.machine = connect({{.speed = 100}, {.speed = 0.01}}, {.latency = 50}),
                  .factors = {1, 1, kInfinity, 1},
                  .factor_rows = {1, 1, 0}};
  example.add(1000, {{example.add(0, {{example.add(1)}})}});
  EXPECT_THAT(example.place(GetParam()).processors, ElementsAre(1, 1, 0));
}

TEST_P(EveryPolicy, RunsATaskBesideItsWeights) {
  Example example{.machine = connect({{}, {}}, {.latency = 1}),
                  .input_times = {9, 0, 9, 0, 0, 9, 0, 9}};
  for (TaskId layer = example.add(1); layer < 3;) layer = example.add(1, {{layer}});
  EXPECT_THAT(example.place(GetParam()).processors, ElementsAre(1, 1, 0, 0));
}

TEST_P(EveryPolicy, BreaksTiesByPriority) {
  Example example{.machine = equal_processors(1), .priorities = {0, 7, -1, 3}};
  for (int i = 0; i < 4; ++i) example.add(1);
  EXPECT_THAT(execution_order(example.place(GetParam())), ElementsAre(1, 3, 0, 2));
}

TEST_P(EveryPolicy, KeepsEachChainOnOneProcessor) {
  for (const Machine& machine : {equal_processors(4), connect({{}, {}, {}, {}}, {})}) {
    Example example{.machine = machine};
    for (TaskId chain = 1; chain <= 3; ++chain) {
      TaskId last = example.add(1);
      for (TaskId i = 0; i < 20 * chain; ++i) last = example.add(1 + i % chain, {{last}});
    }
    const Schedule schedule = example.place(GetParam());
    EXPECT_EQ(example.crossings(schedule), 0);
    EXPECT_EQ(schedule.makespan, 121);
  }
}

TEST_P(EveryPolicy, FillsAThousandProcessors) {
  EXPECT_EQ(stencil(2048, 4, equal_processors(1024)).place(GetParam()).makespan, 8);
}

TEST(Heft, InsertsIntoAGap) {
  Example example{.machine = connect({{}, {}}, {.latency = 1}),
                  .factors = {1, kInfinity, kInfinity, 1},
                  .factor_rows = {0, 1, 1}};
  example.add(9, {{example.add(4)}});
  example.add(5);
  EXPECT_THAT(example.place(Policy::kHeft).starts, ElementsAre(0, 5, 0));
}

/// Expects each step to be cut alike, with these processors for its columns.
void expect_columns(const Example& example, const std::vector<ProcessorId>& columns) {
  const Schedule schedule = example.place();
  for (TaskId task = 0; task < example.size(); ++task) {
    ASSERT_EQ(schedule.processors[task], columns[task % columns.size()]) << "task " << task;
  }
}

TEST(Default, CutsAStencilIntoBlocksOfColumns) {
  expect_columns(stencil(8, 50, equal_processors(2)), {0, 0, 0, 0, 1, 1, 1, 1});
  expect_columns(stencil(8, 50, equal_processors(4)), {0, 0, 1, 1, 2, 2, 3, 3});
  expect_columns(stencil(8, 50, connect({{2}, {2}}, {0.1, 10})), {0, 0, 1, 1, 2, 2, 3, 3});
  EXPECT_EQ(stencil(16, 50, equal_processors(2)).place().makespan, 400);

  const Example odd = stencil(17, 50, equal_processors(2));
  EXPECT_EQ(odd.crossings(odd.place()), 2 * 49);
}

TEST(Default, SizesBlocksBySpeed) {
  expect_columns(stencil(8, 50, connect({{.speed = 3}, {}}, {0.1, 10})), {0, 0, 0, 0, 0, 0, 1, 1});
}

TEST(Default, LeavesOutAGroupThatWouldHoldUpEachStep) {
  expect_columns(stencil(8, 50, connect({{32, 0.02}, {}, {}}, {0.1, 10})),
                 {32, 32, 32, 32, 33, 33, 33, 33});
}

TEST(Default, StaysOnOneGroupIfTransfersAreSlow) {
  EXPECT_THAT(stencil(8, 50, connect({{}, {}}, {.latency = 500})).place().processors, Each(0));
}

TEST(Default, KeepsLocalityWhenCostsAreNoisy) {
  Example example = stencil(32, 100, equal_processors(4));
  for (TaskId task = 0; task < example.size(); ++task) {
    example.costs[task] += 0.1 * std::sin(task * task);
  }
  const Schedule schedule = example.place();
  EXPECT_LT(example.crossings(schedule), example.sources.size() / 10);
  EXPECT_LT(schedule.makespan, 800 * 1.05);
}

TEST(Best, FindsTheOptimumOfSmallGraphsAndTheBoundDoesNotPassIt) {
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Example example = random_example(seed, 6);
    const double optimum = example.optimum();
    EXPECT_LE(makespan_bound(example.graph(), example.machine), optimum + 1e-9);
    if (seed < 10) {
      EXPECT_NEAR(example.place(Policy::kBest).makespan, optimum, 1e-9);
    }
  }
}

TEST(Best, BeatsTheListSchedules) {
  Example uneven{.machine = equal_processors(2)};
  for (const double cost : {3, 3, 2, 2, 2}) uneven.add(cost);
  EXPECT_EQ(uneven.place(Policy::kHeft).makespan, 7);
  EXPECT_EQ(uneven.place(Policy::kBest).makespan, 6);
  EXPECT_LT(heft_paper().place(Policy::kBest).makespan, 80);
  EXPECT_LT(peft_paper().place(Policy::kBest).makespan, 122);
}

TEST(Bound, CountsIdlenessAtBothEnds) {
  Example example{.machine = equal_processors(2)};
  const TaskId fork = example.add(10);
  std::vector<Example::Input> branches(5);
  for (Example::Input& branch : branches) branch.task = example.add(1, {{fork}});
  example.add(10, branches);
  EXPECT_EQ(makespan_bound(example.graph(), example.machine), 23);
}

TEST(Bound, CountsSpeedsAndPins) {
  Example example{.machine = {.groups = {{.speed = 4}, {}}}};
  for (int i = 0; i < 10; ++i) example.add(1);
  EXPECT_EQ(makespan_bound(example.graph(), example.machine), 2);
  example.factors = {kInfinity, 1};
  example.factor_rows.assign(10, 0);
  EXPECT_EQ(makespan_bound(example.graph(), example.machine), 10);
}

TEST(Reasons, CompareEachTaskWithItsRunnerUp) {
  Example example{.machine = connect({{}, {}, {}}, {.latency = 10}),
                  .factors = {3, 1, 2, 1, kInfinity, kInfinity, 1, 2, 5}};
  example.add(1, {{example.add(1, {{example.add(1)}})}});
  const Schedule schedule = example.place(Policy::kPeft);
  ASSERT_THAT(schedule.processors, Each(0));
  EXPECT_THAT(explain(example.graph(), example.machine, schedule),
              ElementsAre(testing::FieldsAre(Reason::Kind::kTradeOff, 1, 1),
                          testing::Field(&Reason::kind, Reason::Kind::kOnlyChoice),
                          testing::FieldsAre(Reason::Kind::kEarliest, 1, 16)));
}

TEST(Reasons, CountTheWaitForABusyGroup) {
  Example example{.machine = {.groups = {{}, {}}}};
  example.add(5);
  example.add(3);
  EXPECT_THAT(explain(example.graph(), example.machine, example.place()),
              ElementsAre(testing::FieldsAre(Reason::Kind::kEarliest, 1, 8),
                          testing::FieldsAre(Reason::Kind::kEarliest, 0, 8)));
}

TEST(Place, RefusesAMalformedProblem) {
  const auto expect_refused = [](void (*spoil)(Example&), const char* message) {
    Example example = stencil(2, 2, connect({{}, {}}, {1, 1}));
    spoil(example);
    EXPECT_ERROR(kInvalidArgument, place(example.graph(), example.machine), message);
  };
  expect_refused([](Example& e) { e.machine = {}; }, "has no processors");
  expect_refused([](Example& e) { e.machine.groups[1].processors = 0; }, "group 1 has no");
  expect_refused([](Example& e) { e.machine.groups[1].speed = 0; }, "speed of group 1");
  expect_refused([](Example& e) { e.machine.groups[1].speed = 1e-320; }, "task 0 takes inf");
  expect_refused([](Example& e) { e.machine.links.pop_back(); }, "3 links");
  expect_refused([](Example& e) { e.machine.links[1].bandwidth = 0; }, "from group 0 to 1");
  expect_refused([](Example& e) { e.machine.links[2].latency = kInfinity; }, "1 to 0 takes inf");
  expect_refused([](Example& e) { e.offsets[1] = 9; }, "offsets");
  expect_refused([](Example& e) { e.sources[0] = 2; }, "task 2 follows task 2");
  expect_refused([](Example& e) { e.bytes[0] = -1; }, "size of an edge is -1");
  expect_refused([](Example& e) { e.costs[0] = std::nan(""); }, "a cost is nan");
  expect_refused([](Example& e) { e.priorities = {1}; }, "1 priorities");
  expect_refused([](Example& e) { e.factors = {1, 1}; }, "a factor is missing");
  expect_refused([](Example& e) { e.factors.assign(8, kInfinity); }, "task 0 can run on none");
}

}  // namespace
}  // namespace tideline::policies
