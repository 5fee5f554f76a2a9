// Random programs, against a model that takes their steps one by one. All ranks draw the same
// steps, and each chooses by itself how to submit its part.

#include <algorithm>
#include <array>
#include <optional>
#include <random>

#include "tests/mpi/ranks.h"
#include "tests/support/sanitized.h"

namespace tideline::mpi::test {
namespace {

/// Two of each, so that most messages fit. The lengths travel in a control message, in an eager MPI
/// message, and after a handshake.
constexpr std::array<std::size_t, 6> kLengths = {3, 3, 1000, 1000, 17'000, 17'000};

struct Step {
  enum Kind : std::uint8_t { kSet, kTriple, kMessage, kBroadcast, kSum } kind;
  int rank;
  std::size_t buffer;
  int to_rank;
  std::size_t to_buffer;
  unsigned value;  // The value to set; 0 makes the step fail.
  std::size_t communicator;
};

/// Element i of a buffer is i + 1 times the buffer's value. After a failure it has no value.
class Model {
 public:
  using Value = std::optional<unsigned>;

  explicit Model(int ranks) : values_(ranks, std::vector<Value>(kLengths.size(), 0)) {}

  Value& at(int rank, std::size_t buffer) { return values_[rank][buffer]; }

  /// Returns whether the step succeeds.
  bool take(const Step& step) {
    Value value = at(step.rank, step.buffer);
    switch (step.kind) {
      case Step::kSet:
        value = step.value != 0 ? Value(step.value) : std::nullopt;
        return (at(step.rank, step.buffer) = value).has_value();
      case Step::kTriple:
        return (at(step.rank, step.buffer) = sum(value, sum(value, value))).has_value();
      case Step::kMessage:
        if (kLengths[step.buffer] != kLengths[step.to_buffer]) value.reset();
        return (at(step.to_rank, step.to_buffer) = value).has_value();
      case Step::kSum:
        value = 0;
        for (const auto& rank : values_) value = sum(value, rank[step.buffer]);
        [[fallthrough]];
      case Step::kBroadcast:
        for (auto& rank : values_) rank[step.buffer] = value;
    }
    return value.has_value();
  }

 private:
  static Value sum(Value a, Value b) { return a && b ? Value(*a + *b) : std::nullopt; }

  std::vector<std::vector<Value>> values_;
};

class RandomPrograms : public Ranks {
 protected:
  void run(unsigned seed, bool cancels) {
    SCOPED_TRACE("seed " + std::to_string(seed) + " on " + rank_name(rank));
    shared_.seed(seed);
    own_.seed(seed * size + rank);
    for (std::size_t i = 0; i < kLengths.size(); ++i)
      buffers_[i] = rt.buffer<unsigned>(kLengths[i]);
    Model model(size);
    for (int batch = 0; batch < 8; ++batch) {
      std::vector<Step> steps(1 + shared_() % 6);
      std::ranges::generate(steps, [&] { return draw(); });
      const std::size_t rounds = 1 + shared_() % 3;
      bool ends_well = true;
      for (std::size_t round = 0; round < rounds; ++round) {
        for (const Step& step : steps) ends_well &= model.take(step);
      }
      submit(steps, rounds, /*may_repeat=*/ends_well);
      const std::size_t buffer = own_() % kLengths.size();
      if (own_() % 3 == 0) check(buffer, model.at(rank, buffer), cancels);
      if (cancels && !tasks_.empty() && own_() % 2 == 0) tasks_[own_() % tasks_.size()].cancel();
    }
    for (std::size_t i = 0; i < kLengths.size(); ++i) check(i, model.at(rank, i), cancels);
    tasks_.clear();
    while (!has_no_unseen_failure()) {
    }
    barrier();
  }

 private:
  Step draw() {
    using enum Step::Kind;
    constexpr std::array kKinds = {kSet, kSet, kSet, kTriple, kMessage, kMessage, kBroadcast, kSum};
    const auto below = [&](std::size_t end) { return static_cast<unsigned>(shared_() % end); };
    Step step{kKinds[below(kKinds.size())],
              static_cast<int>(below(size)),
              below(kLengths.size()),
              static_cast<int>(below(size)),
              /*to_buffer=*/0,
              below(16),
              /*communicator=*/below(2)};
    step.to_buffer = step.value == 0 ? (step.buffer + 2) % kLengths.size() : step.buffer ^ 1U;
    return step;
  }

  void submit(const std::vector<Step>& steps, std::size_t rounds, bool may_repeat) {
    tasks_.clear();
    if (own_() % 2 == 0) {
      for (std::size_t round = 0; round < rounds; ++round) {
        for (const Step& step : steps) add(rt, step, tasks_);
      }
      return;
    }
    Graph graph = rt.graph();
    std::vector<Node> nodes;
    for (const Step& step : steps) add(graph, step, nodes);
    const Plan plan = graph.compile({.max_in_flight = 1 + own_() % 3});
    if (may_repeat && own_() % 2 == 0) return tasks_.push_back(plan.repeat(rounds).run());
    for (std::size_t round = 0; round < rounds; ++round) tasks_.push_back(plan.run());
  }

  void add(auto& target, const Step& step, auto& handles) {
    const Communicator& via = step.communicator == 0 ? *comm : unchunked_;
    const Buffer<unsigned>& data = buffers_[step.buffer];
    DeviceContext& device = *rt.devices()[own_() % 2];
    const auto set = [value = step.value](std::span<unsigned> all) {
      if (value == 0) throw std::runtime_error("boom");
      for (unsigned last = 0; unsigned& element : all) element = last += value;
    };
    const auto triple = [](std::span<unsigned> all) {
      for (unsigned& element : all) element *= 3;
    };
    if (step.kind == Step::kSet && rank == step.rank)
      handles.push_back(target.task().on(device).call(set, write(data)));
    if (step.kind == Step::kTriple && rank == step.rank)
      handles.push_back(target.task().on(device).call(triple, read_write(data)));
    if (step.kind == Step::kMessage && rank == step.rank)
      handles.push_back(via.send(target.task(), data, step.to_rank));
    if (step.kind == Step::kMessage && rank == step.to_rank)
      handles.push_back(via.receive(target.task(), buffers_[step.to_buffer], step.rank));
    if (step.kind == Step::kBroadcast)
      handles.push_back(via.broadcast(target.task(), data, step.rank));
    if (step.kind == Step::kSum)
      handles.push_back(via.all_reduce(target.task(), data, Reduction::kSum));
  }

  void check(std::size_t buffer, Model::Value value, bool may_fail) {
    try {
      const std::vector<unsigned> got = rt.download(buffers_[buffer]);
      if (!value) FAIL() << "buffer " << buffer << " is readable";
      for (unsigned expected = 0; const unsigned element : got) {
        expected += *value;
        if (element != expected) FAIL() << "buffer " << buffer << " is wrong";
      }
    } catch (const Error& error) {
      EXPECT_TRUE(may_fail || !value) << error.what();
    }
  }

  bool has_no_unseen_failure() {
    try {
      rt.wait_all();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  const Communicator unchunked_{rt};
  std::mt19937 shared_;
  std::mt19937 own_;
  std::array<Buffer<unsigned>, kLengths.size()> buffers_;
  std::vector<Task> tasks_;  // Of the last batch.
};

constexpr unsigned kPrograms = tideline::test::kSanitized ? 6 : 30;

/// --gtest_shuffle with --gtest_random_seed chooses other programs, and each --gtest_repeat too.
unsigned first_seed() {
  return GTEST_FLAG_GET(shuffle) ? kPrograms * testing::UnitTest::GetInstance()->random_seed() : 0;
}

TEST_F(RandomPrograms, GiveWhatTheirStepsWouldOneByOne) {
  for (unsigned i = 0; i < kPrograms; ++i) run(first_seed() + i, /*cancels=*/false);
}

TEST_F(RandomPrograms, GiveThatOrAnErrorWhateverIsCancelled) {
  for (unsigned i = 0; i < kPrograms; ++i) run(first_seed() + i, /*cancels=*/true);
}

}  // namespace
}  // namespace tideline::mpi::test
