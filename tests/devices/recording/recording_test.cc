// What a recording does on every device.

#include "devices/submission/recording.h"

#include <random>
#include <stdexcept>

#include "devices/discovery.h"
#include "tests/devices/recording/random_command_graph.h"
#include "tests/support/devices.h"
#include "tests/support/environment.h"
#include "tests/support/errors.h"

namespace tideline::test {
namespace {

using testing::ElementsAre;
using enum RandomCommandGraph::Tasks;

constexpr const char* kAdd = "kernel void main(global int* x, int n) { atomic_add(x, n); }";

class Replay : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    device = std::make_unique<DeviceContext>(select_devices(GetParam()).back());
  }

  /// Replays with changes, on either queue and with several in flight, beside a serial run.
  void check_random_graphs(RandomCommandGraph::Tasks tasks, const QueueOptions& options = {},
                           ReplayMethod method = ReplayMethod::kDriver) {
    const RandomKernels kernels(*device);
    const unsigned first = from_environment<unsigned>("TIDELINE_TEST_SEED", std::random_device()());
    for (unsigned i = 0; i < from_environment<unsigned>("TIDELINE_TEST_PROGRAMS", 6); ++i) {
      SCOPED_TRACE("TIDELINE_TEST_SEED=" + std::to_string(first + i));
      RandomCommandGraph serial(*device, kernels, first + i, tasks);
      RandomCommandGraph replayed(*device, kernels, first + i, tasks);
      Recording recording({method, std::chrono::seconds(5)});
      Player player(*device, options);
      std::mt19937 random(first + i);
      for (int round = 0; round < 8; ++round) {
        serial.change();
        const std::uint64_t before = device->statistics().launches;
        player.submit([&](Encoder& encoder) {
          for (const auto& task : serial.graph().tasks) task.write(encoder);
        });
        const std::uint64_t between = device->statistics().launches;
        player.replay(recording, replayed.graph(), replayed.change(), random() % 2);
        ASSERT_EQ(device->statistics().launches - between, between - before);
        if (round != 7 && random() % 3 != 0) continue;
        player.synchronize();
        ASSERT_EQ(replayed.difference_from(serial), "") << "in round " << round;
      }
      if (method == ReplayMethod::kResident && tasks != kPhases) {
        EXPECT_THAT(recording.method(), testing::StartsWith("a resident kernel"));
      }
    }
  }

  std::unique_ptr<DeviceContext> device;
};

TEST_P(Replay, EqualsASerialRun) { check_random_graphs(kCommands); }
TEST_P(Replay, EqualsASerialRunWithOnlyKernels) { check_random_graphs(kKernels); }
TEST_P(Replay, EqualsASerialRunOnBatchedQueues) {
  check_random_graphs(kCommands, {.batched = true});
}

TEST_P(Replay, EqualsASerialRunInAResidentKernel) {
  if (device->spec().backend != Backend::kCuda) GTEST_SKIP() << "only CUDA has resident kernels";
  check_random_graphs(kCommands, {}, ReplayMethod::kResident);
}

TEST_P(Replay, EqualsASerialRunInResidentKernelsBetweenGraphs) {
  if (device->spec().backend != Backend::kCuda) GTEST_SKIP() << "only CUDA has resident kernels";
  check_random_graphs(kPhases, {}, ReplayMethod::kResident);
}

TEST_P(Replay, TakesAGraphWithNoTasksOrNoCommands) {
  const HandMadeGraph empty;
  HandMadeGraph idle;
  idle.tasks = {{{}, [](Encoder&) {}}, {{0}, [](Encoder&) {}}};
  Recording of_empty;
  Recording of_idle;
  Player player(*device);
  for (int round = 0; round < 2; ++round) {
    player.replay(of_empty, empty);
    player.replay(of_idle, idle);
  }
  player.synchronize();
  EXPECT_EQ(device->statistics().launches, 0);
}

TEST_P(Replay, ReadsEveryTaskAgainAfterOneThrew) {
  const Kernel add = device->compile(kAdd).kernel();
  const auto sum = device->alloc_device<int>(1);
  device->upload(sum.data(), std::vector{0});
  const auto adding = [&](int n) { return launch(*device, add, {{1}, {1}}, sum.data(), n); };
  HandMadeGraph graph;
  graph.tasks = {{{}, adding(1)}, {{0}, adding(10)}};
  Recording recording;
  Player player(*device);
  player.replay(recording, graph);
  graph.tasks[0].write = [](Encoder&) { throw std::runtime_error("no"); };
  graph.tasks[1].write = adding(100);
  EXPECT_THROW(player.replay(recording, graph, {0, 1}), std::runtime_error);
  graph.tasks[0].write = adding(1000);
  player.replay(recording, graph);
  player.synchronize();
  EXPECT_THAT(device->download(sum.data(), 1), ElementsAre(1111));
}

INSTANTIATE_TEST_SUITE_P(, Replay, testing::Values("sim:0", "ze:0", "cuda:0", "cuda:0/4"),
                         name_of_devices);

}  // namespace
}  // namespace tideline::test
