// Many operations leave the process's memory, and what the driver holds of the kernel's, flat.
// TIDELINE_TEST_OPERATIONS sets their number.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include <malloc.h>

#include "tests/intel_driver/support.h"

namespace tideline::test {
namespace {

struct Usage {
  std::size_t heap_bytes;
  std::size_t files;
  xe_mock::Statistics kernel;

  static Usage now() {
    const struct mallinfo heap = mallinfo();
    return {static_cast<std::size_t>(heap.uordblks) + static_cast<std::size_t>(heap.hblkhd),
            static_cast<std::size_t>(
                std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})),
            control().statistics()};
  }
};

class IntelLeaks : public IntelGpus {
 protected:
  /// Calls `operation(index)` many times. The allowances do not depend on how many.
  template <class Operation>
  void expect_flat(Operation operation) {
    const char* chosen = std::getenv("TIDELINE_TEST_OPERATIONS");
    const int count = chosen != nullptr ? std::stoi(chosen) : 10'000;
    const auto repeat = [&](int times) {
      for (int index = 0; index < times; ++index) {
        operation(index);
        // This bounds the work in flight, which would otherwise differ from run to run.
        if (index % 200 == 199) finish();
      }
      finish();
      return Usage::now();
    };
    const Usage before = repeat(2000);
    const Usage after = repeat(count);
    std::printf("%d operations: the heap grew by %td bytes, and the GPUs' memory by %td\n", count,
                after.heap_bytes - before.heap_bytes,
                after.kernel.bound_bytes - before.kernel.bound_bytes);
    EXPECT_GE(after.kernel.batches - before.kernel.batches, count / 200);
    EXPECT_LE(after.heap_bytes, before.heap_bytes + (1 << 20));
    EXPECT_LE(after.kernel.bound_bytes, before.kernel.bound_bytes + (8 << 20));
    EXPECT_LE(after.kernel.buffers, before.kernel.buffers + 32);
    EXPECT_LE(after.kernel.queues, before.kernel.queues);
    EXPECT_EQ(after.files, before.files);
  }

  const Allocation<int> block = gpu.alloc_device<int>(1 << 10);
  Queue queue = gpu.create_queue();
};

TEST_F(IntelLeaks, Launches) {
  const Buffer<int> x = rt.buffer<int>(64);
  expect_flat([&](int index) { rt.task().on(gpu).launch(add, kOneGroup, read_write(x), index); });
}

TEST_F(IntelLeaks, Fills) {
  expect_flat([&](int index) { queue.fill(block.data(), 7, index); });
}

TEST_F(IntelLeaks, FillsWithALongPattern) {
  using Pattern = std::array<int, 16>;
  expect_flat([&](int index) { queue.fill(reinterpret_cast<Pattern*>(block.data()), 2, {index}); });
}

TEST_F(IntelLeaks, CopiesOfPinnedMemory) {
  const Allocation<int> pinned = gpu.alloc_host<int>(64);
  Queue copies = gpu.create_queue({.kind = QueueKind::kCopy});
  expect_flat([&](int index) {
    index % 2 == 0 ? copies.copy(pinned.data(), block.data(), 256)
                   : copies.copy(block.data(), pinned.data(), 256);
  });
}

TEST_F(IntelLeaks, CopiesOfPageableMemory) {
  std::vector<int> pageable(1 << 20);
  Queue copies = gpu.create_queue({.kind = QueueKind::kCopy});
  expect_flat([&](int index) {
    int* place = &pageable[static_cast<std::size_t>(index) * 4099 % (pageable.size() - 64)];
    index % 2 == 0 ? copies.copy(place, block.data(), 256) : copies.copy(block.data(), place, 256);
  });
}

TEST_F(IntelLeaks, WaitsBetweenQueues) {
  Queue other = gpu.create_queue({.batched = true});
  expect_flat([&](int index) {
    Queue& next = index % 2 == 0 ? queue : other;
    next.wait_for(index % 2 == 0 ? other : queue);
    next.launch(add, kOneGroup, block.data(), index);
    // Each batch in flight has a list, for which the driver takes a megabyte or two.
    if (index % 4 == 3) finish();
  });
}

TEST_F(IntelLeaks, RunsOfAPlanWithNewArguments) {
  std::string log;
  set_log_level(LogLevel::kInfo);
  set_log_sink([&](LogLevel, std::string_view line) { log += line; });
  const Relay chain = relay(rt.buffer<int>(64));
  expect_flat([&](int index) { chain.plan.run(bind(chain.amount, index)).wait(); });
  set_log_sink(nullptr);
  set_log_level(LogLevel::kWarning);
  EXPECT_EQ(log.find("recorded again"), std::string::npos) << log.substr(0, 1000);
}

}  // namespace
}  // namespace tideline::test
