#include <cstdint>

#include "tests/kernels/fixture.h"

namespace tideline::test {
namespace {

class Ranges : public OnOneDevice {};
ON_EACH_DEVICE(Ranges);

constexpr char kCountVisits[] = R"(
  kernel void f(global int* out) { atomic_inc(out + get_global_linear_id()); })";

TEST_P(Ranges, RunEachWorkItemOnceAndNoOther) {
  const Kernel kernel = compile(kCountVisits);
  for (const auto [x, y, z] :
       {Dim3{1}, Dim3{1009}, Dim3{67, 31}, Dim3{3, 300}, Dim3{5, 7, 71}, Dim3{0}, Dim3{4, 0}}) {
    const int count = static_cast<int>(x * y * z);
    const auto out = rt->buffer<int>(count + 2000);
    rt->task().launch(kernel, Range{x, y, z}, out);
    EXPECT_EQ(rt->download(out), tabulate(count + 2000, [&](int i) { return i < count ? 1 : 0; }))
        << x << " x " << y << " x " << z;
  }
}

TEST_P(Ranges, TakeSignedNumbers) {
  int side = 3;
  EXPECT_THAT(run(kCountVisits, Range{side, side}, 9), Each(1));
  side = -1;
  EXPECT_ERROR(kInvalidArgument, run(kCountVisits, Range{side}, 9));
}

TEST_P(Ranges, GiveAKernelThatCanTellTheSameGroupsOnEachDevice) {
  const std::vector<int> out = run(R"(
    kernel void f(global int* out) {
      const size_t i = get_global_id(0);
      if (i == get_group_id(0) * get_enqueued_local_size(0) + get_local_id(0))
        out[i] = 1000 * get_num_groups(0) + get_local_size(0);
    })",
                                   Range{600}, 600);
  EXPECT_EQ(out, tabulate(600, [](int i) { return i < 512 ? 3256 : 3088; }));
}

TEST_P(Ranges, ReduceOverGroupsThatAreCutShort) {
  const Kernel kernel = compile(R"(
    kernel void f(global int* out) {
      const int sum = work_group_reduce_add((int)get_global_linear_id());
      if (work_group_scan_inclusive_add(1) == 1) atomic_add(out, sum);
    })");
  for (const auto [x, y, z] : {Dim3{1000}, Dim3{70, 9}}) {
    const auto out = rt->buffer<int>(1);
    rt->task().launch(kernel, Range{x, y}, out);
    EXPECT_THAT(rt->download(out), ElementsAre(x * y * (x * y - 1) / 2));
  }
}

TEST_P(Ranges, NeedARequiredSizeThatDividesThemForABarrier) {
  const std::string source = R"(
    kernel void f(global int* out) {
      barrier(CLK_LOCAL_MEM_FENCE);
      out[get_global_id(0)] = get_local_size(0);
    })";
  const std::string sized = "__attribute__((reqd_work_group_size(8, 1, 1)))" + source;
  EXPECT_ERROR(kInvalidArgument, run(source, Range{16}, 16), "\"f\"", "needs a Grid");
  EXPECT_ERROR(kInvalidArgument, run(sized, Range{12}, 16), "do not divide");
  EXPECT_THAT(run(sized, Range{16}, 16), Each(8));
}

TEST_P(Ranges, TakeAParameterOfAGraph) {
  const auto out = rt->buffer<int>(700);
  const Graph graph = rt->graph();
  const auto count = graph.param<std::size_t>(1, 700);
  const Kernel kernel = compile(kCountVisits);
  graph.task().launch(kernel, Range{count}, out);
  graph.task().launch(kernel, Range{count}, out);
  Plan plan = graph.compile();
  for (const std::size_t items : {700, 300, 0, 5}) plan.run(bind(count, items));
  EXPECT_EQ(rt->download(out), tabulate(700, [](int i) { return i < 5 ? 6 : i < 300 ? 4 : 2; }));
}

TEST_P(Ranges, MayGainAShortGroupBetweenRuns) {
  const Kernel kernel = compile(kCountVisits);
  const auto out = rt->buffer<int>(1001);
  const Graph graph = rt->graph();
  const auto count = graph.param(std::size_t{32}, 1001);
  for (int task = 0; task < 3; ++task) graph.task().launch(kernel, Range{count}, out);
  const Plan plan = graph.compile({.replay = {ReplayMethod::kDriver}});
  for (const std::size_t items : {32, 1000, 32}) plan.run(bind(count, items));
  EXPECT_EQ(rt->download(out), tabulate(1001, [](int i) { return i < 32 ? 9 : i < 1000 ? 3 : 0; }));
}

TEST_P(Ranges, HaveIdsBeyond32Bits) {
  if (GetParam() == std::string("sim:0") || GetParam() == std::string("ze:0"))
    GTEST_SKIP() << "it would take this device too long";
  constexpr std::uint64_t kItems = (std::uint64_t{1} << 32) + 77;
  EXPECT_THAT(run<std::uint64_t>(R"(
    kernel void f(global ulong* out) {
      if (get_global_id(0) + 1 == get_global_size(0)) *out = get_global_id(0);
    })",
                                 Range{kItems}, 1),
              ElementsAre(kItems - 1));
}

}  // namespace
}  // namespace tideline::test
