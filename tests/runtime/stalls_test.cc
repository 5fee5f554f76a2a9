// Submission while a driver waits for running kernels, and holds up all who call it.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "devices/core/device_core.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::Each;
using testing::HasSubstr;

DriverStallGuard& stall_guard_of(const DeviceContext& device) {
  return *detail::Internals::core(device).backend().stall_guard();
}

TEST(DriverStall, HoldsItsDriversTasksOnTheHostAndNoOthers) {
  Runtime rt({.devices = "cpu,sim:0"});
  DeviceContext& sim = rt.device("sim:0");
  const auto x = rt.buffer<int>(4);
  const auto y = rt.buffer<int>(4);
  Graph graph = rt.graph();
  for (const int value : {1, 2}) graph.task().on(sim).fill(y, value);
  const Plan plan = graph.compile();

  std::optional<DriverStallGuard::Exclusive> stall(std::in_place, stall_guard_of(sim));
  rt.task("held").on(sim).fill(x, 1);
  const Task cancelled = rt.task().on(sim).fill(rt.buffer<int>(1), 1);
  plan.run();
  rt.task().call([] {}).wait();
  EXPECT_EQ(sim.current_timeline(), 0);
  EXPECT_THAT(rt.explain(), testing::ContainsRegex("\"held\".* waits for a call of the driver"));
  EXPECT_TRUE(cancelled.cancel());
  EXPECT_ERROR(kCancelled, cancelled.wait(), "cancelled");

  stall.reset();
  EXPECT_THAT(rt.download(x), Each(1));
  EXPECT_THAT(rt.download(y), Each(2));
}

TEST(DriverStall, HoldsAnUploadThatNeedsItsDriversHostMemory) {
  Runtime rt({.devices = "sim:0"});
  const auto x = rt.buffer<int>(4);
  {
    const DriverStallGuard::Exclusive stall(stall_guard_of(rt.device("sim:0")));
    rt.upload(x, std::vector(4, 7));
    EXPECT_THAT(rt.explain(), HasSubstr("waits for a call of the driver"));
  }
  EXPECT_THAT(rt.download(x), Each(7));
}

TEST(DriverStall, IsWaitedOutByAShutdown) {
  auto rt = std::make_unique<Runtime>(RuntimeOptions{.devices = "cpu,sim:0"});
  DeviceContext& sim = rt->device("sim:0");
  std::optional<DriverStallGuard::Exclusive> stall(std::in_place, stall_guard_of(sim));
  const auto gate = make_host_signal();
  const Task held = rt->task().on(sim).fill(rt->buffer<int>(1), 1);
  rt->task().call([=] {
    held.wait();
    gate->signal(1);
  });
  const Task last = rt->task().after(gate->at(1)).call([] {});
  const std::jthread opener([&] {
    EXPECT_NO_THROW(last.wait(std::chrono::seconds(1)));  // Long enough to seem at rest.
    stall.reset();
  });
  rt.reset();
  EXPECT_NO_THROW(last.wait());
}

TEST(DriverStall, LosesNoTaskHoweverOftenItEnds) {
  constexpr int kTasks = 2000;
  Runtime rt({.devices = "sim:0-1"});
  const auto x = rt.buffer<int>(1);
  const std::jthread closer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) {
      const DriverStallGuard::Exclusive stall(stall_guard_of(rt.device("sim:0")));
      std::this_thread::yield();
    }
  });
  for (int i = 0; i < kTasks; ++i)
    rt.task().on(*rt.devices()[i / 8 % 2]).call([](std::span<int> n) { ++n[0]; }, read_write(x));
  EXPECT_THAT(rt.download(x), Each(kTasks));
}

constexpr const char* kStallKernels = R"(
  kernel void increment(global int* x) { x[get_global_id(0)] += 1; }
  kernel void increment_on_deep_stack(int one, global int* x) {
    volatile int stack[1000];
    for (int i = 0; i < 1000; ++i) stack[i] = i;
    x[get_global_id(0)] += stack[one];
  }
  kernel void hold(ulong flag) { while (*(volatile global int*)flag == 0) {} })";

class CudaStall : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("cuda");
    rt = std::make_unique<Runtime>(RuntimeOptions{.devices = "cuda:0"});
    program = rt->compile(kStallKernels);
    flag = gpu().alloc_host<int>(1);
    x = rt->buffer<int>(64);
  }

  DeviceContext& gpu() { return rt->device("cuda:0"); }
  void increment(const Buffer<int>& buffer) {
    rt->task().launch(program.kernel("increment"), {}, read_write(buffer));
  }

  void hold_device() {
    *flag.data() = 0;
    rt->task().launch(program.kernel("hold"), {.group_size = {1}},
                      reinterpret_cast<std::uint64_t>(flag.data()));
  }
  void expect_to_return_before_release(const std::function<void()>& submit) {
    auto submitting = std::async(std::launch::async, submit);
    EXPECT_EQ(submitting.wait_for(std::chrono::seconds(10)), std::future_status::ready);
    std::atomic_ref(*flag.data()).store(1);
    submitting.get();
  }

  /// Once the driver has stalled: launches, and allocations on the device and on the host.
  void submit_more() {
    while (DriverStallGuard::TryShared(&stall_guard_of(gpu()))) std::this_thread::yield();
    for (int i = 0; i < 100; ++i) {
      increment(x);
      const auto fresh = rt->buffer<int>(1 << 20);
      rt->upload(fresh.slice(0, 1), std::vector{1});
      increment(fresh);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));  // To meet each phase of the call.
    }
    EXPECT_THAT(rt->explain(), HasSubstr("waits for a call of the driver"));
  }

  std::unique_ptr<Runtime> rt;
  Program program;
  Allocation<int> flag;
  Buffer<int> x;
};

TEST_F(CudaStall, ToInstantiateAGraphBlocksNoSubmission) {
  constexpr int kTasks = 50'000;  // More than the driver has held before.
  const auto y = rt->buffer<int>(64);
  Graph graph = rt->graph();
  for (int i = 0; i < kTasks; ++i)
    graph.task().launch(program.kernel("increment"), {}, read_write(y));
  const Plan plan = graph.compile({.replay = {ReplayMethod::kDriver}});
  hold_device();
  expect_to_return_before_release([&] {
    for (int run = 0; run < 3; ++run) plan.run();
    submit_more();
  });
  EXPECT_THAT(rt->download(y), Each(3 * kTasks));
  EXPECT_THAT(rt->download(x), Each(100));
}

TEST_F(CudaStall, ToCompileOnAnotherThreadBlocksNoSubmission) {
  hold_device();
  const std::jthread compiler([&] { rt->compile("kernel void other() {}"); });
  expect_to_return_before_release([&] { submit_more(); });
  EXPECT_THAT(rt->download(x), Each(100));
}

TEST_F(CudaStall, ToTrimOnAnotherThreadBlocksNoSubmission) {
  gpu().allocator().deallocate(gpu().allocator().allocate(64 << 20, 256, MemoryKind::kDevice));
  hold_device();
  const std::jthread trimmer([&] { gpu().allocator().trim(); });
  expect_to_return_before_release([&] { submit_more(); });
  EXPECT_THAT(rt->download(x), Each(100));
}

TEST_F(CudaStall, AKernelsFirstLaunchNeedsNoLargerStack) {
  hold_device();
  expect_to_return_before_release([&] {
    rt->task().launch(program.kernel("increment_on_deep_stack"), {}, 1, read_write(x)).wait();
  });
  EXPECT_THAT(rt->download(x), Each(1));
}

}  // namespace
}  // namespace tideline
