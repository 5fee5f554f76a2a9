#include "tests/kernels/fixture.h"

namespace tideline::test {
namespace {

/// `sim` checks bounds without being asked.
class Bounds : public OnOneDevice {
 protected:
  void SetUp() override { open(/*check_bounds=*/GetParam() != std::string("sim:0")); }
};
ON_EACH_DEVICE(Bounds);

constexpr char kScatter[] = R"(
  kernel void f(global int* out, global const int* places) {
    out[places[get_global_id(0)]] = 7;
  })";

TEST_P(Bounds, NameTheTaskTheLineTheParameterAndTheIndex) {
  const Kernel kernel = compile(kScatter);
  const auto whole = rt->buffer<int>(30);
  for (const int index : {10, -1, 2'000'000'000}) {
    const Task task = rt->task("wild").launch(kernel, Range{2}, write(whole.slice(10, 10)),
                                              rt->buffer(std::vector{3, index}));
    EXPECT_ERROR(kTaskFailed, task.wait(), "wild", "test.cl:3", "parameter \"out\"",
                 "index " + std::to_string(index), "10 elements");
  }
  EXPECT_THAT(rt->download(whole.slice(0, 10)), Each(0));
  EXPECT_THAT(rt->download(whole.slice(20, 10)), Each(0));
}

TEST_P(Bounds, FailTheTasksThatFollow) {
  const Kernel kernel = compile(kScatter);
  const auto x = rt->buffer<int>(10), y = rt->buffer<int>(10);
  rt->task("wild").launch(kernel, Range{1}, x, rt->buffer(std::vector{10}));
  rt->task("next").launch(kernel, Range{1}, y, x);
  EXPECT_ERROR(kTaskFailed, rt->download(y), "wild", "index 10");
}

TEST_P(Bounds, AreCheckedInEachRunOfAPlan) {
  const auto out = rt->buffer<int>(10), places = rt->buffer<int>(1);
  const Graph graph = rt->graph();
  graph.task("recorded").launch(compile(kScatter), Range{1}, write(out), places);
  Plan plan = graph.compile();
  for (const int index : {9, 10, 0}) {
    rt->task().fill(places, index);
    const Task task = plan.run();
    if (index == 10) {
      EXPECT_ERROR(kTaskFailed, task.wait(), "recorded", "index 10");
    } else {
      EXPECT_NO_THROW(task.wait());
    }
  }
}

TEST_P(Bounds, CoverAConstantIndexOfAPrivateArray) {
  const Kernel kernel = compile(R"(
    int at(const int* array, int index) { return array[index]; }
    kernel void f(global int* out, int is_wrong) {
      int own[3] = {1, 2, is_wrong};
      *out = is_wrong ? at(own, 3) : own[1];
    })");
  const auto out = rt->buffer<int>(1);
  rt->task().launch(kernel, Range{1}, out, 0);
  EXPECT_THAT(rt->download(out), ElementsAre(2));
  EXPECT_ERROR(kTaskFailed, rt->task().launch(kernel, Range{1}, out, 1).wait(), "test.cl:2",
               "index 3", "variable \"own\"");
}

TEST_P(Bounds, CoverTilesModesAndVariables) {
  const Kernel kernel = compile(R"(
    kernel void f(global int* tile, int stride, local int* dynamic, global const int* at) {
      local int fixed[4];
      int own[3] = {1, 2, 3};
      fixed[at[0]] = dynamic[at[1]] = own[at[2]];
      barrier(CLK_LOCAL_MEM_FENCE);
      if (tile[at[3]] == at[4]) tile[0] = fixed[at[0]];
    })");
  const auto matrix = rt->buffer<int>(16);
  const auto launch = [&](const std::vector<int>& indices) {
    rt->task()
        .launch(kernel, Grid{.group_size = {1}}, read(matrix.tile(0, 2, 2, 4)), local<int>(2),
                rt->buffer(indices))
        .wait();
  };
  EXPECT_NO_THROW(launch({3, 1, 2, 1, 1}));
  EXPECT_ERROR(kTaskFailed, launch({4, 1, 2, 1, 1}), "index 4", "local variable \"fixed\"");
  EXPECT_ERROR(kTaskFailed, launch({3, 2, 2, 1, 1}), "index 2", "parameter \"dynamic\"");
  EXPECT_ERROR(kTaskFailed, launch({3, 1, 3, 1, 1}), "index 3", "variable \"own\"");
  EXPECT_ERROR(kTaskFailed, launch({3, 1, 2, 6, 1}), "index 6", "parameter \"tile\"");
  EXPECT_ERROR(kTaskFailed, launch({3, 1, 2, 1, 0}), "test.cl:7", "read()");
}

}  // namespace
}  // namespace tideline::test
