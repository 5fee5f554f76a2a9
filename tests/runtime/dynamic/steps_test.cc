// Dynamic work with tasks that have several steps: split launches and reductions.

#include <chrono>
#include <cstdint>
#include <vector>

#include "tests/runtime/dynamic/fixture.h"

namespace tideline::test {
namespace {

class Steps : public Dynamic {
 protected:
  Kernel count_items() { return kernel("kernel void f(global int* total) { atomic_inc(total); }"); }
};

TEST_P(Steps, AllChunksSeeTheFlagOfTheTasksTurn) {
  const Kernel clear = kernel("kernel void f(global int* x) { x[get_global_id(0)] = 0; }");
  split().when(flag).launch(add(), Range{4}, read_write(x, part), 1).wait();
  split().unless(flag).launch(add(), Range{4}, read_write(x, part), 2);
  EXPECT_THAT(rt->download(x), Each(2));
  split().when(x.slice(0, 1)).launch(clear, Range{4}, write(x, part));
  EXPECT_THAT(rt->download(x), Each(0));
}

TEST_P(Steps, ARunMayFollowASplitLaunch) {
  const Graph graph = rt->graph();
  graph.task().fill(y, 7);
  const Task first = split().after(gate->at(1)).launch(add(), Range{4}, read_write(x, part), 1);
  const Task run = rt->task().after(first).run(graph.compile());
  EXPECT_FALSE(run.wait(std::chrono::milliseconds(1)));
  gate->signal(1);
  run.wait();
  EXPECT_TRUE(first.done());
  EXPECT_THAT(rt->download(y), Each(7));
}

TEST_P(Steps, AnOmittedReductionAddsNothing) {
  split().when(flag).launch(count_items(), Range{8}, reduce(x));
  split().unless(flag).launch(count_items(), Range{5}, reduce(x));
  const Task task = split().after(gate->at(1)).launch(count_items(), Range{8}, reduce(x));
  const Task call =
      on_host().after(gate->at(1)).call([](std::span<int> own) { own[0] = 9; }, reduce(x));
  EXPECT_TRUE(task.withdraw() && call.withdraw());
  EXPECT_THAT(rt->download(x), ElementsAre(5, 0, 0, 0));
}

TEST_P(Steps, ASplitRangeTakesItsSizeFromAView) {
  const Kernel set = kernel("kernel void f(global int* x, int v) { x[get_global_id(0)] = v; }");
  const auto count = rt->buffer<std::uint32_t>(1);
  for (const int size : {4, 3, 1, 0}) {
    on_far().fill(count, size);
    split().launch(set, Range::from(count, 4), write(x, part, discard), size);
    split().launch(count_items(), Range::from(count, 1000), reduce(y));
  }
  EXPECT_THAT(rt->download(x), ElementsAre(1, 3, 3, 4));
  EXPECT_EQ(rt->download(y)[0], 8);
  on_far().fill(count, 5);
  EXPECT_ERROR(kInvalidArgument,
               split().launch(set, Range::from(count, 4), write(x, part), 0).wait(), "at most 4");
}

TEST_P(Steps, ARecordedCountDiscardsNothing) {
  const Kernel set = kernel("kernel void f(global int* x) { x[get_global_id(0)] = 9; }");
  const auto count = rt->buffer(std::vector<std::uint32_t>{1});
  Graph graph = rt->graph();
  graph.task().on(*far).launch(set, Range::from(count, 4), write(x, discard));
  graph.task().split(rt->devices()).launch(set, Range::from(count, 4), write(y, part, discard));
  rt->upload(x, std::vector{1, 2, 3, 4});
  rt->upload(y, std::vector{1, 2, 3, 4});
  graph.compile().run();
  EXPECT_THAT(rt->download(x), ElementsAre(9, 2, 3, 4));
  EXPECT_THAT(rt->download(y), ElementsAre(9, 2, 3, 4));
}

TEST_P(Steps, ASkippedCountedLaunchDropsItsTimePoints) {
  const auto count = rt->buffer<std::uint32_t>(1);
  const Task producer = on_far().after(gate->at(1)).fill(x, 1);
  const Task task =
      split().after(gate->at(1)).launch(add(), Range::from(count, 4), read_write(x, part), 1);
  producer.cancel();
  EXPECT_ERROR(kCancelled, task.wait());
  on_far().fill(x, 2);
  EXPECT_THAT(rt->download(x), Each(2));
}

TEST_P(Steps, ACountThatIsTooLargeIsOneFailure) {
  const auto count = rt->buffer(std::vector<std::uint32_t>{5});
  split().launch(add(), Range::from(count, 4), read_write(x, part), 1);
  EXPECT_ERROR(kInvalidArgument, rt->wait_all(), "\"split\"", "at most 4");
  rt->wait_all();
}

TEST_P(Steps, ASplitLaunchIsWithdrawnWhole) {
  const auto done = make_host_signal();
  const Task task = split()
                        .after(gate->at(1))
                        .signals(done->at(1))
                        .unless(flag)
                        .launch(add(), Range{4}, read_write(x, part), 1);
  const Task follower = on_far().after(task).fill(y, 1);
  EXPECT_TRUE(task.withdraw());
  task.wait();
  EXPECT_THAT(rt->download(x), Each(0));
  EXPECT_FALSE(follower.done() || done->value() == 1);
  gate->signal(1);
  follower.wait();
  done->wait(1);
}

TEST_P(Steps, AllChunksReadOneSnapshot) {
  const Kernel reverse = kernel(R"(kernel void f(global const int* in, global int* out) {
    out[get_global_id(0)] = in[3 - get_global_id(0)]; })");
  rt->upload(x, std::vector{1, 2, 3, 4});
  split().launch(reverse, Range{4}, read(x, snapshot), write(x, part));
  EXPECT_THAT(rt->download(x), ElementsAre(4, 3, 2, 1));
}

TEST_P(Steps, ASplitChildTakesItsParentsPlace) {
  on_host().after(gate->at(1)).delegates(read_write(x)).call([&] {
    split().launch(add(), Range{4}, read_write(x, part), 1);
    split().launch(count_items(), Range{6}, reduce(x));
    EXPECT_ERROR(kInvalidArgument, split().when(y).launch(add(), Range{4}, read_write(x, part), 1),
                 ".delegates");
  });
  on_far().after(gate->at(2)).copy(x, y);
  gate->signal(1);
  rt->task().call([](std::span<const int>) {}, read(x)).wait();
  gate->signal(2);
  EXPECT_THAT(rt->download(y), ElementsAre(7, 1, 1, 1));
}

TEST_P(Steps, AReductionCoversTheSameReduction) {
  const auto add_one = [](std::span<int> own) { ++own[0]; };
  on_host().after(gate->at(1)).delegates(reduce(x)).call([&] {
    split().launch(count_items(), Range{6}, reduce(x.slice(1, 2))).wait();
    on_host().call(
        [this, add_one](std::span<int> own) {
          own[3] = 10;
          on_host().call(add_one, reduce(x.slice(3, 1)));
        },
        reduce(x));
  });
  on_far().copy(x, y);
  on_far().fill(x, 0);
  gate->signal(1);
  EXPECT_THAT(rt->download(y), ElementsAre(0, 6, 0, 11));
}

TEST_P(Steps, AReductionAfterItsSubmitterIsNoChild) {
  Task parent;
  parent = on_host().after(gate->at(1)).delegates(write(x)).call([&] {
    split().after(parent).launch(count_items(), Range{6}, reduce(x));
  });
  gate->signal(1);
  parent.wait();
  EXPECT_EQ(rt->download(x)[0], 6);
}

INSTANTIATE_TEST_SUITE_P(, Steps, testing::Values("cpu,sim:0-2", "cpu,ze:0", "cpu,cuda:0/4"),
                         name_of_devices);

}  // namespace
}  // namespace tideline::test
