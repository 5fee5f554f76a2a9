#include <atomic>
#include <latch>

#include <gtest/gtest.h>

#include <tideline/tideline.h>

namespace tideline {
namespace {

struct Priorities {
  int of_tasks;
  int of_run;
  int of_eager;
};

/// Submits an eager task while the only thread is in the first task of a plan. Returns how
/// many of the plan's tasks began before the eager one.
int tasks_before_eager(int tasks, Priorities priorities) {
  Runtime rt({.devices = "cpu", .threads = 1});
  std::atomic<int> begun = 0;
  std::latch is_busy(1), may_go_on(1);
  std::atomic<int> seen = -1;
  Graph graph = rt.graph();
  for (int task = 0; task < tasks; ++task) {
    graph.task().priority(priorities.of_tasks).call([&] {
      if (++begun > 1) return;
      is_busy.count_down();
      may_go_on.wait();
    });
  }
  rt.task().priority(priorities.of_run).run(graph.compile());
  is_busy.wait();
  rt.task().priority(priorities.of_eager).call([&] { seen = begun.load(); });
  may_go_on.count_down();
  rt.wait_all();
  EXPECT_EQ(begun, tasks);
  return seen;
}

TEST(PlansAndPriorities, AnUrgentTaskOvertakesARunningPlan) {
  for (const int tasks : {400, 4000}) {
    for (const Priorities priorities :
         {Priorities{0, 0, 1}, {-1, 0, 0}, {0, -1, 0}, {-3, 0, -2}, {0, 2, 3}})
      EXPECT_EQ(tasks_before_eager(tasks, priorities), 1);
  }
}

TEST(PlansAndPriorities, APlanKeepsItsThreadFromLessUrgentTasks) {
  for (const Priorities priorities : {Priorities{0, 0, -1}, {2, 0, 1}, {0, 2, 1}})
    EXPECT_EQ(tasks_before_eager(400, priorities), 400);
}

TEST(PlansAndPriorities, APlanEndsAlthoughItsWorkersYieldAllTheTime) {
  Runtime rt({.devices = "cpu", .threads = 3});
  std::atomic<int> count = 0;
  Graph graph = rt.graph();
  for (int task = 0; task < 200; ++task) {
    graph.task().priority(task % 3 - 1).call([&] { rt.task().priority(2).call([&] { ++count; }); });
  }
  const Plan plan = graph.compile();
  for (int run = 0; run < 10; ++run) plan.run();
  rt.wait_all();
  EXPECT_EQ(count, 2000);
}

}  // namespace
}  // namespace tideline
