// How the GPUs reach the host's copies of buffers.

#include <cstdint>
#include <span>
#include <vector>

#include <tideline/tideline.h>

#include "tests/devices/level_zero/support.h"
#include "tests/support/devices.h"

namespace tideline::test {
namespace {

using testing::Each;

class LevelZeroHostMemory : public testing::Test {
 protected:
  static constexpr std::size_t kCount = 1000;

  /// Adds 1 to each element on the host, and 10 on `gpu`, three times over: eagerly and in a plan.
  static void take_turns(Runtime& rt, DeviceContext& gpu, const Buffer<int>& x) {
    const Kernel add = rt.load(level_zero_kernels()).kernel("add");
    DeviceContext& cpu = rt.device("cpu");
    const auto submit = [&](auto& target) {
      target.task().on(cpu).call(
          [](std::span<int> values) {
            for (int& value : values) ++value;
          },
          read_write(x));
      for (const std::size_t first : {std::size_t{0}, kCount / 2}) {
        target.task().on(gpu).launch(add, Range{kCount / 2}, read_write(x.slice(first, kCount / 2)),
                                     10);
      }
    };
    submit(rt);
    const Graph graph = rt.graph();
    submit(graph);
    graph.compile().repeat(2).run();
    EXPECT_THAT(rt.download(x), Each(33));
  }
};

TEST_F(LevelZeroHostMemory, AnIntegratedGpuComputesInIt) {
  Runtime rt({.devices = "cpu,ze:0-1"});
  DeviceContext& gpu = rt.device("ze:1");
  const auto x = rt.buffer<int>(kCount);
  take_turns(rt, gpu, x);
  const DeviceStatistics statistics = gpu.statistics();
  EXPECT_EQ(statistics.transfer_bytes == 0, gpu.properties().integrated);
  EXPECT_EQ(statistics.memory.device.live == 0, gpu.properties().integrated);
}

TEST_F(LevelZeroHostMemory, WrappedMemoryIsCopied) {
  Runtime rt({.devices = "cpu,ze:1"});
  std::vector<int> memory(kCount);
  take_turns(rt, rt.device("ze:1"), rt.wrap(memory));
  EXPECT_GT(rt.device("ze:1").statistics().transfer_bytes, 0);
}

TEST_F(LevelZeroHostMemory, AGpuWithAMemoryLimitKeepsItsOwnCopies) {
  Runtime rt({.devices = "cpu,ze:1", .memory_limit = 1 << 20});
  take_turns(rt, rt.device("ze:1"), rt.buffer<int>(kCount));
  EXPECT_GT(rt.device("ze:1").statistics().transfer_bytes, 0);
}

/// The first driver is asked about each pointer that Tideline does not know as one of its blocks.
TEST_F(LevelZeroHostMemory, AnotherDriversMemoryIsMapped) {
  if (profile() != "two_drivers") GTEST_SKIP() << "it needs a second driver";
  for (const bool is_refused : {false, true}) {
    Runtime rt({.devices = "cpu,ze:0-1"});
    if (is_refused) control().fail({.function = "zeMemAllocHost", .times = UINT64_MAX});
    const auto x = rt.buffer(std::vector<int>(kCount));
    EXPECT_EQ(control().stop_failing() != 0, is_refused);
    const auto calls = calls_during([&] { take_turns(rt, rt.device("ze:0"), x); });
    EXPECT_EQ(calls.contains("zeMemGetAllocProperties"), is_refused);
  }
}

TEST_F(LevelZeroHostMemory, BothVendorsReachItWithoutWaiting) {
  SKIP_WITHOUT("cuda:0");
  Runtime rt({.devices = "ze:0,cuda:0"});
  const auto x = rt.buffer(std::vector<int>(kCount, 7));
  const auto y = rt.buffer<int>(kCount), z = rt.buffer<int>(kCount);
  const auto calls = calls_during([&] {
    {
      const Pause pause;  // A submission that waited for the first GPU would never return.
      rt.task().on(rt.device("ze:0")).copy(x, y);
      rt.task().on(rt.device("cuda:0")).copy(y, z);
      rt.task().on(rt.device("ze:0")).copy(z, x);
    }
    rt.write_back(x).wait();
  });
  EXPECT_EQ(calls.contains("zeMemGetAllocProperties"),
            profile() == "old" || profile() == "integrated");
  EXPECT_THAT(rt.download(z), Each(7));
  EXPECT_THAT(rt.download(x), Each(7));
}

}  // namespace
}  // namespace tideline::test
