// The process's limits on stacks and open files, and its CPUs.

#include <cstdlib>
#include <string>
#include <vector>

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include "tests/runtime/guest/support.h"
#include "tests/runtime/guest/tbb_loop.h"

namespace tideline::test {
namespace {

/// Touches each page from the top, so that too small a stack faults at its guard.
void use_stack(std::size_t bytes) {
  auto* const locals = static_cast<volatile char*>(alloca(bytes));
  for (std::size_t offset = bytes; offset >= 4096; offset -= 4096) locals[offset - 1] = 1;
}

void expect_workers_to_have(std::size_t bytes) {
  Runtime rt({.devices = "cpu,sim:0", .threads = 2});
  const Kernel deep =
      rt.load(host_function("main", [=](const Grid&) { use_stack(bytes); })).kernel();
  for (DeviceContext* device : rt.devices()) {
    on_each_kind_of_worker(rt, *device, [=] { use_stack(bytes); });
    rt.task().on(*device).launch(deep, {}).wait();
  }
}

TEST(Stack, WorkersHaveTwiceTheMainThreadsLimit) {
  for (const std::size_t limit : {4 * kMiB, 8 * kMiB}) {
    in_new_process([&] {
      set_soft_limit(RLIMIT_STACK, limit);
      expect_workers_to_have(2 * limit - 3 * kMiB / 2);  // Thread-local data takes some.
    });
  }
}

TEST(Stack, WorkersHaveItAfterTheApplicationStartedTbb) {
  in_new_process([] {
    set_soft_limit(RLIMIT_STACK, 8 * kMiB);
    tbb_loop(1000, [] {});
    expect_workers_to_have(14 * kMiB);
  });
}

TEST(Stack, WorkersFollowALargeOrUnlimitedLimit) {
  rlimit limits{};
  getrlimit(RLIMIT_STACK, &limits);
  if (limits.rlim_max != RLIM_INFINITY) GTEST_SKIP() << "this process may not raise its limit";
  for (const rlim_t limit : {rlim_t{32 * kMiB}, RLIM_INFINITY}) {
    in_new_process([&] {
      set_soft_limit(RLIMIT_STACK, limit);
      expect_workers_to_have(60 * kMiB);
    });
  }
}

TEST(OpenFiles, ProgramsHoldNone) {
  in_new_process([] {
    constexpr int kLimit = 64;
    Runtime rt({.devices = "cpu,sim:0"});
    set_soft_limit(RLIMIT_NOFILE, kLimit);
    std::vector<Kernel> kernels;
    kernels.reserve(std::size_t{4} * kLimit);
    for (int i = 0; i < 4 * kLimit; ++i) {
      kernels.push_back(rt.compile("kernel void main(global int* x) { *x = VALUE; }",
                                   {.defines = {{"VALUE", std::to_string(i % 3)}}})
                            .kernel());
    }
    // Libraries that were loaded through the same descriptor must not be taken for each other.
    const auto x = rt.buffer<int>(1);
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      rt.task().launch(kernels[i], {.group_size = {1}}, write(x));
      ASSERT_EQ(rt.download(x)[0], i % 3);
    }
  });
}

int cpus_of_this_thread() {
  cpu_set_t cpus;
  EXPECT_EQ(pthread_getaffinity_np(pthread_self(), sizeof(cpus), &cpus), 0);
  return CPU_COUNT(&cpus);
}

std::size_t default_threads() { return DeviceContext("cpu").properties().compute_units; }

class OpenMp : public testing::Test {
 protected:
  static constexpr const char* kLibrary = "libgomp.so.1";

  void SetUp() override {
    if (cpus < 2) GTEST_SKIP() << "this process has one CPU";
    // A child process gets the number from its parent, so that it counts only after the binding.
    if (std::getenv("UNBOUND_THREADS") != nullptr) return;
    if (dlopen(kLibrary, RTLD_NOW) == nullptr) GTEST_SKIP() << dlerror();
    setenv("UNBOUND_THREADS", std::to_string(default_threads()).c_str(), /*replace=*/1);
  }

  /// The library binds the calling thread to its first place as it loads.
  static void load_with_places(const std::string& places) {
    setenv("OMP_PROC_BIND", "true", /*replace=*/1);
    setenv("OMP_PLACES", places.c_str(), /*replace=*/1);
    ASSERT_NE(dlopen(kLibrary, RTLD_NOW), nullptr);
    ASSERT_EQ(cpus_of_this_thread(), 1);
  }

  const int cpus = cpus_of_this_thread();
};

TEST_F(OpenMp, BindingTheMainThreadTakesNoCpuFromTheWorkers) {
  in_new_process([&] {
    load_with_places("threads");
    EXPECT_EQ(std::to_string(default_threads()), std::getenv("UNBOUND_THREADS"));
    Runtime rt({.devices = "cpu,sim:0", .threads = 2});
    for (DeviceContext* device : rt.devices())
      on_each_kind_of_worker(rt, *device, [&] { EXPECT_EQ(cpus_of_this_thread(), cpus); });
    EXPECT_EQ(cpus_of_this_thread(), 1);
  });
}

TEST_F(OpenMp, PlacesOfOneCpuAreWarnedOf) {
  in_new_process([&] {
    load_with_places("threads(1)");
    const Warnings warnings;
    EXPECT_EQ(default_threads(), 1);
    EXPECT_THAT(warnings.text(), testing::HasSubstr("OMP_PROC_BIND"));
  });
}

}  // namespace
}  // namespace tideline::test
