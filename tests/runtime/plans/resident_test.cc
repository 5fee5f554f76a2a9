// Plans inside a resident kernel, which only a real NVIDIA GPU runs.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kResidentSource = R"(
  kernel void bump(global int* x) { x[get_global_id(0)] += 1; }
  kernel void follow(global const int* restrict from, global int* restrict to) {
    to[get_global_id(0)] = from[get_global_size(0) - 1 - get_global_id(0)] + 1;
  }
  kernel void count_to(int goal, global int* x, global int* flag) { *flag = ++*x == goal; }
  kernel void dawdle(uint steps, global int* x) {
    uint hash = 1;
    for (uint i = 0; i < steps; ++i) hash = (hash ^ hash >> 15) * 2654435761u;
    x[get_global_id(0)] += hash != 0;
  }
  kernel void hold(ulong flag) {
    if (get_local_id(0) == 0) while (*(volatile global int*)flag == 0) {}
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  kernel void leave_early(uint stay, global int* x) {
    local int sum;
    if (get_local_id(0) >= stay) return;
    sum = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&sum);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) x[get_group_id(0)] += sum;
  })";

/// Counts the times that the compiler runs and that a resident kernel is loaded, while it lives.
class Compilations {
 public:
  Compilations() {
    set_log_level(LogLevel::kDebug);
    set_log_sink([this](LogLevel, std::string_view message) {
      if (message.starts_with("compiling") || message.starts_with("loaded a resident")) ++count_;
    });
  }
  ~Compilations() {
    set_log_sink(nullptr);
    set_log_level(LogLevel::kWarning);
  }

  int count() const { return count_; }

 private:
  std::atomic<int> count_ = 0;
};

class Resident : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("cuda");
    rt = std::make_unique<Runtime>(RuntimeOptions{.devices = GetParam()});
    program = rt->compile(kResidentSource);
    graph = rt->graph();
  }

  NodeBuilder task() const { return graph.task().on(gpu()); }
  void bump(const Buffer<int>& x) const {
    task().launch(program.kernel("bump"), {{x.size()}, {1}}, read_write(x));
  }

  Plan compile(ReplayMethod method = ReplayMethod::kAutomatic) const {
    return graph.compile({.check = true, .replay = {method, std::chrono::seconds(5)}});
  }
  static std::string method_of(const Plan& plan) { return plan.layout().pieces.at(0).method; }

  /// Occupies the device until `flag` is set.
  Task hold(const Allocation<int>& flag, const Grid& grid) const {
    *flag.data() = 0;
    return rt->task().on(gpu()).launch(program.kernel("hold"), grid,
                                       reinterpret_cast<std::uint64_t>(flag.data()));
  }

  DeviceContext& gpu() const { return *rt->devices().back(); }

  std::unique_ptr<Runtime> rt;
  Program program;
  Graph graph;
};

TEST_P(Resident, IsChosenForSmallPortableKernelsAndCanBeForced) {
  const auto x = rt->buffer<int>(5000);
  bump(x.slice(0, 3));
  bump(x.slice(0, 3));
  EXPECT_THAT(compile().describe(), HasSubstr(": a resident kernel of 3 lanes\n"));
  EXPECT_EQ(method_of(compile(ReplayMethod::kDriver)), "a CUDA Graph");

  bump(x);
  EXPECT_THAT(method_of(compile()), StartsWith("a CUDA Graph, as a task has over"));
  const Plan forced = compile(ReplayMethod::kResident);
  forced.run();
  EXPECT_THAT(rt->download(x.slice(0, 3)), Each(3));
  EXPECT_THAT(rt->download(x.slice(3, 4997)), Each(1));
  EXPECT_THAT(method_of(forced), StartsWith("a resident kernel"));

  task().capturable().native([](NativeContext&) { FAIL() << "it never runs"; });
  EXPECT_EQ(method_of(compile(ReplayMethod::kResident)), "a CUDA Graph, as a task is native");
}

TEST_P(Resident, TakesNewGridsWithNoCompilationUntilOneIsLarge) {
  const auto x = rt->buffer<int>(5000);
  const Param<std::size_t> groups = graph.param(std::size_t{1}, x.size());
  for (int i = 0; i < 3; ++i) {
    task().launch(program.kernel("bump"), {.groups = {groups}, .group_size = {1}}, read_write(x));
  }
  const Plan plans[] = {compile(), compile(ReplayMethod::kDriver)};
  const Compilations compilations;
  std::vector<int> expected(x.size());
  for (const std::size_t count : {1, 0, 10, 7, 5000, 0, 2}) {
    for (const Plan& plan : plans) plan.run(bind(groups, count));
    for (std::size_t i = 0; i < count; ++i) expected[i] += 6;
    EXPECT_TRUE(rt->download(x) == expected) << count;
    EXPECT_THAT(method_of(plans[0]), StartsWith(expected.back() == 0 ? "a resident" : "a CUDA"));
  }
  EXPECT_EQ(compilations.count(), 0);
}

TEST_P(Resident, IsNotCompiledWhereAGraphIsFaster) {
  const auto x = rt->buffer<int>(2000);
  const Compilations compilations;
  for (int i = 0; i < 100; ++i) bump(x.slice(0, 2));
  EXPECT_THAT(method_of(compile()), StartsWith("a CUDA Graph, as its tasks would wait longer"));
  for (std::size_t i = 0; i < x.size(); i += 2) bump(x.slice(i, 2));
  EXPECT_THAT(method_of(compile()), StartsWith("a CUDA Graph, as more groups can run at once"));
  EXPECT_EQ(compilations.count(), 0);
}

TEST_P(Resident, IsNotCompiledAgainByARunAfterItFailedToCompile) {
  const auto x = rt->buffer<int>(1);
  // Together they have more local memory than any multiprocessor.
  for (const char* step : {"1", "2", "3", "4", "5", "6", "7", "8"}) {
    const Program hoarder = rt->compile(R"(kernel void hoard(global int* x) {
                                             local volatile int words[8000];
                                             words[*x] = STEP;
                                             *x += words[*x];
                                           })",
                                        {.defines = {{"STEP", step}}});
    task().launch(hoarder.kernel("hoard"), {{1}, {1}}, read_write(x));
  }
  const Plan plan = graph.compile({.max_in_flight = 3});
  EXPECT_THAT(method_of(plan), StartsWith("a CUDA Graph, as a resident kernel did not compile"));
  const Compilations compilations;
  const auto gate = make_host_signal();
  for (int i = 0; i < 3; ++i) rt->task().after(gate->at(1)).run(plan);
  gate->signal(1);
  EXPECT_THAT(rt->download(x), Each(3 * 36));
  EXPECT_EQ(compilations.count(), 0);
}

TEST_P(Resident, TakesLongSegmentsBetweenLargeAndNativeTasks) {
  const auto x = rt->buffer<int>(5000), other = rt->buffer<int>(5000), flag = rt->buffer<int>(1);
  const Param<std::size_t> groups = graph.param(std::size_t{1}, x.size());
  for (int i = 0; i < 100; ++i) bump(x.slice(0, 1));
  bump(x);
  for (int i = 0; i < 5; ++i) bump(x.slice(0, 1));
  task().capturable().native([](NativeContext&, auto) {}, read_write(x));
  task().launch(program.kernel("bump"), {.groups = {groups}, .group_size = {1}}, read_write(x));
  for (int i = 0; i < 98; ++i) bump(x.slice(0, 1));
  task().launch(program.kernel("count_to"), {{1}, {1}}, 3 * 206, read_write(x), write(flag));
  const Plan plan = compile();
  EXPECT_THAT(method_of(plan), StartsWith("resident kernels for 200 of its 207 tasks and CUDA"));

  const Compilations compilations;
  plan.repeat_until(flag, 100).run();
  plan.run(bind(x, other), bind(groups, 3));
  plan.run(bind(x, other), bind(groups, 5000));
  plan.repeat(2).run();
  EXPECT_THAT(rt->download(x.slice(0, 2)), ElementsAre(5 * 206, 5));
  EXPECT_THAT(rt->download(other.slice(0, 4)), ElementsAre(2 * 206, 4, 4, 3));
  EXPECT_THAT(method_of(plan), StartsWith("resident kernels for 100 of its 207 tasks and CUDA"));
  EXPECT_EQ(compilations.count(), 0);
}

TEST_P(Resident, SendsLargeTablesWithoutWaitingForTheDevice) {
  const auto flag = gpu().alloc_host<int>(1);
  for (const auto [tasks, segments] : {std::pair{96'000, 1}, {19'200, 32}}) {
    const Buffer<int> sides[] = {rt->buffer<int>(1), rt->buffer<int>(1)};
    for (const Buffer<int>& side : sides) rt->task().on(gpu()).fill(side, 0);
    graph = rt->graph();
    for (int i = 1; i <= tasks; ++i) {
      bump(sides[0]);
      if (i % (tasks / segments) != 0 || i == tasks) continue;
      task()
          .uses(read_write(sides[0]))
          .launch(program.kernel("dawdle"), {{1000}, {1}}, 0U,
                  read_write(graph.scratch<int>(1000)));
    }
    const Plan plan = graph.compile();
    EXPECT_THAT(method_of(plan), HasSubstr("resident kernel"));
    rt->wait_all();
    const Task held = hold(flag, {{1}, {1}});
    auto submitting = std::async(std::launch::async, [&] {
      for (int i = 0; i < 10; ++i) rt->task().after(held).run(plan, bind(sides[0], sides[i % 2]));
    });
    EXPECT_EQ(submitting.wait_for(std::chrono::seconds(5)), std::future_status::ready) << segments;
    std::atomic_ref(*flag.data()).store(1);
    submitting.get();
    for (const Buffer<int>& side : sides) EXPECT_THAT(rt->download(side), Each(5 * tasks));
  }
}

TEST_P(Resident, StartsNoLaneUntilAllHaveRoom) {
  const std::size_t units = gpu().properties().compute_units;
  const auto x = rt->buffer<int>(units * 1024);
  for (int i = 0; i < 2; ++i)
    task().launch(program.kernel("bump"), {{units}, {1024}}, read_write(x));
  const Plan plan = graph.compile({.replay = {.wait_limit = std::chrono::milliseconds(50)}});
  EXPECT_THAT(method_of(plan), StartsWith("a resident kernel"));
  const auto flag = gpu().alloc_host<int>(1);
  plan.run().wait();
  hold(flag, {{2 * units - 4}, {1024}});
  plan.run().wait(std::chrono::milliseconds(300));
  std::atomic_ref(*flag.data()).store(1);
  EXPECT_TRUE(rt->download(x) == std::vector(x.size(), 4));
  rt->wait_all();
}

TEST_P(Resident, NeverReadsWhatAnEarlierTaskLeftInACache) {
  const Buffer<int> sides[] = {rt->buffer<int>(10 * 64), rt->buffer<int>(10 * 64)};
  for (int i = 0; i < 10; ++i) {
    task().launch(program.kernel("follow"), {{10}, {64}}, read(sides[i % 2]),
                  write(sides[1 - i % 2]));
  }
  compile().repeat(2500).run();
  EXPECT_THAT(rt->download(sides[0]), Each(25'000));
}

TEST_P(Resident, PassesBarriersThatSomeWorkItemsHaveLeftBefore) {
  const auto x = rt->buffer<int>(2);
  for (const auto [size, stay] : {std::pair{1U, 1U}, {5, 3}, {33, 33}, {100, 40}, {1024, 999}}) {
    task().launch(program.kernel("leave_early"), {{2}, {size}}, stay, read_write(x));
  }
  const Plan plan = compile(ReplayMethod::kResident);
  plan.run();
  EXPECT_THAT(rt->download(x), Each(1076));
  EXPECT_THAT(method_of(plan), StartsWith("a resident kernel"));
}

TEST_P(Resident, StopsAllLanesInTheSameRoundWithoutTheHost) {
  const auto counter = rt->buffer<int>(1), flag = rt->buffer<int>(1), x = rt->buffer<int>(12);
  const Param<int> goal = graph.param(2500);
  task().launch(program.kernel("count_to"), {{1}, {1}}, goal, read_write(counter), write(flag));
  task().launch(program.kernel("dawdle"), {{12}, {1}}, 100U, read_write(x));
  const Plan plan = compile();
  const std::uint64_t before = gpu().current_timeline();
  plan.repeat_until(flag, 10'000).run();
  EXPECT_THAT(rt->download(x), Each(2500));
  EXPECT_LT(gpu().current_timeline() - before, 25);

  plan.run();
  plan.repeat_until(flag, 1030).run();
  plan.repeat_until(flag, 10'000).run(bind(goal, 3532));
  EXPECT_THAT(rt->download(x), Each(3532));

  const Task endless = plan.repeat(~std::size_t{0}).run();
  gpu().wait_for(gpu().current_timeline() + 3);
  endless.cancel();
  EXPECT_ERROR(kCancelled, endless.wait());
}

TEST_P(Resident, PlansThatEachFillTheDeviceShareIt) {
  std::vector<Buffer<int>> buffers;
  std::vector<Plan> plans;
  for (int i = 0; i < 4; ++i) {
    graph = rt->graph();
    const Buffer<int> x = buffers.emplace_back(rt->buffer<int>(600 * 1024));
    for (int j = 0; j < 2; ++j)
      task().launch(program.kernel("bump"), {{600}, {1024}}, read_write(x));
    plans.push_back(compile(ReplayMethod::kResident).repeat(20));
  }
  for (int round = 0; round < 20; ++round) plans[round % 4].run();
  for (const Buffer<int>& x : buffers) EXPECT_TRUE(rt->download(x) == std::vector(x.size(), 200));
  EXPECT_THAT(method_of(plans[0]), StartsWith("a resident kernel"));
}

INSTANTIATE_TEST_SUITE_P(, Resident, testing::Values("cuda:0", "cuda:0/4"), test::name_of_devices);

[[noreturn]] void outlast_the_wait_limit() {
  Runtime rt({.devices = "cuda:0"});
  const Program program = rt.compile(kResidentSource);
  const auto x = rt.buffer<int>(2);
  const Graph graph = rt.graph();
  graph.task().launch(program.kernel("dawdle"), {{1}, {1}}, 20'000'000U, read_write(x));
  graph.task().launch(program.kernel("bump"), {{2}, {1}}, read_write(x));
  try {
    graph.compile({.replay = {.wait_limit = std::chrono::milliseconds(5)}}).run().wait();
  } catch (const Error& error) {
    std::fprintf(stderr, "thrown: %s\n", error.what());
  }
  std::_Exit(0);
}

TEST(WaitLimit, EndsAWaitOnCudaWithAnError) {
  SKIP_WITHOUT("cuda");
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(outlast_the_wait_limit(), testing::ExitedWithCode(0), "thrown: .*wait_limit");
}

TEST(WaitLimit, MustBePositive) {
  Runtime rt({.devices = "cpu"});
  EXPECT_ERROR(kInvalidArgument, rt.graph().compile({.replay = {.wait_limit = {}}}), "wait_limit");
}

}  // namespace
}  // namespace tideline
