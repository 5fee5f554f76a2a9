#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "tests/support/sanitized.h"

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

/// A bound must hold for ten times as many steps too. Sanitized builds have no time for those.
class AtScale : public testing::TestWithParam<std::size_t> {
 protected:
  const std::size_t scale = GetParam();
};

INSTANTIATE_TEST_SUITE_P(, AtScale,
                         testing::ValuesIn(test::kSanitized ? std::vector<std::size_t>{1}
                                                            : std::vector<std::size_t>{1, 10}));

TEST_P(AtScale, AGrowingSliceTakesAFewTimesItsSize) {
  const std::size_t count = 384 * scale, width = 16 * kKibi / scale;
  for (const std::size_t limit : {std::size_t{0}, 8 * kMebi}) {
    Machine machine("sim:0", limit);
    const auto rows = machine.rt.buffer<char>(count * width);
    machine.rt.task().after(machine.gate->at(1)).fill(rows.slice(0, width), 1);
    for (std::size_t row = 1; row < count; ++row)
      machine.add(machine.rt.task(), rows.slice(0, row * width), rows.slice(row * width, width));
    machine.gate->signal(1);
    machine.rt.wait_all();
    EXPECT_LE(machine.peak(), 4 * rows.size());
    EXPECT_LE(machine.moved(), 4 * rows.size());
    const std::vector<char> result = machine.rt.download(rows);
    for (std::size_t row = 0; row < count; ++row) ASSERT_EQ(result[row * width], 1) << row;
  }
}

/// Steps of a stencil in eight bands. Returns how many copies the last step has made.
std::size_t copies_of_last_step_in_bands(std::size_t memory_limit) {
  constexpr std::size_t kBand = 64 * kKibi, kSteps = 8;
  std::atomic<std::size_t> copies = 0;
  const auto count = [&](const SimCommand& command) {
    copies += command.kernel.empty() ? 1 : 0;
    return SimFault::kNone;
  };
  Runtime rt({.devices = "sim:0", .memory_limit = memory_limit, .sim = {.inject = count}});
  const Kernel shift = rt.compile(R"(kernel void f(global const int* in, global int* out) {
    out[get_global_id(0)] = in[get_global_id(0) + 2]; })")
                           .kernel("f");
  std::vector<int> numbers(8 * kBand + 2);
  std::iota(numbers.begin(), numbers.end(), 0);
  Buffer<int> from = rt.buffer(numbers), to = rt.buffer(numbers);
  for (std::size_t step = 0; step < kSteps; ++step, std::swap(from, to)) {
    copies = 0;
    for (std::size_t first = 0; first < 8 * kBand; first += kBand)
      rt.task().launch(shift, Range{kBand}, read(from.slice(first, kBand + 2)),
                       write(to.slice(first + 1, kBand)));
    rt.wait_all();
  }
  const std::size_t of_last_step = copies;
  for (int& number : std::span(numbers).subspan(1))
    number = std::min(number + int{kSteps}, int{8 * kBand + 1});
  EXPECT_EQ(rt.download(from), numbers);
  return of_last_step;
}

TEST(BandsWithHalos, ComeToShareOneBlockUnlessMemoryIsShort) {
  EXPECT_EQ(copies_of_last_step_in_bands(0), 0);
  EXPECT_GT(copies_of_last_step_in_bands(6 * kMebi), 0);
}

TEST_P(AtScale, ThePoolFollowsRequestsThatGrow) {
  Machine machine("sim:0");
  for (std::size_t size = 256; size <= scale * 120 * kKibi; size += scale * 256) {
    machine.rt.task().fill(machine.rt.buffer<char>(size), 1);
    machine.rt.wait_all();
  }
  EXPECT_LE(machine.peak(), scale * kMebi);
}

TEST_P(AtScale, ConsumersGoBeforeFurtherProducers) {
  for (const auto& [device, is_held] :
       {std::pair("cpu", true), {"cpu", false}, {"sim:0", true}, {"sim:0", false}}) {
    Machine machine(device);
    const auto sums = machine.rt.buffer<char>(64 * scale);
    const Task start = machine.rt.task().after(machine.gate->at(is_held ? 1 : 0)).fill(sums, 0);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const auto block = machine.rt.buffer<char>(kMebi);
      machine.rt.task().after(start).fill(block, 1);
      machine.add(machine.rt.task(), block, sums.slice(i, 1));
    }
    machine.gate->signal(1);
    EXPECT_THAT(machine.rt.download(sums), Each(1));
    EXPECT_LE(machine.peak(), 12 * kMebi) << device << (is_held ? ", held" : "");
  }
}

enum class Sweeps { kPending, kOneAtATime, kOnePlan, kPlanForEach };

/// Sweeps ten times over 35 units under a limit of 32, and returns how many units moved.
std::size_t units_moved(Sweeps sweeps, std::size_t blocks_in_unit) {
  const std::size_t block_size = 320 * kKibi / blocks_in_unit;
  Machine machine("sim:0", 32 * blocks_in_unit * block_size);
  const auto weights = machine.blocks(35 * blocks_in_unit, block_size);
  const auto sum = machine.rt.buffer<char>(1);
  Graph graph = machine.rt.graph();
  if (sweeps == Sweeps::kPending) machine.rt.task().after(machine.gate->at(1)).fill(sum, 0);
  for (int sweep = 0; sweep < (sweeps == Sweeps::kPlanForEach ? 1 : 10); ++sweep) {
    for (const Buffer<char>& block : weights) {
      sweeps >= Sweeps::kOnePlan ? machine.add(graph.task(), block, sum)
                                 : machine.add(machine.rt.task(), block, sum);
      if (sweeps == Sweeps::kOneAtATime) machine.rt.wait_all();
    }
  }
  machine.gate->signal(1);
  const Plan plan = graph.compile();
  for (int run = 0; run < (sweeps == Sweeps::kPlanForEach ? 10 : 1); ++run) plan.run().wait();
  machine.rt.wait_all();
  EXPECT_EQ(machine.rt.download(sum)[0], static_cast<char>(10 * weights.size()));
  return machine.moved() / (blocks_in_unit * block_size);
}

TEST_P(AtScale, EvictionKeepsMostOfALoopThatAlmostFits) {
  EXPECT_LT(units_moved(Sweeps::kPending, scale), 120);
  EXPECT_LT(units_moved(Sweeps::kOneAtATime, scale), 120);
  EXPECT_LT(units_moved(Sweeps::kOnePlan, scale), 120);
  EXPECT_LT(units_moved(Sweeps::kPlanForEach, scale), 120);
}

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
                                     const Buffer<char>& sums) {
  std::vector<Plan> plans(count);
  for (Plan& plan : plans) {
    Graph graph = machine.rt.graph();
    const auto scratch = graph.scratch<char>(bytes);
    graph.task().fill(scratch, 1);
    machine.add(graph.task(), scratch, sums.slice((&plan - plans.data()) % sums.size(), 1));
    plan = graph.compile();
  }
  return plans;
}

TEST_P(AtScale, ScratchDoesNotMoveBetweenRuns) {
  const std::size_t count = 50 * scale, bytes = 320 * kKibi / scale;
  // With one sum the runs form a chain, and with many they are all ready at once.
  for (const std::size_t sum_count : {std::size_t{1}, count}) {
    Machine machine("sim:0", 4 * bytes);
    const auto sums = machine.rt.buffer<char>(sum_count);
    const std::vector<Plan> plans = plans_with_scratch(machine, count, bytes, sums);
    for (int round = 0; round < 5; ++round) {
      for (const Plan& plan : plans) plan.run();
    }
    machine.rt.wait_all();
    // A run that falls back to eager tasks may have its scratch evicted between the two.
    EXPECT_LT(machine.moved(), 5 * count * bytes / 100) << sum_count;
    EXPECT_THAT(machine.rt.download(sums), Each(static_cast<char>(5 * count / sum_count)));
  }
}

TEST_P(AtScale, IdlePlansShareTheirScratch) {
  for (const char* device : {"cpu", "sim:0"}) {
    Machine machine(device);
    const auto sum = machine.rt.buffer<char>(1);
    const std::vector<Plan> plans = plans_with_scratch(machine, 200 * scale, kMebi / 4, sum);
    for (const Plan& plan : plans) plan.run().wait();
    plans[0].run().wait();
    EXPECT_LE(machine.peak(), 12 * kMebi) << device;
    EXPECT_EQ(machine.rt.download(sum)[0], static_cast<char>(plans.size() + 1));
  }
}

TEST_P(AtScale, ScratchThatEachLayerFillsIsShared) {
  Machine machine("sim:0");
  Graph graph = machine.rt.graph();
  Buffer<char> previous = machine.blocks(1, 1)[0];
  for (std::size_t layer = 0; layer < 200 * scale; ++layer) {
    const auto scratch = graph.scratch<char>(kMebi / 4);
    graph.task().fill(scratch, 0);
    machine.add(graph.task(), previous, scratch);
    previous = scratch;
  }
  const auto result = machine.rt.buffer<char>(1);
  machine.add(graph.task(), previous, result);
  const Plan plan = graph.compile({.check = true});
  EXPECT_LE(plan.peak_memory(machine.device), kMebi);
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
