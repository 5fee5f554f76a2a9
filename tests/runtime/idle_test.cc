// What a runtime takes from its machine while it has nothing to do. These measure CPU time, which
// a busy machine does not add to.

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;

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
  EXPECT_LT(load_during([] { std::this_thread::sleep_for(1s); }), 0.02);

  const auto gate = make_host_signal();
  rt.task().after(gate->at(1)).fill(x, 2);
  const Task run = plan.run();
  EXPECT_LT(load_during([&] { run.wait(1s); }), 0.02);
}

INSTANTIATE_TEST_SUITE_P(, Idle, testing::Values("cpu,sim:0-1", "cpu,cuda:0"),
                         test::name_of_devices);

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
  EXPECT_LT(load_during([&] { task.wait(2s); }), 0.02);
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

/// Puts files that give this process one CPU over the real ones, where only it sees them.
bool pose_as_a_cgroup_of_one_cpu() {
  const std::string user = "0 " + std::to_string(geteuid()) + " 1";
  const std::string group = "0 " + std::to_string(getegid()) + " 1";
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user;
  std::ofstream("/proc/self/gid_map") << group;
  if (mount("none", "/sys/fs/cgroup", "tmpfs", 0, nullptr) != 0) return false;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const char* mounted : {"", "/unified", "/cpu", "/cpu,cpuacct"}) {
      const std::filesystem::path folder =
          "/sys/fs/cgroup" + (mounted + line.substr(line.rfind(':') + 1));
      std::filesystem::create_directories(folder);
      std::ofstream(folder / "cpu.max") << "100000 100000\n";
      std::ofstream(folder / "cpu.cfs_quota_us") << "100000\n";
      std::ofstream(folder / "cpu.cfs_period_us") << "100000\n";
    }
  }
  return true;
}

TEST(Quota, TheDefaultThreadCountFollowsIt) {
  constexpr int kCannotPose = 100;
  int threads = 0;
  const auto note = [&](int status) {
    return WIFEXITED(status) && (threads = WEXITSTATUS(status));
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      std::_Exit(pose_as_a_cgroup_of_one_cpu()
                     ? static_cast<int>(
                           Runtime({.devices = "cpu"}).device("cpu").properties().compute_units)
                     : kCannotPose),
      note, "");
  if (threads == kCannotPose) GTEST_SKIP() << "this process may not have mounts of its own";
  EXPECT_EQ(threads, 1);
}

}  // namespace
}  // namespace tideline
