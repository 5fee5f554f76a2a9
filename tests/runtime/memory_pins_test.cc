#include <memory>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include <tideline/tideline.h>

#include "tests/runtime/memory_fixture.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using test::kKiB;
using test::kMiB;
using testing::Each;

class Pins : public test::Memory {
 protected:
  /// Whether a task finds all of `view` on the device, with each byte equal to `value`.
  bool is_there(const Buffer<char>& view, char value) {
    rt.wait_all();
    const std::uint64_t before = sim.statistics().transfers;
    bool is_equal = false;
    const auto check = [&](std::span<const char> in) {
      is_equal = std::ranges::count(in, value) == std::ssize(in);
    };
    rt.task().on(sim).call(check, read(view)).wait();
    return is_equal && sim.statistics().transfers == before;
  }
};

TEST_F(Pins, ASliceKeepsOnlyItself) {
  const auto x = rt.buffer<char>(900 * kKiB);
  rt.task().on(sim).fill(x, 'x');
  rt.pin(x.slice(kKiB, kKiB), sim).wait();
  look(rt.buffer<char>(900 * kKiB));
  EXPECT_TRUE(is_there(x.slice(kKiB, kKiB), 'x'));
  EXPECT_THAT(rt.download(x.slice(0, 4 * kKiB)), Each('x'));
}

TEST_F(Pins, AWiderUseTakesThePinIn) {
  const auto x = rt.buffer(std::vector<char>(800 * kKiB, 'x'));
  const auto part = x.slice(100 * kKiB, 600 * kKiB);
  rt.pin(part, sim).wait();
  rt.task().on(sim).fill(x, 'y').wait();
  look(rt.buffer<char>(400 * kKiB));
  EXPECT_TRUE(is_there(part, 'y'));
  EXPECT_ERROR(kOutOfMemory, look(rt.buffer<char>(500 * kKiB)), "614400 pinned");
  EXPECT_TRUE(is_there(part, 'y'));
  EXPECT_LE(sim.statistics().memory.device.peak, kMiB);
}

TEST_F(Pins, OneThatIsBadlyPlacedMoves) {
  look(rt.buffer<char>(700 * kKiB));
  rt.wait_all();
  const auto x = rt.buffer(std::vector<char>(100 * kKiB, 'x'));
  rt.pin(x, sim).wait();
  look(rt.buffer<char>(900 * kKiB));
  EXPECT_TRUE(is_there(x, 'x'));
}

TEST_F(Pins, OneThatDoesNotFitIsForgotten) {
  const auto first = rt.buffer<char>(600 * kKiB);
  const auto second = rt.buffer<char>(600 * kKiB);
  rt.pin(first, sim).wait();
  EXPECT_ERROR(kOutOfMemory, rt.pin(second, sim).wait(), "614400 pinned");
  rt.unpin(first, sim);
  look(second);
  look(first);
}

TEST_F(Pins, OneThatIsSkippedIsForgottenAndLeavesOthers) {
  const auto x = rt.buffer<char>(600 * kKiB);
  rt.task().fill(x, 'x');
  rt.pin(x.slice(0, 200 * kKiB), sim).wait();
  rt.task().call([](std::span<char>) { throw std::runtime_error("no"); },
                 write(x.slice(500 * kKiB, 1)));
  EXPECT_ERROR(kTaskFailed, rt.pin(x, sim).wait(), "no");
  rt.task().on(sim).fill(x.slice(200 * kKiB, 400 * kKiB), 'y').wait();
  look(rt.buffer<char>(800 * kKiB));
  EXPECT_ERROR(kOutOfMemory, look(rt.buffer<char>(900 * kKiB)), "204800 pinned");
}

TEST_F(Pins, OneHoldsFromItsTurnAndCanBeEndedBefore) {
  const auto x = rt.buffer<char>(600 * kKiB);
  look(x);
  const auto gate = make_host_signal();
  rt.task().after(gate->at(1)).fill(x, 'x');
  const Task pin = rt.pin(x, sim);
  EXPECT_NO_THROW(look(rt.buffer<char>(900 * kKiB)));
  rt.unpin(x, sim);
  gate->signal(1);
  pin.wait();
  look(rt.buffer<char>(900 * kKiB));
}

TEST_F(Pins, OneEndsWithItsBuffer) {
  rt.pin(rt.buffer<char>(600 * kKiB), sim).wait();
  look(rt.buffer<char>(900 * kKiB));
}

TEST_F(Pins, APlanGoesTaskByTaskBesideThem) {
  const auto weights = rt.buffer<char>(500 * kKiB);
  rt.pin(weights, sim).wait();
  const auto a = rt.buffer<char>(400 * kKiB);
  const auto b = rt.buffer<char>(400 * kKiB);
  Graph graph = rt.graph();
  graph.task().on(sim).fill(a, 'a');
  graph.task().on(sim).fill(b, 'b');
  graph.compile().run().wait();
  EXPECT_THAT(rt.download(a.slice(0, 8)), Each('a'));
}

TEST(PinsAndLimits, ATaskGetsAllTheRoomThatTheyLeave) {
  constexpr std::size_t kUnit = 256;
  for (unsigned seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::size_t left = seed % 2 == 0 ? 20 : 256;
    Runtime rt({.devices = "sim:0", .memory_limit = left * kUnit});
    std::vector<Buffer<char>> pinned;
    for (std::size_t count = 1 + random() % 4; pinned.size() < count;) {
      const std::size_t units = 1 + random() % (left / 3);
      left -= units;
      pinned.push_back(rt.buffer(std::vector<char>(units * kUnit, 'p')));
      rt.pin(pinned.back(), rt.device("sim:0")).wait();
    }
    for (const char value : {'a', 'b'}) {
      const auto x = rt.buffer<char>(left * kUnit);
      rt.task().fill(x, value);
      EXPECT_THAT(rt.download(x), Each(value));
    }
    for (const Buffer<char>& each : pinned) EXPECT_THAT(rt.download(each), Each('p'));
  }
}

TEST(PinsAndLimits, ATaskFailsIfItsAllocatorHasRoomOnlyForSomeOfTheBlocks) {
  const auto small_arena = [](const DeviceSpec&, std::shared_ptr<Allocator> driver) {
    return make_arena_allocator(std::move(driver), 8 * kKiB);
  };
  Runtime rt({.devices = "sim:0", .allocator = small_arena});
  const auto pinned = rt.buffer(std::vector<char>(4 * kKiB, 'p'));
  rt.pin(pinned, rt.device("sim:0")).wait();
  EXPECT_ERROR(kOutOfMemory, rt.task().fill(rt.buffer<char>(6 * kKiB), 'x').wait(), "4096 pinned");
  EXPECT_THAT(rt.download(pinned), Each('p'));
}

TEST(PinsAndPlacement, ATaskGoesWhereThereIsRoom) {
  Runtime rt({.devices = "sim:0-1", .memory_limit = kMiB});
  const auto weights = rt.buffer<char>(800 * kKiB);
  rt.pin(weights, rt.device("sim:0"));
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(rt.task().fill(rt.buffer<char>(500 * kKiB), 'x').device()->name(), "sim:1");
  rt.wait_all();
}

TEST(PinsAndPlacement, ATaskGoesWhereItsDataIsPinned) {
  Runtime rt({.devices = "sim:0-1", .memory_limit = kMiB});
  const auto weights = rt.buffer<char>(800 * kKiB);
  rt.pin(weights, rt.device("sim:1")).wait();
  EXPECT_EQ(rt.task().fill(weights, 'w').device()->name(), "sim:1");
}

}  // namespace
}  // namespace tideline
