// How runs are ordered, and how they fail.

#include <atomic>
#include <chrono>
#include <latch>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

void add_one(std::span<int> value) { ++value[0]; }

class Runs : public testing::Test {
 protected:
  /// Tasks use the members below.
  ~Runs() override { rt.wait_all(); }

  Plan compile(std::size_t in_flight = 1) const {
    return graph.compile({.max_in_flight = in_flight, .check = true});
  }

  Runtime rt{{.devices = "cpu,sim:0-1", .threads = 2}};
  DeviceContext& sim0 = rt.device("sim:0");
  DeviceContext& sim1 = rt.device("sim:1");
  const Graph graph = rt.graph();
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
  const std::shared_ptr<TimelineSignal> started = make_host_signal();
  const Buffer<int> x = rt.buffer<int>(1);
  const Buffer<int> y = rt.buffer<int>(1);
  const Buffer<int> z = rt.buffer<int>(1);
};

TEST_F(Runs, ADownloadWaitsOnlyForTheTaskThatItNeeds) {
  graph.task().call([&](std::span<int>) { gate->wait(1); }, read_write(x));
  graph.task().call(add_one, read_write(y));
  const Task run = compile().run();
  EXPECT_THAT(rt.download(y), ElementsAre(1));
  EXPECT_FALSE(run.done());
  gate->signal(1);
}

TEST_F(Runs, ATaskOfARunWaitsOnlyForWhatItNeeds) {
  rt.task().after(gate->at(1)).fill(x, 5);
  graph.task().on(sim0).copy(x, y);
  graph.task().on(sim0).fill(z, 1);
  compile().run();
  rt.task().signals(gate->at(1)).call([](std::span<const int>) {}, read(z));
  EXPECT_THAT(rt.download(y), ElementsAre(5));
}

TEST_F(Runs, TheyWaitForAndSignalTimelines) {
  const auto done = make_host_signal();
  graph.task().call(add_one, read_write(x));
  graph.task().on(sim0).copy(x, y);
  const Task run = rt.task().after(gate->at(1)).signals(done->at(1)).run(compile());
  EXPECT_FALSE(run.wait(2ms));
  EXPECT_EQ(done->value(), 0);
  gate->signal(1);
  done->wait(1);
  EXPECT_TRUE(run.done());
  EXPECT_THAT(rt.download(y), ElementsAre(1));
}

TEST_F(Runs, TheyOverlapOnlyAsFarAsAllowed) {
  const Param<int> index = graph.param(0);
  const Buffer<int> tmp = graph.scratch<int>(1);
  std::vector<int> seen;
  graph.task().on(sim0).call(
      [&](int run, std::span<int> out, std::span<int>) { started->signal(out[0] = run); }, index,
      write(tmp), read_write(x));
  graph.task().on(sim1).call(
      [&](std::span<const int> in, std::span<int>) {
        gate->wait(1);
        seen.push_back(in[0]);
      },
      read(tmp), read_write(y));
  const Plan plan = compile(3);
  for (int run = 1; run <= 5; ++run) plan.run(bind(index, run));
  started->wait(3);
  EXPECT_FALSE(started->wait(4, 50ms));
  gate->signal(1);
  rt.wait_all();
  EXPECT_THAT(seen, ElementsAre(1, 2, 3, 4, 5));
}

TEST_F(Runs, OneThatIsHeldUpTakesOnlyOnePlaceOfThoseInFlight) {
  graph.task().call([] {});
  const Plan plan = compile(2);
  const Task held = rt.task().after(gate->at(1)).run(plan);
  plan.run().wait();
  rt.task().signals(gate->at(1)).run(plan);
  held.wait();
}

TEST_F(Runs, IdleWorkersTakeOverFromOneThatIsHeldUp) {
  // One holds its thread until all the others have run, whichever lanes they are in.
  std::latch others(63);
  graph.task().call([&] { others.wait(); });
  for (int i = 0; i < 63; ++i) graph.task().call([&] { others.count_down(); });
  compile().run().wait();
  EXPECT_TRUE(others.try_wait());
}

TEST(RunsOnOneThread, ATaskMayRunAPlanAndWaitForIt) {
  Runtime rt({.devices = "cpu", .threads = 1});
  const auto x = rt.buffer<int>(1);
  const Graph inner = rt.graph();
  const Graph outer = rt.graph();
  for (int i = 0; i < 3; ++i) inner.task().call(add_one, read_write(x));
  const Plan plan = inner.compile({.check = true});
  for (int i = 0; i < 4; ++i) outer.task().call([&] { plan.run().wait(); });
  outer.compile({.check = true}).run().wait();
  EXPECT_THAT(rt.download(x), ElementsAre(12));
}

TEST_F(Runs, ManyThreadsMayRunOnePlan) {
  graph.task().call(add_one, read_write(x));
  graph.task().on(sim0).copy(x, y);
  const Plan plan = compile(2);
  std::vector<std::jthread> threads;
  while (threads.size() < 4) {
    threads.emplace_back([&] {
      for (int i = 0; i < 100; ++i) plan.run();
    });
  }
  threads.clear();
  EXPECT_THAT(rt.download(y), ElementsAre(400));
}

TEST_F(Runs, AFailureSkipsOnlyWhatNeedsItAndTheNextRunIsWhole) {
  const Param<bool> fails = graph.param(false);
  int cleaned = 0;
  const Node risky = graph.task("risky").call(
      [](bool fail, std::span<int> out) { out[0] = fail ? throw std::domain_error("boom") : 7; },
      fails, write(x));
  graph.task("reader").on(sim0).copy(x, y);
  graph.task("bystander").call(add_one, read_write(z));
  graph.task("clean-up").after(risky).always().call([&] { ++cleaned; });
  const Plan plan = compile();
  EXPECT_ERROR(kTaskFailed, plan.run(bind(fails, true)).wait(), "\"risky\" (runs_test.cc:", "cpu",
               "boom");
  EXPECT_ERROR(kTaskFailed, rt.download(y), "\"risky\"");
  EXPECT_THAT(rt.download(z), ElementsAre(1));
  plan.run().wait();
  EXPECT_THAT(rt.download(y), ElementsAre(7));
  EXPECT_EQ(cleaned, 2);
  EXPECT_NO_THROW(rt.wait_all());
}

TEST_F(Runs, WaitAllOutlastsThoseThatFollowAFailure) {
  // Each run takes a while to find what the one before has spoilt.
  NodeBuilder task = graph.task();
  for (int i = 0; i < 1000; ++i) task.uses(read_write(rt.buffer<int>(1)));
  task.call([] { throw std::domain_error("boom"); });
  const Plan plan = compile();
  Task last = rt.task().after(gate->at(1)).run(plan);
  for (int run = 0; run < 50; ++run) last = plan.run();
  gate->signal(1);
  EXPECT_ERROR(kTaskFailed, rt.wait_all(), "boom");
  EXPECT_TRUE(last.done());
}

TEST_F(Runs, CancellingOneSkipsWhatHasNotStartedAndWakesItsWaiters) {
  const auto done = make_host_signal();
  graph.task().call(
      [&](std::span<int> out) {
        started->signal(1);
        while (!this_task::cancel_requested()) std::this_thread::yield();
        out[0] = 3;
      },
      write(x));
  graph.task().call([](auto, auto) { FAIL(); }, read(x), write(y));
  const Task run = rt.task().signals(done->at(1)).run(compile());
  started->wait(1);
  EXPECT_TRUE(run.cancel());
  EXPECT_ERROR(kCancelled, run.wait());
  EXPECT_ERROR(kCancelled, done->wait(1));
  EXPECT_ERROR(kCancelled, rt.download(x));
  EXPECT_ERROR(kCancelled, rt.download(y));
  EXPECT_NO_THROW(rt.wait_all());
  EXPECT_FALSE(run.cancel());
}

TEST_F(Runs, ThoseThatWaitForTheirTurnsHearOfACancellationAtOnce) {
  graph.task().call(add_one, read_write(x));
  graph.task().on(sim0).copy(x, y);
  graph.task().on(sim0).copy(y, z);
  const Plan plan = compile();
  const Task first = rt.task().after(gate->at(1)).run(plan);
  const Task second = plan.run();
  const Task third = plan.run();
  const Task fourth = plan.run();
  EXPECT_TRUE(second.cancel());
  for (const Task& run : {second, third, fourth, plan.run()})
    EXPECT_ERROR(kCancelled, run.wait(10s), "cancelled with its run");
  EXPECT_FALSE(first.done());
  EXPECT_ERROR(kCancelled, rt.task().copy(z, y).wait(10s));

  rt.task().fill(x, 5);
  const Task whole = plan.run();
  EXPECT_FALSE(whole.wait(2ms));
  gate->signal(1);
  EXPECT_NO_THROW(first.wait());
  EXPECT_THAT(rt.download(z), ElementsAre(6));
}

TEST_F(Runs, OneThatWaitsForItsTurnHearsOfACancelledTask) {
  graph.task().call(add_one, read_write(x));
  graph.task().call(add_one, read_write(y));
  const Plan plan = compile();
  rt.task().after(gate->at(1)).run(plan);
  const Task input = rt.task().fill(x, 1);
  const Task run = plan.run();
  const Task reader = rt.task().copy(x, z);
  EXPECT_TRUE(input.cancel());
  EXPECT_ERROR(kCancelled, reader.wait(10s));
  EXPECT_FALSE(run.done());
  gate->signal(1);
  EXPECT_THAT(rt.download(y), ElementsAre(2));
}

TEST_F(Runs, WhatIsAfterACancelledOneHearsOfItAtOnce) {
  graph.task().call(add_one, read_write(x));
  const Plan plan = compile();
  rt.task().after(gate->at(1)).fill(y, 1);
  const Task run = rt.task().after(gate->at(1)).run(plan);
  const Task early = rt.task().after(run).copy(y, z);
  EXPECT_TRUE(run.cancel());
  const Task late = rt.task().after(run).copy(y, z);
  for (const Task& task : {early, late}) EXPECT_ERROR(kCancelled, task.wait(10s));
  gate->signal(1);
}

// If each run of `look` passed a question on to the writer before it, there would be 2^64 of them.
TEST_F(Runs, ThoseOfTwoPlansMayAlternateOnAWindow) {
  constexpr std::size_t kRuns = 64;
  const Buffer<int> cache = rt.buffer<int>(kRuns);
  const Param<std::size_t> at = graph.param(std::size_t{0}, kRuns);
  graph.task().call(add_one, read_write(cache.window(at, 1)));
  const Plan append = compile(kRuns);
  const Graph reading = rt.graph();
  reading.task().uses(read(cache)).call([] {});
  const Plan look = reading.compile({.max_in_flight = kRuns});
  rt.task().after(gate->at(1)).fill(cache, 1);
  rt.start_trace({.split_plans = true});  // So that each run falls back.
  for (std::size_t run = 0; run < kRuns; ++run) {
    append.run(bind(at, run));
    look.run();
  }
  rt.stop_trace();

  gate->signal(1);
  EXPECT_THAT(rt.download(cache), testing::Each(2));
}

TEST_F(Runs, ATaskThatFailsSpoilsJustItsOwnWindowForThoseThatWait) {
  const Buffer<int> cache = rt.buffer<int>(2);
  const Param<std::size_t> at = graph.param(std::size_t{0}, 1);
  graph.task().uses(write(cache.window(at, 1))).call([] { throw std::domain_error("boom"); });
  const Task run = rt.task().after(gate->at(1)).run(compile());
  const Task inside = rt.task().copy(cache.slice(0, 1), x);
  const Task beside = rt.task().copy(cache.slice(1, 1), y);
  gate->signal(1);
  EXPECT_ERROR(kTaskFailed, run.wait(), "boom");
  EXPECT_ERROR(kTaskFailed, inside.wait(), "boom");
  EXPECT_NO_THROW(beside.wait());
}

TEST_F(Runs, OfManyWithWindowsEachCancelledOneSpoilsJustItsOwn) {
  constexpr std::size_t kRuns = 600;
  const Buffer<int> cache = rt.buffer<int>(kRuns);
  const Param<std::size_t> at = graph.param(std::size_t{0}, kRuns);
  graph.task().call(add_one, read_write(cache.window(at, 1)));
  const Plan plan = compile();
  const auto position = [](std::size_t run) { return run * 7 % kRuns; };
  const auto is_cancelled = [](std::size_t run) { return run % 5 != 0; };
  rt.task().after(gate->at(1)).fill(cache, 1);
  std::vector<Task> runs;
  while (runs.size() < kRuns) runs.push_back(plan.run(bind(at, position(runs.size()))));
  for (std::size_t run = 0; run < kRuns; ++run) {
    if (is_cancelled(run)) runs[run].cancel();
  }
  gate->signal(1);
  for (std::size_t run = 0; run < kRuns; ++run) {
    const Buffer<int> own = cache.slice(position(run), 1);
    if (is_cancelled(run)) {
      EXPECT_ERROR(kCancelled, rt.download(own));
    } else {
      EXPECT_THAT(rt.download(own), ElementsAre(2));
    }
  }
}

TEST_F(Runs, ACleanUpWaitsForItsRunsGateAfterAFailureToo) {
  graph.task().always().call([&] { started->signal(1); });
  const Task failed = rt.task().call([] { throw std::domain_error("boom"); });
  EXPECT_ERROR(kTaskFailed, failed.wait(), "boom");
  const Task run = rt.task().after(failed).after(gate->at(1)).run(compile());
  EXPECT_FALSE(started->wait(1, 50ms));
  gate->signal(1);
  EXPECT_ERROR(kTaskFailed, run.wait(), "boom");
  EXPECT_EQ(started->value(), 1);
}

TEST_F(Runs, ARepetitionCleansUpOnlyAfterTheRoundThatFailed) {
  const Node work = graph.task().call([] { throw std::domain_error("boom"); });
  std::atomic<int> clean_ups = 0;
  graph.task().after(work).always().call([&] { ++clean_ups; });
  EXPECT_ERROR(kTaskFailed, compile().repeat(5).run().wait(), "boom");
  EXPECT_EQ(clean_ups, 1);
}

TEST_F(Runs, ARepetitionStopsAtAFailureOrACancellation) {
  const Param<int> fatal = graph.param(0);
  std::atomic<int> rounds = 0;
  graph.task("round").call(
      [&](int last) {
        if (++rounds == last) throw std::domain_error("boom");
        started->signal(rounds);
      },
      fatal);
  const Plan endless = compile().repeat(~std::size_t{0});
  EXPECT_ERROR(kTaskFailed, endless.run(bind(fatal, 3)).wait(), "\"round\"", "boom");
  EXPECT_EQ(rounds, 3);
  const Task run = endless.run();
  started->wait(10);
  run.cancel();
  EXPECT_ERROR(kCancelled, run.wait());
}

TEST_F(Runs, CancellingARepetitionReachesItsTasks) {
  const Node polls = graph.task().call([&] {
    started->signal(1);
    while (!this_task::cancel_requested()) std::this_thread::yield();
  });
  graph.task().after(polls).call([] { FAIL(); });
  const Task run = compile().repeat(3).run();
  started->wait(1);
  EXPECT_TRUE(run.cancel());
  EXPECT_ERROR(kCancelled, run.wait(), "did not finish");
}

TEST_F(Runs, WaitingInARepetitionForItsDataThrows) {
  graph.task("parent").call([&](std::span<int>) { rt.download(x); }, write(x));
  EXPECT_ERROR(kTaskFailed, compile().repeat(2).run().wait(), "cycle", "\"parent\"");
}

TEST_F(Runs, ExplainNamesTheTaskThatHoldsOneUp) {
  graph.task("slow").call(
      [&](std::span<int>) {
        started->signal(1);
        gate->wait(1);
      },
      write(x));
  graph.task("next").call(add_one, read_write(x));
  compile().run();
  started->wait(1);
  EXPECT_THAT(rt.explain(), testing::ContainsRegex("\"next\"[^\n]* waits for task \"slow\""));
  gate->signal(1);
  EXPECT_THAT(rt.explain(), testing::Not(HasSubstr("cycle")));
}

TEST_F(Runs, WaitingInOneForWhatFollowsItThrows) {
  graph.task("parent").call(
      [&](std::span<int>) { EXPECT_ERROR(kDeadlock, rt.download(x), "\"parent\""); }, write(x));
  graph.task().call(add_one, read_write(y));
  compile().run().wait();
}

TEST_F(Runs, ATaskOfOneMayEndAfterItsBody) {
  Completion completion;
  graph.task().call(
      [&](std::span<int> out) {
        completion = this_task::defer();
        out[0] = 1;
        started->signal(1);
      },
      write(x));
  graph.task().call(add_one, read_write(x));
  const Task run = compile().run();
  started->wait(1);
  EXPECT_FALSE(run.wait(2ms));
  completion.finish();
  EXPECT_THAT(rt.download(x), ElementsAre(2));
}

}  // namespace
}  // namespace tideline
