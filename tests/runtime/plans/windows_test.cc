// A piece moves, claims and fails only the bytes that its windows cover in that run.

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::ElementsAre;

/// Records a piece that leaves -2 in the first element of `cache`, and might have in the second.
void fill_a_window(Graph& graph, DeviceContext& device, const Buffer<int>& cache) {
  const Param<std::size_t> at = graph.param(std::size_t{0}, 1);
  graph.task().on(device).fill(cache.window(at, 1), -1);
  graph.task().on(device).fill(cache.window(at, 1), -2);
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

  rt.task().on(cpu).call(
      [&](std::span<int> beside) {
        started->signal(2);
        gate->wait(2);
        beside[0] = 7;
      },
      write(cache.slice(1, 1)));
  started->wait(2);
  gate->signal(1);
  run.wait();
  gate->signal(2);
  EXPECT_THAT(rt.download(cache), ElementsAre(-2, 7));
}

TEST(BytesBesideAWindow, NeitherMoveNorFailWithItsTransfer) {
  for (const std::string name : {"cpu", "sim:1"}) {
    SCOPED_TRACE(name);
    std::atomic<bool> refuses = false;
    const auto inject = [&](const SimCommand&) {
      return refuses ? SimFault::kRefuse : SimFault::kNone;
    };
    Runtime rt({.devices = "cpu,sim:0-1", .sim = {.inject = inject}});
    DeviceContext& device = rt.device(name);
    const Buffer<int> cache = rt.buffer<int>(2);
    const Buffer<int> out = rt.buffer<int>(2);
    const Graph graph = rt.graph();
    const Buffer<int> window = cache.window(graph.param(std::size_t{0}, 1), 1);
    graph.task().on(device).copy(window, out.slice(0, 1));
    graph.task().on(device).fill(window, -1);
    const Plan plan = graph.compile();
    rt.task().on(rt.device("sim:0")).fill(cache, 5).wait();

    refuses = true;
    EXPECT_ERROR(kDevice, plan.run().wait(), "injected");
    refuses = false;
    EXPECT_THAT(rt.download(cache.slice(1, 1)), ElementsAre(5));
    EXPECT_ERROR(kDevice, rt.download(out), "injected");
  }
}

TEST(AWindow, MovesOnlyWhatItCovers) {
  constexpr std::size_t kCount = 1 << 20;
  Runtime rt({.devices = "cpu,sim:0"});
  DeviceContext& sim = rt.device("sim:0");
  const Buffer<int> table = rt.buffer(std::vector<int>(kCount, 3));
  const Buffer<int> out = rt.buffer<int>(kCount);
  const Graph graph = rt.graph();
  const Param<std::size_t> count = graph.param(std::size_t{1}, kCount);
  graph.task().on(sim).copy(table.window(0, count), out.window(0, count));
  graph.task().on(sim).fill(rt.buffer<int>(1), 1);
  const Plan plan = graph.compile();
  ASSERT_EQ(plan.layout().pieces.size(), 1);
  plan.run().wait();
  EXPECT_EQ(sim.statistics().transfer_bytes, sizeof(int));
  EXPECT_THAT(rt.download(out.slice(0, 2)), ElementsAre(3, 0));
}

TEST(AWindow, LeavesTheRestOfWrappedMemoryToItsOwner) {
  Runtime rt({.devices = "cpu,sim:0"});
  std::vector<int> memory(2, 1);
  const Buffer<int> cache = rt.wrap(memory);
  Graph graph = rt.graph();
  fill_a_window(graph, rt.device("sim:0"), cache);
  const Task run = graph.compile().run();
  memory[1] = 9;
  run.wait();
  EXPECT_THAT(memory, ElementsAre(-2, 9));
}

}  // namespace
}  // namespace tideline
