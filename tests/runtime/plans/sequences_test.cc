// Tasks that are numbered in the order of their submission.

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class Sequences : public testing::Test {
 protected:
  using Range = std::pair<std::uint64_t, std::uint64_t>;

  /// A task that notes its name under its number.
  template <class Builder>
  auto note(Builder task, char name) {
    return task.numbered(sequence).call([this, name] {
      const std::lock_guard lock(mutex);
      if (names.size() <= this_task::number()) names.resize(this_task::number() + 1, '-');
      names[this_task::number()] = name;
    });
  }

  void lose(std::uint64_t first, std::uint64_t end, const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (const Error& cause) {
      const std::lock_guard lock(mutex);
      EXPECT_TRUE(lost.emplace(Range(first, end), cause.what()).second);
    }
  }

  std::mutex mutex;
  std::string names;
  std::map<Range, std::string> lost;
  const std::shared_ptr<Sequence> sequence =
      std::make_shared<Sequence>(std::bind_front(&Sequences::lose, this));
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
  Runtime rt{{.devices = "cpu", .threads = 2}};
  const Graph graph = rt.graph();
};

TEST_F(Sequences, NumberTasksRunsAndRoundsAsTheyAreSubmitted) {
  const Graph inner = rt.graph();
  note(inner.task(), 'i');
  const Node first = note(graph.task(), 'a');
  graph.task().run(inner);
  graph.precede(note(graph.task(), 'b'), first);
  const Plan plan = graph.compile();

  note(rt.task().after(gate->at(1)), 'x');
  rt.task().after(gate->at(1)).run(plan);
  plan.repeat(2).run();
  note(rt.task(), 'y').wait();
  gate->signal(1);
  rt.wait_all();
  EXPECT_EQ(names, "xaibaibaiby");
  EXPECT_EQ(sequence->next(), 11U);
  EXPECT_TRUE(lost.empty());
}

TEST_F(Sequences, ShareAPieceOnlyAmongTasksThatFollowTheSameNumberedOnes) {
  for (const char name : {'a', 'b'}) {
    Node last = note(graph.task(), name);
    for (int task = 0; task < 2; ++task) last = graph.task().after(last).call([] {});
  }
  const Plan plan = graph.compile({.check = true});
  std::vector<std::vector<std::size_t>> pieces;
  const PlanLayout layout = plan.layout();
  pieces.reserve(layout.pieces.size());
  for (const PlanLayout::Piece& piece : layout.pieces) pieces.push_back(piece.tasks);
  const std::vector<std::vector<std::size_t>> expected = {{0}, {3}, {1, 2}, {4, 5}};
  EXPECT_EQ(pieces, expected);

  const Task run = rt.task().after(gate->at(1)).run(plan);
  const Task repetition = rt.task().after(gate->at(1)).run(plan.repeat(2));
  EXPECT_FALSE(run.withdraw());
  EXPECT_FALSE(repetition.withdraw());
  gate->signal(1);
  rt.wait_all();
  EXPECT_EQ(names, "ababab");
}

TEST_F(Sequences, HearOfEachNumberThatIsLost) {
  note(graph.task(), 'a');
  const Plan plan = graph.compile();
  const Task failed = rt.task().call([] { throw std::runtime_error("boom"); });
  note(rt.task().after(failed), 'x');
  note(rt.task().after(gate->at(1)), 'x').cancel();
  rt.task().after(gate->at(1)).run(plan).cancel();
  rt.task().after(failed).run(plan.repeat(3));
  note(rt.task(), 'y');
  EXPECT_ERROR(kTaskFailed, rt.wait_all(), "boom");
  EXPECT_EQ(names, "------y");
  EXPECT_THAT(
      lost,
      ElementsAre(Pair(Range(0, 1), HasSubstr("boom")), Pair(Range(1, 2), HasSubstr("cancelled")),
                  Pair(Range(2, 3), HasSubstr("cancelled")), Pair(Range(3, 6), HasSubstr("boom"))));
}

TEST_F(Sequences, ARepetitionLosesTheRoundsThatItDoesNotMake) {
  const Buffer<int> flag = rt.buffer<int>(1);
  note(graph.task(), 'a');
  graph.task().numbered(sequence).call(
      [](std::span<int> stop) { stop[0] = this_task::number() == 3 ? 1 : 0; }, write(flag));
  const Plan plan = graph.compile();
  EXPECT_ERROR(kInvalidArgument,
               plan.repeat_until(flag, std::numeric_limits<std::size_t>::max()).run(), "at most");
  plan.repeat_until(flag, 4).run();
  note(rt.task(), 'y');
  rt.wait_all();
  EXPECT_EQ(names, "a-a-----y");
  EXPECT_THAT(lost, ElementsAre(Pair(Range(4, 8), HasSubstr("after 2 of its 4 rounds"))));
}

TEST_F(Sequences, AreOnlyForSingleTasks) {
  EXPECT_ERROR(kInvalidArgument, this_task::number(), "numbered()");
  EXPECT_ERROR(kTaskFailed, rt.task().call([] { this_task::number(); }).wait(), "numbered()");
  EXPECT_ERROR(kInvalidArgument, rt.task().numbered(sequence).run(graph.compile()), "single tasks");
  EXPECT_ERROR(kInvalidArgument, graph.task().numbered(sequence).run(rt.graph()), "single tasks");
}

TEST_F(Sequences, ACancelledCompletionIsALossAndNoFailure) {
  const Task task = rt.task().numbered(sequence).call([] { this_task::defer().cancel(); });
  rt.wait_all();
  EXPECT_ERROR(kCancelled, task.wait(), "cancelled after its start");
  EXPECT_THAT(lost, ElementsAre(Pair(Range(0, 1), HasSubstr("cancelled"))));
}

}  // namespace
}  // namespace tideline
