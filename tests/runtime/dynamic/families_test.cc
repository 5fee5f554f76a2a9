// Whom a child may follow, when its family has split launches, runs, conditions or recorded tasks.

#include <cstdint>
#include <span>
#include <vector>

#include "tests/runtime/dynamic/fixture.h"

namespace tideline::test {
namespace {

class Families : public Dynamic {
 protected:
  /// Runs `body` in a parent that delegates `x`. A later task copies `x` to `y`.
  template <class Body>
  void as_parent(Body body) {
    const Task parent = on_host("parent").after(gate->at(1)).delegates(read_write(x)).call([&] {
      body();
      hold->signal(1);
    });
    on_far("later").copy(x, y);
    gate->signal(1);
    parent.wait();
  }

  /// Keeps children from ending while their parent's body runs.
  const std::shared_ptr<TimelineSignal> hold = make_host_signal();
};

TEST_P(Families, AChildMayFollowAPlainCall) {
  as_parent([&] { on_far().after(on_host().async([&] { hold->wait(1); })).fill(x, 1); });
  EXPECT_THAT(rt->download(y), Each(1));
}

TEST_P(Families, AChildMayFollowARunOnOtherBytes) {
  const auto own = rt->buffer<int>(4);
  Graph graph = rt->graph();
  graph.task().on(*far).fill(own, 2);
  const Plan plan = graph.compile();
  as_parent([&] {
    const Task run = rt->task().after(hold->at(1)).run(plan);
    on_far().copy(own, x);
    on_far().after(run).launch(add(), Range{4}, x, 1);
  });
  EXPECT_THAT(rt->download(y), Each(3));
}

TEST_P(Families, AChildMayOverwriteTheFlagOfAnother) {
  as_parent([&] {
    on_far().after(hold->at(1)).unless(flag).fill(x, 4);
    on_far().copy(x.slice(0, 1), flag);
    on_far().when(flag).launch(add(), Range{4}, x, 1);
  });
  EXPECT_THAT(rt->download(y), Each(5));
}

TEST_P(Families, ASplitChildReadsASnapshot) {
  const Kernel reverse = kernel(R"(kernel void f(global const int* in, global int* out) {
    out[get_global_id(0)] = in[3 - get_global_id(0)]; })");
  rt->upload(x, std::vector{1, 2, 3, 4});
  as_parent([&] { split().launch(reverse, Range{4}, read(x, snapshot), write(x, part)); });
  EXPECT_THAT(rt->download(y), ElementsAre(4, 3, 2, 1));
}

TEST_P(Families, NoCycleLeadsThroughASplitLaunchOrARun) {
  const auto own = rt->buffer<int>(4), copy = rt->buffer<int>(4);
  Graph graph = rt->graph();
  graph.task().on(*far).copy(y, copy);
  const Plan plan = graph.compile();
  as_parent([&] {
    const Task launch = split().when(y).launch(add(), Range{4}, read_write(own, part), 1);
    EXPECT_ERROR(kInvalidArgument, on_far().after(launch).fill(x, 1), "\"later\"");
    EXPECT_ERROR(kInvalidArgument, on_far().copy(own.slice(3, 1), x.slice(3, 1)), "\"later\"");
    const Task run = plan.run();
    EXPECT_ERROR(kInvalidArgument, on_far().after(run).fill(x, 1), "\"later\"");
    EXPECT_ERROR(kInvalidArgument, on_far().copy(copy, x), "\"later\"");
  });
}

TEST_P(Families, AllStepsOfAChildTakeThePlace) {
  const Kernel count = kernel(R"(kernel void f(global int* marks, global int* total) {
    marks[get_global_id(0)] = 7; atomic_inc(total); })");
  // Only the fold uses bytes that the parent covers, and the chunks write what the parent reads.
  const Task parent = on_host().delegates(read(y)).delegates(read_write(x)).call([&] {
    split().launch(count, Range{4}, write(y, part), reduce(x)).wait();
  });
  parent.wait();
  EXPECT_THAT(rt->download(x), ElementsAre(4, 0, 0, 0));
  EXPECT_THAT(rt->download(y), Each(7));
}

TEST_P(Families, ARecordedParentHasThePlaceOfItsRun) {
  const auto own = rt->buffer<int>(4);
  Graph graph = rt->graph();
  graph.task().on(*host).call(
      [&](std::span<int>) {
        EXPECT_ERROR(kInvalidArgument, on_far().copy(y, x), "\"later\"", ".uses()");
        EXPECT_ERROR(kInvalidArgument, on_far().copy(own, x), ".uses()");
        on_far().launch(add(), Range{4}, x, 1);
      },
      read_write(x));
  graph.task().on(*host).copy(x, own);
  const Plan plan = graph.compile();
  std::uint64_t runs = 0;
  for (const Plan& each : {plan, plan.repeat(2)}) {
    rt->task().after(gate->at(++runs)).run(each);
    on_far("later").copy(x, y);
    gate->signal(runs);
    rt->wait_all();
  }
  EXPECT_THAT(rt->download(y), Each(3));
}

TEST_P(Families, AChildProfilesAPlan) {
  Graph graph = rt->graph();
  graph.task().on(*far).fill(x, 1);
  const Plan plan = graph.compile();
  as_parent([&] { EXPECT_EQ(plan.profile().at(0).device, far); });
  EXPECT_THAT(rt->download(y), Each(1));
}

INSTANTIATE_TEST_SUITE_P(, Families, testing::Values("cpu,sim:0-2", "cpu,ze:0", "cpu,cuda:0/4"),
                         name_of_devices);

}  // namespace
}  // namespace tideline::test
