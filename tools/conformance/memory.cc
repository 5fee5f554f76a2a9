// Properties and allocation.

#include <atomic>
#include <numeric>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {
namespace {

void properties(Fixture& fixture) {
  const DeviceProperties& device = fixture.properties();
  expect(!device.name.empty() && !device.vendor.empty(), "it has no name or no vendor");
  expect(device.max_allocation != 0 && device.max_allocation <= device.global_memory,
         "its largest allocation is none, or more than its memory");
  expect(device.max_group_size >= 64 && device.max_group_extent.x >= 64,
         "a group of the default size does not fit");
  expect(device.local_memory != 0 && device.max_groups.count() != 0, "one of its limits is 0");
  expect(device.compute_units != 0 && device.compute_queues != 0, "it cannot compute");
  expect(fixture.device().can_access(fixture.device()), "it cannot reach its own memory");
}

/// Blocks of each alignment are aligned, hold data to their last byte, and do not overlap.
void allocation(Fixture& fixture, MemoryKind kind) {
  std::vector<std::pair<std::uint8_t*, Bytes>> blocks;
  for (const std::size_t alignment : {1, 2, 16, 256, 512, 4096, 64 << 10, 4 << 20}) {
    for (const std::size_t size : {1, 255, 70'001}) {
      auto* block = static_cast<std::uint8_t*>(fixture.allocate_bytes(size, alignment, kind));
      expect_equal(str_format("an address modulo its alignment of {}", alignment),
                   reinterpret_cast<std::uintptr_t>(block) % alignment, 0);
      blocks.emplace_back(block, noise(size, static_cast<std::uint32_t>(blocks.size())));
      fixture.queue().copy(blocks.back().second.data(), block, size);
      fixture.queue().synchronize();
    }
  }
  for (const auto& [block, bytes] : blocks) {
    expect_equal("a block", fixture.download(block, bytes.size()), bytes);
  }
}

/// The host writes memory, a kernel changes it in place, and the host reads it, with no copy.
void used_in_place(Fixture& fixture, MemoryKind kind) {
  constexpr std::uint32_t kCount = 64 * 100;
  auto* words = fixture.allocate<std::uint32_t>(kCount, kind);
  std::iota(words, words + kCount, 0u);
  fixture.queue().launch(fixture.kernel("multiply_add"), {.groups = {kCount / 64}}, 3u, 7u, words);
  fixture.queue().synchronize();
  for (std::uint32_t i = 0; i < kCount; ++i) expect_equal("a word", words[i], 3 * i + 7);
}

void wrong_requests(Fixture& fixture) {
  Allocator& allocator = fixture.device().allocator();
  expect_refusal({"alignment", "48"}, [&] { allocator.allocate(64, 48, MemoryKind::kDevice); });
  expect_error(ErrorCode::kOutOfMemory, {},
               [&] { allocator.allocate(std::size_t{1} << 50, 64, MemoryKind::kDevice); });
  int foreign = 0;
  expect_refusal({}, [&] { allocator.deallocate(&foreign); });
  void* block = allocator.allocate(64, 64, MemoryKind::kDevice);
  allocator.deallocate(block);
  expect_refusal({}, [&] { allocator.deallocate(block); });
  expect_equal("a later block", fixture.download(fixture.upload(noise(99, 1)), 99), noise(99, 1));
}

void limit(Fixture& fixture) {
  skip_unless(fixture.device().spec().backend != Backend::kCpu, "the host's memory has no limit");
  constexpr std::size_t kLimit = 8 << 20;
  const DeviceContext device(fixture.device().spec(), {.memory_limit = kLimit});
  Allocator& allocator = device.allocator();
  void* most = allocator.allocate(kLimit / 4 * 3, 256, MemoryKind::kDevice);
  expect_error(ErrorCode::kOutOfMemory, {str_format("{}", kLimit)},
               [&] { allocator.allocate(kLimit / 2, 256, MemoryKind::kDevice); });
  allocator.deallocate(most);
  allocator.deallocate(allocator.allocate(kLimit, 256, MemoryKind::kDevice));
}

class CountingAllocator final : public Allocator {
 public:
  CountingAllocator(std::shared_ptr<Allocator> driver, std::atomic<int>& live)
      : driver_(std::move(driver)), live_(live) {}

  void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override {
    void* block = driver_->allocate(bytes, alignment, kind);
    ++live_;
    return block;
  }

  void deallocate(void* block) override {
    driver_->deallocate(block);
    --live_;
  }

 private:
  std::shared_ptr<Allocator> driver_;
  std::atomic<int>& live_;
};

/// With no pool in between, this also checks the alignment that the driver gives.
void own_allocator(Fixture& fixture) {
  std::atomic<int> live = 0;
  const auto factory = [&](const DeviceSpec& spec, std::shared_ptr<Allocator> driver) {
    expect_equal("the factory's device", spec.name(), fixture.device().name());
    return std::make_shared<CountingAllocator>(std::move(driver), live);
  };
  DeviceUnderTest target(fixture.device().spec(), {.allocator = factory});
  {
    Fixture own(target);
    allocation(own, MemoryKind::kDevice);
    if (own.properties().host_memory) allocation(own, MemoryKind::kHost);
    expect(live != 0, "the user's allocator was not used");
  }
  expect_equal("the number of live blocks", live.load(), 0);
}

}  // namespace

std::vector<Check> memory_checks() {
  using enum MemoryKind;
  return {{"device/properties", properties},
          {"memory/device", [](Fixture& fixture) { allocation(fixture, kDevice); }},
          {"memory/host", [](Fixture& fixture) { allocation(fixture, kHost); }},
          {"memory/shared", [](Fixture& fixture) { allocation(fixture, kShared); }},
          {"memory/host_in_place", [](Fixture& fixture) { used_in_place(fixture, kHost); }},
          {"memory/shared_in_place", [](Fixture& fixture) { used_in_place(fixture, kShared); }},
          {"memory/wrong_requests", wrong_requests},
          {"memory/limit", limit},
          {"memory/own_allocator", own_allocator}};
}

}  // namespace tideline::conformance
