// Many readers of many writers share joins, and graphs nest to any depth. Neither changes a result.
// benchmarks/growth.cc has what they cost.

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "tests/runtime/defaults/fixture.h"
#include "tests/support/sanitized.h"

namespace tideline::test {
namespace {

using testing::Each;

class Joins : public OnDevices {
 protected:
  static constexpr std::size_t kCount = 256;

  /// Small writes and wide reads by turns, all held back until the last is submitted.
  void check(bool is_recorded, bool as_tiles) {
    const auto x = rt->buffer<int>(kCount);
    std::vector<int> model(kCount);
    std::vector<std::pair<Buffer<int>, std::vector<int>>> reads;
    std::mt19937 random(1);
    const auto submit = [&](auto& to) {
      const auto anywhere = [&] {
        return to.task().on(*rt->devices()[random() % rt->devices().size()]);
      };
      for (int round = 1; round <= 4; ++round) {
        for (std::size_t i = 0; i < kCount; i += round == 1 ? 1 : 1 + random() % 5) {
          model[i] = round * 1000 + static_cast<int>(i);
          anywhere().fill(x.slice(i, 1), model[i]);
        }
        for (int reader = 0; reader < 40; ++reader) {
          const std::size_t begin = reader % 2 == 0 ? 0 : random() % (kCount / 4);
          auto& [copy, values] = reads.emplace_back();
          if (as_tiles) {
            for (std::size_t i = 0; i < kCount; ++i) {
              if (i % 16 < 12) values.push_back(model[i]);
            }
            anywhere().copy(x.tile(0, kCount / 16, 12, 16), copy = rt->buffer<int>(values.size()));
          } else {
            values.assign(model.begin() + static_cast<std::ptrdiff_t>(begin), model.end());
            anywhere().copy(x.slice(begin, kCount - begin), copy = rt->buffer<int>(values.size()));
          }
        }
      }
    };
    const auto gate = make_host_signal();
    rt->task().after(gate->at(1)).fill(x, -1);
    Graph graph = rt->graph();
    is_recorded ? submit(graph) : submit(*rt);
    graph.compile({.check = true}).run();
    gate->signal(1);
    for (const auto& [copy, values] : reads) ASSERT_EQ(rt->download(copy), values);
  }
};

TEST_P(Joins, GiveEachReaderItsOwnRound) {
  for (const bool is_recorded : {false, true}) {
    for (const bool as_tiles : {false, true}) check(is_recorded, as_tiles);
  }
}

TEST_P(Joins, PassOnAFailureOnlyToTheReadersOfItsBytes) {
  const auto x = rt->buffer<int>(kCount);
  const auto gate = make_host_signal();
  rt->task().after(gate->at(1)).fill(x, 0);
  rt->task().uses(write(x.slice(0, 1))).call(throw_boom);
  for (std::size_t i = 1; i < kCount; ++i) rt->task().on(*far).fill(x.slice(i, 1), 1);
  std::vector<Task> readers;
  readers.reserve(20);
  for (std::size_t i = 0; i < 20; ++i)
    readers.push_back(
        rt->task().on(*far).copy(x.slice(i % 2, kCount - 1), rt->buffer<int>(kCount - 1)));
  gate->signal(1);
  for (std::size_t i = 0; i < readers.size(); i += 2) {
    EXPECT_ERROR(kTaskFailed, readers[i].wait(), "boom");
    EXPECT_NO_THROW(readers[i + 1].wait());
  }
}

INSTANTIATE_TEST_SUITE_P(, Joins,
                         testing::Values("cpu", "cpu,sim:0-1", "cpu,ze:0-1", "cpu,cuda:0/2"),
                         name_of_devices);

TEST(PlannedJoins, KeepTheEdgesOfAPlanNearLinear) {
  constexpr std::size_t kMany = 1000;
  Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer<int>(kMany);
  const Graph graph = rt.graph();
  for (int round = 0; round < 2; ++round) {
    for (std::size_t i = 0; i < kMany; ++i) graph.task().fill(x.slice(i, 1), 1);
    for (std::size_t i = 0; i < kMany; ++i)
      graph.task().call([](auto) {}, read(x.slice(0, kMany - i / 2)));
  }
  std::size_t waits = 0;
  for (const PlanLayout::Task& task : graph.compile().layout().tasks) waits += task.waits.size();
  EXPECT_LT(waits, 200 * kMany);
}

TEST(Nesting, HasNoLimitOfDepth) {
  const int depth = kSanitized ? 2000 : 30'000;
  Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer<int>(1);
  const auto y = rt.buffer<int>(1);
  std::vector<int> order;
  Graph graph = rt.graph();
  graph.task().copy(x, y);
  for (int level = 0; level < depth; ++level) {
    const Graph inner = std::exchange(graph, rt.graph());
    const Node before = graph.task().call([&order, level] { order.push_back(-level); });
    const Node within = graph.task().after(before).run(inner, bind(x, y), bind(y, x));
    graph.task().after(within).call([&order, level] { order.push_back(level); });
  }
  rt.task().fill(x, 7);
  graph.compile().run().wait();
  EXPECT_EQ(order.size(), 2 * depth);
  EXPECT_TRUE(std::ranges::is_sorted(order));
  EXPECT_THAT(rt.download(y), Each(7));  // An even number of swaps.
}

}  // namespace
}  // namespace tideline::test
