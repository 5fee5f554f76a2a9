// How the GPUs reach the host's memory.

#include "devices/hal/host_memory.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "devices/discovery.h"
#include "tests/intel_driver/support.h"

namespace tideline::test {
namespace {

using IntelHostMemory = IntelGpus;

TEST_F(IntelHostMemory, OnlyADiscreteGpuNeedsTransfers) {
  const Buffer<int> x = rt.buffer(std::vector<int>(64, 7));
  const std::uint64_t kernels = control().statistics().kernels;
  rt.task().on(gpu).launch(add, kOneGroup, read_write(x), 0);
  rt.write_back(x).wait();
  EXPECT_GT(control().statistics().kernels, kernels);
  EXPECT_EQ(gpu.statistics().transfers, gpu.properties().integrated ? 0 : 2);
}

/// This is what a runtime does with the memory that CUDA has locked.
TEST_F(IntelHostMemory, TheDriverMapsForeignPages) {
  constexpr std::size_t kBytes = 1 << 20;
  const std::unique_ptr<void, void (*)(void*)> pages(host_memory::allocate(2 * kBytes, 4096),
                                                     host_memory::deallocate);
  const std::span sent(static_cast<char*>(pages.get()), kBytes);
  const std::span received(sent.data() + kBytes, kBytes);
  std::ranges::fill(sent, 1);
  std::ranges::fill(received, 0);
  const Allocation<char> block = gpu.alloc_device<char>(kBytes);
  const std::shared_ptr<backend::Device> device = open_device(gpu.spec(), {});

  std::shared_ptr<void> mapping = device->map_host_memory(pages.get(), 2 * kBytes);
  ASSERT_EQ(mapping.get(), pages.get());
  EXPECT_TRUE(device->reaches_host_memory(received.data()));
  Queue copies = gpu.create_queue({.kind = QueueKind::kCopy});
  Queue launches = gpu.create_queue();
  for (const std::size_t bytes : {std::size_t{1}, std::size_t{4096}, kBytes}) {
    expect_no_wait([&] {
      copies.copy(sent.data(), block.data(), bytes);
      copies.copy(block.data(), received.data(), bytes);
      launches.launch(add, kOneGroup, static_cast<int*>(pages.get()), 0);
    });
  }
  if (has_working_copy_engine()) {
    EXPECT_TRUE(std::ranges::equal(received, sent));
  }
  mapping.reset();
  EXPECT_FALSE(device->reaches_host_memory(received.data()));
}

}  // namespace
}  // namespace tideline::test
