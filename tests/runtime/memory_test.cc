#include <stdexcept>
#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "tests/runtime/memory_fixture.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using test::kKiB;
using test::kMiB;
using test::Memory;
using testing::Each;
using testing::ElementsAre;

void increment(std::span<int> values) {
  for (int& value : values) ++value;
}

TEST_F(Memory, ADeviceHoldsAboutWhatItUses) {
  const auto large = rt.buffer<char>(1024 * kMiB);
  EXPECT_EQ(sim.statistics().memory.device.live, 0);
  const auto block = large.slice(500 * kMiB, 200 * kKiB);
  rt.task().on(sim).fill(block, 'a');
  look(large.slice(500 * kMiB - 1000, block.size() + 2000));
  look(block);
  rt.wait_all();
  EXPECT_LT(sim.statistics().memory.device.live, 210 * kKiB);
  EXPECT_EQ(sim.statistics().transfer_bytes, 0);
}

TEST_F(Memory, OnlyWhatIsDirtyIsWrittenBack) {
  const auto clean = rt.buffer(std::vector<char>(400 * kKiB, 'c'));
  const auto dirty = rt.buffer<char>(400 * kKiB);
  look(clean);
  rt.task().on(sim).fill(dirty.slice(0, 1000), 'd');
  look(dirty);
  look(rt.buffer<char>(900 * kKiB));
  const DeviceStatistics statistics = sim.statistics();
  EXPECT_EQ(statistics.transfer_bytes, clean.size() + 1000);
  EXPECT_GE(statistics.evictions, 2);
  EXPECT_LE(statistics.memory.device.peak, kMiB);
  EXPECT_THAT(rt.download(dirty.slice(999, 2)), ElementsAre('d', 0));
}

TEST_F(Memory, PendingFreesComeBeforeEviction) {
  const auto kept = rt.buffer<char>(300 * kKiB);
  rt.task().on(sim).fill(kept, 'k');
  hold(rt.buffer<char>(500 * kKiB));
  const Task task = rt.task().on(sim).fill(rt.buffer<char>(500 * kKiB), 'n');
  EXPECT_THAT(rt.explain(), testing::HasSubstr("waits for device memory"));
  release();
  task.wait();
  EXPECT_EQ(sim.statistics().evictions, 0);
}

TEST_F(Memory, ATemporaryTakesOverFromTheOneBefore) {
  const auto state = rt.buffer<char>(1000);
  hold(state);
  for (int i = 0; i < 50; ++i) {
    const auto temporary = rt.buffer<char>(state.size(), uninitialized);
    rt.task().on(sim).copy(state, temporary);
    rt.task().on(sim).copy(temporary, state);
  }
  EXPECT_EQ(sim.statistics().memory.allocations, 2);
  release();
  EXPECT_THAT(rt.download(state), Each(0));
}

TEST_F(Memory, ADroppedBufferLastsForItsReader) {
  const auto seen = rt.buffer<char>(1000);
  hold(seen);
  {
    const auto dropped = rt.buffer<char>(1000);
    rt.task().on(sim).fill(dropped, 'a').wait();
    rt.task().on(sim).copy(dropped, seen);
  }
  rt.task().on(sim).fill(rt.buffer<char>(1000), 'b').wait();
  release();
  EXPECT_THAT(rt.download(seen), Each('a'));
}

TEST_F(Memory, OnlyATaskThatCannotFitFailsAndAtOnce) {
  const auto large = rt.buffer<char>(2 * kMiB);
  EXPECT_ERROR(kOutOfMemory, rt.task("big").on(sim).fill(large, 1), "\"big\"", "2097152",
               "1048576");
  EXPECT_EQ(rt.task().fill(large, 1).device()->name(), "cpu");
  look(large.slice(0, 1000));
  look(large.slice(kMiB / 2 + 1, kMiB));
  EXPECT_LE(sim.statistics().memory.device.peak, kMiB);
}

TEST_F(Memory, APinnedBufferStays) {
  const auto weights = rt.buffer(std::vector<char>(600 * kKiB, 'w'));
  rt.pin(weights, sim).wait();
  for (int i = 0; i < 3; ++i) look(rt.buffer<char>(400 * kKiB));
  EXPECT_ERROR(kOutOfMemory, look(rt.buffer<char>(500 * kKiB)), "512000", "614400 pinned");
  look(weights);
  EXPECT_EQ(sim.statistics().transfers, 1);
  rt.unpin(weights, sim);
  look(rt.buffer<char>(500 * kKiB));
}

TEST_F(Memory, APrefetchSavesTheTaskItsTransfer) {
  const auto x = rt.buffer(std::vector<char>(1000, 'x'));
  rt.prefetch(x, sim).wait();
  EXPECT_EQ(sim.statistics().transfers, 1);
  look(x);
  EXPECT_EQ(sim.statistics().transfers, 1);
}

TEST_F(Memory, AnUninitializedBufferIsNotFilled) {
  look(rt.buffer<char>(1000, uninitialized));
  EXPECT_EQ(sim.current_timeline(), 1);
  look(rt.buffer<char>(1000));
  EXPECT_EQ(sim.current_timeline(), 3);
}

TEST_F(Memory, WrappedHostMemoryIsUsedInPlaceAndComesHome) {
  std::vector<int> values{1, 2};
  const auto x = rt.wrap(std::span(values));
  rt.task().call([&](std::span<const int> in) { EXPECT_EQ(in.data(), values.data()); }, read(x));
  rt.task().on(sim).call(increment, read_write(x));
  rt.write_back(x).wait();
  EXPECT_THAT(values, ElementsAre(2, 3));
  for (const int next : {10, 20}) {
    values[0] = next;
    rt.task().on(sim).call(increment, read_write(x));
    rt.wait_all();
    EXPECT_EQ(values[0], next + 1);
  }
  EXPECT_ERROR(kInvalidArgument, rt.wrap(std::span(values).subspan(1)), "wrapped already");
}

TEST_F(Memory, MemoryThatIsWrappedAgainKeepsItsOrder) {
  std::vector<int> values(100);
  const auto gate = make_host_signal();
  rt.task().after(gate->at(1)).on(sim).fill(rt.wrap(values), 5);
  for (int i = 0; i < 10; ++i)
    rt.task().on(*rt.devices()[i % 2]).call(increment, read_write(rt.wrap(values)));
  gate->signal(1);
  rt.wait_all();
  EXPECT_THAT(values, Each(15));
}

TEST_F(Memory, WrappedDeviceMemoryIsNeitherEvictedNorCounted) {
  DeviceContext owner("sim:0");
  const auto memory = owner.alloc_device<int>(kMiB);
  owner.upload(memory.data(), std::vector<int>(kMiB, 7));
  const auto x = rt.wrap(sim, memory.data(), memory.size());
  rt.task().on(sim).call([&](std::span<int> in) { EXPECT_EQ(in.data(), memory.data()); },
                         read_write(x));
  const auto other = rt.buffer<char>(900 * kKiB);
  look(other);
  look(rt.buffer<char>(900 * kKiB));
  EXPECT_EQ(sim.statistics().transfers, 0);
  rt.task().call(increment, read_write(x.slice(1, 1)));
  rt.wait_all();
  EXPECT_THAT(owner.download(memory.data(), 3), ElementsAre(7, 8, 7));
}

TEST_F(Memory, AWriteBackLeavesAFailedRangeUnreadable) {
  std::vector<int> values(2);
  const auto x = rt.wrap(values);
  rt.task().on(sim).fill(x, 1);
  rt.task().on(sim).call([](std::span<int>) { throw std::runtime_error("no"); },
                         write(x.slice(1, 1)));
  EXPECT_ERROR(kTaskFailed, rt.wait_all(), "no");
  EXPECT_EQ(values[0], 1);
  EXPECT_THAT(rt.download(x.slice(0, 1)), ElementsAre(1));
  EXPECT_ERROR(kTaskFailed, rt.download(x), "no");
}

TEST(Peers, ADriverThatDamagesCopiesIsFoundOut) {
  std::string warnings;
  set_log_sink([&](LogLevel, std::string_view message) { warnings += message; });
  Runtime rt({.devices = "sim:0-2", .sim = {.corrupt_peer_copies = true}});
  set_log_sink(nullptr);
  for (const DeviceContext* reader : rt.devices()) {
    for (const DeviceContext* peer : rt.devices()) {
      const std::string claim = reader->name() + " claims peer access to " + peer->name();
      EXPECT_EQ(warnings.find(claim) != std::string::npos, reader != peer) << claim;
    }
  }
  EXPECT_THAT(warnings, testing::HasSubstr("staged through the host"));
  const auto x = rt.buffer<int>(1000);
  rt.task().on(rt.device("sim:0")).fill(x, 1);
  rt.task().on(rt.device("sim:1")).call(increment, read_write(x));
  EXPECT_THAT(rt.download(x), Each(2));
  EXPECT_EQ(rt.device("sim:0").statistics().transfers, 1);
}

class HugeBuffer : public testing::TestWithParam<const char*> {};

TEST_P(HugeBuffer, WorksPastFourGiB) {
  SKIP_WITHOUT(GetParam());
  Runtime rt({.devices = GetParam()});
  const auto x = rt.buffer<char>(std::size_t{5} << 30, uninitialized);
  // A GPU takes the whole of it, so that its own offsets are large too.
  if (rt.devices()[0]->spec().backend == Backend::kCuda) rt.task().fill(x, 'z');
  const std::size_t edge = std::size_t{1} << 32;
  rt.task().fill(x.slice(0, 16), 'x');
  rt.task().fill(x.slice(edge - 8, 16), 'a');
  rt.task().copy(x.slice(edge - 8, 16), x.slice(x.size() - 16, 16));
  const Kernel next =
      rt.compile("kernel void next(global char* x) { ++x[get_global_id(0)]; }").kernel("next");
  rt.task().launch(next, {.group_size = {8}}, read_write(x.slice(x.size() - 8, 8)));
  rt.task().copy(x.tile(0, 2, 2, x.size() - 9), x.slice(edge + 8, 4));
  const auto result = rt.buffer<char>(4);
  rt.task().copy(x.slice(edge + 8, 4), result);
  EXPECT_THAT(rt.download(result), ElementsAre('x', 'x', 'a', 'b'));
}

TEST_P(HugeBuffer, AKernelIndexesPastFourGiB) {
  SKIP_WITHOUT(GetParam());
  Runtime rt({.devices = GetParam()});
  const DeviceContext& device = *rt.devices()[0];
  if (device.spec().backend == Backend::kSim) GTEST_SKIP() << "sim would touch all of the 5 GiB";
  const Program program = rt.compile(R"(
    kernel void put(ulong at, char value, global char* x) { x[at] = value; }
    kernel void next(global char* x) { ++x[get_global_id(0)]; })");
  const auto x = rt.buffer<char>(std::size_t{5} << 30, uninitialized);
  const auto put = [&](std::uint64_t at, char value) {
    return rt.task().launch(program.kernel("put"), {.group_size = {1}}, at, value, read_write(x));
  };
  const std::size_t limit = device.properties().max_allocation;
  if (limit < x.size()) {
    EXPECT_ERROR(kOutOfMemory, put(0, 'a').wait(), std::to_string(limit));
    return;
  }
  const std::size_t edge = std::size_t{1} << 32;
  put(1, 'a');
  put(edge + 1, 'm');
  // Only a real GPU has the time for a work-item for each byte.
  const int added = device.spec().backend == Backend::kCuda ? 1 : 0;
  if (added != 0) {
    rt.task().launch(program.kernel("next"), {.groups = {x.size() / 256}, .group_size = {256}},
                     read_write(x));
  }
  EXPECT_THAT(rt.download(x.slice(1, 1)), ElementsAre('a' + added));
  EXPECT_THAT(rt.download(x.slice(edge + 1, 1)), ElementsAre('m' + added));
}

INSTANTIATE_TEST_SUITE_P(, HugeBuffer, testing::Values("cpu", "sim:0", "ze:0", "cuda:0"),
                         test::name_of_devices);

}  // namespace
}  // namespace tideline
