#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>

#include "tests/runtime/split/fixture.h"

namespace tideline::test {
namespace {

class Reductions : public OnDevices {};
ON_EACH_MACHINE(Reductions);

TEST_P(Reductions, AddTheChunksToWhatTheViewHeld) {
  const auto in = rt->buffer(numbers_below(5001));
  const auto total = rt->buffer(std::vector{7});
  machine->split().launch(machine->sum, Range{5001}, read(in, part), reduce(total));
  rt->task().launch(machine->sum, Range{5001}, in, reduce(total));
  Graph graph = rt->graph();
  graph.task()
      .split(rt->devices())
      .launch(machine->sum, Range{5001}, read(in, part), reduce(total));
  graph.compile({.check = true}).repeat(3).run();
  EXPECT_THAT(rt->download(total), ElementsAre(7 + 5 * (5000 * 5001 / 2)));
}

TEST_P(Reductions, StartAsTheIdentityAndKeepTheShapeOfATile) {
  const Kernel kernel = machine->compile(R"(
    kernel void f(global int* low, ulong stride, global uint* high) {
      const int i = get_global_id(0);
      atomic_min(&low[i % 2 * stride + i % 3], 1000 - i);
      atomic_max(high, i);
    })");
  const auto low = rt->buffer(std::vector(10, 5000));
  const auto high = rt->buffer<unsigned>(1);
  const auto launch_in = [&](auto& target, int items) {
    target.task()
        .split(rt->devices())
        .launch(kernel, Range{items}, reduce(low.tile(1, 2, 3, 5), Reduction::kMin),
                reduce(high, Reduction::kMax));
  };
  launch_in(*rt, 600);
  EXPECT_THAT(rt->download(low), ElementsAre(5000, 406, 402, 404, 5000, 5000, 403, 405, 401, 5000));
  Graph graph = rt->graph();
  launch_in(graph, 900);
  graph.compile().run();
  EXPECT_THAT(rt->download(low), ElementsAre(5000, 106, 102, 104, 5000, 5000, 103, 105, 101, 5000));
  EXPECT_THAT(rt->download(high), ElementsAre(899));
}

TEST_P(Reductions, IntoWrappedMemoryHaveEndedWithTheirTask) {
  std::vector total = {1};
  const auto in = rt->buffer(std::vector(4096, 2));
  const auto wrapped = rt->wrap(total);
  machine->split().launch(machine->sum, Range{4096}, read(in, part), reduce(wrapped)).wait();
  EXPECT_EQ(total[0], 8193);
  rt->task().launch(machine->sum, Range{4096}, in, reduce(wrapped)).wait();
  EXPECT_EQ(total[0], 16385);
}

template <class T>
class ReductionOf : public testing::Test {};
using ReducedTypes = testing::Types<std::int8_t, std::uint16_t, std::int64_t, float, double>;
TYPED_TEST_SUITE(ReductionOf, ReducedTypes);

TYPED_TEST(ReductionOf, HasEachOperationAndItsIdentity) {
  using T = TypeParam;
  using Limits = std::numeric_limits<T>;
  Runtime rt({.devices = "cpu"});
  const auto result_of = [&](Reduction reduction, T first, T second) {
    // The task leaves the second element as the identity.
    const auto x = rt.buffer(std::vector{first, first});
    rt.task().call([=](std::span<T> partial) { partial[0] = second; }, reduce(x, reduction));
    return rt.download(x);
  };
  EXPECT_THAT(result_of(Reduction::kSum, 3, 4), ElementsAre(7, 3));
  EXPECT_THAT(result_of(Reduction::kProduct, 3, 4), ElementsAre(12, 3));
  EXPECT_THAT(result_of(Reduction::kMin, Limits::max(), Limits::lowest()),
              ElementsAre(Limits::lowest(), Limits::max()));
  EXPECT_THAT(result_of(Reduction::kMax, Limits::lowest(), 1), ElementsAre(1, Limits::lowest()));
  if constexpr (Limits::has_quiet_NaN) {
    for (const Reduction reduction : {Reduction::kMin, Reduction::kMax}) {
      EXPECT_TRUE(std::isnan(result_of(reduction, 1, Limits::quiet_NaN())[0]));
      EXPECT_TRUE(std::isnan(result_of(reduction, Limits::quiet_NaN(), 1)[0]));
    }
  }
}

TEST(Reduce, TasksRunSideBySideAndFoldInTheOrderOfSubmission) {
  Runtime rt({.devices = "cpu", .threads = 2});
  const auto x = rt.buffer(std::vector{1.0F});
  const auto gate = make_host_signal();
  const auto add = [&](const TaskBuilder& task, float value) {
    return task.call([=](std::span<float> partial) { partial[0] += value; }, reduce(x));
  };
  add(rt.task().after(gate->at(1)), 1e30F);
  add(rt.task(), -1e30F).wait();
  add(rt.task(), 2).wait();
  gate->signal(1);
  EXPECT_THAT(rt.download(x), ElementsAre(2));
}

TEST(Reduce, AFailureOrACancellationFailsTheViewAndNoOtherTask) {
  Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer<int>(1), y = rt.buffer<int>(1);
  const Task failed =
      rt.task().call([](std::span<int>) { throw std::runtime_error("no luck"); }, reduce(x));
  rt.task().call([](std::span<int> partial) { partial[0] = 1; }, reduce(x)).wait();
  EXPECT_ERROR(kTaskFailed, failed.wait(), "no luck");
  EXPECT_ERROR(kTaskFailed, rt.download(x), "no luck");
  const auto gate = make_host_signal();
  EXPECT_TRUE(rt.task().after(gate->at(1)).call([](std::span<int>) {}, reduce(y)).cancel());
  EXPECT_ERROR(kCancelled, rt.download(y));
}

TEST(Reduce, FoldsAWindow) {
  Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer(std::vector(6, 10));
  Graph graph = rt.graph();
  const auto offset = graph.param(0, 4), count = graph.param(2, 2);
  graph.task().call([](std::span<int> partial) { std::ranges::fill(partial, 3); },
                    reduce(x.window(offset, count), Reduction::kProduct));
  const Plan plan = graph.compile();
  plan.run();
  plan.run(bind(offset, 4), bind(count, 1));
  EXPECT_THAT(rt.download(x), ElementsAre(30, 30, 10, 10, 30, 10));
}

TEST(Reduce, NothingGoesThroughTheHostAmongPeers) {
  Machine machine({.devices = "cpu,sim:0-10"});
  Runtime& rt = machine.rt;
  const std::span sims = std::span(rt.devices()).subspan(1);
  const auto in = rt.buffer<int>(11 * 256), total = rt.buffer<int>(1);
  rt.task().split(sims).launch(machine.increment, Range{in.size()}, read_write(in, part));
  rt.task().split(sims).launch(machine.sum, Range{in.size()}, read(in, part), reduce(total));
  rt.wait_all();
  EXPECT_EQ(rt.device("cpu").statistics().launches, 0);
  // One transfer for each partial result but the first, where the host would take two.
  EXPECT_EQ(machine.total(&DeviceStatistics::transfers), 10);
  EXPECT_THAT(rt.download(total), ElementsAre(11 * 256));
}

TEST(Reduce, PartialResultsNeedNotFitTogether) {
  constexpr std::size_t kBins = 20'000;
  Machine machine({.devices = "sim:0-2", .memory_limit = kBins * sizeof(int) * 3 / 2});
  const Kernel count = machine.compile(
      "kernel void f(global int* bins) { atomic_inc(&bins[get_global_id(0) % 20000]); }");
  const auto bins = machine.rt.buffer<int>(kBins);
  for (int round = 0; round < 3; ++round)
    machine.split().launch(count, Range{2 * kBins}, reduce(bins));
  EXPECT_THAT(machine.rt.download(bins), Each(6));
}

TEST(PartialResults, AreNotHeldUpOrSpoiltByThoseOfOtherTasks) {
  for (const char* devices : {"cpu", "cpu,sim:0"}) {
    Runtime rt({.devices = devices});
    DeviceContext& device = *rt.devices().back();
    const auto total = rt.buffer<int>(1), other = rt.buffer<int>(1);
    const auto add_one = [](std::span<int> partial) { ++partial[0]; };
    const auto gate = make_host_signal();
    rt.task().on(device).after(gate->at(1)).call([](auto own) { own[0] += 5; }, reduce(other));
    for (int round = 0; round < 100; ++round) {
      const Task spoiler = rt.task().on(device).call(
          [](std::span<int> partial) {
            partial[0] = 1000;
            throw std::runtime_error("spoilt");
          },
          reduce(rt.buffer<int>(1)));
      EXPECT_ERROR(kTaskFailed, spoiler.wait(), "spoilt");
      rt.task().on(device).call(add_one, reduce(total));
      ASSERT_THAT(rt.download(total), ElementsAre(round + 1));
    }
    gate->signal(1);
    EXPECT_THAT(rt.download(other), ElementsAre(5));
  }
}

TEST(PartialResults, DoNotPileUp) {
  Machine machine({.devices = "sim:0"});
  const auto in = machine.rt.buffer(std::vector(64, 1)), total = machine.rt.buffer<int>(1);
  const auto peak_after = [&](int launches) {
    // `wait_all` would drop the slabs, and so hide one that leaks.
    for (int launch = 0; launch < launches; ++launch)
      machine.rt.task().launch(machine.sum, Range{64}, read(in), reduce(total)).wait();
    return machine.rt.device("sim:0").statistics().memory.device.peak_live;
  };
  const auto warm = peak_after(100);
  ASSERT_GT(warm, 0);
  // Results that were all kept would take 125 KiB more.
  EXPECT_LT(peak_after(2000), warm + (16 << 10));
  EXPECT_THAT(machine.rt.download(total), ElementsAre(64 * 2100));
}

TEST(PartialResults, SmallOnesShareTheirFills) {
  constexpr int kLaunches = 100;
  Machine machine({.devices = "sim:0"});
  const auto in = machine.rt.buffer(std::vector(64, 1)), total = machine.rt.buffer<int>(1);
  machine.rt.start_trace();
  for (int launch = 0; launch < kLaunches; ++launch)
    machine.rt.task().launch(machine.sum, Range{64}, read(in), reduce(total));
  EXPECT_THAT(machine.rt.download(total), ElementsAre(64 * kLaunches));
  const auto is_fill = [](const Trace::Span& span) {
    return span.name.find("fill") != std::string::npos;
  };
  EXPECT_THAT(std::ranges::count_if(machine.rt.stop_trace().spans, is_fill),
              testing::AllOf(testing::Gt(0), testing::Lt(kLaunches / 10)));
}

}  // namespace
}  // namespace tideline::test
