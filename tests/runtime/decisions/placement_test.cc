#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "tests/support/errors.h"
#include "tests/support/sanitized.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::HasSubstr;

constexpr char kAdding[] = R"(
  kernel void add(global int* x, int amount) { x[get_global_id(0)] += amount; }
  kernel void hold(global int* x, ulong flag) { while (*(volatile global int*)flag == 0) {} })";
constexpr std::size_t kItems = 256;

/// A runtime whose device `slow` takes far longer for a launch than any delay of the test's host.
struct Uneven {
  explicit Uneven(const std::string& slow, bool learn = false,
                  const std::string& devices = "sim:0-1", std::size_t threads = 0)
      : rt({.devices = devices,
            .threads = threads,
            .sim = {.duration =
                        [slow](const SimCommand& command) {
                          return command.device == slow && !command.kernel.empty() ? 400ms : 0ms;
                        }},
            .learn = learn}) {}

  Task add(const Buffer<int>& x, int amount = 1) {
    return rt.task("add").launch(kernel, Range{kItems}, read_write(x), amount);
  }
  void teach() {
    for (DeviceContext* device : rt.devices())
      rt.task().on(*device).launch(kernel, Range{kItems}, read_write(fresh()), 1).wait();
  }
  Buffer<int> fresh() { return rt.buffer<int>(kItems); }
  std::uint64_t launches_on(const char* device) const {
    return rt.device(device).statistics().launches;
  }

  /// Why a launch on a new buffer goes where it does.
  std::string reason() {
    rt.start_trace();
    add(fresh());
    rt.wait_all();
    const Trace trace = rt.stop_trace();
    return std::ranges::find(trace.spans, "add", &Trace::Span::name)->reason;
  }

  /// How long that launch is expected to run on `device`.
  std::chrono::duration<double, std::micro> time_on(const std::string& device) {
    const std::string text = reason(), words = "runs for ";
    return std::stod(text.substr(text.find(words, text.find("on " + device)) + words.size())) * 1us;
  }

  /// Keeps a queue of `device` busy, and the users of `x` waiting, until `flag` is set.
  void hold(const char* device, const Buffer<int>& x, const std::atomic<int>& flag) {
    rt.task()
        .on(rt.device(device))
        .launch(program.kernel("hold"), Range{1}, read_write(x),
                reinterpret_cast<std::uint64_t>(&flag));
  }

  Runtime rt;
  Program program = rt.compile(kAdding);
  Kernel kernel = program.kernel("add");
};

TEST(Placement, ABurstOfAnUnknownKernelWaitsForAMeasurement) {
  for (const char* slow : {"sim:0", "sim:1"}) {
    Uneven machine(slow);
    std::vector<Buffer<int>> buffers(24);
    for (Buffer<int>& x : buffers) machine.add(x = machine.fresh());
    for (const Buffer<int>& x : buffers) EXPECT_THAT(machine.rt.download(x), Each(1));
    EXPECT_LE(machine.launches_on(slow), 3);
  }
}

TEST(Placement, LearnsFromLaunchesThatTheUserPlaced) {
  Uneven machine("sim:0");
  machine.teach();
  EXPECT_EQ(machine.add(machine.fresh()).device()->name(), "sim:1");
  EXPECT_THAT(machine.reason(), testing::AllOf(HasSubstr("on sim:0"), HasSubstr("(measured)")));
}

TEST(Placement, APlanUsesWhatWasLearned) {
  Uneven machine("sim:0");
  machine.teach();
  Graph graph = machine.rt.graph();
  for (int task = 0; task < 4; ++task)
    graph.task().launch(machine.kernel, Range{kItems}, read_write(machine.fresh()), 1);
  for (const PlanLayout::Piece& piece : graph.compile().layout().pieces)
    EXPECT_EQ(piece.device->name(), "sim:1");
}

TEST(Placement, LearnsFromAPlanThatRunsTaskByTask) {
  Uneven machine("");
  Graph graph = machine.rt.graph();
  for (DeviceContext* device : machine.rt.devices())
    graph.task().on(*device).launch(machine.kernel, Range{kItems}, read_write(machine.fresh()), 1);
  graph.compile().run().wait();
  machine.rt.wait_all();
  EXPECT_THAT(machine.reason(), HasSubstr("(measured)"));
}

TEST(Placement, LaterTasksDoNotDriveAnOpenChoiceFromItsData) {
  Uneven machine("");
  DeviceContext& home = machine.rt.device("sim:1");
  const Buffer<int> x = machine.fresh();
  const auto gate = make_host_signal();
  machine.rt.task().on(home).after(gate->at(1)).fill(x, 0);
  machine.add(x);
  for (int later = 0; later < 10; ++later) machine.rt.task().on(home).cost(1s).fill(x, 1);
  gate->signal(1);
  machine.rt.wait_all();
  EXPECT_EQ(machine.launches_on("sim:0"), 0);
}

TEST(Placement, AChunksTimeIsNotSharedOutAmongItsNeighbours) {
  Uneven machine("sim:0", /*learn=*/false, "sim:0-1", /*threads=*/8);
  const Kernel other = machine.rt.compile("kernel void f(global int* x) { *x = 1; }").kernel("f");
  const Buffer<int> x = machine.rt.buffer<int>(2 * kItems);
  machine.rt.task()
      .split(machine.rt.devices())
      .launch(machine.kernel, Range{x.size()}, read_write(x, part), 1);
  for (int neighbour = 0; neighbour < 2; ++neighbour)
    machine.rt.task().on(machine.rt.device("sim:0")).launch(other, Range{1}, machine.fresh());
  machine.rt.wait_all();
  EXPECT_GT(machine.time_on("sim:0"), 300ms);
}

TEST(Placement, ALaunchsTimeIsNotSharedWithAQueueThatOnlyWaits) {
  Uneven machine("sim:0", /*learn=*/false, "sim:0-1", /*threads=*/8);
  DeviceContext& slow = machine.rt.device("sim:0");
  std::atomic<int> released = 0;
  const Buffer<int> held = machine.fresh();
  machine.hold("sim:1", held, released);
  machine.rt.task().on(slow).copy(held, machine.fresh());
  const Task launch =
      machine.rt.task().on(slow).launch(machine.kernel, Range{kItems}, machine.fresh(), 1);
  EXPECT_TRUE(launch.wait(10s));
  released = 1;
  machine.rt.wait_all();
  EXPECT_GT(machine.time_on("sim:0"), 300ms);
}

class ShortLaunches : public testing::Test {
 protected:
  void SetUp() override {
    if (test::kSanitized) GTEST_SKIP() << "no launch is short under a sanitizer";
    for (int round = 0; round < 200; ++round) {
      for (DeviceContext* device : rt.devices())
        step(rt.task().on(*device), machine.fresh()).wait();
    }
  }
  Task step(const TaskBuilder& task, const Buffer<int>& x) const {
    return task.launch(machine.kernel, Range{1}, read_write(x), 1);
  }

  Uneven machine{""};
  Runtime& rt = machine.rt;
};

TEST_F(ShortLaunches, FollowTheirDataByHabitUntilItMoves) {
  const Buffer<int> x = machine.fresh();
  const auto gate = make_host_signal();
  std::uint64_t round = 0;
  std::ptrdiff_t by_habit = 0;
  for (DeviceContext* home : {rt.devices()[0], rt.devices()[1]}) {
    rt.start_trace();
    rt.task().on(*home).after(gate->at(++round)).fill(x, 0);
    EXPECT_EQ(step(rt.task(), x).device(), home);
    for (int launch = 1; launch < 100; ++launch) step(rt.task(), x);
    gate->signal(round);
    EXPECT_EQ(rt.download(x)[0], 100);
    by_habit += std::ranges::count_if(rt.stop_trace().spans, [](const Trace::Span& span) {
      return span.reason.starts_with("it is short");
    });
  }
  EXPECT_GT(by_habit, 50);
}

TEST(Placement, AHabitDoesNotLeadToADeviceThatPinsHaveFilled) {
  Runtime rt({.devices = "sim:0-1", .memory_limit = 1 << 20, .learn = false});
  const Kernel add = rt.compile(kAdding).kernel("add");
  const auto x = rt.buffer<int>(100 << 10), pinned = rt.buffer<int>(200 << 10);
  const auto step = [&] { return rt.task().launch(add, Range{1}, read_write(x), 1); };
  for (int launch = 0; launch < 300; ++launch) step().wait();
  const Task last = step();
  last.wait();
  rt.pin(pinned, *last.device()).wait();
  EXPECT_NE(step().device(), last.device());
  EXPECT_EQ(rt.download(x)[0], 302);
}

/// `sim:0` and `sim:1`, whose times for a launch and for a transfer can change.
struct Changing {
  using Time = std::atomic<std::chrono::microseconds>;

  Task add(const TaskBuilder& task) const {
    return task.launch(kernel, Range{1}, read_write(x), 1);
  }
  /// Whether one of so many launches on `x` goes to `device`.
  bool reaches(std::size_t device, int launches) {
    for (; launches != 0; --launches) {
      const Task task = add(rt.task());
      task.wait();
      if (task.device() == rt.devices()[device]) return true;
    }
    return false;
  }
  /// Leaves `x` on `sim:0`.
  void teach() {
    for (int launch = 0; launch < 6; ++launch)
      add(rt.task().on(*rt.devices()[1 - launch % 2])).wait();
  }

  std::array<Time, 2> launch = {};
  Time transfer = {};
  Runtime rt{{.devices = "sim:0-1",
              .sim = {.duration =
                          [this](const SimCommand& command) {
                            return command.kernel.empty()
                                       ? transfer.load()
                                       : launch[command.device == "sim:1"].load();
                          }},
              .learn = false}};
  const Kernel kernel = rt.compile(kAdding).kernel("add");
  const Buffer<int> x = rt.buffer<int>(1 << 18);
};

TEST(Placement, DataCrossesASlowLinkOnlyOnceStayingHasCostAsMuch) {
  Changing machine;
  machine.launch[0] = 20ms;
  machine.transfer = 200ms;
  machine.teach();
  EXPECT_FALSE(machine.reaches(1, 1));
  EXPECT_TRUE(machine.reaches(1, 100));
}

TEST(Placement, ADeviceThatWasSlowIsTriedAgain) {
  Changing machine;
  machine.launch[0] = 5ms;
  machine.launch[1] = 15ms;
  machine.teach();
  machine.launch[1] = 0ms;
  EXPECT_TRUE(machine.reaches(1, 2000));
}

TEST(Placement, AShortKernelThatBecomesLongIsSoonTimedAgain) {
  Changing machine;
  machine.teach();
  for (int launch = 0; launch < 2000; ++launch)
    machine.add(machine.rt.task().on(*machine.rt.devices()[0]));
  machine.rt.wait_all();
  machine.launch[0] = 60ms;
  EXPECT_TRUE(machine.reaches(1, 10));
}

TEST_F(ShortLaunches, ShareAQueueButNeverOneThatWaitsForLong) {
  DeviceContext& device = rt.device("sim:0");
  const Buffer<int> held = machine.fresh(), free = machine.fresh();
  for (const Buffer<int>& x : {held, free}) step(rt.task().on(device), x).wait();
  std::atomic<int> released = 0;
  machine.hold("sim:1", held, released);
  for (int launch = 0; launch < 3; ++launch) step(rt.task().on(device), held);
  EXPECT_TRUE(step(rt.task().on(device), free).wait(10s));
  released = 1;
  rt.wait_all();

  rt.start_trace();
  for (int launch = 0; launch < 20; ++launch)
    step(rt.task().on(device), launch % 2 == 0 ? held : free);
  rt.wait_all();
  const Trace trace = rt.stop_trace();
  for (const Trace::Span& span : trace.spans) EXPECT_EQ(span.track, trace.spans[0].track);
}

TEST(Placement, AChainStaysWithItsData) {
  Uneven machine("");
  const Buffer<int> x = machine.fresh();
  const auto gate = make_host_signal();
  machine.rt.task().on(machine.rt.device("sim:1")).after(gate->at(1)).fill(x, 0);
  for (int step = 0; step < 50; ++step) machine.add(x);
  gate->signal(1);
  EXPECT_THAT(machine.rt.download(x), Each(50));
  EXPECT_LE(machine.rt.device("sim:0").statistics().transfers, 2);
}

TEST(Placement, AskingForTheDeviceMakesTheChoice) {
  Uneven machine("");
  const auto gate = make_host_signal();
  std::vector<std::string> chosen(6);
  for (std::string& name : chosen)
    name = machine.rt.task()
               .after(gate->at(1))
               .launch(machine.kernel, Range{kItems}, read_write(machine.fresh()), 1)
               .device()
               ->name();
  gate->signal(1);
  machine.rt.wait_all();
  EXPECT_EQ(machine.launches_on("sim:0"), 3);
  EXPECT_EQ(std::ranges::count(chosen, "sim:0"), 3);
}

TEST(Placement, AHeldLaunchHoldsUpNoOtherOfItsKernel) {
  Uneven machine("");
  const auto gate = make_host_signal();
  std::vector<Task> held(4);
  for (Task& task : held)
    task = machine.rt.task()
               .after(gate->at(1))
               .launch(machine.kernel, Range{kItems}, read_write(machine.fresh()), 1);
  machine.add(machine.fresh()).wait();
  EXPECT_TRUE(held[0].cancel());
  DeviceContext* const device = held[0].device();
  gate->signal(1);
  machine.rt.wait_all();
  EXPECT_EQ(held[0].device(), device);
}

TEST(Placement, AWaitForAMeasurementIsExplainedAndCanBeCancelled) {
  Uneven machine("");
  std::atomic<int> released = 0;
  std::vector<Task> tasks(4);
  for (Task& task : tasks)
    task = machine.rt.task().launch(machine.program.kernel("hold"), Range{1},
                                    read_write(machine.fresh()),
                                    reinterpret_cast<std::uint64_t>(&released));
  EXPECT_THAT(machine.rt.explain(), HasSubstr("has been timed"));
  EXPECT_TRUE(tasks[2].cancel());
  released = 1;
  tasks[3].wait();
  EXPECT_ERROR(kCancelled, tasks[2].wait());
}

TEST(Placement, ALaunchThatMovesToTheHostStillFollowsItsPredecessors) {
  Uneven machine("sim:0", /*learn=*/false, "sim:0,cpu");
  DeviceContext& sim = machine.rt.device("sim:0");
  const auto gate = make_host_signal();
  const Buffer<int> x = machine.fresh();
  const Task first = machine.rt.task()
                         .on(sim)
                         .after(gate->at(1))
                         .launch(machine.kernel, Range{kItems}, read_write(machine.fresh()), 1);
  const Task second =
      machine.rt.task().after(first).launch(machine.kernel, Range{kItems}, read_write(x), 1);
  const Task third = machine.rt.task().on(sim).after(second).fill(machine.fresh(), 1);
  machine.teach();
  gate->signal(1);
  second.wait();
  EXPECT_TRUE(first.done());
  EXPECT_EQ(second.device()->name(), "cpu");
  third.wait();
  EXPECT_THAT(machine.rt.download(x), Each(1));
}

/// Gives the test a cache directory of its own.
class StoredTimes : public testing::Test {
 protected:
  StoredTimes() {
    std::filesystem::remove_all(directory_);
    setenv("TIDELINE_CACHE_DIR", directory_.c_str(), /*replace=*/1);
  }
  ~StoredTimes() override { setenv("TIDELINE_CACHE_DIR", usual_.c_str(), /*replace=*/1); }

  const std::string usual_ =
      std::getenv("TIDELINE_CACHE_DIR") != nullptr ? std::getenv("TIDELINE_CACHE_DIR") : "";
  const std::string directory_ = testing::TempDir() + "/stored_times";
};

TEST_F(StoredTimes, ServeLaterRuntimesThatLearnOnTheSameDevices) {
  Uneven("", /*learn=*/false).teach();
  EXPECT_THAT(Uneven("", /*learn=*/true).reason(), HasSubstr("(guessed)"));
  EXPECT_THAT(Uneven("", /*learn=*/true).reason(), HasSubstr("(measured)"));
  EXPECT_THAT(Uneven("", /*learn=*/false).reason(), HasSubstr("(guessed)"));
  EXPECT_THAT(Uneven("", /*learn=*/true, "sim:2-3").reason(), HasSubstr("(guessed)"));
}

TEST_F(StoredTimes, StayWholeWhenRuntimesWriteThemAtOnce) {
  {
    std::vector<std::jthread> writers(4);
    for (std::jthread& writer : writers) {
      writer = std::jthread([] {
        for (int round = 0; round < 3; ++round) Uneven("", /*learn=*/true).teach();
      });
    }
  }
  EXPECT_THAT(Uneven("", /*learn=*/true).reason(), HasSubstr("(measured)"));
}

TEST_F(StoredTimes, AreIgnoredIfDamaged) {
  Uneven("", /*learn=*/true).teach();
  for (const auto& file : std::filesystem::directory_iterator(directory_))
    std::fstream(file.path(), std::ios::in | std::ios::out).seekp(8) << "damage";
  EXPECT_THAT(Uneven("", /*learn=*/true).reason(), HasSubstr("(guessed)"));
}

}  // namespace
}  // namespace tideline
