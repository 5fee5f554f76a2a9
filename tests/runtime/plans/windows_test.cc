// A piece of several tasks moves all that their windows may cover. These tests watch the bytes
// beside the windows while its run is taken apart.

#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <string>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

/// Records a piece that leaves -2 in the first element of `cache`, and might have in the second.
void fill_a_window(Graph& graph, DeviceContext& device, const Buffer<int>& cache) {
  const Param<std::size_t> at = graph.param(std::size_t{0}, 1);
  graph.task().on(device).fill(cache.window(at, 1), -1);
  graph.task().on(device).fill(cache.window(at, 1), -2);
}

// No gate can hold a transfer back, so this counts on the delays.
TEST(BytesBesideAWindow, AreReadOnlyOnceTheirTransferHasCome) {
  Runtime rt({.devices = "cpu,sim:0", .sim = {.max_delay = 5ms, .seed = 1}});
  const Buffer<int> cache = rt.buffer<int>(2);
  Graph graph = rt.graph();
  fill_a_window(graph, rt.device("cpu"), cache);
  const Plan plan = graph.compile();
  for (int round = 1; round <= 20; ++round) {
    rt.task().on(rt.device("sim:0")).fill(cache, round).wait();
    plan.run();
    rt.explain();  // It takes the run apart, while the piece's data is on its way.
    ASSERT_THAT(rt.download(cache.slice(1, 1)), ElementsAre(round));
    ASSERT_THAT(rt.download(cache), ElementsAre(-2, round));
  }
}

TEST(BytesBesideAWindow, KeepAWriteThatCameWhileThePieceWaitedForMemory) {
  constexpr std::size_t kLimit = 1 << 20;
  Runtime rt({.devices = "cpu,sim:0", .threads = 2, .memory_limit = kLimit});
  DeviceContext& cpu = rt.device("cpu");
  DeviceContext& sim = rt.device("sim:0");
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
  const std::shared_ptr<TimelineSignal> started = make_host_signal();
  const Buffer<int> cache = rt.buffer<int>(2);
  Graph graph = rt.graph();
  fill_a_window(graph, sim, cache);
  // Only a run that still holds a task back is taken apart.
  const Buffer<int> late = rt.buffer<int>(1);
  graph.task().on(cpu).uses(read(late)).call([] {});
  const Plan plan = graph.compile();

  rt.task().on(cpu).fill(cache, 5).wait();
  rt.task().on(cpu).after(gate->at(1)).fill(late, 1);
  rt.task().on(sim).uses(write(rt.buffer<char>(kLimit))).call([&] {
    started->signal(1);
    gate->wait(1);
  });
  started->wait(1);
  const Task run = plan.run();
  rt.explain();
  rt.task().on(cpu).call(
      [&](std::span<int> beside) {
        started->signal(2);
        gate->wait(2);
        beside[0] = 7;
      },
      write(cache.slice(1, 1)));
  started->wait(2, 50ms);  // If it began now, the piece would copy the bytes from under it.
  gate->signal(1);
  run.wait();
  gate->signal(2);
  EXPECT_THAT(rt.download(cache), ElementsAre(-2, 7));
}

TEST(BytesBesideAWindow, FailWithTheTransferThatWasToBringThem) {
  for (const std::string name : {"cpu", "sim:1"}) {
    SCOPED_TRACE(name);
    std::atomic<bool> refuses = false;
    const auto inject = [&](const SimCommand&) {
      return refuses ? SimFault::kRefuse : SimFault::kNone;
    };
    Runtime rt({.devices = "cpu,sim:0-1", .sim = {.inject = inject}});
    const Buffer<int> cache = rt.buffer<int>(2);
    Graph graph = rt.graph();
    fill_a_window(graph, rt.device(name), cache);
    const Plan plan = graph.compile();
    rt.task().on(rt.device("sim:0")).fill(cache, 5).wait();

    refuses = true;
    EXPECT_ERROR(kDevice, plan.run().wait(), "injected");
    refuses = false;
    EXPECT_ERROR(kDevice, rt.download(cache.slice(1, 1)), "injected");
    rt.task().fill(cache, 6);
    EXPECT_THAT(rt.download(cache), ElementsAre(6, 6));
  }
}

}  // namespace
}  // namespace tideline
