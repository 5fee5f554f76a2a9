// What a runtime takes from its machine while it has nothing to do. These measure CPU time, which
// a busy machine does not add to.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <latch>
#include <string>
#include <thread>

#include <dlfcn.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <tideline/tideline.h>

#include "tests/level_zero_driver/control.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/sanitized.h"

namespace {

/// If not 0, the process is told that it may run on this many CPUs.
int posed_cpus = 0;

}  // namespace

/// TBB calls this in place of the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" [[gnu::visibility("default")]] int sched_getaffinity(pid_t process, std::size_t bytes,
                                                                cpu_set_t* set) noexcept {
  void* real = dlsym(RTLD_NEXT, "sched_getaffinity");
  const int result = reinterpret_cast<decltype(&sched_getaffinity)>(real)(process, bytes, set);
  if (posed_cpus != 0) CPU_ZERO_S(bytes, set);
  for (int cpu = 0; cpu < posed_cpus; ++cpu) CPU_SET_S(cpu, bytes, set);
  return result;
}

namespace tideline {
namespace {

using namespace std::chrono_literals;

/// A sanitizer multiplies the cost of each look at the Level Zero test driver.
double most_idle_load() {
  return test::kSanitized && std::getenv("TIDELINE_TEST_DRIVER") != nullptr ? 0.1 : 0.02;
}

/// The share of one core that the process uses while `wait` runs.
template <class Wait>
double load_during(Wait wait) {
  const std::clock_t before = std::clock();
  const auto start = std::chrono::steady_clock::now();
  wait();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / time.count();
}

class Idle : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { SKIP_WITHOUT(GetParam()); }
};

TEST_P(Idle, ARuntimeUsesNoCpuAloneOrBehindAGate) {
  Runtime rt({.devices = GetParam()});
  const auto x = rt.buffer<int>(64);
  const Graph graph = rt.graph();
  for (DeviceContext* device : rt.devices()) graph.task().on(*device).fill(x, 1);
  const Plan plan = graph.compile();
  plan.run().wait();
  std::this_thread::sleep_for(200ms);  // TBB's workers are still starting, and then spin briefly.
  EXPECT_LT(load_during([] { std::this_thread::sleep_for(1s); }), most_idle_load());

  const auto gate = make_host_signal();
  rt.task().after(gate->at(1)).fill(x, 2);
  const Task run = plan.run();
  EXPECT_LT(load_during([&] { EXPECT_FALSE(run.wait(1s)); }), most_idle_load());
}

INSTANTIATE_TEST_SUITE_P(, Idle, testing::Values("cpu,sim:0-1", "cpu,ze:0-1", "cpu,cuda:0"),
                         test::name_of_devices);

TEST(IdleSim, WaitingForALongKernelUsesNoCpu) {
  std::latch started(1);
  std::latch release(1);
  Runtime rt({.devices = "sim:0"});
  const Image sleeper = host_function("sleep", [&](const Grid&) {
    started.count_down();
    release.wait();
  });
  const Task task = rt.task().launch(rt.load(sleeper).kernel("sleep"), {});
  started.wait();
  std::this_thread::sleep_for(200ms);  // As above.
  EXPECT_LT(load_during([&] { EXPECT_FALSE(task.wait(2s)); }), most_idle_load());
  release.count_down();
  task.wait();
}

TEST(IdleLevelZero, WaitingForALongKernelUsesNoCpu) {
  if (std::getenv("TIDELINE_TEST_DRIVER") == nullptr) GTEST_SKIP() << "it needs the test driver";
  Runtime rt({.devices = "ze:0"});
  const Kernel kernel = rt.compile("kernel void nothing(int x) {}").kernel("nothing");
  // That driver's kernels run on the CPU, so one that is kept from starting stands for a long one.
  test_driver::control().set_paused(true);
  const Task task = rt.task().launch(kernel, {}, 0);
  std::this_thread::sleep_for(200ms);  // As above.
  EXPECT_LT(load_during([&] { EXPECT_FALSE(task.wait(2s)); }), most_idle_load());
  test_driver::control().set_paused(false);
  task.wait();
}

TEST(IdleCuda, WaitingForALongKernelUsesNoCpu) {
  SKIP_WITHOUT("cuda");
  Runtime rt({.devices = "cuda:0"});
  const Kernel kernel = rt.compile(R"(kernel void wait_for_flag(ulong address) {
                                        while (*(volatile global int*)address == 0) {}
                                      })")
                            .kernel("wait_for_flag");
  const Allocation<int> flag = rt.device("cuda:0").alloc_host<int>(1);
  *flag.data() = 0;
  const Task task =
      rt.task().launch(kernel, {.group_size = {1}}, reinterpret_cast<std::uint64_t>(flag.data()));
  EXPECT_LT(load_during([&] { EXPECT_FALSE(task.wait(2s)); }), most_idle_load());
  std::atomic_ref(*flag.data()).store(1);
  task.wait();
}

TEST(IdleCuda, WaitingForManyShortRunsUsesLittleCpu) {
  SKIP_WITHOUT("cuda");
  Runtime rt({.devices = "cuda:0"});
  const Kernel kernel = rt.compile(R"(kernel void main(global uint* x) {
                                        uint h = *x;
                                        for (int i = 0; i < 300000; ++i) h = (h ^ h >> 15) * 31 + 1;
                                        *x = h;
                                      })")
                            .kernel();
  const Graph graph = rt.graph();
  graph.task().launch(kernel, {.group_size = {1}}, read_write(rt.buffer<unsigned>(1)));
  const Plan plan = graph.compile();
  for (int i = 0; i < 200; ++i) plan.run();
  EXPECT_LT(load_during([&] { rt.wait_all(); }), 0.25);
}

constexpr int kHostCpus = 16;

/// Puts files that give this process `cpus` CPUs of a large host over the real ones, where only it
/// sees them.
bool pose_as_a_cgroup(int cpus) {
  const std::string user = "0 " + std::to_string(geteuid()) + " 1";
  const std::string group = "0 " + std::to_string(getegid()) + " 1";
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user;
  std::ofstream("/proc/self/gid_map") << group;
  if (mount("none", "/sys/fs/cgroup", "tmpfs", 0, nullptr) != 0) return false;
  if (mount("none", "/sys/devices/system/cpu", "tmpfs", 0, nullptr) != 0) return false;
  std::ofstream("/sys/devices/system/cpu/online") << "0-" << kHostCpus - 1 << "\n";
  posed_cpus = kHostCpus;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const char* mounted : {"", "/unified", "/cpu", "/cpu,cpuacct"}) {
      const std::filesystem::path folder =
          "/sys/fs/cgroup" + (mounted + line.substr(line.rfind(':') + 1));
      std::filesystem::create_directories(folder);
      std::ofstream(folder / "cpu.max") << cpus * 100000 << " 100000\n";
      std::ofstream(folder / "cpu.cfs_quota_us") << cpus * 100000 << "\n";
      std::ofstream(folder / "cpu.cfs_period_us") << "100000\n";
    }
  }
  return true;
}

class Quota : public testing::TestWithParam<int> {};

TEST_P(Quota, TheDefaultThreadCountFollowsIt) {
  constexpr int kCannotPose = 100;
  int threads = 0;
  const auto note = [&](int status) {
    return WIFEXITED(status) && (threads = WEXITSTATUS(status));
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      std::_Exit(pose_as_a_cgroup(GetParam())
                     ? static_cast<int>(
                           Runtime({.devices = "cpu"}).device("cpu").properties().compute_units)
                     : kCannotPose),
      note, "");
  if (threads == kCannotPose) GTEST_SKIP() << "this process may not have mounts of its own";
  EXPECT_EQ(threads, std::min(GetParam(), kHostCpus));
}

// The last shows that the host is taken for a large one.
INSTANTIATE_TEST_SUITE_P(, Quota, testing::Values(1, 2, 2 * kHostCpus),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tideline
