// Submissions return while the GPUs are held back.

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "tests/intel_driver/support.h"

namespace tideline::test {
namespace {

/// Around the sizes at which the driver changes its way of copying.
constexpr std::size_t kCopySizes[] = {1,        128,      129,     1 << 10,       50 << 10,
                                      64 << 10, 65 << 10, 4 << 20, (4 << 20) + 1, 64 << 20};
constexpr std::size_t kLargestCopy = std::ranges::max(kCopySizes);

using IntelBlocking = IntelGpus;

TEST_F(IntelBlocking, CopiesOfAQueue) {
  const Allocation<char> on_device = gpu.alloc_device<char>(2 * kLargestCopy);
  const Allocation<char> pinned = gpu.alloc_host<char>(kLargestCopy);
  std::vector<char> pageable(kLargestCopy);
  char* const places[] = {on_device.data(), on_device.data() + kLargestCopy, pinned.data(),
                          pageable.data()};
  for (const QueueKind kind : {QueueKind::kCompute, QueueKind::kCopy}) {
    Queue queue = gpu.create_queue({.kind = kind});
    for (const std::size_t bytes : kCopySizes) {
      SCOPED_TRACE(std::to_string(bytes) + " bytes");
      expect_no_wait([&] {
        for (const char* from : places) {
          for (char* to : places) {
            if (from != to) queue.copy(from, to, bytes);
          }
        }
      });
    }
  }
}

TEST_F(IntelBlocking, LaunchesAndFillsOfAQueue) {
  const Allocation<int> x = gpu.alloc_device<int>(1 << 10);
  for (const bool batched : {false, true}) {
    Queue queue = gpu.create_queue({.batched = batched});
    expect_no_wait([&] {
      for (int round = 0; round < 20; ++round) {
        queue.launch(add, kOneGroup, x.data(), round);
        queue.fill(x.data(), 3, round);
        queue.fill_bytes(x.data(), 4, std::as_bytes(std::span(kCopySizes).first(8)));
        queue.flush();
      }
    });
  }
}

TEST_F(IntelBlocking, BurstsOfLaunches) {
  const Buffer<int> x = rt.buffer<int>(1 << 10);
  expect_no_wait([&] {
    for (int row = 0; row < 12; ++row) {
      for (int index = 0; index < 20; ++index)
        rt.task().on(gpu).launch(add, kOneGroup, read_write(x), index);
      rt.task().on(gpu).fill(x, row);
    }
  });
}

TEST_F(IntelBlocking, TasksWithTheirTransfers) {
  for (const std::size_t bytes : kCopySizes) {
    SCOPED_TRACE(std::to_string(bytes) + " bytes");
    std::vector<char> memory(bytes);
    const Buffer<char> wrapped = rt.wrap(memory), own = rt.buffer(memory);
    expect_no_wait([&] {
      rt.task().on(gpu).copy(own, wrapped);
      rt.write_back(wrapped);
      rt.task().on(*rt.devices().back()).copy(wrapped, own);
      rt.write_back(own);
    });
  }
}

TEST_F(IntelBlocking, RunsOfAPlan) {
  const Relay chain = relay(rt.buffer<int>(64));
  int next = 0;
  expect_no_wait([&] {
    for (int run = 0; run < 5; ++run) chain.plan.run(bind(chain.amount, ++next));
  });
}

TEST_F(IntelBlocking, CopiesReadPageableMemoryAtTheirTurn) {
  if (!has_working_copy_engine()) GTEST_SKIP() << "the mock leaves out this family's copies";
  const Allocation<char> first = gpu.alloc_device<char>(kLargestCopy);
  const Allocation<char> second = gpu.alloc_device<char>(kLargestCopy);
  std::vector<char> sent(kLargestCopy);
  std::ranges::generate(sent, [next = 0]() mutable { return static_cast<char>(++next % 251); });
  Queue queue = gpu.create_queue({.kind = QueueKind::kCopy});
  for (const std::size_t bytes : kCopySizes) {
    std::vector<char> between(bytes), received(bytes);
    control().set_paused(true);
    queue.copy(sent.data(), first.data(), bytes);
    queue.copy(first.data(), between.data(), bytes);
    queue.copy(between.data(), second.data(), bytes);
    queue.copy(second.data(), received.data(), bytes);
    control().set_paused(false);
    queue.synchronize();
    EXPECT_TRUE(std::ranges::equal(received, std::span(sent).first(bytes))) << bytes << " bytes";
  }
}

}  // namespace
}  // namespace tideline::test
