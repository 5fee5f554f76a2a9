// Tasks that end well without running, and snapshots.

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "tests/runtime/dynamic/fixture.h"

namespace tideline::test {
namespace {

class Conditions : public Dynamic {};

TEST_P(Conditions, TheFlagAtTheTasksTurnDecides) {
  on_far().fill(x, 1);
  on_far().after(gate->at(1)).fill(flag, 256);
  const Task omitted = on_far().unless(flag).fill(x, 2);
  on_far().when(flag).launch(add(), Range{4}, x, 10);
  on_far().when(flag).fill(flag, 0);
  on_host().when(flag).call([](std::span<int> out) { out[0] = -1; }, write(x, discard));
  on_far().unless(flag).copy(x, y);
  on_far().unless(flag).when(flag).fill(y, -2);
  gate->signal(1);
  EXPECT_THAT(rt->download(y), Each(11));
  omitted.wait();
}

TEST_P(Conditions, AnOmittedTaskSignalsAndNeedsNoInput) {
  spoil(x);
  const auto done = make_host_signal();
  on_far().fill(y, 3);
  on_far().when(flag).signals(done->at(1)).copy(x, y).wait();
  done->wait(1);
  EXPECT_THAT(rt->download(y), Each(3));
  on_far().when(flag).fill(x, 1).wait();
  EXPECT_ERROR(kTaskFailed, rt->download(x), "boom");
  EXPECT_ERROR(kTaskFailed, on_far().unless(flag).copy(x, y).wait(), "boom");
}

TEST_P(Conditions, AFailedFlagOrPredecessorSkipsTheTask) {
  const Task first = on_far().after(gate->at(1)).fill(y, 1);
  const Task second = on_far().after(first).when(flag).fill(x, 1);
  EXPECT_TRUE(first.cancel());
  EXPECT_ERROR(kCancelled, second.wait());
  spoil(flag);
  EXPECT_ERROR(kTaskFailed, on_far().when(flag).fill(y, 1).wait(), "boom");
  EXPECT_TRUE(on_far().after(gate->at(1)).when(rt->buffer<int>(1)).fill(y, 1).cancel());
  rt->wait_all();
}

TEST_P(Conditions, ARunIsCarriedOutOrNot) {
  Graph graph = rt->graph();
  graph.task().on(*far).fill(x, 5);
  graph.task().on(*far).launch(add(), Range{4}, y, 1);
  const Plan plan = graph.compile();
  rt->task().when(flag).run(plan).wait();
  EXPECT_THAT(rt->download(x), Each(0));
  rt->task().unless(flag).run(plan);
  rt->task().when(flag).run(plan.repeat(3));
  rt->task().unless(flag).run(plan.repeat(3));
  EXPECT_THAT(rt->download(x), Each(5));
  EXPECT_THAT(rt->download(y), Each(4));
}

TEST_P(Conditions, OneOfManyThreadsTakesTheFlag) {
  for (int round = 0; round < 20; ++round) {
    std::atomic<int> winners = 0;
    rt->task().fill(flag, 1);
    const auto take = [&] {
      on_host().when(flag).call([&](std::span<int> own) { own[0] = 0, ++winners; }, write(flag));
    };
    {
      const std::jthread first(take), second(take);
    }
    rt->wait_all();
    ASSERT_EQ(winners, 1);
  }
}

TEST_P(Conditions, ARangeTakesItsSizeFromAView) {
  const Kernel kernel = add();
  const auto count = rt->buffer<std::uint32_t>(1);
  for (const std::uint32_t size : {3, 0, 1, 4}) {
    on_far().fill(count, size);
    on_far().launch(kernel, Range::from(count, 1000), x, 1);
  }
  EXPECT_THAT(rt->download(x), ElementsAre(3, 2, 2, 1));
  on_far().fill(count, 5);
  on_far().when(flag).launch(kernel, Range::from(count, 4), x, 1).wait();
  EXPECT_ERROR(kInvalidArgument, on_far("wide").launch(kernel, Range::from(count, 4), x, 1).wait(),
               "wide", "5 work-items", "at most 4");
  EXPECT_ERROR(kInvalidArgument,
               on_far().launch(kernel, Range::from(rt->buffer<std::uint32_t>(2), 4), y, 1),
               "one element");
}

TEST_P(Conditions, ACountedRangeDiscardsNothing) {
  const Kernel set =
      rt->compile("kernel void set(global int* x) { x[get_global_id(0)] = 1; }").kernel("set");
  rt->upload(x, std::vector{7, 7, 7, 7});
  on_far().launch(set, Range::from(rt->buffer(std::vector<std::uint32_t>{2}), 4), write(x));
  EXPECT_THAT(rt->download(x), ElementsAre(1, 1, 7, 7));
}

ON_ALL_DEVICES(Conditions);

class Withdrawals : public Dynamic {};

TEST_P(Withdrawals, LaterUsersDoNotWaitForWhatTheTaskFollowed) {
  on_far().fill(x, 1);
  const Task other = on_far().after(gate->at(1)).fill(y, 1);
  const Task task = on_far().after(other).after(gate->at(2)).fill(x, 2);
  on_far().launch(add(), Range{4}, x, 10);
  EXPECT_TRUE(task.withdraw());
  task.wait();
  EXPECT_FALSE(task.withdraw());
  EXPECT_FALSE(task.cancel());
  EXPECT_THAT(rt->download(x), Each(11));
  gate->signal(1);
  rt->wait_all();
}

TEST_P(Withdrawals, SignalsAndFollowersStillWait) {
  const auto done = make_host_signal();
  const Task task = on_far().after(gate->at(1)).when(flag).signals(done->at(1)).fill(x, 2);
  const Task early = on_far().after(task).fill(y.slice(0, 2), 1);
  EXPECT_TRUE(task.withdraw());
  const Task late = on_far().after(task).fill(y.slice(2, 2), 1);
  on_far().fill(flag, 1).wait();
  EXPECT_THAT(rt->download(x), Each(0));
  EXPECT_FALSE(early.done() || late.done() || done->value() == 1);
  EXPECT_THAT(rt->explain(), HasSubstr("the withdrawn task"));
  gate->signal(1);
  done->wait(1);
  EXPECT_THAT(rt->download(y), Each(1));
}

TEST_P(Withdrawals, AChainLeavesNothingPending) {
  for (const bool is_forwards : {true, false}) {
    std::vector<Task> chain{on_host().after(gate->at(1)).call([] {})};
    while (chain.size() < 2000) chain.push_back(on_host().after(chain.back()).call([] {}));
    const Task last = chain.back();
    if (!is_forwards) std::ranges::reverse(chain);
    for (const Task& task : chain) ASSERT_TRUE(task.withdraw());
    rt->wait_all();
    const Task follower = on_host().after(last).call([] {});
    EXPECT_TRUE(follower.cancel());
    rt->wait_all();
  }
}

TEST_P(Withdrawals, AnEarlierFailureIsNotItsOwn) {
  on_far().fill(y, 4);
  const Task writer = on_far().after(gate->at(1)).fill(x, 1);
  const Task task = on_far().copy(x, y);
  EXPECT_TRUE(task.withdraw());
  EXPECT_TRUE(writer.cancel());
  task.wait();
  EXPECT_THAT(rt->download(y), Each(4));
}

TEST_P(Withdrawals, ACallThatWaitsForAThreadCanGoAndOneThatRunsCannot) {
  std::atomic<int> running = 0;
  std::atomic<bool> may_end = false;
  const auto block = [&] {
    ++running;
    may_end.wait(false);
  };
  rt->upload(x, std::vector{1, 1, 1, 1});
  const Task blocker = rt->task().call(block);
  rt->task().call(block);
  while (running != 2) std::this_thread::yield();
  const Task task = rt->task().call([](std::span<int> out) { out[0] = 2; }, read_write(x));
  EXPECT_TRUE(task.withdraw());
  EXPECT_FALSE(blocker.withdraw());
  EXPECT_THAT(rt->download(x), Each(1));
  may_end = true;
  may_end.notify_all();
  rt->wait_all();
}

ON_ALL_DEVICES(Withdrawals);

class Snapshots : public Dynamic {};

TEST_P(Snapshots, LaterWritersWaitOnlyForTheCopying) {
  std::vector<int> saved;
  on_far().fill(x, 1);
  const Task saver = rt->task().call(
      [&](std::span<const int> all, TileSpan<const int> column) {
        gate->wait(1);
        saved = {all[0], all[3], column(0, 0), column(1, 0)};
      },
      read(x, snapshot), read(x.tile(1, 2, 1, 2), snapshot));
  on_far().launch(add(), Range{4}, x, 1);
  EXPECT_THAT(rt->download(x), Each(2));
  gate->signal(1);
  saver.wait();
  EXPECT_THAT(saved, Each(1));
}

TEST_P(Snapshots, ATaskMayWriteTheOriginal) {
  const Kernel reverse = rt->compile(R"(kernel void reverse(global const int* in, global int* out) {
    out[get_global_id(0)] = in[3 - get_global_id(0)]; })")
                             .kernel("reverse");
  rt->upload(x, std::vector{1, 2, 3, 4});
  on_far().launch(reverse, Range{4}, read(x, snapshot), write(x));
  EXPECT_THAT(rt->download(x), ElementsAre(4, 3, 2, 1));
}

TEST_P(Snapshots, FailedBytesSkipTheReader) {
  spoil(x);
  EXPECT_ERROR(kTaskFailed, rt->task().call([](std::span<const int>) {}, read(x, snapshot)).wait(),
               "boom");
}

ON_ALL_DEVICES(Snapshots);

}  // namespace
}  // namespace tideline::test
