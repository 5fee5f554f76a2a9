#include <atomic>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>

#include <gtest/gtest.h>

#include "tests/runtime/random/check.h"
#include "tests/support/devices.h"
#include "tests/support/sanitized.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/common_interface_defs.h>
#endif

namespace tideline::test {
namespace {

constexpr std::chrono::microseconds kDelay{50};

/// A few times what the largest task needs.
constexpr std::size_t kTightLimit = 16 << 10;

class Random : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    // These run once for each profile of the test driver.
    if (kSanitized && std::string_view(GetParam()).find("ze") != std::string_view::npos)
      options.steps /= 2;
  }

  RandomOptions options{
      .runtime = {.devices = GetParam(), .sim = {.max_delay = kDelay, .seed = 1}}};
};

TEST_P(Random, EqualsASerialRun) { EXPECT_EQ(check_random_programs(options), ""); }

TEST_P(Random, WithNoPeerAccess) {
  options.runtime.sim.peer_access = false;
  options.programs = 5;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, UnderATightMemoryLimit) {
  options.runtime.memory_limit = kTightLimit;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithFailuresCancellationsGatesAndThreads) {
  options.hostile = true;
  options.submitters = 3;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithAllOfThoseUnderATightMemoryLimit) {
  options.runtime.memory_limit = kTightLimit;
  options.hostile = true;
  options.submitters = 2;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithPlansAmongEagerTasks) {
  options.recorded = true;
  options.steps *= 2;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithPlansUnderATightMemoryLimit) {
  options.runtime.memory_limit = kTightLimit;
  options.recorded = true;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithPlansFailuresCancellationsGatesAndThreads) {
  options.recorded = true;
  options.hostile = true;
  options.submitters = 2;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithWrappedMemoryThatTheProgramTouches) {
  options.wrapped = true;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithWrappedMemoryAndAllTheRest) {
  options.wrapped = options.recorded = options.hostile = true;
  options.runtime.memory_limit = 4 * kTightLimit;
  options.submitters = 2;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithDynamicWork) {
  options.dynamic = true;
  options.programs = kSanitized ? 3 : 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(Random, WithDynamicWorkAndAllTheRest) {
  options.dynamic = options.recorded = options.hostile = true;
  options.runtime.memory_limit = 4 * kTightLimit;
  options.steps *= 2;
  options.submitters = 2;
  options.programs = kSanitized ? 2 : 6;
  EXPECT_EQ(check_random_programs(options), "");
}

INSTANTIATE_TEST_SUITE_P(, Random,
                         testing::Values("cpu", "sim:0", "cpu,sim:0-2", "ze:0-1",
                                         "cpu,sim:0,ze:0-1", "cuda:0", "cpu,sim:0,cuda:0/4"),
                         name_of_devices);

using RandomJoint = Random;

TEST_P(RandomJoint, EqualsASerialRun) {
  options.recorded = options.joint = true;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(RandomJoint, WithWrappedMemoryAndAllTheRest) {
  options.recorded = options.joint = options.wrapped = options.hostile = true;
  options.runtime.memory_limit = 4 * kTightLimit;
  options.submitters = 2;
  options.programs = 10;
  EXPECT_EQ(check_random_programs(options), "");
}

INSTANTIATE_TEST_SUITE_P(, RandomJoint, testing::Values("sim:0-2", "cuda:0/4"), name_of_devices);

class RandomFaults : public Random {
 protected:
  /// One command in `period` meets `fault`, if it is for one of `devices`.
  void check(SimFault fault, std::string_view devices, std::size_t period) {
    constexpr std::size_t kFirst = 20;  // Even one program gets that far.
    std::atomic<std::size_t> commands = 0;
    options.runtime.sim.inject = [=, &commands](const SimCommand& command) {
      const bool is_hit = command.device.starts_with(devices) && ++commands % period == kFirst;
      return is_hit ? fault : SimFault::kNone;
    };
    std::atomic<std::size_t> reads = 0;
    options.reads = &reads;
    options.has_faults = options.recorded = true;
    options.programs = 10;
    EXPECT_EQ(check_random_programs(options), "");
    EXPECT_GE(commands, kFirst);
    EXPECT_GT(reads, 0);
  }
};

TEST_P(RandomFaults, RefusedCommandsGiveNoWrongValue) { check(SimFault::kRefuse, "sim", 41); }

TEST_P(RandomFaults, NorDoTheyUnderATightMemoryLimit) {
  options.runtime.memory_limit = kTightLimit;
  check(SimFault::kRefuse, "sim", 101);
}

TEST_P(RandomFaults, NorDoesALostDevice) { check(SimFault::kLoseDevice, "sim:0", 151); }

INSTANTIATE_TEST_SUITE_P(, RandomFaults, testing::Values("cpu,sim:0", "cpu,sim:0-2"),
                         name_of_devices);

/// The automatic choice is among the tests above.
class RandomReplay : public Random {
 protected:
  std::string check(ReplayMethod method) {
    options.recorded = true;
    options.programs = 10;
    options.plan.replay.method = method;
    return check_random_programs(options);
  }
};

TEST_P(RandomReplay, AsCudaGraphs) { EXPECT_EQ(check(ReplayMethod::kDriver), ""); }
TEST_P(RandomReplay, InResidentKernels) { EXPECT_EQ(check(ReplayMethod::kResident), ""); }

INSTANTIATE_TEST_SUITE_P(, RandomReplay, testing::Values("cuda:0", "cuda:0/4"), name_of_devices);

#ifdef __SANITIZE_THREAD__
/// Two tasks write what they declare read-only, at the same time.
void race_on_purpose(void (*change)(int&)) {
  __sanitizer_set_report_path("stderr");  // A report in a file would fail the test.
  Runtime rt({.devices = "cpu", .threads = 2});
  const auto x = rt.buffer<int>(1);
  std::atomic<int> arrived = 0;
  for (int i = 0; i < 2; ++i) {
    rt.task().call(
        [&](std::span<const int> values) {
          arrived.fetch_add(1, std::memory_order_relaxed);
          while (arrived.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
          change(const_cast<int&>(values[0]));
          arrived.fetch_add(1, std::memory_order_relaxed);
          while (arrived.load(std::memory_order_relaxed) < 4) std::this_thread::yield();
        },
        read(x));
  }
  rt.wait_all();
}

TEST(ThreadSanitizer, SeesARaceBetweenTasks) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(race_on_purpose([](int& x) { ++x; }), "data race");
  // Through the C library, where a careless suppression would hide it.
  EXPECT_DEATH(race_on_purpose(
                   [](int& x) { std::snprintf(reinterpret_cast<char*>(&x), sizeof x, "%d", 1); }),
               "data race");
}
#else
TEST(RandomCheck, FailsWhenWaitsAreMissing) {
  EXPECT_NE(
      check_random_programs(
          {.runtime = {.devices = "cpu", .threads = 4}, .programs = 500, .hide_writes = true}),
      "");
}
#endif

}  // namespace
}  // namespace tideline::test
