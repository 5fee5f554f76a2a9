// A process that cannot start as many threads as Tideline would like.

#include <atomic>
#include <cerrno>
#include <fstream>
#include <latch>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include <dlfcn.h>
#include <pthread.h>

#include "base/threading/driver_stall_guard.h"
#include "devices/core/device_core.h"
#include "tests/runtime/guest/support.h"

namespace {

constexpr int kAnyNumber = std::numeric_limits<int>::max();

std::atomic<int> threads_left = kAnyNumber;
std::atomic<int> threads_refused = 0;

}  // namespace

/// Every library calls this in place of the C library's. Unlike RLIMIT_NPROC, it binds root too.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*body)(void*),
                                                             void* argument) noexcept {
  if (threads_left.fetch_sub(1) <= 0) {
    ++threads_refused;
    threads_refused.notify_all();
    return EAGAIN;
  }
  void* real = dlsym(RTLD_NEXT, "pthread_create");
  return reinterpret_cast<decltype(&pthread_create)>(real)(thread, attributes, body, argument);
}

namespace tideline::test {
namespace {

using testing::Each;
using testing::HasSubstr;

class NoThreads : public testing::TestWithParam<const char*> {};

TEST_P(NoThreads, WithAnyNumberItRunsOrSaysSo) {
  in_new_process([] {
    set_log_level(LogLevel::kOff);
    const Kernel increment = compile_increment(Runtime({.devices = "cpu"}));
    int errors = 0;
    for (int allowed = 0; allowed == 0 || threads_refused.exchange(0) != 0; ++allowed) {
      threads_left = allowed;
      try {
        Runtime rt({.devices = GetParam(), .threads = 4, .memory_limit = kMiB});
        expect_mixed_work_to_run(rt, increment);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("thread")) << "with " << allowed;
        ++errors;
      }
    }
    threads_left = kAnyNumber;
    EXPECT_GT(errors, 0);
  });
}

TEST_P(NoThreads, AnOpenRuntimeNeedsNoFurtherThread) {
  in_new_process([] {
    Runtime rt({.devices = GetParam(), .threads = 4});
    const Kernel increment = compile_increment(rt);
    const Warnings warnings;
    threads_left = 0;
    const auto x = rt.buffer<int>(kManyItems);
    for (DeviceContext* device : rt.devices())
      rt.task().on(*device).launch(increment, kManyGroups, read_write(x));
    std::latch submitted(1);
    std::atomic<int> calls = 0;
    for (int i = 0; i < 8; ++i) {
      rt.task().on(rt.device("cpu")).call([&] {
        submitted.wait();
        ++calls;
      });
    }
    threads_refused.wait(0);
    submitted.count_down();
    rt.wait_all();
    EXPECT_EQ(calls, 8);
    EXPECT_THAT(rt.download(x), Each(rt.devices().size()));
    EXPECT_THAT(warnings.text(), HasSubstr("cannot start"));
    threads_left = kAnyNumber;
  });
}

std::size_t bytes_in_status(const std::string& key) {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word && word != key;) {
  }
  status >> kibibytes;
  return kibibytes << 10;
}

TEST_P(NoThreads, UnderAMemoryLimitItRunsOrSaysSo) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer cannot work under a limit on memory";
  for (const auto& [resource, key] : {std::pair(RLIMIT_DATA, "VmData:"), {RLIMIT_AS, "VmSize:"}}) {
    for (const std::size_t mebibytes : {6, 12, 20, 28, 36, 44, 56, 80, 120, 200, 300}) {
      SCOPED_TRACE(std::string(key) + " + " + std::to_string(mebibytes) + " MiB");
      in_new_process([&] {
        const Image increment = host_function("main", [](const Grid&, int* x) {
          for (std::size_t i = 0; i < kManyItems; ++i) ++x[i];
        });
        set_soft_limit(resource, bytes_in_status(key) + mebibytes * kMiB);
        try {
          Runtime rt({.devices = GetParam(), .threads = 4});
          expect_mixed_work_to_run(rt, rt.load(increment).kernel());
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), testing::ContainsRegex("thread|cannot give"));
        }
      });
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, NoThreads, testing::Values("cpu", "cpu,sim:0-1"), name_of_devices);

TEST(NoThread, AWaitThatLeavesNoThreadForTasksThrows) {
  in_new_process([] {
    Runtime rt({.devices = "cpu", .threads = 1});
    threads_left = 0;
    const auto gate = make_host_signal();
    EXPECT_ERROR(kTaskFailed, rt.task().call([&] { gate->wait(1); }).wait(), "thread");
    threads_left = kAnyNumber;
    rt.task().call([&] { rt.task().call([] {}).wait(); }).wait();
  });
}

TEST(NoThread, AQueueIsRefusedWhenItIsMade) {
  in_new_process([] {
    DeviceContext device("sim:0");
    threads_left = 0;
    EXPECT_ERROR(kUnavailable, device.create_queue(), "thread");
    EXPECT_ERROR(kUnavailable, DeviceContext("sim:1"), "sim:1", "thread");
    threads_left = kAnyNumber;
  });
}

TEST(NoThread, TheSubmitterWaitsForAStalledDriverItself) {
  in_new_process([] {
    Runtime rt({.devices = "sim:0"});
    const auto x = rt.buffer<int>(4);
    DriverStallGuard& stall_guard =
        *detail::Internals::core(rt.device("sim:0")).backend().stall_guard();
    std::optional<DriverStallGuard::Exclusive> stall(std::in_place, stall_guard);
    const std::jthread driver([&] {
      threads_refused.wait(0);
      stall.reset();
    });
    threads_left = 0;
    rt.task().fill(x, 7);
    EXPECT_THAT(rt.download(x), Each(7));
    threads_left = kAnyNumber;
  });
}

TEST(NoThread, ARuntimeThatATaskDropsShutsDownOnceThereIsOne) {
  in_new_process([] {
    auto rt = std::make_shared<Runtime>(RuntimeOptions{.devices = "cpu", .threads = 1});
    const auto gate = make_host_signal();
    const Task holder = rt->task().after(gate->at(1)).call([rt] {});
    const Task stuck = rt->task().after(gate->at(2)).call([] {});
    rt.reset();
    threads_left = 0;
    gate->signal(1);
    holder.wait();
    EXPECT_GT(threads_refused, 0);
    threads_left = kAnyNumber;
    EXPECT_ERROR(kCancelled, stuck.wait(), "the runtime was destroyed");
  });
}

}  // namespace
}  // namespace tideline::test
