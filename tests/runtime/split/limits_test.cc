// Split launches on devices that are unequal, or short of room.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <vector>

#include "tests/runtime/split/fixture.h"

namespace tideline::test {
namespace {

using namespace std::chrono_literals;

TEST(Split, KeepsTheGroupsOfARangeWhoseWidthIsBound) {
  Machine machine({.devices = "sim:0-2"});
  Runtime& rt = machine.rt;
  const Kernel kernel = machine.compile(R"(
    kernel void f(global int* x) {
      x[get_global_id(1) * 64 + get_global_id(0)] += 1 + get_local_id(1) + 1000 * get_group_id(1);
    })");
  const auto whole = rt.buffer<int>(6400), chunked = rt.buffer<int>(6400);
  Graph graph = rt.graph();
  const auto width = graph.param(64, 64);
  graph.task().launch(kernel, Range{width, 100}, whole);
  graph.task().split(rt.devices()).launch(kernel, Range{width, 100}, read_write(chunked, part));
  graph.compile().run(bind(width, 20));
  EXPECT_EQ(rt.download(chunked), rt.download(whole));
}

TEST(Split, LeavesOutADeviceThatCannotHoldWhatEachChunkReads) {
  Machine machine({.devices = "cpu,sim:0", .memory_limit = 64 << 10});
  Runtime& rt = machine.rt;
  const Kernel look_up = machine.compile(R"(
    kernel void f(global const int* table, global int* x) {
      x[get_global_id(0)] = table[7 * get_global_id(0)];
    })");
  const auto table = rt.buffer(std::vector(70'000, 3)), x = rt.buffer<int>(10'000);
  rt.task().split().launch(look_up, Range{x.size()}, read(table), write(x, part));
  EXPECT_THAT(rt.download(x), Each(3));
  EXPECT_ERROR(kOutOfMemory,
               machine.split().launch(look_up, Range{x.size()}, read(table), write(x, part)));
}

TEST(Split, CutsChunksToFitBesidePins) {
  Machine machine({.devices = "sim:0", .memory_limit = 1 << 20});
  Runtime& rt = machine.rt;
  const auto weights = rt.buffer<int>(220'000), x = rt.buffer<int>(250'000);
  const auto increment = [&] {
    rt.task().split().launch(machine.increment, Range{x.size()}, read_write(x, part));
  };
  increment();
  rt.pin(weights, rt.device("sim:0"));
  increment();
  EXPECT_THAT(rt.download(x), Each(2));
}

TEST(Split, SpreadsALongLaunchOverBuffersThatShortOnesLeftWithOneDevice) {
  constexpr std::size_t kItems = 256;
  std::atomic<int> effort{0};
  std::atomic<std::size_t> last_chunk{0};
  const auto duration = [&](const SimCommand& command) {
    if (!command.kernel.empty()) last_chunk = command.work_items;
    return command.work_items * effort * 1us;
  };
  Machine machine({.devices = "sim:0-3", .sim = {.duration = duration}});
  const Kernel add =
      machine.compile("kernel void f(global int* x, int n) { x[get_global_id(0)] += n; }");
  const auto x = machine.rt.buffer<int>(kItems);
  const auto launch = [&] {
    machine.rt.task().split().launch(add, Range{kItems}, read_write(x, part), effort.load()).wait();
  };
  for (int round = 0; round < 30; ++round) launch();
  effort = 80;
  for (int round = 0; round < 20; ++round) launch();
  EXPECT_LT(last_chunk, kItems);
}

TEST(Split, FollowsTheSpeedsOfDevicesThatOnlyGetSmallShares) {
  constexpr std::size_t kItems = 1 << 14, kDevices = 8;
  std::atomic<std::size_t> items_of_slow{0};
  const auto duration = [&](const SimCommand& command) {
    const bool is_slow = command.device == "sim:0";
    if (is_slow && !command.kernel.empty()) items_of_slow = command.work_items;
    return command.work_items * (is_slow ? 100us : 1us);
  };
  Machine machine({.devices = "sim:0-7", .sim = {.duration = duration}});
  const auto x = machine.rt.buffer<int>(kItems);
  for (int launch = 0; launch < 10; ++launch)
    machine.split().launch(machine.increment, Range{kItems}, read_write(x, part)).wait();
  EXPECT_LT(items_of_slow, kItems / kDevices / 2);
  EXPECT_THAT(machine.rt.download(x), Each(10));
}

TEST(Reduce, FoldsATileWhoseRowsAreTooWideToFoldWhole) {
  constexpr std::size_t kColumns = 7001, kPitch = 7005;
  Machine machine({.devices = "sim:0-2", .memory_limit = 64 << 10});
  const Kernel kernel = machine.compile(R"(
    kernel void f(global int* x, ulong stride) {
      const int i = get_global_id(0);
      atomic_add(&x[i % 2 * stride + i / 2], i);
    })");
  const auto x = machine.rt.buffer(std::vector(2 * kPitch, 1));
  machine.split().launch(kernel, Range{2 * kColumns}, reduce(x.tile(3, 2, kColumns, kPitch)));
  std::vector expected(2 * kPitch, 1);
  for (std::size_t i = 0; i < 2 * kColumns; ++i)
    expected[3 + i % 2 * kPitch + i / 2] += static_cast<int>(i);
  EXPECT_EQ(machine.rt.download(x), expected);
}

TEST(Reduce, NamesThePartialResultsOfANamedBuffer) {
  Machine machine({.devices = "sim:0-1"});
  Runtime& rt = machine.rt;
  const auto in = rt.buffer<int>(512), total = rt.buffer<int>(1).named("total");
  rt.start_trace();
  machine.split().launch(machine.sum, Range{512}, read(in, part), reduce(total));
  rt.wait_all();
  EXPECT_THAT(rt.stop_trace().spans,
              testing::Contains(testing::Field(&Trace::Span::buffer, "partial result of total")));
}

}  // namespace
}  // namespace tideline::test
