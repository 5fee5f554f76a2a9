// Many views of one buffer, very large buffers, and the queues that move their bytes.

#include <atomic>
#include <vector>

#include <malloc.h>

#include <tideline/tideline.h>

#include "tests/runtime/memory_fixture.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using test::kKiB;
using test::kMiB;
using test::kPatience;
using test::Memory;
using testing::Each;

/// Reads that all wait behind a gate, of views that cut each other up.
class PendingReads : public testing::Test {
 protected:
  static constexpr std::size_t kReads = 2000;

  PendingReads() { rt.task().after(gate->at(1)).fill(x, 1); }

  void add(const Buffer<int>& view) {
    ++expected;
    rt.task().call([this](std::span<const int> in) { seen += in.back(); }, read(view));
  }

  /// A sanitizer's heap reads as empty, which leaves the check of the order.
  void expect_little_memory_and_the_right_order() {
    EXPECT_LT(mallinfo().uordblks, heap_before + kReads * 2 * kKiB);
    rt.task().fill(x.slice(kReads / 2, 1), 2);
    rt.task().fill(x, 3);
    gate->signal(1);
    rt.wait_all();
    EXPECT_EQ(seen, expected);
  }

  std::atomic<int> seen = 0;
  int expected = 0;
  Runtime rt{{.devices = "cpu"}};
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
  const Buffer<int> x = rt.buffer<int>(kReads);
  const std::size_t heap_before = mallinfo().uordblks;
};

TEST_F(PendingReads, OfTheWholeAndOfSlicesInTurn) {
  for (std::size_t i = 0; i < kReads; ++i) {
    add(x);
    add(x.slice(i, 1));
  }
  expect_little_memory_and_the_right_order();
}

TEST_F(PendingReads, OfSlicesAndThenOfTheWhole) {
  for (std::size_t i = 0; i < kReads; ++i) add(x.slice(i, 1));
  for (std::size_t i = 0; i < kReads; ++i) add(x);
  expect_little_memory_and_the_right_order();
}

TEST_F(PendingReads, OfEveryPrefix) {
  for (std::size_t i = 0; i < kReads; ++i) add(x.slice(0, i + 1));
  expect_little_memory_and_the_right_order();
}

TEST_F(PendingReads, HoldBackARunAndNotAWriteBesideThem) {
  const auto y = rt.buffer<int>(200);
  for (std::size_t i = 0; i < 100; ++i) {
    for (const auto& view : {y.slice(1, 100), y.slice(1 + i, 1)}) {
      rt.task()
          .after(gate->at(1))
          .call([this](std::span<const int> in) { seen += in[0]; }, read(view));
    }
  }
  EXPECT_TRUE(rt.task().fill(y.slice(101, 99), 1).wait(kPatience));
  Graph graph = rt.graph();
  graph.task().fill(y.slice(0, 50), 1);
  graph.task().fill(y.slice(50, 150), 1);
  const Task run = graph.compile().run();
  EXPECT_FALSE(run.wait(std::chrono::milliseconds(50)));  // Long enough for a fallback.
  gate->signal(1);
  rt.wait_all();
  EXPECT_EQ(seen, 0);
}

TEST(Views, EachColumnOfAWideMatrixFindsItsOwnMemory) {
  constexpr std::size_t kColumns = 10'000;
  Runtime rt({.devices = "sim:0"});
  const auto x = rt.buffer<int>(32 * kColumns, uninitialized);
  for (int round = 0; round < 2; ++round) {
    for (std::size_t column = 0; column < kColumns; ++column)
      rt.prefetch(x.tile(column, 32, 1, kColumns), *rt.devices()[0]);
  }
  rt.wait_all();
  EXPECT_EQ(rt.devices()[0]->statistics().memory.allocations, kColumns);
}

TEST_F(Memory, DisjointTilesOfTwoStridesTakeOnlyTheirOwnBytes) {
  const auto x = rt.buffer<char>(4 * kMiB);
  const auto from = x.tile(0, 16, 8, 128 * kKiB);
  const auto to = x.tile(64, 16, 8, 256 * kKiB);
  rt.task().on(sim).fill(from, 'a');
  rt.task().on(sim).copy(from, to).wait();
  EXPECT_THAT(rt.download(to), Each('a'));
}

TEST_F(Memory, ViewsThatMustShareTooMuchAreRefusedAtOnce) {
  const auto x = rt.buffer<char>(4 * kMiB);
  EXPECT_ERROR(kOutOfMemory,
               rt.task()
                   .on(sim)
                   .uses(read(x.tile(0, 16, 8, 128 * kKiB)))
                   .uses(read(x.tile(0, 16, 8, 256 * kKiB)))
                   .call([] {}),
               "1048576");
}

TEST_F(Memory, InputsArriveWhileAnEarlierTaskComputes) {
  const auto state = rt.buffer<char>(1000);
  const auto input = rt.buffer(std::vector<char>(1000, 'i'));
  hold(state);
  rt.task().on(sim).copy(input, state);
  EXPECT_EQ(sim.statistics().transfers, 1);
  EXPECT_TRUE(rt.prefetch(input, sim).wait(kPatience));
}

template <bool kPeerAccess>
class TwoDevices : public Memory {
 protected:
  TwoDevices() : Memory({.devices = "sim:0-1", .sim = {.peer_access = kPeerAccess}}) {}

  void expect_no_transfer_behind_one_that_waits() {
    const auto ready = rt.buffer<char>(1000);
    rt.task().on(sim).fill(ready, 'r').wait();
    const auto slow = rt.buffer<char>(1000);
    hold(slow);
    rt.task().on(peer).copy(slow, rt.buffer<char>(1000));
    EXPECT_TRUE(rt.prefetch(rt.buffer(std::vector<char>(1000)), peer).wait(kPatience / 2));
    EXPECT_TRUE(rt.write_back(ready).wait(kPatience / 2));
  }

  DeviceContext& peer = rt.device("sim:1");
};
using Linked = TwoDevices<true>;
using Unlinked = TwoDevices<false>;

TEST_F(Linked, NoTransferIsBehindOneThatWaits) { expect_no_transfer_behind_one_that_waits(); }
TEST_F(Unlinked, NoTransferIsBehindOneThatWaits) { expect_no_transfer_behind_one_that_waits(); }

TEST_F(Linked, ADroppedDestinationOutlivesItsCopyAndATrim) {
  const auto source = rt.buffer<char>(kMiB);
  hold(source);
  rt.task().on(peer).copy(source, rt.buffer<char>(kMiB));
  peer.trim();
  EXPECT_EQ(peer.statistics().memory.device.live, 2 * kMiB);
  release();
  rt.wait_all();
  EXPECT_EQ(peer.statistics().memory.device.live, kMiB);
}

TEST(Views, ALittleOfABufferLargerThanTheHostCanBeUsed) {
  for (const char* devices : {"cpu", "sim:0"}) {
    Runtime rt({.devices = devices});
    const auto x = rt.buffer<char>(2 * rt.devices()[0]->properties().global_memory);
    const auto part = x.slice(x.size() - kKiB, kKiB);
    rt.task().fill(part, 'p');
    EXPECT_THAT(rt.download(part), Each('p'));
    EXPECT_THAT(rt.download(x.slice(0, kKiB)), Each(0));
    EXPECT_ERROR(kOutOfMemory, rt.write_back(x).wait(), std::to_string(x.size()));
  }
}

TEST(Views, ABufferTakesHostMemoryAtItsFirstUse) {
  Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer<char>(kMiB);
  EXPECT_EQ(rt.devices()[0]->statistics().memory.allocations, 0);
  rt.task().fill(x.slice(0, 1), 'x');
  EXPECT_THAT(rt.download(x.slice(1, kKiB)), Each(0));
  EXPECT_EQ(rt.devices()[0]->statistics().memory.allocations, 1);
}

TEST_F(Memory, AWrapCannotReachPastAKnownBlock) {
  const auto device = sim.alloc_device<int>(100);
  const auto host = sim.alloc_host<int>(100);
  EXPECT_ERROR(kInvalidArgument, rt.wrap(sim, device.data() + 1, 100), "100 elements", "396 bytes");
  EXPECT_ERROR(kInvalidArgument, rt.wrap(std::span(host.data(), 101)), "400 bytes");
  EXPECT_EQ(rt.wrap(sim, device.data() + 1, 99).size(), 99);
}

}  // namespace
}  // namespace tideline
