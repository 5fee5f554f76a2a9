// The behaviour of recordings that only a real NVIDIA GPU shows.

#include <atomic>
#include <chrono>
#include <future>
#include <set>
#include <stdexcept>

#include <tideline/log.h>

#include "devices/backends/cuda/loader/status.h"
#include "devices/discovery.h"
#include "tests/devices/recording/player.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline::test {
namespace {

using cuda::api;
using testing::ElementsAre;

constexpr const char* kSource = R"(
  extern "C" __global__ void add(int* x, int n) { atomicAdd(x, n); }
  extern "C" __global__ void hold(volatile int* flag) { while (*flag == 0) {} }
  extern "C" __global__ void meet(int* count) {
    atomicAdd(count, 1);
    while (atomicAdd(count, 0) < 2) {}
  }
  extern "C" __global__ void locate(int* places) {
    asm("mov.u32 %0, %%smid;" : "=r"(places[blockIdx.x]));
    __nanosleep(5000);
  })";

class CudaGraph : public testing::TestWithParam<const char*> {
 protected:
  static constexpr std::size_t kWords = 1 << 20;

  void SetUp() override {
    SKIP_WITHOUT("cuda");
    device = std::make_unique<DeviceContext>(select_devices(GetParam()).back());
    program = device->load(cuda_source(kSource));
    memory = device->alloc_device<int>(kWords);
    x = memory.data();
    device->upload(x, std::vector<int>(kWords));
    set_log_level(LogLevel::kDebug);
    set_log_sink([this](LogLevel, std::string_view message) {
      instantiations += message.starts_with("instantiating") ? 1 : 0;
    });
  }
  void TearDown() override {
    set_log_sink(nullptr);
    set_log_level(LogLevel::kWarning);
  }

  Write adding(int* to, int n, std::size_t groups = 1) {
    return launch(*device, program.kernel("add"), {{groups}, {1}}, to, n);
  }

  static Write setting(int* to, unsigned value, int& calls) {
    return [=, &calls](Encoder& encoder) {
      encoder.native([&](NativeContext& context) {
        ++calls;
        EXPECT_EQ(context.local<CUstream>([&] { return context.cuda_stream(); }),
                  context.cuda_stream());
        // The native task allocates a workspace, as cuBLAS does.
        CUdeviceptr workspace = 0;
        TIDELINE_CUDA(cuMemAllocAsync, &workspace, 4, context.cuda_stream());
        TIDELINE_CUDA(cuMemsetD32Async, workspace, value, 1, context.cuda_stream());
        TIDELINE_CUDA(cuMemcpyAsync, reinterpret_cast<CUdeviceptr>(to), workspace, 4,
                      context.cuda_stream());
        TIDELINE_CUDA(cuMemFreeAsync, workspace, context.cuda_stream());
      });
    };
  }

  std::unique_ptr<DeviceContext> device;
  Program program;
  Allocation<int> memory;
  int* x = nullptr;
  std::atomic<int> instantiations = 0;
  HandMadeGraph graph;
};

TEST_P(CudaGraph, RunsIndependentTasksSideBySide) {
  const Write meet = launch(*device, program.kernel("meet"), {{1}, {1}}, x);
  graph.tasks = {{{}, adding(x + 1, 1)}, {{0}, meet}, {{0}, meet}};
  Recording recording;
  Player player(*device);
  player.replay(recording, graph);
  player.synchronize();
  EXPECT_THAT(device->download(x, 2), ElementsAre(2, 1));
}

TEST_P(CudaGraph, ChangesInPlaceAlsoFromAndToNothing) {
  graph.tasks = {{{}, nullptr}, {{0}, nullptr}, {{1}, nullptr}};
  Recording recording;
  Player player(*device);
  int value = 0;
  for (const std::size_t count : {0, 1, 300, 0, 100'000, 7}) {
    int* from = x + ++value;
    int* to = from + kWords / 2;
    graph.tasks[0].write = [&](Encoder& encoder) {
      encoder.fill({.to = from, .width = 4 * count}, std::as_bytes(std::span(&value, 1)));
    };
    graph.tasks[1].write = adding(from, 1, count);
    graph.tasks[2].write = [&](Encoder& encoder) {
      encoder.copy({.from = from, .to = to, .width = 4 * count});
    };
    std::vector<int> expected = device->download(to, count + 1);
    std::fill_n(expected.begin(), count, value);
    expected[0] += static_cast<int>(count);
    player.replay(recording, graph, {0, 1, 2});
    player.synchronize();
    EXPECT_TRUE(device->download(to, count + 1) == expected) << count;
    EXPECT_EQ(instantiations, 1) << count;
  }
}

TEST_P(CudaGraph, CapturesANativeTaskOnceForEachQueueAndChange) {
  int calls = 0;
  const Write nothing = [](Encoder& encoder) { encoder.native([](NativeContext&) {}); };
  graph.tasks = {{{}, adding(x, 1)},
                 {{0}, setting(x, 5, calls)},
                 {{1}, nothing},
                 {{1, 2}, adding(x, 10)},
                 {{}, adding(x + 1, 1)}};
  Recording recording;
  Player player(*device);
  for (std::size_t round = 0; round < 6; ++round) player.replay(recording, graph, {}, round % 2);
  graph.tasks[3].write = adding(x, 20);
  player.replay(recording, graph, {3});
  player.synchronize();
  EXPECT_EQ(calls, 2);
  EXPECT_THAT(device->download(x, 2), ElementsAre(25, 7));

  graph.tasks[1].write = setting(x, 6, calls);
  player.replay(recording, graph, {1});
  player.replay(recording, graph, {}, 1);
  player.synchronize();
  EXPECT_EQ(calls, 4);
  EXPECT_THAT(device->download(x, 2), ElementsAre(26, 9));
}

TEST_P(CudaGraph, OutlivesACaptureThatGoesWrong) {
  const auto native = [](const std::function<void(NativeContext&)>& function) -> Write {
    return [function](Encoder& encoder) { encoder.native(function); };
  };
  graph.tasks = {{{}, adding(x, 1)}, {{0}, nullptr}};
  Recording recording;
  Player player(*device);
  graph.tasks[1].write = native([](NativeContext&) { throw std::runtime_error("no"); });
  EXPECT_THROW(player.replay(recording, graph), std::runtime_error);
  graph.tasks[1].write =
      native([](NativeContext& context) { api().cuStreamSynchronize(context.cuda_stream()); });
  EXPECT_ERROR(kDevice, player.replay(recording, graph), "capturing a native task");
  graph.tasks[1].write = adding(x, 10);
  player.replay(recording, graph);
  player.synchronize();
  EXPECT_THAT(device->download(x, 1), ElementsAre(11));
}

TEST_P(CudaGraph, StaysOnItsOwnMultiprocessors) {
  constexpr std::size_t kGroups = 4096;
  for (std::size_t task = 0; task < 4; ++task) {
    graph.tasks.push_back(
        {{}, launch(*device, program.kernel("locate"), {{kGroups}, {256}}, x + task * kGroups)});
  }
  Recording recording;
  Player player(*device);
  player.replay(recording, graph);
  player.synchronize();
  const std::vector<int> places = device->download(x, 4 * kGroups);
  EXPECT_EQ(std::set(places.begin(), places.end()).size(), device->properties().compute_units);
}

TEST_P(CudaGraph, FillsAQueueWithoutBlocking) {
  const auto flag = device->alloc_host<int>(1);
  for (const std::uint32_t width : {1, 16}) {
    for (const std::uint32_t size : {32, 4096}) {
      graph.tasks.clear();
      for (std::uint32_t task = 0; task < size; ++task) {
        graph.tasks.push_back({{}, adding(x, 1)});
        if (task >= width) graph.tasks.back().waits = {task - width, task - task % width - 1};
      }
      Recording recording;
      Player player(*device);
      // The driver may wait for the GPU when it instantiates and uploads a large graph.
      player.replay(recording, graph);
      player.synchronize();
      *flag.data() = 0;
      device->upload(x, std::vector{0});
      player.submit(launch(*device, program.kernel("hold"), {{1}, {1}}, flag.data()));
      std::atomic<int> replays = 0;
      auto filling = std::async(std::launch::async, [&] {
        for (; player.load() < 512; ++replays) player.replay(recording, graph, {0});
      });
      EXPECT_EQ(filling.wait_for(std::chrono::seconds(3)), std::future_status::ready)
          << size << " tasks, " << width << " wide, after " << replays << " replays";
      std::atomic_ref(*flag.data()).store(1);
      filling.get();
      player.synchronize();
      EXPECT_THAT(device->download(x, 1), ElementsAre(replays * size));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, CudaGraph, testing::Values("cuda:0", "cuda:0/4"), name_of_devices);

}  // namespace
}  // namespace tideline::test
