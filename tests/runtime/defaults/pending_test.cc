// The memory that pending work takes, and gives back.

#include <atomic>
#include <chrono>
#include <fstream>
#include <functional>
#include <latch>
#include <thread>
#include <vector>

#include <malloc.h>

#include "tests/runtime/defaults/fixture.h"
#include "tests/support/sanitized.h"

namespace tideline::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMebibyte = 1 << 20;

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * 4096;
}

/// Calls `submit(body)` for `count` steps. Returns how far that got ahead of the bodies, which
/// are slower than the submitter until it has paused for the first time.
template <class Submit>
std::size_t greatest_lead(Runtime& rt, std::size_t count, Submit submit) {
  std::atomic<std::size_t> submitted = 0;
  std::atomic<std::size_t> ended = 0;
  std::size_t lead = 0;
  std::size_t seen = 0;
  bool has_paused = false;
  const auto body = [&] {
    // Each body follows the one before.
    for (int still = 0; !has_paused && still < 3; ++still) {
      std::this_thread::sleep_for(4ms);
      if (std::exchange(seen, submitted.load()) != submitted.load()) return void(++ended);
    }
    has_paused = true;
    ++ended;
  };
  for (; submitted < count; ++submitted) {
    submit(body);
    lead = std::max(lead, submitted + 1 - ended);
  }
  rt.wait_all();
  return lead;
}

TEST(Pending, TasksAreBoundedByDefault) {
  if (kSanitized) GTEST_SKIP() << "it takes a million tasks";
  Runtime rt({.devices = "cpu"});
  const auto order = rt.buffer<int>(1);
  EXPECT_LT(greatest_lead(rt, 1'000'000,
                          [&](const auto& body) { rt.task().uses(write(order)).call(body); }),
            500'000);
}

TEST(Pending, SoAreBuffersThatOnlyARunOrAnArgumentListKeeps) {
  Runtime rt({.devices = "cpu"});
  const std::vector<std::byte> bytes(kMebibyte);
  const auto order = rt.buffer<int>(1);
  EXPECT_LT(greatest_lead(rt, 400,
                          [&](const auto& body) {
                            rt.task()
                                .uses(write(order))
                                .call([body](const BoundArgs&) { body(); },
                                      Args().add(read(rt.buffer(bytes))));
                          }),
            200);
  const auto input = rt.buffer(bytes);
  std::optional<Plan> plan;
  EXPECT_LT(greatest_lead(rt, 400,
                          [&](const auto& body) {
                            if (!plan) {
                              const Graph graph = rt.graph();
                              graph.task().uses(read(input)).uses(write(order)).call(body);
                              plan = graph.compile();
                            }
                            plan->run(tideline::bind(input, rt.buffer(bytes)));
                          }),
            200);
}

TEST(Pending, DownloadsAreNoProgressOfATaskThatWaitsForItsSubmitter) {
  Runtime rt({.devices = "cpu", .threads = 2});
  const std::vector<std::byte> bytes(kMebibyte);
  const auto x = rt.buffer(bytes);
  const auto progress = rt.buffer<int>(1);
  std::atomic<bool> is_submitted = false;
  const Task monitor = rt.task().uses(write(x)).call([&] {
    for (; !is_submitted; std::this_thread::sleep_for(5ms)) rt.download(progress);
  });
  for (int i = 0; i < 120; ++i) rt.upload(x, bytes);
  is_submitted = true;
  EXPECT_TRUE(monitor.wait(20s));
}

TEST(Pending, SoAreRuns) {
  if (kSanitized) GTEST_SKIP() << "it takes many runs";
  Runtime rt({.devices = "cpu"});
  const Graph graph = rt.graph();
  std::optional<Plan> plan;
  EXPECT_LT(greatest_lead(rt, 100'000,
                          [&](const auto& body) {
                            if (!plan) {
                              graph.task().call(body);
                              plan = graph.compile();
                            }
                            plan->run();
                          }),
            50'000);
}

class PendingData : public testing::TestWithParam<const char*> {
 protected:
  static constexpr std::size_t kSteps = 400;

  Runtime rt{{.devices = GetParam()}};
  const std::vector<char> values = std::vector<char>(kMebibyte, 1);
  const Buffer<int> order = rt.buffer<int>(1);
};

TEST_P(PendingData, UploadsAreBounded) {
  const auto x = rt.buffer<char>(kMebibyte);
  EXPECT_LT(greatest_lead(rt, kSteps,
                          [&](const auto& body) {
                            rt.upload(x, values);
                            rt.task().uses(read(x)).uses(write(order)).call(body);
                          }),
            kSteps / 2);
}

TEST_P(PendingData, SoAreNewBuffers) {
  EXPECT_LT(greatest_lead(rt, kSteps,
                          [&](const auto& body) {
                            rt.task().uses(read(rt.buffer(values))).uses(write(order)).call(body);
                          }),
            kSteps / 2);
}

TEST_P(PendingData, ATaskThatWaitsForItsSubmitterHangsNothing) {
  const auto x = rt.buffer<char>(kMebibyte);
  std::latch all_submitted(1);
  rt.task().uses(read(x)).call([&] { all_submitted.wait(); });
  for (int i = 0; i < 150; ++i) rt.upload(x, values);
  all_submitted.count_down();
  EXPECT_THAT(rt.download(x.slice(0, 4)), testing::Each(1));
}

INSTANTIATE_TEST_SUITE_P(, PendingData, testing::Values("cpu", "sim:0"), name_of_devices);

TEST(Pending, NorDoesOneBesideATaskThatKeepsSubmittingItself) {
  Runtime rt({.devices = "cpu", .threads = 2, .max_pending = 8});
  std::latch all_submitted(1);
  const std::function<void()> beat = [&] {
    std::this_thread::sleep_for(1ms);
    if (!all_submitted.try_wait()) rt.task().call(beat);
  };
  const Task first = rt.task().call([&] { all_submitted.wait(); });
  rt.task().call(beat);
  std::atomic<int> ended = 0;
  for (int i = 0; i < 16; ++i) rt.task().after(first).call([&] { ++ended; });
  all_submitted.count_down();
  rt.wait_all();
  EXPECT_EQ(ended, 16);
}

TEST(Pending, CancelledTasksLeaveNothingInTheirSignal) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers keep freed memory";
  Runtime rt({.devices = "cpu"});
  const auto never = make_host_signal();
  malloc_trim(0);
  const std::size_t before = resident_bytes();
  for (std::uint64_t i = 1; i <= 100'000; ++i) rt.task().after(never->at(i)).call([] {}).cancel();
  EXPECT_LT(resident_bytes(), before + 4 * kMebibyte);
}

TEST(Pending, TheMemoryOfABurstGoesBack) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers keep freed memory";
  Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer<int>(1);
  const auto gate = make_host_signal();
  malloc_trim(0);
  const std::size_t before = resident_bytes();
  rt.task().after(gate->at(1)).fill(x, 1);
  for (int i = 0; i < 1'000'000; ++i) rt.task().call([](auto) {}, read(x));
  gate->signal(1);
  rt.wait_all();
  const auto give_up = std::chrono::steady_clock::now() + 20s;
  while (resident_bytes() > before + 32 * kMebibyte && std::chrono::steady_clock::now() < give_up)
    std::this_thread::sleep_for(50ms);
  EXPECT_LE(resident_bytes(), before + 32 * kMebibyte);
}

}  // namespace
}  // namespace tideline::test
