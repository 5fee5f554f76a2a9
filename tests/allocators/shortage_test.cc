// An allocator near its limit.

#include <atomic>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/allocators.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

constexpr std::size_t kLimit = 16 << 20;

TEST(Shortage, ASmallBlockStrandsNoLargeChunk) {
  for (const std::size_t small : {1, 4 << 10, 64 << 10}) {
    for (const bool is_cached : {false, true}) {
      DeviceContext device("sim:0", {.memory_limit = kLimit});
      if (is_cached) device.alloc_device(kLimit / 2).reset();
      const auto kept = device.alloc_device(small);
      EXPECT_NO_THROW(device.alloc_device(kLimit - kLimit / 32)) << small << ' ' << is_cached;
    }
  }
}

TEST(Shortage, ASmallBlockDoesNotSettleBesideALargeOne) {
  DeviceContext device("sim:0", {.memory_limit = kLimit});
  device.alloc_device(kLimit / 2).reset();
  auto large = device.alloc_device(kLimit / 4);
  const auto kept = device.alloc_device(100);
  large.reset();
  EXPECT_TRUE(device.alloc_device(kLimit - kLimit / 32));
}

TEST(Shortage, ASmallBlockTakesTheLastRoomWhereverItIs) {
  DeviceContext device("sim:0", {.memory_limit = kLimit});
  device.alloc_device(kLimit).reset();
  EXPECT_TRUE(device.alloc_device(100));
  device.alloc_device(kLimit).reset();
  const auto large = device.alloc_device(kLimit - 256);
  EXPECT_TRUE(device.alloc_device(100));
}

TEST(Shortage, AUsersAllocatorIsTrimmed) {
  DeviceContext device("sim:0", {.allocator =
                                     [](const DeviceSpec&, const auto& driver) {
                                       return std::make_shared<test::Hoarder>(driver);
                                     },
                                 .memory_limit = kLimit});
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(device.alloc_device(kLimit));
  device.allocator().deallocate(device.allocator().allocate(kLimit, 1, MemoryKind::kDevice));
}

TEST(Shortage, OfDeviceMemoryLeavesPinnedMemoryCached) {
  DeviceContext device("sim:0", {.memory_limit = kLimit});
  device.alloc_host(1000).reset();
  device.alloc_device(kLimit / 2).reset();
  EXPECT_TRUE(device.alloc_device(kLimit));
  EXPECT_GE(device.statistics().memory.host.cached, 1000);
}

TEST(Shortage, AFreeDuringAnAttemptIsNotMissed) {
  Allocation<std::byte> other;
  const auto refuse_and_free = [&](std::size_t, MemoryKind) {
    if (!other) return;
    other.reset();
    throw Error(ErrorCode::kOutOfMemory, "the other block was in the way");
  };
  DeviceContext device("sim:0", {.allocator = [&](const DeviceSpec&, const auto& driver) {
                         return std::make_shared<test::Tap>(
                             driver, test::Tap::Hooks{.allocate = refuse_and_free});
                       }});
  other = device.alloc_device(1000);
  EXPECT_TRUE(device.alloc_device(1000));
}

TEST(Shortage, ThreadsThatFitTogetherAllGetTheirBlocks) {
  constexpr std::size_t kThreads = 4;
  constexpr std::size_t kShare = 64 << 10;
  DeviceContext device("sim:0", {.memory_limit = kThreads * kShare});
  std::atomic<int> refusals = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Queue queue = device.create_queue();
      for (int round = 0; round < 500; ++round) {
        try {
          const auto block = device.alloc_device<char>(kShare);
          queue.fill(block.data(), 64, 'x');
          if (round % 8 == 0) device.trim();
        } catch (const Error&) {
          ++refusals;
        }
      }
    });
  }
  threads.clear();
  EXPECT_EQ(refusals, 0);
}

TEST(Shortage, AnAllocationWaitsForTheTimePointOfAFree) {
  const auto done = make_host_signal();
  const auto refused = make_host_signal();
  std::atomic<bool> is_full = false;
  const auto refuse_if_full = [&](std::size_t, MemoryKind) {
    if (!is_full || done->value() != 0) return;
    refused->signal(1);
    throw Error(ErrorCode::kOutOfMemory, "it is full");
  };
  DeviceContext device("sim:0", {.allocator = [&](const DeviceSpec&, const auto& driver) {
                         return std::make_shared<test::Tap>(
                             driver, test::Tap::Hooks{.allocate = refuse_if_full});
                       }});
  device.alloc_device(1000).free_after(done->at(1));
  is_full = true;
  const std::jthread signaller([&] {
    refused->wait(1);
    done->signal(1);
  });
  EXPECT_TRUE(device.alloc_device(1000));
}

TEST(Shortage, NoAllocationWaitsForFreesThatWouldNotDo) {
  DeviceContext device("sim:0", {.memory_limit = kLimit});
  const auto done = make_host_signal();
  const auto kept = device.alloc_device(kLimit / 2);
  device.alloc_device(1000).free_after(done->at(1));
  device.alloc_host(kLimit).free_after(done->at(1));
  EXPECT_ERROR(kOutOfMemory, device.alloc_device(kLimit / 2 + 1));
  done->signal(1);
}

/// Returns `next`, whatever the request is.
class Careless final : public Allocator {
 public:
  void* allocate(std::size_t, std::size_t, MemoryKind) override { return next; }
  void deallocate(void*) override {}
  char* next = nullptr;
};

TEST(Shortage, ABadBlockUsesUpNoneOfTheLimit) {
  alignas(64) char memory[128] = {};
  auto careless = std::make_shared<Careless>();
  DeviceContext device(
      "sim:0",
      {.allocator = [&](const DeviceSpec&, const auto&) { return careless; }, .memory_limit = 128});
  EXPECT_ERROR(kOutOfMemory, device.alloc_device(64, 64), "gave null");
  careless->next = memory + 1;
  EXPECT_ERROR(kInvalidArgument, device.alloc_device(64, 64), "for an alignment of 64");
  careless->next = memory;
  const auto first = device.alloc_device(64, 64);
  EXPECT_ERROR(kInvalidArgument, device.alloc_device(64, 64), "is live");
  careless->next = memory + 64;
  EXPECT_TRUE(device.alloc_device(64, 64));
}

TEST(Statistics, CountTheDriversCallsAndTheirTime) {
  DeviceContext device("sim:0");
  for (int i = 0; i < 10; ++i) device.alloc_device(kLimit).reset();
  const MemoryStatistics memory = device.statistics().memory;
  EXPECT_EQ(memory.driver_calls, 1);
  EXPECT_GT(memory.driver_time.count(), 0);
  EXPECT_EQ(memory.device.peak_live, kLimit);
}

}  // namespace
}  // namespace tideline
