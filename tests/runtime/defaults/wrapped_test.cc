// When the caller's own memory is current, and when a task sees a change of it.

#include <atomic>
#include <thread>
#include <vector>

#include "tests/runtime/defaults/fixture.h"

namespace tideline::test {
namespace {

using testing::Each;

class Wrapped : public OnDevices {
 protected:
  static constexpr std::size_t kSize = 64;
  static constexpr std::size_t kBytes = kSize * sizeof(int);

  // The runtime goes first, as its end writes back.
  void TearDown() override { rt.reset(); }

  std::vector<int> memory = std::vector<int>(kSize);
};

TEST_P(Wrapped, TheNextTaskSeesAChange) {
  const auto x = rt->wrap(memory);
  const auto y = rt->buffer<int>(kSize);
  for (const bool is_recorded : {false, true}) {
    for (const int value : {1, 2, 3}) {
      std::ranges::fill(memory, value);
      run(is_recorded, [&](auto& to) {
        launch(to, "move", kSize, read(x), write(y));
        return launch(to, "add", kSize, read_write(y), 10);
      });
      EXPECT_THAT(rt->download(y), Each(value + 10));
    }
  }
}

TEST_P(Wrapped, TheNextTaskSeesAChangeWhileTheRestOfAPrefetchIsOnItsWay) {
  memory.resize(4 << 20);
  const auto x = rt->wrap(memory);
  const auto y = rt->buffer<int>(1);
  for (const int value : {1, 2, 3}) {
    rt->prefetch(x.slice(16, 16), *far);  // So the first elements get a transfer of their own.
    rt->prefetch(x, *far);
    launch(*rt, "move", 1, read(x.slice(0, 1)), write(y)).wait();
    memory[0] = value;
    launch(*rt, "move", 1, read(x.slice(0, 1)), write(y));
    EXPECT_THAT(rt->download(y), Each(value));
    rt->wait_all();
  }
}

TEST_P(Wrapped, IsCurrentHoweverTheCallerSeesTheEnd) {
  const auto x = rt->wrap(memory);
  const auto y = rt->buffer<int>(kSize);
  const auto signal = make_host_signal();
  const auto fill = [&](int value) { return rt->task().on(*far).fill(x, value); };
  fill(1).wait();
  EXPECT_THAT(memory, Each(1));
  ASSERT_TRUE(fill(2).wait(std::chrono::minutes(1)));
  EXPECT_THAT(memory, Each(2));
  for (const Task task = fill(3); !task.done();) std::this_thread::yield();
  EXPECT_THAT(memory, Each(3));
  rt->task().on(*far).signals(signal->at(1)).fill(x, 4);
  signal->wait(1);
  EXPECT_THAT(memory, Each(4));
  fill(5);
  rt->task().on(*far).copy(x, y);
  rt->download(y);
  EXPECT_THAT(memory, Each(5));
  rt->task().after(fill(6)).call([] {}).wait();
  EXPECT_THAT(memory, Each(6));
  EXPECT_THROW(rt->task().after(fill(7)).call(throw_boom).wait(), Error);
  EXPECT_THAT(memory, Each(7));
  Graph graph = rt->graph();
  launch(graph, "add", kSize, read_write(x), 1);
  rt->task().signals(signal->at(2)).run(graph.compile().repeat(3));
  signal->wait(2);
  EXPECT_THAT(memory, Each(10));
}

TEST_P(Wrapped, IsCurrentAfterAWaitForTheDevice) {
  const auto x = rt->wrap(memory);
  const std::uint64_t before = far->current_timeline();
  rt->task().on(*far).fill(x, 1);
  while (far->current_timeline() == before) std::this_thread::yield();
  far->wait_for(before + 1);
  EXPECT_THAT(memory, Each(1));
}

TEST_P(Wrapped, IsCurrentThoughItsHandleIsGoneOrAWriteBackIsPending) {
  for (int value = 1; value < 20; ++value) {
    Task task;
    {
      const auto x = rt->wrap(memory);
      task = rt->task().on(*far).fill(x, value);
      if (value % 2 == 0) rt->write_back(x);
    }
    task.wait();
    ASSERT_THAT(memory, Each(value));
  }
}

TEST_P(Wrapped, AWaitDoesNotWaitForOtherUsers) {
  const auto x = rt->wrap(memory);
  const auto gate = make_host_signal();
  const Task first = rt->task().on(*far).fill(x, 1);
  rt->task().on(*far).after(gate->at(1)).fill(x.slice(0, 1), 2);
  rt->task().on(*far).after(gate->at(1)).copy(x, rt->buffer<int>(kSize));
  first.wait();
  EXPECT_THAT(std::span(memory).subspan(1), Each(1));
  gate->signal(1);
}

TEST_P(Wrapped, AChainMovesItOnceEachWay) {
  const auto x = rt->wrap(memory);
  Task last;
  for (int step = 0; step < 50; ++step) last = launch(*rt, "add", kSize, read_write(x), 1);
  last.wait();
  last.wait();
  rt->wait_all();
  EXPECT_THAT(memory, Each(50));
  EXPECT_LE(bytes_moved(), 2 * kBytes);
}

TEST_P(Wrapped, StaysOnTheDeviceIfItIsExclusiveOrPinned) {
  for (const bool is_pinned : {false, true}) {
    std::ranges::fill(memory, 0);
    const auto x = is_pinned ? rt->wrap(memory) : rt->wrap(memory, exclusive);
    const std::uint64_t before = bytes_moved();
    if (is_pinned) rt->pin(x, *far);
    for (int step = 0; step < 5; ++step) launch(*rt, "add", kSize, read_write(x), 1).wait();
    EXPECT_LE(bytes_moved() - before, kBytes);
    is_pinned ? rt->unpin(x, *far) : rt->write_back(x).wait();
    EXPECT_THAT(memory, Each(5));
    std::ranges::fill(memory, 8);
    launch(*rt, "add", kSize, read_write(x), 1);
    rt->wait_all();
    EXPECT_THAT(memory, Each(9));
  }
}

TEST_P(Wrapped, APinsPromiseEndsAtWaitAll) {
  const auto x = rt->wrap(memory);
  rt->pin(x, *far);
  rt->wait_all();
  rt->task().on(*far).fill(x, 1).wait();
  EXPECT_THAT(memory, Each(1));
}

TEST_P(Wrapped, APrefetchedCopyLastsUntilATaskHasUsedIt) {
  const auto x = rt->wrap(memory);
  const auto y = rt->buffer<int>(kSize);
  rt->prefetch(x, *far).wait();
  launch(*rt, "move", kSize, read(x), write(y, discard)).wait();
  EXPECT_LE(bytes_moved(), kBytes);
  std::ranges::fill(memory, 2);
  launch(*rt, "move", kSize, read(x), write(y, discard));
  EXPECT_THAT(rt->download(y), Each(2));
}

TEST_P(Wrapped, ADevicesOwnMemoryIsCurrentToo) {
  const auto block = far->alloc_device<int>(kSize);
  const auto x = rt->wrap(*far, block.data(), kSize);
  for (const bool is_recorded : {false, true}) {
    run(is_recorded, [&](auto& to) {
      to.task().call([](std::span<int> out) { std::ranges::fill(out, 1); }, write(x, discard));
      return to.task().call([](std::span<int> out) { ++out[0]; }, read_write(x));
    });
    EXPECT_THAT(far->download(block.data(), 2), testing::ElementsAre(2, 1));
    Queue queue = far->create_queue();
    far->wait_for(queue.fill(block.data(), kSize, 7));
    EXPECT_THAT(rt->download(x), Each(7));
  }
}

TEST_P(Wrapped, TasksInDifferentQueuesRaiseOneTimelineInTurn) {
  const auto x = rt->wrap(memory);
  const auto signal = make_host_signal();
  for (std::uint64_t value = 1; value <= 200; ++value) {
    DeviceContext& device =
        *rt->devices()[rt->devices().size() > 2 ? 1 + value % 2 : rt->devices().size() - 1];
    rt->task()
        .on(device)
        .signals(signal->at(value))
        .launch(program.kernel("add"), {.group_size = {kSize}}, read_write(x), 1);
  }
  signal->wait(200);
  EXPECT_THAT(memory, Each(200));
  EXPECT_NO_THROW(rt->wait_all());
}

INSTANTIATE_TEST_SUITE_P(, Wrapped,
                         testing::Values("cpu", "cpu,sim:0-1", "cpu,ze:0-1", "cpu,cuda:0/2"),
                         name_of_devices);

TEST(WrappedFaults, AWaitThrowsIfTheWriteBackIsRefusedAndTheNextTriesAgain) {
  std::vector<int> memory(4);
  std::atomic<int> commands = 0;
  Runtime rt({.devices = "sim:0", .sim = {.inject = [&](const SimCommand&) {
                                    return ++commands == 2 ? SimFault::kRefuse : SimFault::kNone;
                                  }}});
  const auto x = rt.wrap(memory);
  const Task task = rt.task().fill(x, 1);
  EXPECT_ERROR(kDevice, task.wait(), "write-back", "refused");
  task.wait();
  EXPECT_THAT(memory, Each(1));
}

TEST(WrappedFaults, ALossIsThrownByOneWaitAndSpoilsNoLaterOne) {
  std::vector<int> memory(4);
  std::atomic<int> commands = 0;
  Runtime rt({.devices = "cpu,sim:0", .sim = {.inject = [&](const SimCommand&) {
                                        return ++commands == 2 ? SimFault::kLoseDevice
                                                               : SimFault::kNone;
                                      }}});
  const auto x = rt.wrap(memory);
  const Task task = rt.task().on(rt.device("sim:0")).fill(x, 1);
  while (!task.done()) std::this_thread::yield();
  EXPECT_ERROR(kDevice, task.wait(), "write-back", "lost");
  EXPECT_NO_THROW(rt.task().call([] {}).wait());
  EXPECT_ERROR(kDevice, rt.download(x), "lost");
}

}  // namespace
}  // namespace tideline::test
