#include <chrono>
#include <latch>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

void explode(std::span<int>) { throw std::domain_error("boom"); }

class Failures : public testing::Test {
 protected:
  Runtime rt{{.devices = "cpu,sim:0-1", .threads = 2}};
  DeviceContext& sim0 = rt.device("sim:0");
  DeviceContext& sim1 = rt.device("sim:1");
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
  const Buffer<int> x = rt.buffer<int>(1);
  const Buffer<int> y = rt.buffer<int>(1);
};

TEST_F(Failures, ADependentReportsTheFirstCauseAndTheRestFinishes) {
  const auto done = make_host_signal();
  const auto z = rt.buffer<int>(1);
  rt.task("A").on(sim0).call(explode, write(x));
  const Task b = rt.task("B").on(sim1).signals(done->at(1)).copy(x, y);
  rt.task("C").fill(z, 3);
  EXPECT_ERROR(kTaskFailed, b.wait(), "\"B\"", "skipped", "task \"A\" (failures_test.cc:", "sim:0",
               "boom");
  EXPECT_ERROR(kTaskFailed, done->wait(1), "boom");
  EXPECT_ERROR(kTaskFailed, rt.download(y), "boom");
  EXPECT_THAT(rt.download(z), ElementsAre(3));
  EXPECT_NO_THROW(rt.wait_all()) << "the failure was seen";
}

TEST_F(Failures, TheOriginalExceptionIsKept) {
  rt.task().call(explode, write(x));
  try {
    rt.download(x);
    FAIL();
  } catch (const Error& error) {
    EXPECT_THROW(std::rethrow_exception(error.cause()), std::domain_error);
  }
}

TEST_F(Failures, AnOverwriteStillRunsAndMakesTheRangeReadable) {
  rt.task().call(explode, write(x));
  rt.task().on(sim0).fill(x, 4);
  EXPECT_THAT(rt.download(x), ElementsAre(4));
  EXPECT_ERROR(kTaskFailed, rt.wait_all(), "boom");
  EXPECT_NO_THROW(rt.wait_all());
}

TEST_F(Failures, SeveralAtOnceAreEachReported) {
  std::latch all_run(3);
  const auto explode_together = [&](std::span<int> out) {
    all_run.arrive_and_wait();
    explode(out);
  };
  const Task one = rt.task("one").call([&] {
    all_run.arrive_and_wait();
    throw 42;  // NOLINT(hicpp-exception-baseclass)
  });
  const Task two = rt.task("two").on(sim0).call(explode_together, write(x));
  rt.task("three").call(explode_together, write(y));
  EXPECT_ERROR(kTaskFailed, one.wait(), "\"one\"", "of type int");
  EXPECT_ERROR(kTaskFailed, two.wait(), "\"two\"", "boom");
  EXPECT_ERROR(kTaskFailed, rt.wait_all(), "\"three\"", "boom");

  const Graph graph = rt.graph();
  graph.task().fill(x, 1);
  graph.task().copy(x, y);
  graph.compile().run();
  EXPECT_NO_THROW(rt.wait_all());
  EXPECT_THAT(rt.download(y), ElementsAre(1));
}

TEST_F(Failures, AFailedSignalSkipsWhatWaitsForIt) {
  const Task task = rt.task().after(gate->at(1)).fill(x, 1);
  gate->fail(std::runtime_error("no input"));
  EXPECT_ERROR(kTaskFailed, task.wait(), "no input");
}

TEST_F(Failures, CancellingSkipsDependentsAndIsNoFailureOfTheWhole) {
  const Task held = rt.task("held").after(gate->at(1)).fill(x, 1);
  const Task reader = rt.task().on(sim0).copy(x, y);
  EXPECT_TRUE(held.cancel());
  EXPECT_TRUE(held.done());
  EXPECT_FALSE(held.cancel());
  EXPECT_ERROR(kCancelled, reader.wait(), "\"held\"", "cancelled");
  EXPECT_NO_THROW(rt.wait_all());
}

TEST_F(Failures, ExplainFollowsEachTaskToItsRoot) {
  EXPECT_EQ(rt.explain(), "no task is pending\n");
  rt.task("first").after(gate->at(3)).fill(x, 1);
  rt.task("second").copy(x, y);
  std::latch started(1);
  std::latch release(1);
  rt.task("busy").call([&] {
    started.count_down();
    release.wait();
  });
  started.wait();
  const std::string text = rt.explain();
  EXPECT_THAT(text,
              testing::ContainsRegex("\"first\".* waits for value 3 of a timeline that is at 0"));
  EXPECT_THAT(text,
              testing::ContainsRegex("\"second\".* waits for task \"first\" .failures_test.cc:"));
  EXPECT_THAT(text, testing::ContainsRegex("\"busy\".* is running"));
  release.count_down();
  gate->signal(3);
  rt.wait_all();
}

TEST_F(Failures, WaitingForAChildThatConflictsWithItsParentThrows) {
  const auto parent = [&](std::span<int>) {
    EXPECT_ERROR(kDeadlock, rt.task("child").fill(x, 2).wait(), "\"parent\"", "\"child\"");
    EXPECT_ERROR(kDeadlock, rt.download(x), "\"parent\"");
    EXPECT_ERROR(kDeadlock, rt.wait_all(), "\"parent\"");
  };
  rt.task("parent").call(parent, write(x)).wait();
  EXPECT_THAT(rt.download(x), ElementsAre(2));
}

TEST(Logging, IsQuietUntilTheUserAsks) {
  std::string text;
  set_log_sink([&](LogLevel, std::string_view message) { text += message; });
  {
    const Runtime quiet({.devices = "sim:0"});
  }
  EXPECT_EQ(text, "");
  set_log_level(LogLevel::kInfo);
  {
    const Runtime talkative({.devices = "sim:0"});
  }
  set_log_level(LogLevel::kWarning);
  set_log_sink(nullptr);
  EXPECT_THAT(text, HasSubstr("opened sim:0"));
}

}  // namespace
}  // namespace tideline
