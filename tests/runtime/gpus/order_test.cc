// What waits for what, and what must not wait.

#include <chrono>
#include <cstdlib>
#include <functional>
#include <future>
#include <latch>
#include <stdexcept>
#include <thread>
#include <vector>

#include <sched.h>
#include <unistd.h>

#include "tests/runtime/gpus/fixture.h"
#include "tests/support/errors.h"

namespace tideline::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

/// Runs `check` in a new process, which must also get through its exit.
void in_fresh_process(const std::function<void()>& check) {
  const auto run = [&] {
    alarm(4 * kPatience.count());
    dup2(STDERR_FILENO, STDOUT_FILENO);  // Only that is shown if the child fails.
    testing::UnitTest::GetInstance()->listeners().SuppressEventForwarding(false);
    check();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST_P(Gpu, ASlowTaskHoldsBackTheTimelineAndNotAFastOne) {
  Runtime rt({.devices = GetParam()});
  DeviceContext& gpu = *rt.devices()[0];
  const auto x = rt.buffer<int>(64);
  const auto y = rt.buffer<int>(64);
  for (const auto& buffer : {x, y}) rt.task().fill(buffer, 1).wait();
  Spinner spinner(rt, gpu);
  const std::uint64_t before = gpu.current_timeline();
  const Task slow = spinner.hold(x);
  EXPECT_EQ(gpu.current_timeline(), before + 1);
  rt.task().fill(y, 2).wait();
  EXPECT_EQ(gpu.current_timeline(), before + 2);
  EXPECT_FALSE(gpu.wait_for(before + 1, 1ms));
  EXPECT_FALSE(gpu.wait_for(before + 2, 1ms));
  EXPECT_FALSE(slow.done());
  spinner.release();
  EXPECT_TRUE(gpu.wait_for(before + 2, kPatience));
  EXPECT_TRUE(gpu.wait_for(before + 1, 0s));
}

TEST_P(Gpu, ConsumersForEveryQueueMayComeBeforeTheirProducer) {
  Runtime rt({.devices = GetParam()});
  DeviceContext& gpu = *rt.devices()[0];
  const Program program = rt.compile(kKernels);
  const auto word = gpu.alloc_host<int>(1);
  *word.data() = 0;
  const auto produced = make_host_signal();
  const auto seen = rt.buffer<int>(4 * gpu.properties().compute_queues);
  for (std::size_t i = 0; i < seen.size(); ++i) {
    rt.task()
        .after(produced->at(1))
        .launch(program.kernel("load"), kSingle, address_of(word), write(seen.slice(i, 1)));
  }
  const Task producer = rt.task()
                            .signals(produced->at(1))
                            .launch(program.kernel("store"), kSingle, address_of(word), 7);
  ASSERT_TRUE(producer.wait(kPatience));
  EXPECT_THAT(rt.download(seen), Each(7));
}

/// CUDA loads a kernel at its first launch, and then waits for all that is in its streams.
TEST_P(Gpu, AFirstLaunchGetsPastAGatedTaskInAFreshProcess) {
  for (const char* remedy : {"CUDA_MODULE_LOADING", "CUDA_MODULE_DATA_LOADING"}) unsetenv(remedy);
  in_fresh_process([] {
    Runtime rt({.devices = GetParam()});
    const auto gate = make_host_signal();
    const auto x = rt.buffer<int>(64);
    const auto y = rt.buffer<int>(64);
    const Task gated = rt.task().after(gate->at(1)).fill(x, 5);
    const Kernel increment = rt.compile(kKernels).kernel("increment");
    EXPECT_TRUE(rt.task().launch(increment, {}, read_write(y)).wait(kPatience));
    rt.task().launch(increment, {}, read_write(x));
    EXPECT_FALSE(gated.done());
    gate->signal(1);
    EXPECT_THAT(rt.download(x), Each(6));
    EXPECT_THAT(rt.download(y), Each(1));
  });
}

TEST_P(Gpu, ALaunchIsSubmittedWhileTheHostTaskBeforeItIsStuck) {
  Runtime rt({.devices = std::string("cpu,") + GetParam()});
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(1);
  std::latch started(1);
  std::promise<void> submitted;
  rt.task().call(
      [&](std::span<int> out) {
        started.count_down();
        EXPECT_EQ(submitted.get_future().wait_for(kPatience), std::future_status::ready);
        out[0] = 41;
      },
      write(x));
  started.wait();
  const Task launch = rt.task().on(*rt.devices()[1]).launch(increment, kSingle, read_write(x));
  EXPECT_FALSE(launch.done());
  submitted.set_value();
  EXPECT_THAT(rt.download(x), ElementsAre(42));
}

TEST_P(Gpu, AProcessOnOneCpuFinishesThoughNobodyWaits) {
  const auto submit_and_poll = [] {
    Runtime rt({.devices = std::string("cpu,") + GetParam()});
    ASSERT_EQ(rt.device("cpu").properties().compute_units, 1);
    const Kernel increment = rt.compile(kKernels).kernel("increment");
    const auto x = rt.buffer<int>(1);
    int seen = 0;
    std::promise<Task> last;
    std::thread poller([&] {
      const Task task = last.get_future().get();
      while (!task.done()) {
      }
    });
    Task task;
    for (int i = 0; i < 10; ++i) {
      rt.task().on(*rt.devices()[1]).launch(increment, kSingle, read_write(x));
      task = rt.task().call([&](std::span<int> value) { seen = ++value[0]; }, read_write(x));
    }
    last.set_value(task);
    poller.join();
    EXPECT_EQ(seen, 20);
  };
  // TBB counts the CPUs once, so the child inherits this from its start.
  cpu_set_t all;
  ASSERT_EQ(sched_getaffinity(0, sizeof(all), &all), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  in_fresh_process(submit_and_poll);
  EXPECT_EQ(sched_setaffinity(0, sizeof(all), &all), 0);
}

TEST_P(Gpu, ASmallDownloadGoesRightBehindItsKernelAndStillSeesLaterWriters) {
  Runtime rt({.devices = GetParam()});
  DeviceContext& gpu = *rt.devices()[0];
  if (gpu.properties().integrated) GTEST_SKIP() << "an integrated GPU needs no transfer";
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer(std::vector{0});
  rt.task().launch(increment, kSingle, read_write(x)).wait();
  const DeviceStatistics before = gpu.statistics();
  Spinner spinner(rt, gpu);
  spinner.hold(x);
  rt.task().launch(increment, kSingle, read_write(x));
  const auto gate = make_host_signal();
  rt.task().after(gate->at(1)).launch(increment, kSingle, read_write(x));
  auto download = std::async(std::launch::async, [&] { return rt.download(x); });
  for (const Deadline end = Deadline::clock::now() + kPatience;
       gpu.statistics().transfers == before.transfers && Deadline::clock::now() < end;)
    std::this_thread::yield();
  EXPECT_EQ(gpu.statistics().transfers, before.transfers + 1);
  spinner.release();
  gate->signal(1);
  EXPECT_THAT(download.get(), ElementsAre(3));
  EXPECT_EQ(gpu.statistics().waits, before.waits);
}

TEST_P(GpuPair, AFailureOnOneSkipsItsReaderOnTheOtherAndNothingElse) {
  Runtime rt({.devices = GetParam()});
  DeviceContext& first = *rt.devices()[0];
  DeviceContext& second = *rt.devices()[1];
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(1);
  const auto y = rt.buffer<int>(1);
  rt.task("A").on(first).native(
      [](NativeContext&, std::span<int>) { throw std::domain_error("boom"); }, write(x));
  const Task b = rt.task("B").on(second).launch(increment, kSingle, read_write(x));
  EXPECT_ERROR(kTaskFailed, b.wait(), "\"B\"", "skipped",
               "task \"A\" (order_test.cc:", "on " + first.name(), "boom");
  EXPECT_EQ(second.statistics().launches, 0);
  for (DeviceContext* device : rt.devices())
    rt.task("C").on(*device).launch(increment, kSingle, read_write(y));
  EXPECT_THAT(rt.download(y), ElementsAre(2));
}

TEST_P(GpuPair, ASmallTransferTakesNoQueueOfItsOwn) {
  constexpr int kSteps = 20;
  Runtime rt({.devices = GetParam()});
  DeviceContext& first = *rt.devices()[0];
  DeviceContext& second = *rt.devices()[1];
  if (second.properties().integrated) GTEST_SKIP() << "an integrated GPU needs no transfer";
  if (!second.can_access(first)) GTEST_SKIP() << "the transfers go through the host";
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(1), own = rt.buffer<int>(1);
  rt.task().on(first).fill(x, 0).wait();
  rt.task().on(second).fill(own, 0).wait();
  {
    Spinner spinner(rt, first);
    spinner.hold(x);
    for (int step = 0; step < kSteps; ++step) {
      rt.task().on(first).launch(increment, kSingle, read_write(x));
      rt.task().on(second).uses(read(x)).launch(increment, kSingle, read_write(own));
    }
    // With a copy queue, each step would have a wait before the transfer and another after it.
    EXPECT_LE(second.statistics().waits, kSteps);
  }
  EXPECT_EQ(second.statistics().transfers, kSteps);
  EXPECT_THAT(rt.download(own), ElementsAre(kSteps));
}

TEST_P(GpuPair, ASmallTransferDoesNotWaitForOtherWorkOfItsDevice) {
  Runtime rt({.devices = GetParam()});
  DeviceContext& second = *rt.devices()[1];
  if (second.name().starts_with("ze"))
    GTEST_SKIP() << "the Level Zero test driver runs one kernel at a time on each device";
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(1), other = rt.buffer<int>(1);
  rt.task().on(*rt.devices()[0]).fill(x, 6).wait();
  rt.task().on(second).fill(other, 0).wait();
  Spinner spinner(rt, second);
  spinner.hold(other);
  rt.task().on(second).launch(increment, kSingle, read_write(x));
  EXPECT_THAT(rt.download(x), ElementsAre(7));
}

INSTANTIATE_TEST_SUITE_P(, Gpu, testing::Values("sim:0", "ze:0", "cuda:0"), name_of_devices);
INSTANTIATE_TEST_SUITE_P(, GpuPair, testing::Values("sim:0-1", "ze:0-1", "cuda:0/2"),
                         name_of_devices);

}  // namespace
}  // namespace tideline::test
