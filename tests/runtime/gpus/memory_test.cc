// How long memory lives, how much of it there is, and the way that data takes.

#include <random>
#include <string>

#include "tests/runtime/gpus/fixture.h"
#include "tests/support/errors.h"

namespace tideline::test {
namespace {

using testing::Each;

TEST_P(Gpu, ADroppedBufferIsNotReusedWhileAnotherQueueIsToReadIt) {
  Runtime rt({.devices = GetParam()});
  const auto seen = rt.buffer<int>(1000);
  auto dropped = rt.buffer<int>(1000);
  rt.task().fill(dropped, 1);
  rt.task().copy(dropped, seen).wait();
  rt.task().fill(dropped, 2).wait();
  Spinner spinner(rt, *rt.devices()[0]);
  spinner.hold(seen);
  const Task reader = rt.task().copy(dropped, seen);
  dropped = {};
  rt.task().fill(rt.buffer<int>(1000), 3).wait();
  EXPECT_FALSE(reader.done());
  spinner.release();
  EXPECT_THAT(rt.download(seen), Each(2));
}

TEST_P(GpuPair, ADroppedDestinationOutlivesItsCopyAndATrim) {
  Runtime rt({.devices = GetParam()});
  DeviceContext& peer = *rt.devices()[1];
  if (!peer.can_access(*rt.devices()[0])) GTEST_SKIP() << "the two have no peer access";
  const auto source = rt.buffer<int>(kMiB);
  const std::size_t bytes = source.size() * sizeof(int);
  Spinner spinner(rt, *rt.devices()[0]);
  spinner.hold(source);
  const Task copy = rt.task().on(peer).copy(source, rt.buffer<int>(source.size()));
  peer.trim();
  EXPECT_FALSE(copy.done());
  EXPECT_EQ(peer.statistics().memory.device.live, 2 * bytes) << "the source's copy, and its own";
  spinner.release();
  rt.wait_all();
  EXPECT_EQ(peer.statistics().memory.device.live, bytes);
}

TEST_P(Gpu, NearlyTheLimitIsThereAfterChurnOnTwoQueues) {
  constexpr std::size_t kLimit = 16 * kMiB;
  DeviceContext gpu(GetParam(), {.memory_limit = kLimit});
  Queue queues[] = {gpu.create_queue(), gpu.create_queue()};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Queue& queue = queues[round % 2];
    const auto block = queue.alloc_device<char>(std::size_t{100} << random() % 15);
    queue.fill(block.data(), block.size(), 'x');
  }
  gpu.synchronize();
  EXPECT_TRUE(gpu.alloc_device(kLimit - 4096));
  EXPECT_LE(gpu.statistics().memory.device.peak, kLimit);
}

TEST_P(Gpu, ATaskAboveTheLimitIsRefusedWithBothSizesWhileItsInputIsPending) {
  Runtime rt({.devices = GetParam(), .memory_limit = 4 * kMiB});
  const auto x = rt.buffer<char>(3 * kMiB);
  const auto gate = make_host_signal();
  rt.task().after(gate->at(1)).fill(x, 'x');
  EXPECT_ERROR(kOutOfMemory, rt.task("big").copy(x, rt.buffer<char>(x.size())), "\"big\"",
               std::to_string(6 * kMiB), std::to_string(4 * kMiB));
  gate->signal(1);
  EXPECT_THAT(rt.download(x.slice(0, 8)), Each('x'));
}

class TwoVendors : public OnDevices {};

TEST_P(TwoVendors, ACopyGoesThroughTheHostEachWay) {
  Runtime rt({.devices = GetParam()});
  for (const int from : {0, 1}) {
    DeviceContext& source = *rt.devices()[from];
    DeviceContext& target = *rt.devices()[1 - from];
    const std::uint64_t sent = source.statistics().transfer_bytes;
    const std::uint64_t received = target.statistics().transfer_bytes;
    const auto x = rt.buffer<int>(1000);
    const auto y = rt.buffer<int>(1000);
    rt.task().on(source).fill(x, 3 + from);
    ASSERT_TRUE(rt.task().on(target).copy(x, y).wait(kPatience));
    const auto bytes_for = [&](const DeviceContext& device) {
      return device.properties().integrated ? 0 : x.size() * sizeof(int);
    };
    EXPECT_EQ(source.statistics().transfer_bytes - sent, bytes_for(source));
    EXPECT_EQ(target.statistics().transfer_bytes - received, bytes_for(target));
    for (const DeviceContext* device : rt.devices())
      EXPECT_TRUE(device->wait_for(device->current_timeline(), kPatience)) << *device;
    EXPECT_THAT(rt.download(y), Each(3 + from));
  }
}

INSTANTIATE_TEST_SUITE_P(, TwoVendors, testing::Values("sim:0,ze:0", "sim:0,cuda:0", "ze:0,cuda:0"),
                         name_of_devices);

}  // namespace
}  // namespace tideline::test
