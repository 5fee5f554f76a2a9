// What the runtime may not do to a driver, and what it may not believe of one.

#include <array>
#include <atomic>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include <dlfcn.h>
#include <execinfo.h>

#include "devices/backends/cuda/loader/status.h"
#include "tests/runtime/gpus/fixture.h"
#include "tests/support/allocators.h"
#include "tests/support/errors.h"
#include "tests/support/sanitized.h"

namespace tideline::test {
namespace {

using testing::Each;
using testing::HasSubstr;

/// Whether a driver's library is among the callers. Only a thread's first call looks.
bool is_on_a_drivers_thread() {
  thread_local const bool found = [] {
    std::array<void*, 256> frames{};
    const int count = backtrace(frames.data(), frames.size());
    for (void* frame : std::span(frames).first(count)) {
      Dl_info library{};
      if (dladdr(frame, &library) == 0) continue;
      for (const char* name : {"libcuda.so", "libze_", "_driver.so"}) {
        if (std::string_view(library.dli_fname).find(name) != std::string_view::npos) return true;
      }
    }
    return false;
  }();
  return found;
}

std::atomic<int> calls_on_drivers_threads = 0;

void note_thread() {
  if (is_on_a_drivers_thread()) ++calls_on_drivers_threads;
}

/// Lets a test replace functions of the CUDA driver. It must outlive the test's runtime.
class CudaHooks {
 public:
  CudaHooks() { real = table; }
  ~CudaHooks() { table = real; }
  CudaHooks(const CudaHooks&) = delete;
  CudaHooks& operator=(const CudaHooks&) = delete;

  void note_the_thread_of_every_call() {
#define TIDELINE_NOTE(name)            \
  table.name = [](auto... arguments) { \
    note_thread();                     \
    return real.name(arguments...);    \
  };
    TIDELINE_CUDA_FUNCTIONS(TIDELINE_NOTE)
#undef TIDELINE_NOTE
  }

  static inline cuda::Api real;
  cuda::Api& table = const_cast<cuda::Api&>(cuda::api());
};

TEST_P(Gpu, ATaskAfterAKernelSubmitsMoreAndDropsABufferOnNoThreadOfTheDriver) {
  constexpr int kRounds = test::kSanitized ? 500 : 10'000;
  calls_on_drivers_threads = 0;
  std::optional<CudaHooks> hooks;
  if (std::string_view(GetParam()).starts_with("cuda"))
    hooks.emplace().note_the_thread_of_every_call();
  int rounds = 0;
  std::atomic<int> dropped = 0;
  {
    Runtime rt({.devices = std::string("cpu,") + GetParam(),
                .allocator = [](const DeviceSpec&, const auto& driver) {
                  return std::make_shared<Tap>(
                      make_pool_allocator(driver),
                      Tap::Hooks{[](std::size_t, MemoryKind) { note_thread(); }, note_thread});
                }});
    DeviceContext& gpu = *rt.devices()[1];
    const Kernel increment = rt.compile(kKernels).kernel("increment");
    std::function<void()> round = [&] {
      const auto x = rt.buffer<int>(64);
      const std::shared_ptr<void> capture(nullptr, [&](void*) {
        note_thread();
        ++dropped;
      });
      rt.task().on(gpu).launch(increment, {}, read_write(x));
      rt.task().call(
          [&, held = x, capture](std::span<const int> in) mutable {
            note_thread();
            held = {};
            rounds += in[63];
            if (rounds < kRounds && in[63] == 1) round();
          },
          read(x));
    };
    round();
    rt.wait_all();
    EXPECT_LT(gpu.statistics().memory.device.live, 100 * 64 * sizeof(int));
  }
  EXPECT_EQ(rounds, kRounds);
  EXPECT_EQ(dropped, kRounds);
  EXPECT_EQ(calls_on_drivers_threads, 0);
}

class CudaDriver : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT("cuda"); }
};

/// Without this, the test above could pass for being blind.
TEST_F(CudaDriver, ItsCallbackThreadIsRecognised) {
  const std::unique_ptr<void, int (*)(void*)> driver(dlopen("libcuda.so.1", RTLD_NOW), dlclose);
  const auto launch_on_host =
      reinterpret_cast<decltype(&cuLaunchHostFunc)>(dlsym(driver.get(), "cuLaunchHostFunc"));
  ASSERT_NE(launch_on_host, nullptr);
  calls_on_drivers_threads = 0;
  Runtime rt({.devices = "cuda:0"});
  const auto enqueue = [&](NativeContext& context) {
    cuda::check(
        launch_on_host(context.cuda_stream(), [](void*) { note_thread(); }, nullptr), "a callback");
  };
  rt.task().native(enqueue).wait();
  EXPECT_EQ(calls_on_drivers_threads, 1);
}

TEST_F(CudaDriver, AFreshThreadIsLeftWithNoCurrentContext) {
  const auto on_a_fresh_thread = [](const std::function<void()>& step) {
    std::thread([&] {
      EXPECT_NO_THROW(step());
      CUcontext current = nullptr;
      EXPECT_EQ(cuda::api().cuCtxGetCurrent(&current), CUDA_SUCCESS);
      EXPECT_EQ(current, nullptr);
    }).join();
  };
  Runtime rt({.devices = "cuda:0"});
  Kernel increment;
  auto x = rt.buffer<int>(64);
  on_a_fresh_thread([&] { rt.task().fill(x, 1).wait(); });
  on_a_fresh_thread([&] { increment = rt.compile(kKernels).kernel("increment"); });
  on_a_fresh_thread([&] { rt.task().launch(increment, {}, read_write(x)); });
  on_a_fresh_thread([&] { EXPECT_THAT(rt.download(x), Each(2)); });
  on_a_fresh_thread([&] {
    x = {};
    increment = {};
    rt.devices()[0]->trim();
  });
}

/// The blocks of device memory that the CUDA driver has given out.
class DeviceBlocks {
 public:
  void add(CUdeviceptr base, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    ends_[base] = base + bytes;
  }
  void remove(CUdeviceptr base) {
    const std::lock_guard lock(mutex_);
    ends_.erase(base);
  }
  /// 0 for an address in none of them.
  CUdeviceptr base_of(CUdeviceptr address) {
    const std::lock_guard lock(mutex_);
    const auto next = ends_.upper_bound(address);
    if (next == ends_.begin()) return 0;
    const auto [base, end] = *std::prev(next);
    return address < end ? base : 0;
  }

 private:
  std::mutex mutex_;
  std::map<CUdeviceptr, CUdeviceptr> ends_;
};

TEST_F(CudaDriver, OneThatDamagesCopiesBetweenPeersIsFoundOut) {
  static DeviceBlocks blocks;
  const CudaHooks hooks;
  hooks.table.cuMemAlloc = [](CUdeviceptr* base, std::size_t bytes) {
    const CUresult result = CudaHooks::real.cuMemAlloc(base, bytes);
    if (result == CUDA_SUCCESS) blocks.add(*base, bytes);
    return result;
  };
  hooks.table.cuMemFree = [](CUdeviceptr base) {
    blocks.remove(base);
    return CudaHooks::real.cuMemFree(base);
  };
  hooks.table.cuMemcpyAsync = [](CUdeviceptr to, CUdeviceptr from, std::size_t bytes,
                                 CUstream stream) {
    const CUresult result = CudaHooks::real.cuMemcpyAsync(to, from, bytes, stream);
    const CUdeviceptr source = blocks.base_of(from);
    const CUdeviceptr target = blocks.base_of(to);
    if (result != CUDA_SUCCESS || source == 0 || target == 0 || source == target) return result;
    return CudaHooks::real.cuMemsetD8Async(to, 0xFF, bytes, stream);
  };

  std::string warnings;
  set_log_sink([&](LogLevel, std::string_view message) { warnings += message; });
  Runtime rt({.devices = "cuda:0/2"});
  set_log_sink(nullptr);
  EXPECT_THAT(warnings, HasSubstr("cuda:0.0 claims peer access to cuda:0.1"));
  EXPECT_THAT(warnings, HasSubstr("cuda:0.1 claims peer access to cuda:0.0"));
  EXPECT_THAT(warnings, HasSubstr("staged through the host"));
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(64);
  rt.task().on(*rt.devices()[0]).fill(x, 1);
  rt.task().on(*rt.devices()[1]).launch(increment, {}, read_write(x));
  EXPECT_THAT(rt.download(x), Each(2));
  EXPECT_EQ(rt.devices()[0]->statistics().transfers, 1);
}

}  // namespace
}  // namespace tideline::test
