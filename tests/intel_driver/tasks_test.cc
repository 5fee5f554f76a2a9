// Each kind of task reaches the GPUs with no error from the driver. The mock runs no kernels, so
// these count launches, and a flag keeps the value that the host gave it.

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "tests/intel_driver/support.h"

namespace tideline::test {
namespace {

class IntelTasks : public IntelGpus {
 protected:
  /// How many kernels the mock meets for `action`, the driver's own included.
  template <class Action>
  std::uint64_t kernels_of(Action action) {
    finish();
    const std::uint64_t before = control().statistics().kernels;
    action();
    finish();
    return control().statistics().kernels - before;
  }

  /// A buffer whose value is on the host, and stays there while the GPUs read it.
  Buffer<int> flag(int value) { return rt.buffer(std::vector{value}); }

  const Buffer<int> x = rt.buffer<int>(64);
};

TEST_F(IntelTasks, ABurstOfLaunches) {
  constexpr int kLaunches = 2000;
  EXPECT_GE(kernels_of([&] {
              for (int index = 0; index < kLaunches; ++index)
                rt.task().on(gpu).launch(add, kOneGroup, read_write(x), index);
            }),
            kLaunches);
}

TEST_F(IntelTasks, APieceOverAllGpus) {
  const Relay chain = relay(x);
  const std::size_t gpus = rt.devices().size();
  const bool can_join = !gpu.properties().integrated && gpu.can_access(*rt.devices().back());
  if (gpus == 1 || can_join) {
    for (const PlanLayout::Piece& piece : chain.plan.layout().pieces) EXPECT_EQ(piece.leader, 0);
  }
  EXPECT_GE(kernels_of([&] {
              for (int run = 0; run < 10; ++run) chain.plan.run(bind(chain.amount, run));
            }),
            10 * kRelaySteps);
}

TEST_F(IntelTasks, SplitLaunchesWithHalosAndReductions) {
  constexpr std::size_t kSide = 256;
  const Program program = rt.compile(R"(
    kernel void smooth(global const float* in, global float* out) {
      const int x = get_global_id(0), y = get_global_id(1);
      const int width = get_global_size(0), last = get_global_size(1) - 1;
      out[y * width + x] = (in[max(y - 1, 0) * width + x] + in[min(y + 1, last) * width + x]) * 0.5;
    }
    kernel void sum(global const float* x, global atomic_float* total) {
      const float own = work_group_reduce_add(x[get_global_id(0)]);
      if (get_local_id(0) == 0) atomic_fetch_add(total, own);
    })");
  const auto u = rt.buffer<float>(kSide * kSide), v = rt.buffer<float>(kSide * kSide);
  const auto total = rt.buffer<float>(1);
  const auto submit = [&](auto& target) {
    for (const auto& [from, to] : {std::pair(u, v), std::pair(v, u)}) {
      target.task()
          .split(rt.devices())
          .launch(program.kernel("smooth"), Range{kSide, kSide}, read(from, halo(1)),
                  write(to, part));
    }
    target.task()
        .split(rt.devices())
        .launch(program.kernel("sum"), Range{kSide * kSide}, read(u, part), reduce(total));
  };
  const std::size_t chunks = 3 * rt.devices().size();
  EXPECT_GE(kernels_of([&] { submit(rt); }), chunks);
  const Graph graph = rt.graph();
  submit(graph);
  EXPECT_GE(kernels_of([&] { graph.compile().repeat(3).run(); }), 3 * chunks);
}

TEST_F(IntelTasks, Conditions) {
  constexpr int kLaunches = 50;
  rt.task().on(gpu).launch(add, kOneGroup, read_write(x), 0);
  for (const int value : {0, 1}) {
    const Buffer<int> condition = flag(value);
    const auto submit = [&](auto& target) {
      for (int index = 0; index < kLaunches; ++index)
        target.task().on(gpu).when(condition).launch(add, kOneGroup, read_write(x), index);
    };
    EXPECT_EQ(kernels_of([&] { submit(rt); }) >= kLaunches, value == 1);
    const Graph graph = rt.graph();
    submit(graph);
    EXPECT_EQ(kernels_of([&] { graph.compile().run(); }) >= kLaunches, value == 1);
  }
}

TEST_F(IntelTasks, Loops) {
  const Relay chain = relay(x);
  EXPECT_GE(kernels_of([&] { chain.plan.repeat(20).run(); }), 20 * kRelaySteps);
  // The flag's value is not known where the mock leaves out the copies.
  const Buffer<int> done = rt.buffer<int>(64);
  EXPECT_GE(kernels_of([&] { relay(done).plan.repeat_until(done, 20).run(); }), kRelaySteps);
  const Graph graph = rt.graph();
  graph.task().on(gpu).repeat_until(done, 20).launch(add, kOneGroup, read_write(done), 1);
  graph.task().on(*rt.devices().back()).launch(add, kOneGroup, read_write(done), 1);
  EXPECT_GE(kernels_of([&] { graph.compile().run(); }), 2);
}

// The CPU writes the flags and the count, so the number of launches is known.
TEST(IntelBlocks, NestWithSplitReductionsCountsRoundsAndSnapshots) {
  constexpr std::size_t kItems = 1024;
  constexpr int kInnerRounds = 4, kOuterRounds = 3;
  Runtime rt({.devices = "cpu,ze"});
  const std::vector<DeviceContext*> gpus(rt.devices().begin() + 1, rt.devices().end());
  const Program program = rt.compile(R"(
    kernel void sum(global const int* x, global int* total) {
      atomic_add(total, x[get_global_id(0)]);
    }
    kernel void mark(global const int* from, global int* x, uint round) {
      x[get_global_id(0)] = *from + round;
    })");
  const auto x = rt.buffer<int>(kItems), total = rt.buffer<int>(1), steps = rt.buffer<int>(1);
  const auto is_odd = rt.buffer<int>(1), ends_inner = rt.buffer<int>(1);
  const auto ends_outer = rt.buffer<int>(1);
  const auto count = rt.buffer(std::vector<std::uint32_t>{100});

  const Graph inner = rt.graph(), middle = rt.graph(), outer = rt.graph();
  inner.task().call(
      [](std::span<int> step, std::span<int> odd, std::span<int> first, std::span<int> second) {
        odd[0] = ++step[0] % 2;
        first[0] = step[0] % kInnerRounds == 0 ? 1 : 0;
        second[0] = step[0] == kInnerRounds * kOuterRounds ? 1 : 0;
      },
      read_write(steps), write(is_odd), write(ends_inner), write(ends_outer));
  inner.task().split(gpus).when(is_odd).launch(program.kernel("sum"), Range{kItems}, read(x, part),
                                               reduce(total));
  inner.task()
      .on(*gpus.back())
      .unless(is_odd)
      .launch(program.kernel("mark"), Range::from(count, kItems), read(total, snapshot), write(x),
              inner.round());
  middle.task().repeat_until(ends_inner, 100).run(inner);
  outer.task().repeat_until(ends_outer, 100).run(middle);

  const std::uint64_t before = control().statistics().kernels;
  outer.compile().run().wait();
  constexpr int kSteps = kInnerRounds * kOuterRounds;
  EXPECT_EQ(rt.download(steps)[0], kSteps);
  EXPECT_GE(control().statistics().kernels - before, kSteps / 2 * (gpus.size() + 1));
}

}  // namespace
}  // namespace tideline::test
