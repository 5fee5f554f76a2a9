// Devices that fail, and the checks of `sim`.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::Each;

RuntimeOptions failing(SimFault fault) {
  return {.devices = "cpu,sim:0-1", .sim = {.inject = [fault](const SimCommand& command) {
                                      return command.kernel == "doomed" ? fault : SimFault::kNone;
                                    }}};
}

Kernel doomed(const Runtime& rt) {
  return rt.compile("kernel void doomed(global int* x) {}").kernel("doomed");
}

TEST(Faults, ARefusedLaunchFailsOnlyItsOwnTask) {
  Runtime rt(failing(SimFault::kRefuse));
  DeviceContext& sim = rt.device("sim:0");
  const auto x = rt.buffer<int>(4);
  const auto y = rt.buffer<int>(4);
  rt.task("bad").on(sim).launch(doomed(rt), {}, write(x));
  EXPECT_ERROR(kDevice, rt.task().on(sim).copy(x, y).wait(), "skipped", "\"bad\"", "injected");
  rt.task().on(sim).fill(x, 3);
  EXPECT_THAT(rt.download(x), Each(3));
}

TEST(Faults, ARefusedLaunchOfAPlanIsNamedAndContained) {
  Runtime rt(failing(SimFault::kRefuse));
  DeviceContext& sim = rt.device("sim:0");
  const auto x = rt.buffer<int>(4);
  const auto y = rt.buffer<int>(4);
  const auto z = rt.buffer<int>(4);
  const Graph graph = rt.graph();
  graph.task("good").on(sim).fill(y, 2);
  graph.task("bad").on(sim).launch(doomed(rt), {}, write(x));
  graph.task("elsewhere").on(rt.device("sim:1")).fill(z, 3);
  EXPECT_ERROR(kDevice, graph.compile({.check = true}).run().wait(), "\"bad\"", "injected");
  EXPECT_ERROR(kDevice, rt.download(x), "\"bad\"");
  EXPECT_THAT(rt.download(z), Each(3));
}

/// Its `sim` devices refuse the next command if `refuses` is set, and reach each other by the host.
class Refusals : public testing::TestWithParam<const char*> {
 protected:
  std::atomic<bool> refuses = false;
  Runtime rt{{.devices = "cpu,sim:0-1",
              .sim = {.peer_access = false, .inject = [this](const SimCommand&) {
                        return refuses.exchange(false) ? SimFault::kRefuse : SimFault::kNone;
                      }}}};
  DeviceContext& there = rt.device("sim:0");
  DeviceContext& here = rt.device(GetParam());
  const Buffer<int> x = rt.buffer(std::vector{5});
  const Buffer<int> y = rt.buffer<int>(1);
};

TEST_P(Refusals, ACleanUpDoesNotRunOnStaleBytes) {
  rt.task().on(there).fill(x, 7).wait();
  refuses = true;
  EXPECT_ERROR(kDevice, rt.task().on(here).always().copy(x, y).wait(), "transfer", "injected");
  EXPECT_ERROR(kDevice, rt.download(y), "injected");
  rt.wait_all();  // Until the transfer has ended, a reader would share it.
  EXPECT_THAT(rt.download(x), Each(7));
}

TEST_P(Refusals, ACleanUpRunsOnTheOutputOfATaskWhoseTransferFailed) {
  refuses = true;
  const Task skipped = rt.task().on(there).copy(x, y);
  EXPECT_NO_THROW(rt.task().on(here).always().copy(y, rt.buffer<int>(1)).wait());
  EXPECT_ERROR(kDevice, skipped.wait(), "transfer", "injected");
}

TEST_P(Refusals, APlansCleanUpRunsAfterAPieceGotNoData) {
  const auto cleaned = rt.buffer<int>(1);
  const Graph graph = rt.graph();
  graph.task().on(here).copy(x, y);
  graph.task().after(graph.task().on(here).copy(x, y)).on(here).always().fill(cleaned, 1);
  const Plan plan = graph.compile({.check = true});
  rt.task().on(there).fill(x, 7).wait();
  refuses = true;
  EXPECT_ERROR(kDevice, plan.run().wait(), "injected");
  EXPECT_THAT(rt.download(cleaned), Each(1));
}

INSTANTIATE_TEST_SUITE_P(, Refusals, testing::Values("cpu", "sim:1"), test::name_of_devices);

// The copies before the refused one are still running then, which ASan would report.
TEST(Faults, ARuntimeOpensWhicheverProbeOfAPeerIsRefused) {
  for (int refused = 1; refused <= 12; ++refused) {
    std::atomic<int> commands = 0;
    const auto inject = [&](const SimCommand&) {
      return ++commands == refused ? SimFault::kRefuse : SimFault::kNone;
    };
    Runtime rt({.devices = "sim:0-2",
                .sim = {.max_delay = std::chrono::milliseconds(1), .inject = inject}});
    ASSERT_GE(commands, refused);
    const auto x = rt.buffer<int>(4);
    const auto y = rt.buffer<int>(4);
    rt.task().on(rt.device("sim:0")).fill(x, refused);
    rt.task().on(rt.device("sim:1")).copy(x, y);
    EXPECT_THAT(rt.download(y), Each(refused));
  }
}

TEST(Faults, AfterADeviceIsLostOthersGoOnAndValidCopiesStayReadable) {
  Runtime rt(failing(SimFault::kLoseDevice));
  DeviceContext& lost = rt.device("sim:0");
  const auto shared = rt.buffer<int>(4);
  const auto only_there = rt.buffer<int>(4);
  rt.task().on(rt.device("cpu")).fill(shared, 7);
  rt.task().on(lost).copy(shared, only_there).wait();
  const Graph graph = rt.graph();
  for (int i = 0; i < 20; ++i)
    graph.task().cost(std::chrono::seconds(1)).fill(rt.buffer<int>(4), 1);
  const Task fatal = rt.task("fatal").on(lost).launch(doomed(rt), {}, write(rt.buffer<int>(1)));
  EXPECT_ERROR(kDevice, fatal.wait(), "\"fatal\"", "sim:0 is lost");
  EXPECT_ERROR(kDevice, rt.download(only_there), "sim:0 is lost");
  EXPECT_THAT(rt.download(shared), Each(7));

  rt.task().on(rt.device("sim:1")).copy(shared, only_there);
  EXPECT_THAT(rt.download(only_there), Each(7));
  for (int i = 0; i < 20; ++i) EXPECT_NE(rt.task().fill(rt.buffer<int>(4), 1).device(), &lost);
  EXPECT_NO_THROW(graph.compile({.check = true}).run().wait());
}

TEST(Faults, OfAPlanOnlyTheTasksThatNeedALostDeviceFail) {
  for (const bool is_on_its_way : {false, true}) {
    SCOPED_TRACE(is_on_its_way);
    Runtime rt(failing(SimFault::kLoseDevice));
    DeviceContext& cpu = rt.device("cpu");
    DeviceContext& lost = rt.device("sim:0");
    const auto only_there = rt.buffer<int>(4);
    const auto x = rt.buffer<int>(4);
    const auto y = rt.buffer<int>(4);
    const auto cache = rt.buffer(std::vector{5, 5});
    const Graph on_host = rt.graph();
    on_host.task().on(cpu).copy(only_there, x);
    on_host.task().on(cpu).fill(y, 3);
    const Graph on_lost = rt.graph();
    const Param<std::size_t> at = on_lost.param(std::size_t{0}, 1);
    for (const int value : {1, 2}) on_lost.task().on(lost).fill(cache.window(at, 1), value);
    const Plan plans[] = {on_host.compile(), on_lost.compile()};

    rt.task().on(lost).fill(only_there, 7).wait();
    EXPECT_ERROR(kDevice, rt.task().on(lost).launch(doomed(rt), {}, read(only_there)).wait());
    if (is_on_its_way) rt.prefetch(only_there, cpu);
    for (const Plan& plan : plans) EXPECT_ERROR(kDevice, plan.run().wait(), "sim:0 is lost");
    EXPECT_ERROR(kDevice, rt.download(x), "sim:0 is lost");
    EXPECT_THAT(rt.download(y), Each(3));
    EXPECT_THAT(rt.download(cache.slice(1, 1)), Each(5));
  }
}

// The transfer for the reader is enqueued before the fault is known, and so fails by itself.
TEST(Faults, ACleanUpRunsOnAFaultyTasksOutputThatOthersReadToo) {
  RuntimeOptions options = failing(SimFault::kLoseDevice);
  options.sim.max_delay = std::chrono::milliseconds(5);
  Runtime rt(options);
  const auto x = rt.buffer<int>(4);
  const Task fatal = rt.task().on(rt.device("sim:0")).launch(doomed(rt), {}, write(x));
  rt.task().on(rt.device("sim:1")).copy(x, rt.buffer<int>(4));
  EXPECT_NO_THROW(rt.task().on(rt.device("cpu")).always().uses(read(x)).call([] {}).wait());
  EXPECT_ERROR(kDevice, fatal.wait(), "sim:0 is lost");
}

TEST(Faults, ACleanUpOnTheHostFollowsASkippedTaskWhoseDataIsLost) {
  Runtime rt(failing(SimFault::kLoseDevice));
  DeviceContext& cpu = rt.device("cpu");
  DeviceContext& lost = rt.device("sim:0");
  const auto x = rt.buffer<int>(4);
  const auto y = rt.buffer<int>(4);
  rt.task().on(lost).fill(y, 1).wait();
  rt.task().on(lost).launch(doomed(rt), {}, write(x));
  const Task skipped = rt.task().on(cpu).copy(x, y);
  bool has_run = false;
  rt.task().on(cpu).after(skipped).always().call([&] { has_run = true; }).wait();
  EXPECT_TRUE(has_run);
  EXPECT_ERROR(kDevice, skipped.wait(), "sim:0 is lost");
}

TEST(Faults, ACopyOnALostDeviceIsNotReadFrom) {
  Runtime rt(failing(SimFault::kLoseDevice));
  DeviceContext& lost = rt.device("sim:0");
  const auto x = rt.buffer<int>(4);
  rt.task().on(lost).fill(x, 7);
  rt.prefetch(x, rt.device("sim:1")).wait();
  EXPECT_ERROR(kDevice, rt.task().on(lost).launch(doomed(rt), {}, read(x)).wait(), "lost");
  EXPECT_THAT(rt.download(x), Each(7));
}

/// Prints what a wait says about a kernel that faults among others, and whether the CPU goes on.
[[noreturn]] void fault_on_cuda(bool synchronous, bool is_recorded) {
  {
    Runtime rt({.devices = "cpu,cuda:0", .synchronous = synchronous});
    // The index depends on data, or submission would refuse it.
    const Kernel store =
        rt.compile("kernel void store(ulong at, global int* x) { x[at + *x] = 0; }")
            .kernel("store");
    const auto x = rt.buffer<int>(1);
    const auto safe = rt.buffer(std::vector{5});
    const auto submit = [&](auto& target) {
      for (const std::string name : {"before", "wild", "after"}) {
        const std::uint64_t at = name == "wild" ? std::uint64_t{1} << 44 : 0;
        target.task(name)
            .on(rt.device("cuda:0"))
            .uses(read(safe))
            .launch(store, {.group_size = {1}}, at, read_write(x));
      }
    };
    const Graph graph = rt.graph();
    is_recorded ? submit(graph) : submit(rt);
    graph.compile().run();
    try {
      rt.download(x);
    } catch (const Error& error) {
      std::fprintf(stderr, "%s\n", error.what());
    }
    rt.task().call([](std::span<int> value) { ++value[0]; }, read_write(safe));
    std::fprintf(stderr, "the CPU has %d\n", rt.download(safe)[0]);
  }
  std::exit(0);
}

TEST(CudaFaults, NameTheTasksInFlightOrTheOneThatDidIt) {
  SKIP_WITHOUT("cuda");
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const testing::ExitedWithCode success(0);
  for (const bool is_recorded : {false, true}) {
    EXPECT_EXIT(fault_on_cuda(false, is_recorded), success,
                "ILLEGAL_ADDRESS.*in flight.*synchronous.*the CPU has 6");
    EXPECT_EXIT(fault_on_cuda(true, is_recorded), success,
                "task \"wild\" [^\"]*ILLEGAL_ADDRESS.*the CPU has 6");
  }
}

TEST(SimChecks, CatchAWriteToAReadViewAndAnUnwrittenPart) {
  Runtime rt({.devices = "sim:0", .sim = {.check = true}});
  const auto x = rt.buffer<int>(4);
  const Kernel scribble =
      rt.load(host_function("f", [](const Grid&, int* data) { data[2] = 1; })).kernel("f");
  const auto both_ways = [&](auto submit, const char* message) {
    EXPECT_ERROR(kTaskFailed, submit(rt).wait(), "\"liar\"", message);
    const Graph graph = rt.graph();
    graph.task().fill(x, 0);
    submit(graph);
    EXPECT_ERROR(kTaskFailed, graph.compile().run().wait(), "\"liar\"", message);
  };
  both_ways([&](auto& to) { return to.task("liar").launch(scribble, {}, read(x)); },
            "changed byte 8");
  both_ways([&](auto& to) { return to.task("liar").launch(scribble, {}, write(x, discard)); },
            "left byte 0");
  rt.task().call([](std::span<int> out) { std::ranges::fill(out, 1); }, write(x, discard));
  rt.task().launch(scribble, {}, write(x));
  EXPECT_THAT(rt.download(x), Each(1));
}

}  // namespace
}  // namespace tideline
