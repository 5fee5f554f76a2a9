// Plans whose tasks are on several devices. Where the devices allow it, those make one piece.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kJointSource = R"(
  kernel void smooth(global const uint* in, ulong in_stride, global uint* out, ulong out_stride,
                     uint add) {
    in += get_global_id(1) * in_stride + get_global_id(0);
    out[get_global_id(1) * out_stride + get_global_id(0)] = in[0] + 3 * in[1] + 5 * in[2] + add;
  }
  kernel void count(global const int* in, global int* out, global int* flag) {
    *flag = (*out = *in + 1) >= 10;
  })";

/// Each device has some columns of a matrix, and needs one more column from each neighbour.
class Joint : public testing::TestWithParam<const char*> {
 protected:
  static constexpr std::size_t kColumns = 64;

  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    open({});
  }

  void open(RuntimeOptions options) {
    options.devices = GetParam();
    rt = std::make_unique<Runtime>(options);
    program = rt->compile(kJointSource);
    parts = rt->devices().size();
    pitch = parts * kColumns + 2;
  }

  DeviceContext& device(std::size_t part) { return *rt->devices()[part]; }
  /// Devices with no peer access have a piece for each device and step.
  bool has_joint_pieces() { return device(0).can_access(device(1)); }

  std::vector<std::uint32_t> numbers(std::size_t rows) const {
    std::vector<std::uint32_t> values(rows * pitch);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = (i + 1) % pitch > 1 ? static_cast<std::uint32_t>(i) : 0;
    return values;
  }

  template <class Target, class Add>
  void step(Target& target, const Buffer<std::uint32_t>& in, const Buffer<std::uint32_t>& out,
            const Add& add) {
    const std::size_t rows = in.size() / pitch;
    for (std::size_t part = 0; part < parts; ++part) {
      const auto wide = in.tile(part * kColumns, rows, kColumns + 2, pitch);
      const auto narrow = out.tile(part * kColumns + 1, rows, kColumns, pitch);
      target.task()
          .on(device(part))
          .launch(program.kernel("smooth"), Range{kColumns, rows}, read(wide),
                  write(narrow, discard), add);
    }
  }

  std::vector<std::uint32_t> after_steps(std::vector<std::uint32_t> values, int steps,
                                         std::uint32_t add) const {
    for (int step = 0; step < steps; ++step) {
      std::vector<std::uint32_t> next(values.size());
      for (std::size_t i = 0; i < values.size(); ++i) {
        if ((i + 1) % pitch > 1) next[i] = values[i - 1] + 3 * values[i] + 5 * values[i + 1] + add;
      }
      values = std::move(next);
    }
    return values;
  }

  /// The sum over the devices of `count(statistics)`.
  template <class Count>
  std::uint64_t total(Count count) {
    rt->wait_all();
    std::uint64_t sum = 0;
    for (const DeviceContext* each : rt->devices()) sum += std::invoke(count, each->statistics());
    return sum;
  }

  std::unique_ptr<Runtime> rt;
  Program program;
  std::size_t parts = 0;
  std::size_t pitch = 0;
};

TEST_P(Joint, OnlyHalosMoveFromRunToRun) {
  for (const std::size_t rows : {1, 7}) {
    const auto a = rt->buffer(numbers(rows)), b = rt->buffer<std::uint32_t>(rows * pitch);
    const Graph graph = rt->graph();
    step(graph, a, b, 0U);
    step(graph, b, a, 0U);
    const Plan plan = graph.compile({.check = true});
    plan.run().wait();

    const std::uint64_t bytes = total(&DeviceStatistics::transfer_bytes);
    const std::uint64_t launches = device(parts - 1).statistics().launches;
    const std::uint64_t value = device(parts - 1).current_timeline();
    plan.run();
    plan.repeat(3).run();
    // Devices with no peer access send each halo by way of the host, which counts twice.
    // Integrated GPUs find it there already.
    const std::uint64_t halos =
        device(0).properties().integrated ? 0 : (parts - 1) * rows * 2 * 8 * 4;
    EXPECT_THAT(total(&DeviceStatistics::transfer_bytes) - bytes,
                testing::AnyOf(halos, has_joint_pieces() ? halos : 2 * halos));
    EXPECT_EQ(device(parts - 1).statistics().launches - launches, 8);
    EXPECT_EQ(device(parts - 1).signal().value(), device(parts - 1).current_timeline());
    EXPECT_EQ(rt->download(a), after_steps(numbers(rows), 10, 0));
    if (!has_joint_pieces()) continue;
    EXPECT_THAT(plan.layout().pieces, Each(testing::Field(&PlanLayout::Piece::leader, 0)));
    EXPECT_GE(device(parts - 1).current_timeline() - value, 4);
  }
}

TEST_P(Joint, ARunTakesOtherBuffersAndValues) {
  const auto a = rt->buffer(numbers(3)), other = rt->buffer(numbers(3));
  const Graph graph = rt->graph();
  const auto add = graph.param(1U);
  const auto first = graph.scratch<std::uint32_t>(a.size());
  const auto second = graph.scratch<std::uint32_t>(a.size());
  const auto third = graph.scratch<std::uint32_t>(a.size());
  step(graph, a, first, add);
  step(graph, first, second, add);
  step(graph, second, third, add);
  step(graph, third, a, add);
  const Plan plan = graph.compile({.check = true});
  for (int round = 0; round < 2; ++round) {
    plan.run();
    plan.run(bind(a, other), bind(add, 9U));
  }
  EXPECT_EQ(rt->download(a), after_steps(numbers(3), 8, 1));
  EXPECT_EQ(rt->download(other), after_steps(numbers(3), 8, 9));
}

TEST_P(Joint, EagerTasksGoBetweenRuns) {
  const auto a = rt->buffer(numbers(2)), b = rt->buffer<std::uint32_t>(a.size());
  const Graph graph = rt->graph();
  step(graph, a, b, 0U);
  step(graph, b, a, 0U);
  const Plan plan = graph.compile();
  for (int round = 0; round < 5; ++round) {
    plan.run();
    step(*rt, a, b, 0U);
    rt->task().on(device(parts - 1)).copy(b, a);
  }
  EXPECT_EQ(rt->download(a), after_steps(numbers(2), 15, 0));
}

TEST_P(Joint, ALoopReadsItsFlagWhereThatWasWrittenLast) {
  const auto x = rt->buffer<int>(1), y = rt->buffer<int>(1), flag = rt->buffer<int>(1);
  const Graph graph = rt->graph();
  const Kernel count = program.kernel("count");
  graph.task().on(device(0)).launch(count, Range{1}, read(x), write(y), write(flag));
  graph.task().on(device(1)).launch(count, Range{1}, read(y), write(x), write(flag));
  graph.compile({.check = true}).repeat_until(flag, 100).run();
  EXPECT_THAT(rt->download(x), ElementsAre(10));
}

TEST_P(Joint, APieceMakesRoomOnEachDeviceAndStaysWhole) {
  constexpr std::size_t kLimit = 8 << 20;
  open({.memory_limit = kLimit});
  const std::size_t rows = kLimit / 8 / kColumns / 4;
  const auto a = rt->buffer(numbers(rows)), b = rt->buffer<std::uint32_t>(a.size());
  const Graph graph = rt->graph();
  step(graph, a, b, 0U);
  step(graph, b, a, 0U);
  const Plan plan = graph.compile();

  std::string log;
  set_log_level(LogLevel::kDebug);
  set_log_sink([&](LogLevel, std::string_view line) { log += line; });
  std::vector<Buffer<int>> others;
  for (int round = 0; round < 2; ++round) {
    for (std::size_t index = 0; index < 10 * parts; ++index)
      rt->task()
          .on(device(index % parts))
          .fill(others.emplace_back(rt->buffer<int>(kLimit / 32)), 7);
    rt->wait_all();
    plan.run().wait();
  }
  set_log_sink(nullptr);
  set_log_level(LogLevel::kWarning);
  EXPECT_THAT(log, Not(HasSubstr("cannot get its data")));
  EXPECT_EQ(rt->download(a), after_steps(numbers(rows), 4, 0));
  EXPECT_THAT(rt->download(others.front()), Each(7));
}

TEST_P(Joint, AFailedInputSkipsOnlyItsReaders) {
  const auto bad = rt->buffer<int>(1), x = rt->buffer(std::vector{4});
  const auto y = rt->buffer<int>(1), z = rt->buffer<int>(1), lost = rt->buffer<int>(1);
  const Graph graph = rt->graph();
  graph.task().on(device(0)).copy(x, y);
  graph.task().on(device(1)).copy(y, z);
  graph.task().on(device(1)).copy(bad, lost);
  const Plan plan = graph.compile();
  const auto gate = make_host_signal();
  const Task cancelled = rt->task().after(gate->at(1)).fill(bad, 1);
  const Task run = plan.run();
  cancelled.cancel();
  EXPECT_ERROR(kCancelled, run.wait());
  EXPECT_THAT(rt->download(z), ElementsAre(4));
  EXPECT_ERROR(kCancelled, rt->download(lost));
}

INSTANTIATE_TEST_SUITE_P(, Joint, testing::Values("sim:0-2", "ze:0-1", "cuda:0/4"),
                         test::name_of_devices);

TEST(WithNoPeerAccess, EachDeviceHasPiecesOfItsOwn) {
  Runtime rt({.devices = "sim:0-1", .sim = {.peer_access = false}});
  const auto x = rt.buffer(std::vector{4}), y = rt.buffer<int>(1), z = rt.buffer<int>(1);
  const Graph graph = rt.graph();
  graph.task().on(rt.device("sim:0")).copy(x, y);
  graph.task().on(rt.device("sim:1")).copy(y, z);
  const Plan plan = graph.compile({.check = true});
  EXPECT_EQ(plan.layout().pieces.back().leader, 1);
  plan.run();
  EXPECT_THAT(rt.download(z), ElementsAre(4));
}

}  // namespace
}  // namespace tideline
