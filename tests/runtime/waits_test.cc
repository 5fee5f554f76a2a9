// Waits that end, or say why they do not.

#include <atomic>
#include <chrono>
#include <ctime>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class Waits : public testing::Test {
 protected:
  Runtime rt{{.devices = "cpu,sim:0", .threads = 1}};
  const std::shared_ptr<TimelineSignal> a = make_host_signal();
  const std::shared_ptr<TimelineSignal> b = make_host_signal();
  const Buffer<int> x = rt.buffer<int>(1);
};

TEST_F(Waits, OneForACycleOfTimelinesThrowsIt) {
  const Task first = rt.task("first").after(a->at(1)).signals(b->at(1)).call([] {});
  rt.task("second").after(b->at(1)).signals(a->at(1)).call([] {});
  EXPECT_THAT(rt.explain(), HasSubstr("there is a cycle"));
  EXPECT_ERROR(kDeadlock, first.wait(), "\"first\" (waits_test.cc:", "\"second\"", "value 1");
  EXPECT_ERROR(kDeadlock, rt.wait_all(), "cycle");
  a->signal(1);
  EXPECT_NO_THROW(rt.wait_all());
}

TEST_F(Waits, TwoTasksThatWaitForEachOtherAreToldSo) {
  Task tasks[2];
  for (const int i : {0, 1}) {
    tasks[i] =
        rt.task(i == 0 ? "ping" : "pong").after(a->at(1)).call([&, i] { tasks[1 - i].wait(); });
  }
  a->signal(1);
  EXPECT_ERROR(kTaskFailed, rt.wait_all(), "cycle", "\"ping\"", "\"pong\"");
  for (const Task& task : tasks) EXPECT_ERROR(kTaskFailed, task.wait(), "cycle");
}

TEST_F(Waits, ForAnyOfSeveralPointsInsideATask) {
  const std::vector points = {a->at(1), b->at(2)};
  EXPECT_EQ(wait_any(points, 1ms), std::nullopt);
  const Task waiter = rt.task().call([&] {
    rt.task().signals(b->at(2)).call([] {});
    EXPECT_EQ(wait_any(points), 1);
  });
  waiter.wait();
  a->fail(std::domain_error("boom"));
  EXPECT_EQ(wait_any(points), 1);
  EXPECT_ERROR(kTaskFailed, wait_any(std::vector{a->at(1), b->at(3)}), "boom");
  EXPECT_ERROR(kInvalidArgument, wait_any({}));
}

TEST_F(Waits, ACompletionEndsItsTaskAndHoldsNoThread) {
  std::promise<std::pair<Completion, std::span<int>>> handed;
  const Task io = rt.task("io").call(
      [&](std::span<int> out) { handed.set_value({this_task::defer("the disk"), out}); }, write(x));
  auto [completion, out] = handed.get_future().get();
  rt.task().call([] {}).wait();
  EXPECT_THAT(rt.explain(), HasSubstr("waits for the disk"));
  EXPECT_FALSE(completion.cancel_requested());
  EXPECT_FALSE(io.cancel());
  out[0] = 9;
  completion.finish();
  EXPECT_THAT(rt.download(x), ElementsAre(9));
  EXPECT_ERROR(kInvalidArgument, completion.finish(), "empty");
  EXPECT_ERROR(kInvalidArgument, (void)this_task::defer(), "call()");
}

TEST_F(Waits, ACompletionThatFailsOrIsDroppedFailsItsTask) {
  const auto fail = [] {
    this_task::defer().fail(std::make_exception_ptr(std::domain_error("boom")));
  };
  EXPECT_ERROR(kTaskFailed, rt.task().call(fail).wait(), "boom");
  EXPECT_ERROR(kTaskFailed, rt.task().call([] { (void)this_task::defer(); }).wait(), "dropped");
}

TEST_F(Waits, ACleanUpRunsAfterAFailure) {
  const Task failed = rt.task().call([] { throw std::domain_error("boom"); });
  bool ran = false;
  rt.task().after(failed).always().call([&] { ran = true; }).wait();
  EXPECT_TRUE(ran);
  EXPECT_ERROR(kTaskFailed, rt.wait_all(), "boom");
}

TEST_F(Waits, CancellingWakesEveryWaiterThoughWhatItFollowsIsStuck) {
  rt.task().after(a->at(1)).fill(x, 1);
  const Task cancelled = rt.task().call([](std::span<int>) {}, read_write(x));
  const Task follower = rt.task().after(cancelled).signals(b->at(1)).call([] {});
  const Graph graph = rt.graph();
  graph.task().call([] {});
  const Task run = rt.task().after(cancelled).run(graph.compile());
  EXPECT_TRUE(cancelled.cancel());
  EXPECT_ERROR(kCancelled, follower.wait());
  EXPECT_ERROR(kCancelled, b->wait(1));
  EXPECT_ERROR(kCancelled, rt.download(x));
  EXPECT_ERROR(kCancelled, EXPECT_TRUE(run.wait(10s)));
}

TEST(PendingTasks, ABoundHoldsAProducerBack) {
  Runtime rt({.devices = "cpu", .threads = 1, .max_pending = 8});
  std::atomic<int> ended = 0;
  for (int i = 1; i <= 2000; ++i) {
    rt.task().call([&] { ++ended; });
    ASSERT_LE(i - ended, 8);
  }
  rt.wait_all();
}

TEST(PendingTasks, ABoundNeverWaitsForWhatWaitsForTheProducer) {
  Runtime rt({.devices = "cpu", .threads = 1, .max_pending = 2});
  const auto gate = make_host_signal();
  std::atomic<int> ended = 0;
  for (int i = 0; i < 10; ++i) {
    rt.task().after(gate->at(1)).call([&] {
      for (int child = 0; child < 10; ++child) rt.task().call([&] { ++ended; });
    });
  }
  gate->signal(1);
  rt.wait_all();
  EXPECT_EQ(ended, 100);
}

TEST(PendingTasks, ABoundSeesThatARunningTaskOnlyWaits) {
  Runtime rt({.devices = "cpu", .max_pending = 2});
  const auto gate = make_host_signal();
  const Task held = rt.task().after(gate->at(1)).call([] {});
  const Task waiter = rt.task().call([&] { held.wait(); });
  for (int i = 0; i < 100; ++i) rt.task().after(held).call([] {});
  rt.task().signals(gate->at(1)).call([] {});
  EXPECT_NO_THROW(waiter.wait());
}

TEST(Stalls, ALongOneIsLoggedOnce) {
  const auto logged = make_host_signal();
  std::string text;
  set_log_level(LogLevel::kWarning);  // Whatever TIDELINE_LOG says.
  set_log_sink([&](LogLevel, std::string_view message) {
    text += message;
    logged->signal(logged->value() + 1);
  });
  {
    Runtime rt({.devices = "cpu", .stall_warning = 20ms});
    rt.task("stuck").after(make_host_signal()->at(4)).call([] {});
    logged->wait(1);
    EXPECT_FALSE(logged->wait(2, 100ms));
  }
  set_log_sink(nullptr);
  EXPECT_THAT(text, testing::ContainsRegex("\"stuck\".*value 4.*no pending task signals"));
}

}  // namespace
}  // namespace tideline
