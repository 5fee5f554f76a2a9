#include <algorithm>
#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <utility>

#include "tests/runtime/split/fixture.h"

namespace tideline::test {
namespace {

class Chunks : public OnDevices {};
ON_EACH_MACHINE(Chunks);

TEST_P(Chunks, SeeTheIdsAndSizesOfTheWholeLaunch) {
  const Kernel kernel = machine->compile(R"(
    kernel void f(global uint* out) {
      uint hash = get_work_dim();
      for (uint axis = 0; axis < 3; ++axis) {
        hash = hash * 31 + get_global_id(axis) * 3 + get_global_size(axis) * 5 +
               get_group_id(axis) * 7 + get_num_groups(axis) * 11 + get_local_id(axis) * 13 +
               get_local_size(axis) * 17;
      }
      out[get_global_linear_id()] = hash;
    })");
  const auto compare = [&](const auto& shape, std::size_t items) {
    const auto whole = rt->buffer<unsigned>(items), chunked = rt->buffer<unsigned>(items);
    rt->task().launch(kernel, shape, write(whole));
    machine->split().launch(kernel, shape, write(chunked, part));
    EXPECT_EQ(rt->download(chunked), rt->download(whole));
  };
  compare(Range{3001}, 3001);
  compare(Range{70, 33}, 2310);
  compare(Range{9, 30, 11}, 2970);
  compare(Range{5, 1}, 5);
  compare(Grid{{7}, {32}}, 224);
  compare(Grid{{2, 5}, {8, 4}}, 320);
}

TEST_P(Chunks, RunOnEachNamedDeviceAsFarAsThereAreRows) {
  const auto x = rt->buffer<int>(1000);
  machine->split().launch(machine->number, Range{1000}, write(x, part)).wait();
  for (const DeviceContext* device : rt->devices()) EXPECT_EQ(device->statistics().launches, 1);
  machine->split().launch(machine->increment, Range{500, 2}, read_write(x, part));
  machine->split().launch(machine->increment, Range{0}, read_write(x, part));
  std::vector<int> expected = numbers_below(1001);
  expected.erase(expected.begin());
  EXPECT_EQ(rt->download(x), expected);
}

TEST_P(Chunks, ReadTheirHalosEagerlyAndInAPlan) {
  constexpr int kWidth = 37, kHeight = 29, kSize = kWidth * kHeight;
  std::vector<int> expected = numbers_below(kSize);
  const auto u = rt->buffer(expected), v = rt->buffer<int>(kSize);
  const auto two_steps = [&](auto& target) {
    for (const auto& [from, to] : {std::pair(u, v), std::pair(v, u)}) {
      target.task()
          .split(rt->devices())
          .launch(machine->blur, Range{kWidth, kHeight}, read(from, halo(2)), write(to, part), 2);
    }
  };
  Graph graph = rt->graph();
  two_steps(graph);
  two_steps(*rt);
  graph.compile({.check = true}).repeat(2).run();
  for (int step = 0; step < 6; ++step) {
    const std::vector<int> in = expected;
    for (int i = 0; i < kSize; ++i) {
      const int x = i % kWidth, y = i / kWidth;
      expected[i] =
          in[std::max(y - 2, 0) * kWidth + x] + in[std::min(y + 2, kHeight - 1) * kWidth + x];
    }
  }
  EXPECT_EQ(rt->download(u), expected);
}

TEST_P(Chunks, TakeTheRowsOfATile) {
  const Kernel kernel = machine->compile(R"(
    kernel void f(global int* x, ulong stride) {
      x[get_global_id(1) * stride + get_global_id(0)] += 1 + get_global_id(1);
    })");
  const auto x = rt->buffer<int>(200);
  machine->split().launch(kernel, Range{3, 7}, read_write(x.tile(22, 7, 3, 20), part));
  std::vector<int> expected(200);
  for (int row = 0; row < 7; ++row) std::fill_n(&expected[22 + 20 * row], 3, 1 + row);
  EXPECT_EQ(rt->download(x), expected);
}

TEST_P(Chunks, TakeWhatAFunctionNamesWithOrWithoutASplit) {
  const Kernel kernel = machine->compile(R"(
    kernel void f(global int* out, int count) {
      const int i = get_global_id(0);
      if (i < count) out[10 + i] = i;
    })");
  const auto shifted = part_by([](std::size_t begin, std::size_t end) {
    return std::pair(10 + std::min<std::size_t>(begin, 300),
                     std::min<std::size_t>(end, 300) - std::min<std::size_t>(begin, 300));
  });
  std::vector<int> expected(320, -1);
  std::iota(&expected[10], &expected[310], 0);
  for (const TaskBuilder& task : {machine->split(), rt->task()}) {
    const auto x = rt->buffer(std::vector(320, -1));
    task.launch(kernel, Grid{{8}, {64}}, Args().add(write(x, shifted, discard)).add(300));
    EXPECT_EQ(rt->download(x), expected);
  }
}

TEST_P(Chunks, EndWhereABoundRangeEnds) {
  const auto x = rt->buffer<int>(1000);
  Graph graph = rt->graph();
  const auto count = graph.param(1000, 1000);
  graph.task().split(rt->devices()).launch(machine->increment, Range{count}, read_write(x, part));
  const Plan plan = graph.compile();
  for (const int items : {1000, 601, 0, 7}) plan.run(bind(count, items));
  std::vector<int> expected(1000, 1);
  std::fill_n(expected.begin(), 601, 2);
  std::fill_n(expected.begin(), 7, 3);
  EXPECT_EQ(rt->download(x), expected);
}

TEST_P(Chunks, ShareTheEdgesAndTheHandleOfTheirTask) {
  const auto x = rt->buffer<int>(1000), y = rt->buffer<int>(1000);
  const auto gate = make_host_signal(), ended = make_host_signal();
  const Task task = machine->split()
                        .after(gate->at(1))
                        .signals(ended->at(1))
                        .launch(machine->number, Range{1000}, write(x, part));
  const Task cancelled =
      machine->split().after(task).launch(machine->number, Range{1000}, write(y, part));
  EXPECT_TRUE(cancelled.cancel());
  EXPECT_ERROR(kCancelled, cancelled.wait(), "split");
  EXPECT_FALSE(task.done());
  EXPECT_EQ(machine->total(&DeviceStatistics::launches), 0);
  gate->signal(1);
  ended->wait(1);
  EXPECT_EQ(machine->total(&DeviceStatistics::launches), rt->devices().size());
  task.wait();
  EXPECT_FALSE(task.cancel());
  EXPECT_ERROR(kCancelled, rt->download(y.slice(999, 1)));
}

TEST(Split, NodeStandsForAllChunksInEdges) {
  Machine machine({.devices = "cpu,sim:0-2"});
  const auto x = machine.rt.buffer<int>(1000);
  Graph graph = machine.rt.graph();
  const auto launches = [&] { return machine.total(&DeviceStatistics::launches); };
  std::vector<std::uint64_t> seen;
  const Node last = graph.task().call([&] { seen.push_back(launches()); });
  const Node split =
      graph.task().split(machine.rt.devices()).launch(machine.number, Range{1000}, write(x, part));
  graph.precede(split, last);
  graph.precede(graph.task().call([&] { seen.push_back(launches()); }), split);
  graph.compile().run().wait();
  EXPECT_THAT(seen, ElementsAre(0, 4));
}

/// A stencil whose shares have settled, and take long enough to get chunks for their edges.
class Edges : public testing::Test {
 protected:
  static constexpr std::size_t kWidth = 64, kHeight = 300;

  static std::chrono::nanoseconds duration(const SimCommand& command) {
    return std::chrono::nanoseconds(200 * command.work_items);
  }

  void step() {
    machine.split().launch(machine.blur, Range{kWidth, kHeight}, read(u, halo(1)), write(v, part),
                           1);
    std::swap(u, v);
  }

  /// The middle device's chunks in a step of the steady loop.
  std::vector<Trace::Span> chunks_of_middle() {
    for (int warm_up = 0; warm_up <= 20; ++warm_up) {
      if (warm_up == 20) machine.rt.start_trace();
      step();
      machine.rt.wait_all();
    }
    Trace trace = machine.rt.stop_trace();
    std::erase_if(trace.spans, [&](const Trace::Span& span) {
      return span.reason.empty() || trace.tracks[span.track].device != "sim:1";
    });
    return std::move(trace.spans);
  }

  Machine machine{{.devices = "sim:0-2", .sim = {.duration = duration}}};
  Buffer<int> u = machine.rt.buffer<int>(kWidth * kHeight);
  Buffer<int> v = machine.rt.buffer<int>(kWidth * kHeight);
};

TEST_F(Edges, RunAheadOfTheInteriorInOneQueue) {
  const std::vector<Trace::Span> chunks = chunks_of_middle();
  ASSERT_EQ(chunks.size(), 3);
  EXPECT_THAT(chunks, Each(testing::Field(&Trace::Span::track, chunks[0].track)));
}

TEST_F(Edges, OneThatIsHeldDoesNotHoldItsInterior) {
  // The shares are learned, so the trace must tell where the second one begins.
  std::size_t border = kHeight;
  for (const Trace::Span& chunk : chunks_of_middle())
    border = std::min(border, std::stoul(chunk.reason.substr(chunk.reason.rfind(' '))));
  ASSERT_LT(border, kHeight);
  const auto gate = make_host_signal();
  machine.rt.task().after(gate->at(1)).fill(u.slice(kWidth * border, kWidth), 1);
  step();
  const Task reader = machine.rt.task().call([](std::span<const int>) {}, read(u.slice(0, kWidth)));
  EXPECT_TRUE(reader.wait(std::chrono::seconds(20)));
  gate->signal(1);
}

TEST(Split, DevicesHoldTheirRowsAndOnlyHalosMove) {
  constexpr std::size_t kWidth = 256, kHeight = 1024, kRowBytes = kWidth * sizeof(int);
  Machine machine({.devices = "sim:0-3"});
  Runtime& rt = machine.rt;
  auto u = rt.buffer<int>(kWidth * kHeight), v = rt.buffer<int>(kWidth * kHeight);
  // Until the gate opens nothing is measured, so the shares are those of equal devices.
  const auto gate = make_host_signal();
  rt.task()
      .after(gate->at(1))
      .split(rt.devices())
      .launch(machine.number, Range{kWidth * kHeight}, write(u, part));
  constexpr std::size_t kSteps = 14;
  for (std::size_t step = 0; step < kSteps; ++step) {
    machine.split().launch(machine.blur, Range{kWidth, kHeight}, read(u, halo(1)), write(v, part),
                           1);
    machine.split().launch(machine.increment, Range{kWidth * kHeight}, read_write(v, part));
    std::swap(u, v);
  }
  gate->signal(1);
  rt.wait_all();
  EXPECT_EQ(machine.total(&DeviceStatistics::transfer_bytes), kSteps * 6 * kRowBytes);
  for (const DeviceContext* device : rt.devices())
    EXPECT_LE(device->statistics().memory.device.live, 2 * (kHeight / 4 + 2) * kRowBytes);
}

TEST(Split, StreamsDataThatIsLargerThanAllDevices) {
  constexpr std::size_t kWidth = 64, kHeight = 1024, kLimit = 32 << 10;
  for (const char* devices : {"sim:0", "sim:0-1"}) {
    Machine machine({.devices = devices, .memory_limit = kLimit});
    Runtime& rt = machine.rt;
    const auto u = rt.buffer(std::vector(kWidth * kHeight, 1)), v = rt.buffer<int>(u.size());
    rt.task().split().launch(machine.blur, Range{kWidth, kHeight}, read(u, halo(1)), write(v, part),
                             1);
    Graph graph = rt.graph();
    graph.task().split().launch(machine.blur, Range{kWidth, kHeight}, read(v, halo(1)),
                                write(u, part), 1);
    graph.compile().run();
    EXPECT_THAT(rt.download(u), Each(4));
    EXPECT_ERROR(
        kOutOfMemory,
        machine.split().launch(machine.blur, Range{kWidth, kHeight}, read(u), write(v, part), 1),
        "memory limit");
  }
}

TEST(Split, PartsThatShareABlockStayAlignedForVectors) {
  Machine machine({.devices = "sim:0", .memory_limit = 512});
  const Kernel misalignment = machine.compile(R"(
    kernel void f(global int* a, global int* b, global int4* c) {
      a[0] = (size_t)c % 16;
      b[0] = c[0].x = 0;
    })");
  Runtime& rt = machine.rt;
  const auto all = rt.buffer<int>(1000);
  rt.task().launch(misalignment, Range{1}, all.slice(1, 1), all.slice(301, 2), all.slice(600, 4));
  EXPECT_THAT(rt.download(all.slice(1, 1)), ElementsAre(0));
}

TEST(Split, SimChecksEachChunkAgainstItsRows) {
  Machine machine({.devices = "sim:0-1"});
  const Kernel gather = machine.compile(R"(
    kernel void f(global const int* index, global const int* from, global int* to) {
      to[get_global_id(0)] = from[index[get_global_id(0)]];
    })");
  const auto index = machine.rt.buffer(std::vector(100, 7));
  const auto from = machine.rt.buffer<int>(100), to = machine.rt.buffer<int>(100);
  const Task task = machine.split().launch(gather, Range{100}, read(index, part), read(from, part),
                                           write(to, part));
  EXPECT_ERROR(kTaskFailed, task.wait(), "index 7 of parameter \"from\"",
               "50 elements from index 50");
  EXPECT_THAT(machine.rt.download(to.slice(0, 50)), Each(0));
}

TEST(Split, TakesOnePlaceInTheOrderBesideOtherThreads) {
  Machine machine({.devices = "sim:0-3"});
  const auto x = machine.rt.buffer<int>(64);
  std::atomic<bool> is_over{false};
  const std::jthread reader([&] {
    while (!is_over) {
      const std::vector<int> values = machine.rt.download(x);
      EXPECT_THAT(values, Each(values[0]));
    }
  });
  for (int round = 0; round < 300; ++round)
    machine.split().launch(machine.increment, Range{64}, read_write(x, part));
  is_over = true;
}

TEST(OnSomeDevices, ChoosesOnlyAmongThem) {
  Machine machine({.devices = "cpu,sim:0-2"});
  Runtime& rt = machine.rt;
  const std::vector chosen = {&rt.device("sim:1"), &rt.device("sim:2")};
  Graph graph = rt.graph();
  for (int round = 0; round < 8; ++round) {
    const auto x = rt.buffer<int>(64);
    EXPECT_THAT(chosen, testing::Contains(rt.task().on(chosen).fill(x, 1).device()));
    rt.task().on(chosen).split().launch(machine.increment, Range{64}, read_write(x, part));
    graph.task().on({chosen[0], chosen[1]}).launch(machine.increment, Range{64}, x);
  }
  graph.compile().run();
  rt.wait_all();
  EXPECT_EQ(rt.device("cpu").statistics().launches + rt.device("sim:0").statistics().launches, 0);
}

}  // namespace
}  // namespace tideline::test
