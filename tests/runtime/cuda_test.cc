// What only a real NVIDIA GPU shows.

#include <atomic>
#include <chrono>
#include <vector>

#include <tideline/tideline.h>

#include "devices/backends/cuda/loader/status.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::Each;

constexpr const char* kCudaKernels = R"(
  kernel void increment(global int* x) { x[get_global_id(0)] += 1; }
  kernel void wait_for_flag(ulong address) {
    while (*(volatile global int*)address == 0) {}
  })";

class Cuda : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT("cuda"); }
};

TEST_F(Cuda, ANativeTaskEndsWithItsWork) {
  Runtime rt({.devices = "cpu,cuda:0"});
  const auto x = rt.buffer<unsigned>(1 << 20);
  const Task task = rt.task().native(
      [](NativeContext& context, std::span<unsigned> out) {
        cuda::check(cuda::api().cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(out.data()), 7,
                                                 out.size(), context.cuda_stream()),
                    "a memset");
      },
      write(x));
  EXPECT_EQ(task.device()->name(), "cuda:0");
  EXPECT_EQ(rt.download(x), std::vector<unsigned>(x.size(), 7));
  EXPECT_ERROR(kTaskFailed,
               rt.task().native([](NativeContext&) { throw std::runtime_error("no"); }).wait(),
               "no");
  EXPECT_ERROR(kInvalidArgument, rt.task().on(rt.device("cuda:0")).call([] {}), "cpu or sim");
}

TEST_F(Cuda, ASlowKernelHoldsBackTheTimelineAndNotAFastOne) {
  Runtime rt({.devices = "cuda:0"});
  const DeviceContext& gpu = rt.device("cuda:0");
  const Program program = rt.compile(kCudaKernels);
  const auto x = rt.buffer<int>(64);
  rt.task().fill(x, 0).wait();
  int* flag = new (gpu.allocator().allocate(sizeof(int), 64, MemoryKind::kHost)) int(0);
  rt.task().launch(program.kernel("wait_for_flag"), {.group_size = {1}},
                   reinterpret_cast<std::uint64_t>(flag));
  EXPECT_TRUE(rt.task().launch(program.kernel("increment"), {}, read_write(x)).wait(10s));
  EXPECT_FALSE(gpu.wait_for(gpu.current_timeline(), 5ms));

  // Far more than a stream holds, and yet no submission blocks.
  const Task slow = rt.task()
                        .uses(read_write(x))
                        .launch(program.kernel("wait_for_flag"), {.group_size = {1}},
                                reinterpret_cast<std::uint64_t>(flag));
  for (int i = 0; i < 5000; ++i) rt.task().launch(program.kernel("increment"), {}, read_write(x));
  EXPECT_FALSE(slow.done());
  std::atomic_ref(*flag).store(1);
  EXPECT_THAT(rt.download(x), Each(5001));
  gpu.allocator().deallocate(flag);
}

TEST_F(Cuda, EventsFollowTheWorkInFlightAndNoneIsLeft) {
  static const cuda::Api real = cuda::api();
  static std::atomic<int> created = 0;
  static std::atomic<int> destroyed = 0;
  auto& counting = const_cast<cuda::Api&>(cuda::api());
  counting.cuEventCreate = [](CUevent* event, unsigned flags) {
    ++created;
    return real.cuEventCreate(event, flags);
  };
  counting.cuEventDestroy = [](CUevent event) {
    ++destroyed;
    return real.cuEventDestroy(event);
  };
  {
    Runtime rt({.devices = "cuda:0"});
    const Kernel increment = rt.compile(kCudaKernels).kernel("increment");
    const auto x = rt.buffer<int>(64);
    for (int i = 0; i < 1'000'000; ++i) rt.task().launch(increment, {}, read_write(x));
    EXPECT_EQ(rt.download(x), std::vector(64, 1'000'000));
  }
  counting = real;
  EXPECT_GT(created, 0);
  EXPECT_LT(created, 2000);
  EXPECT_EQ(destroyed, created);
}

}  // namespace
}  // namespace tideline
