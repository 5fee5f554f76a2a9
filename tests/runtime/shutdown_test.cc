#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::Each;

TEST(Shutdown, RunsWhatCanRunAndCancelsTheRest) {
  const auto gate = make_host_signal();
  const auto done = make_host_signal();
  bool ran = false;
  Task held;
  Buffer<int> buffer;
  Kernel kernel;
  {
    Runtime rt({.devices = "cpu,sim:0"});
    buffer = rt.buffer<int>(8);
    kernel = rt.load(host_function("f", [](const Grid&) {})).kernel("f");
    rt.task().on(rt.device("sim:0")).fill(buffer, 1);
    rt.task().call([&](std::span<const int> in) { ran = in[7] == 1; }, read(buffer));
    held = rt.task().after(gate->at(1)).signals(done->at(1)).fill(buffer, 2);
  }
  EXPECT_TRUE(ran);
  EXPECT_ERROR(kCancelled, held.wait(), "the runtime was destroyed");
  EXPECT_ERROR(kCancelled, done->wait(1));
  gate->signal(1);
  EXPECT_EQ(buffer.slice(0, 2).size(), 2);
  EXPECT_EQ(kernel.name(), "f");
}

TEST(Shutdown, GraphsPlansAndRunsOutliveTheirRuntime) {
  Graph graph;
  Plan plan;
  Task held;
  int runs = 0;
  {
    Runtime rt({.devices = "cpu,sim:0"});
    const auto x = rt.buffer<int>(8);
    graph = rt.graph();
    graph.task().on(rt.device("sim:0")).fill(x, 1);
    graph.task().on(rt.device("sim:0")).copy(x, graph.scratch<int>(8));
    graph.task().call([&](std::span<const int> in) { runs += in[0]; }, read(x));
    plan = graph.compile();
    plan.repeat(3).run();
    held = rt.task().after(make_host_signal()->at(1)).run(plan);
  }
  EXPECT_EQ(runs, 3);
  EXPECT_ERROR(kCancelled, held.wait(), "the runtime was destroyed");
  EXPECT_ERROR(kInvalidArgument, plan.run(), "destroyed");
  EXPECT_ERROR(kInvalidArgument, graph.compile(), "destroyed");
}

TEST(Shutdown, ATaskMayHoldTheLastShareOfItsRuntime) {
  for (const bool is_skipped : {false, true}) {
    const auto gate = make_host_signal();
    const auto done = make_host_signal();
    auto rt = std::make_shared<Runtime>(RuntimeOptions{.devices = "cpu,sim:0"});
    const Task holder = rt->task().after(gate->at(1)).call([rt] {});
    rt->task().after(holder).always().signals(done->at(1)).call([] {});
    const Task stuck = rt->task().after(gate->at(2)).call([] {});
    rt.reset();
    is_skipped ? void(holder.cancel()) : gate->signal(1);
    done->wait(1);
    EXPECT_ERROR(kCancelled, stuck.wait(), "the runtime was destroyed");
  }
}

TEST(Shutdown, CancelsWhatARunningTaskWaitsForBehindAGate) {
  for (const bool is_recorded : {false, true}) {
    Task waiter;
    {
      Runtime rt({.devices = "cpu"});
      const Task held = rt.task().after(make_host_signal()->at(1)).call([] {});
      const Graph graph = rt.graph();
      graph.task().call([held] { held.wait(); });
      graph.task().call([] {});
      waiter = is_recorded ? graph.compile().run() : rt.task().call([held] { held.wait(); });
    }
    EXPECT_ERROR(kTaskFailed, waiter.wait(), "the runtime was destroyed");
  }
}

TEST(Shutdown, SparesWhatAWaitingTaskIsToSignal) {
  const auto cleaned = make_host_signal();
  const auto told = make_host_signal();
  Task by_task;
  Task by_hand;
  {
    Runtime rt({.devices = "cpu"});
    by_task = rt.task().after(cleaned->at(1)).call([] {});
    const Task held = rt.task().after(make_host_signal()->at(1)).call([] {});
    by_hand = rt.task().after(told->at(1)).call([] {});
    rt.task().signals(cleaned->at(1)).call([held, told] {
      EXPECT_ERROR(kCancelled, held.wait(), "the runtime was destroyed");
      told->signal(1);
    });
  }
  EXPECT_NO_THROW(by_task.wait());
  EXPECT_NO_THROW(by_hand.wait());
}

class Exit : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }
};

[[noreturn]] void exit_with_work_in_flight(const char* devices) {
  static Buffer<int> x;  // Destroyed after the runtime.
  static Plan plan;
  static Runtime rt({.devices = devices});
  x = rt.buffer<int>(1 << 16);
  const Graph graph = rt.graph();
  graph.task().call([] { std::this_thread::sleep_for(20ms); });
  graph.task().on(*rt.devices().back()).fill(x, 4);
  plan = graph.compile();
  plan.repeat(2).run();
  rt.task().call([](std::span<const int> in) { std::fprintf(stderr, "read %d", in.back()); },
                 read(x));
  rt.task().after(make_host_signal()->at(1)).fill(x, 5);
  std::exit(0);
}

TEST_P(Exit, AStaticRuntimeFinishesItsWork) {
  EXPECT_EXIT(exit_with_work_in_flight(GetParam()), testing::ExitedWithCode(0), "read 4");
}

TEST_P(Exit, AForkedChildIsToldSoAndCanLeave) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer does not follow a fork of several threads";
#endif
  std::optional<Runtime> rt(std::in_place, RuntimeOptions{.devices = GetParam()});
  const auto gate = make_host_signal();
  Buffer<int> x = rt->buffer<int>(8);
  Graph graph = rt->graph();
  graph.task().on(*rt->devices().back()).fill(x, 1);
  Plan plan = graph.compile();
  plan.run().wait();
  const Task held = rt->task().after(gate->at(1)).fill(x, 2);

  const pid_t child = fork();
  if (child == 0) {
    EXPECT_ERROR(kUnavailable, rt->task().call([] {}), "fork");
    EXPECT_ERROR(kUnavailable, rt->download(x), "fork");
    EXPECT_ERROR(kUnavailable, rt->wait_all(), "fork");
    EXPECT_ERROR(kUnavailable, held.wait(), "fork");
    EXPECT_ERROR(kUnavailable, plan.run(), "fork");
    EXPECT_ERROR(kUnavailable, rt->device("cpu").wait_for(1000), "fork");
    x = {}, graph = {}, plan = {};
    rt.reset();
    std::fflush(nullptr);
    std::_Exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  gate->signal(1);
  EXPECT_THAT(rt->download(x), Each(2));
}

INSTANTIATE_TEST_SUITE_P(, Exit, testing::Values("cpu", "cpu,sim:0", "cpu,cuda:0"),
                         test::name_of_devices);

}  // namespace
}  // namespace tideline
