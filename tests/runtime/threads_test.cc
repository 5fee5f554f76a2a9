#include <atomic>
#include <chrono>
#include <latch>
#include <mutex>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

void submit_tree(Runtime& rt, int depth, std::atomic<int>& leaves) {
  if (depth == 0) return void(++leaves);
  std::vector<Task> children(3);
  for (Task& child : children)
    child = rt.task().call([&, depth] { submit_tree(rt, depth - 1, leaves); });
  for (const Task& child : children) child.wait();
}

TEST(Threads, TasksWaitForTheirChildrenThreeLevelsDeep) {
  for (const std::size_t threads : {1, 2}) {
    Runtime rt({.devices = "cpu", .threads = threads});
    std::atomic<int> leaves = 0;
    submit_tree(rt, 4, leaves);
    EXPECT_EQ(leaves, 81);
  }
}

TEST(Threads, ATaskMayWaitWithALockThatOthersWant) {
  Runtime rt({.devices = "cpu", .threads = 1});
  std::mutex mutex;
  int total = 0;
  for (int i = 0; i < 3; ++i) {
    rt.task().call([&] {
      const std::lock_guard lock(mutex);
      rt.task().call([&] { ++total; }).wait();
    });
  }
  rt.wait_all();
  EXPECT_EQ(total, 3);
}

TEST(Threads, NoMoreTasksRunAtOnceThanAskedFor) {
  Runtime rt({.devices = "cpu", .threads = 3});
  std::atomic<int> running = 0;
  std::atomic<bool> exceeded = false;
  std::latch three(3);
  for (int i = 0; i < 200; ++i) {
    rt.task().call([&, i] {
      if (++running > 3) exceeded = true;
      if (i < 3) three.arrive_and_wait();
      std::this_thread::yield();
      --running;
    });
  }
  rt.wait_all();
  EXPECT_FALSE(exceeded);
}

/// A worker keeps tiny tasks to itself, but not once one of them blocks.
TEST(Threads, AllRunSideBySideAfterTinyTasks) {
  constexpr int kThreads = 3;
  Runtime rt({.devices = "cpu", .threads = kThreads});
  const Buffer<int> count = rt.buffer<int>(1);
  const auto submit = [&](auto& target, std::latch& all_run, int tiny_tasks) {
    const Buffer<int> cells = rt.buffer<int>(kThreads);
    for (int i = 0; i < tiny_tasks; ++i) {
      target.task().call([](auto all, auto cell) { cell[0] = all[0]; }, read(cells),
                         write(cells.slice(i % kThreads, 1)));
      target.task().call([](auto total) { ++total[0]; }, read_write(count));
    }
    for (int i = 0; i < kThreads; ++i)
      target.task().call([&](auto, auto) { all_run.arrive_and_wait(); }, read(cells), read(count));
  };
  for (const int tiny_tasks : {1, 30, 3000}) {
    std::latch eager(kThreads);
    submit(rt, eager, tiny_tasks);
    eager.wait();
    std::latch replayed(kThreads);
    const Graph graph = rt.graph();
    submit(graph, replayed, tiny_tasks);
    graph.compile().run();
    rt.wait_all();
  }
  EXPECT_EQ(rt.download(count)[0], 2 * 3031);
}

TEST(Threads, SubmissionNeitherWaitsNorRunsABody) {
  Runtime rt({.devices = "cpu,sim:0"});
  const auto x = rt.buffer<int>(1);
  std::latch release(1);
  std::thread::id body;
  rt.task().call(
      [&](std::span<int> out) {
        body = std::this_thread::get_id();
        release.wait();
        out[0] = 1;
      },
      write(x));
  const auto y = rt.buffer<int>(1);
  const Task copy = rt.task().on(rt.device("sim:0")).copy(x, y);
  EXPECT_FALSE(copy.done());
  release.count_down();
  EXPECT_THAT(rt.download(y), ElementsAre(1));
  EXPECT_NE(body, std::this_thread::get_id());
}

TEST(Threads, ASlowTaskHoldsBackTheTimelineAndNotAFastTask) {
  Runtime rt({.devices = "cpu", .threads = 2});
  const DeviceContext& cpu = rt.device("cpu");
  std::latch release(1);
  rt.task().call([&] { release.wait(); });
  rt.task().call([] {}).wait();
  EXPECT_EQ(cpu.current_timeline(), 2);
  EXPECT_FALSE(cpu.wait_for(1, 1ms));
  EXPECT_FALSE(cpu.wait_for(2, 1ms));
  release.count_down();
  cpu.wait_for(2);
}

TEST(Threads, AConsumerMayBeSubmittedBeforeItsProducer) {
  Runtime rt({.devices = "cpu", .threads = 1});
  ASSERT_EQ(rt.device("cpu").properties().compute_queues, 1);
  const auto signal = make_host_signal();
  std::vector<int> order;
  const Task consumer = rt.task().after(signal->at(1)).call([&] { order.push_back(2); });
  const Task producer = rt.task().signals(signal->at(1)).call([&] { order.push_back(1); });
  consumer.wait();
  EXPECT_TRUE(producer.done());
  EXPECT_THAT(order, ElementsAre(1, 2));
}

TEST(Threads, NothingRecursesAlongAChain) {
#ifdef NDEBUG
  constexpr int kLength = 200'000;
#else
  constexpr int kLength = 20'000;  // With no optimisation, frames are many times as large.
#endif
  Runtime rt({.devices = "cpu,sim:0"});
  const auto gate = make_host_signal();
  const auto x = rt.buffer<int>(1);
  const Task first = rt.task().after(gate->at(1)).fill(x, 0);
  Task last;
  for (int i = 0; i < kLength; ++i) last = rt.task().call([](std::span<int>) {}, read_write(x));
  EXPECT_TRUE(first.cancel());
  EXPECT_ERROR(kCancelled, last.wait());
}

}  // namespace
}  // namespace tideline
