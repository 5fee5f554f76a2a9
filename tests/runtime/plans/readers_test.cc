// Many pending readers whose views cut each other up, eager and recorded.

#include <cstdint>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include <tideline/tideline.h>

#include "tests/support/sanitized.h"

namespace tideline {
namespace {

constexpr std::size_t kMatrixSide = 100;

/// Each task checks that every element of its view has had just the writes that came before it.
class ManyReaders : public testing::TestWithParam<unsigned> {
 protected:
  template <class Target>
  void add_task(Target& target, bool writes) {
    const std::size_t most = writes ? 12 : 60;
    const std::size_t stride = below(20) == 0 ? 93 : kMatrixSide;
    const std::size_t rows = below(4) == 0 ? 1 : 1 + below(most);
    const std::size_t columns = 1 + below(most);
    const std::size_t offset = below(model_.size() - rows * stride);
    std::vector<int> expected;
    for (std::size_t i = 0; i < rows * columns; ++i) {
      int& element = model_[offset + i / columns * stride + i % columns];
      expected.push_back(writes ? element++ : element);
    }
    const auto check = [this, expected, columns](auto tile) {
      for (std::size_t i = 0; i < expected.size(); ++i) {
        auto& element = tile.data()[i / columns * tile.stride() + i % columns];
        wrong_ += element != expected[i] ? 1 : 0;
        if constexpr (requires { ++element; }) ++element;
      }
    };
    const Tile<int> tile = matrix_.tile(offset, rows, columns, stride);
    // A writer overtakes every reader that it may.
    writes ? target.task().priority(1).call(check, read_write(tile))
           : target.task().call(check, read(tile));
  }

  template <class Target>
  void add_tasks(Target& target) {
    for (int i = 0; i < 400; ++i) add_task(target, /*writes=*/i > 200 && below(8) == 0);
  }

  void expect_sequential_results() {
    gate_->signal(1);
    rt_.wait_all();
    EXPECT_EQ(wrong_, 0);
    EXPECT_TRUE(rt_.download(matrix_) == model_);
  }

  std::size_t below(std::size_t bound) { return random_() % bound; }

  std::mt19937 random_{GetParam()};
  std::vector<int> model_ = std::vector<int>(kMatrixSide * kMatrixSide);
  int wrong_ = 0;
  Runtime rt_{{.devices = "cpu", .threads = 1}};
  const Buffer<int> matrix_ = rt_.buffer<int>(model_.size());
  const std::shared_ptr<TimelineSignal> gate_ = make_host_signal();
};

TEST_P(ManyReaders, EachEagerWriterFollowsThemAll) {
  rt_.task().after(gate_->at(1)).fill(matrix_, 0);
  add_tasks(rt_);
  expect_sequential_results();
}

TEST_P(ManyReaders, SoDoesEachInAPlanAndAfterItsRun) {
  Graph graph = rt_.graph();
  add_tasks(graph);
  rt_.task().after(gate_->at(1)).run(graph.compile({.check = true}));
  for (int i = 0; i < 50; ++i) add_task(rt_, /*writes=*/true);
  rt_.task().call([] {}).wait();  // The writers that nothing holds back have run by now.
  expect_sequential_results();
}

INSTANTIATE_TEST_SUITE_P(Seed, ManyReaders, testing::Range(0U, test::kSanitized ? 1U : 3U));

}  // namespace
}  // namespace tideline
