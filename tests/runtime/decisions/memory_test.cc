#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

namespace tideline {
namespace {

using testing::Each;

constexpr std::size_t kKibi = 1 << 10;
constexpr std::size_t kMebi = 1 << 20;

/// One device, and a kernel that adds the first byte of one view to the first of another.
struct Machine {
  explicit Machine(const char* devices, std::size_t limit = 0)
      : rt({.devices = devices, .threads = 2, .memory_limit = limit}) {}

  template <class Builder>
  void add(Builder&& builder, const Buffer<char>& from, const Buffer<char>& to) const {
    builder.launch(kernel, Range{1}, read(from), read_write(to));
  }
  std::vector<Buffer<char>> blocks(std::size_t count, std::size_t size) {
    std::vector<Buffer<char>> result(count);
    for (Buffer<char>& block : result) block = rt.buffer(std::vector<char>(size, 1));
    return result;
  }
  std::size_t moved() const { return device.statistics().transfer_bytes; }
  std::size_t peak() const {
    const MemoryStatistics memory = device.statistics().memory;
    return device.name() == "cpu" ? memory.device.peak + memory.host.peak : memory.device.peak;
  }

  Runtime rt;
  DeviceContext& device = *rt.devices().front();
  Kernel kernel =
      rt.compile("kernel void f(global const char* a, global char* b) { *b += *a; }").kernel("f");
  std::shared_ptr<TimelineSignal> gate = make_host_signal();
};

TEST(Instances, AGrowingSliceTakesAFewTimesItsSize) {
  constexpr std::size_t kRows = 384, kRow = 16 * kKibi;
  for (const std::size_t limit : {std::size_t{0}, 8 * kMebi}) {
    Machine machine("sim:0", limit);
    const auto rows = machine.rt.buffer<char>(kRows * kRow);
    machine.rt.task().after(machine.gate->at(1)).fill(rows.slice(0, kRow), 1);
    for (std::size_t row = 1; row < kRows; ++row)
      machine.add(machine.rt.task(), rows.slice(0, row * kRow), rows.slice(row * kRow, kRow));
    machine.gate->signal(1);
    machine.rt.wait_all();
    EXPECT_LE(machine.peak(), 4 * rows.size());
    EXPECT_LE(machine.moved(), 4 * rows.size());
    const std::vector<char> result = machine.rt.download(rows);
    EXPECT_EQ(std::accumulate(result.begin(), result.end(), std::size_t{0}), kRow + kRows - 1);
  }
}

TEST(Pool, FollowsRequestsThatGrow) {
  Machine machine("sim:0");
  for (std::size_t size = 256; size <= 120 * kKibi; size += 256) {
    machine.rt.task().fill(machine.rt.buffer<char>(size), 1);
    machine.rt.wait_all();
  }
  EXPECT_LE(machine.peak(), kMebi);
}

TEST(Order, ConsumersGoBeforeFurtherProducers) {
  for (const char* device : {"cpu", "sim:0"}) {
    Machine machine(device);
    const auto sums = machine.rt.buffer<char>(64);
    const Task start = machine.rt.task().after(machine.gate->at(1)).fill(sums, 0);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const auto block = machine.rt.buffer<char>(2 * kMebi);
      machine.rt.task().after(start).fill(block, 1);
      machine.add(machine.rt.task(), block, sums.slice(i, 1));
    }
    machine.gate->signal(1);
    EXPECT_THAT(machine.rt.download(sums), Each(1));
    EXPECT_LE(machine.peak(), 24 * kMebi) << device;
  }
}

enum class Sweeps { kPending, kOneAtATime, kOnePlan, kPlanForEach };

class Eviction : public testing::TestWithParam<Sweeps> {};

TEST_P(Eviction, KeepsMostOfALoopThatAlmostFits) {
  constexpr std::size_t kBlock = 256 * kKibi;
  Machine machine("sim:0", 32 * kBlock);
  const auto weights = machine.blocks(35, kBlock);
  const auto sum = machine.rt.buffer<char>(1);
  Graph graph = machine.rt.graph();
  if (GetParam() == Sweeps::kPending) machine.rt.task().after(machine.gate->at(1)).fill(sum, 0);
  for (int sweep = 0; sweep < (GetParam() == Sweeps::kPlanForEach ? 1 : 10); ++sweep) {
    for (const Buffer<char>& block : weights) {
      GetParam() >= Sweeps::kOnePlan ? machine.add(graph.task(), block, sum)
                                     : machine.add(machine.rt.task(), block, sum);
      if (GetParam() == Sweeps::kOneAtATime) machine.rt.wait_all();
    }
  }
  machine.gate->signal(1);
  const Plan plan = graph.compile();
  for (int run = 0; run < (GetParam() == Sweeps::kPlanForEach ? 10 : 1); ++run) plan.run().wait();
  machine.rt.wait_all();
  EXPECT_LE(machine.moved(), 120 * kBlock);
  EXPECT_EQ(machine.rt.download(sum)[0], static_cast<char>(350));
}

INSTANTIATE_TEST_SUITE_P(, Eviction,
                         testing::Values(Sweeps::kPending, Sweeps::kOneAtATime, Sweeps::kOnePlan,
                                         Sweeps::kPlanForEach));

TEST(EvictionByNextUse, BeatsChanceOnAnIrregularOrder) {
  constexpr std::size_t kBlock = 64 * kKibi, kTasks = 1000;
  Machine machine("sim:0", 32 * kBlock);
  const auto blocks = machine.blocks(60, kBlock);
  const auto sum = machine.rt.buffer<char>(1);
  machine.rt.task().after(machine.gate->at(1)).fill(sum, 0);
  std::minstd_rand random(1);
  for (std::size_t task = 0; task < kTasks; ++task)
    machine.add(machine.rt.task(), blocks[random() % blocks.size()], sum);
  machine.gate->signal(1);
  machine.rt.wait_all();
  // With no knowledge of the future, half of the tasks would miss.
  EXPECT_LE(machine.moved(), kTasks * kBlock * 3 / 10);
}

TEST(DeadData, IsNotWrittenBackWhileTheRestOfItsBufferIsWanted) {
  Machine machine("sim:0", 3 * kMebi);
  const auto sum = machine.rt.buffer<char>(1);
  {
    const auto halves = machine.rt.buffer<char>(2 * kMebi);
    machine.rt.task().fill(halves.slice(0, kMebi), 1).wait();
    machine.rt.task().fill(halves.slice(kMebi, kMebi), 2).wait();
    machine.add(machine.rt.task().after(machine.gate->at(1)), halves.slice(kMebi, kMebi), sum);
  }
  machine.rt.task().fill(machine.rt.buffer<char>(3 * kMebi), 3).wait();
  EXPECT_EQ(machine.moved(), kMebi);
  machine.gate->signal(1);
  EXPECT_EQ(machine.rt.download(sum)[0], 2);
}

std::vector<Plan> plans_with_scratch(Machine& machine, std::size_t count, std::size_t bytes,
                                     const Buffer<char>& sum) {
  std::vector<Plan> plans(count);
  for (Plan& plan : plans) {
    Graph graph = machine.rt.graph();
    const auto scratch = graph.scratch<char>(bytes);
    graph.task().fill(scratch, 1);
    machine.add(graph.task(), scratch, sum);
    plan = graph.compile();
  }
  return plans;
}

TEST(Scratch, NeverMovesBetweenRuns) {
  Machine machine("sim:0", 4 * kMebi);
  const auto sum = machine.rt.buffer<char>(1);
  const std::vector<Plan> plans = plans_with_scratch(machine, 20, kMebi, sum);
  for (int round = 0; round < 5; ++round) {
    for (const Plan& plan : plans) plan.run();
  }
  machine.rt.wait_all();
  EXPECT_LT(machine.moved(), kMebi);
  EXPECT_EQ(machine.rt.download(sum)[0], 100);
}

TEST(Scratch, IsSharedByIdlePlans) {
  for (const char* device : {"cpu", "sim:0"}) {
    Machine machine(device);
    const auto sum = machine.rt.buffer<char>(1);
    const std::vector<Plan> plans = plans_with_scratch(machine, 50, kMebi, sum);
    for (int round = 0; round < 2; ++round) {
      for (const Plan& plan : plans) plan.run().wait();
    }
    EXPECT_LE(machine.peak(), 12 * kMebi) << device;
    EXPECT_EQ(machine.rt.download(sum)[0], 100);
  }
}

TEST(Scratch, ThatEachLayerFillsIsShared) {
  Machine machine("sim:0");
  Graph graph = machine.rt.graph();
  Buffer<char> previous = machine.blocks(1, 1)[0];
  for (int layer = 0; layer < 50; ++layer) {
    const auto scratch = graph.scratch<char>(kMebi);
    graph.task().fill(scratch, 0);
    machine.add(graph.task(), previous, scratch);
    previous = scratch;
  }
  const auto result = machine.rt.buffer<char>(1);
  machine.add(graph.task(), previous, result);
  const Plan plan = graph.compile({.check = true});
  EXPECT_LE(plan.peak_memory(machine.device), 4 * kMebi);
  plan.run();
  EXPECT_EQ(machine.rt.download(result)[0], 1);
}

TEST(AlwaysReads, SeeAllOfManyPendingTransfers) {
  constexpr std::size_t kCount = 600;
  Runtime rt({.devices = "cpu,sim:0"});
  const auto gate = make_host_signal();
  const auto x = rt.buffer<int>(2 * kCount);
  const Task start = rt.task().on(rt.device("sim:0")).after(gate->at(1)).fill(rt.buffer<int>(1), 0);
  for (std::size_t i = 0; i < kCount; ++i)
    rt.task().on(rt.device("sim:0")).after(start).fill(x.slice(2 * i, 1), 1);
  std::vector<int> sums(kCount);
  for (int& sum : sums)
    rt.task().always().call(
        [&sum](std::span<const int> all) { sum = std::accumulate(all.begin(), all.end(), 0); },
        read(x));
  gate->signal(1);
  rt.wait_all();
  EXPECT_THAT(sums, Each(kCount));
}

}  // namespace
}  // namespace tideline
