// Random programs in which all kinds of dynamic work meet split launches, failures and
// cancellations. Each task uses whole buffers, so what fails does not depend on the chunks.

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/runtime/dynamic/fixture.h"
#include "tests/support/environment.h"
#include "tests/support/sanitized.h"

namespace tideline::test {
namespace {

using Word = std::uint32_t;

constexpr const char* kMixtureSource = R"(
  kernel void blend(global const uint* from, global uint* to, uint salt) {
    const size_t i = get_global_id(0);
    to[i] = to[i] * 31 + from[i] + salt + get_global_size(0);
  }
  kernel void set(global const uint* from, global uint* to, uint salt) {
    to[get_global_id(0)] = from[get_global_id(0)] + salt;
  }
  kernel void sum(global const uint* from, global uint* to, uint salt) {
    atomic_add(to + get_global_id(0) % 2, from[get_global_id(0)] + salt);
  }
  kernel void pick(global const uint* from, global uint* to, uint divisor) {
    *to = (*from * 2654435761u >> 8) % divisor;
  })";

constexpr std::size_t kSize = 12;

// The buffers. A parent delegates the first two, and each family has its own of the rest.
constexpr std::size_t kShared = 2, kArrays = 4, kFlags = 2;
constexpr std::size_t kCount = kArrays + kFlags, kBuffers = kCount + 1;
using BufferSet = std::bitset<kBuffers>;
constexpr BufferSet kDelegated{(1 << kShared) - 1};

std::size_t size_of(std::size_t buffer) { return buffer < kArrays ? kSize : 1; }

struct Item {
  enum class Kind : std::uint8_t { kBlend, kSet, kSum, kPick, kFill, kThrow, kLoop, kParent };
  enum class Fate : std::uint8_t { kRuns, kWithdrawn, kCancelled };

  bool is_split() const { return kind <= Kind::kSum; }
  Word divisor() const { return to == kCount ? kSize + 2 : 2; }

  /// Of the task itself, or of all tasks of a loop.
  BufferSet written() const {
    if (kind == Kind::kParent) return kDelegated;
    BufferSet set = BufferSet().set(to);
    for (const Item& item : body) set |= item.written();
    return set;
  }
  bool uses_delegated() const {
    if (kind == Kind::kLoop) return std::ranges::any_of(body, &Item::uses_delegated);
    return kind == Kind::kParent || to < kShared || (kind != Kind::kFill && from < kShared);
  }

  Kind kind = Kind::kBlend;
  std::size_t from = 0, to = 0;  // For a loop, `to` is its flag.
  std::size_t device = 0;        // One beyond the last stands for all devices.
  Word salt = 0;
  bool is_counted = false, takes_snapshot = false;
  std::vector<std::pair<std::size_t, bool>> conditions = {};
  std::size_t rounds = 0;
  std::vector<Item> body = {};

  // Only for an eager task.
  Fate fate = Fate::kRuns;
  bool follows_previous = false;
  bool succeeds = true;
};

/// Draws a program, and runs it serially meanwhile.
class Oracle {
 public:
  using Kind = Item::Kind;
  struct State {
    State() {
      for (std::size_t buffer = 0; buffer < kBuffers; ++buffer)
        words[buffer].resize(size_of(buffer));
    }

    std::array<std::vector<Word>, kBuffers> words;
    BufferSet failed;
  };

  Oracle(std::uint64_t seed, std::size_t devices)
      : random_(seed), devices_(devices), is_hostile_(below(2) == 0) {}

  /// Appends the tasks of one family. Returns whether all that take their parent's place succeed.
  bool draw_family(std::vector<Item>& items, State& state, std::size_t depth) {
    bool succeeds = true;
    for (std::size_t left = depth == 0 ? 24 : 1 + below(8); left != 0; --left) {
      Item item = draw(depth, /*is_recorded=*/false);
      // A loop may or may not fail on failed bytes that it turns out not to need.
      for (std::size_t buffer = 0; buffer < kBuffers; ++buffer) {
        if (!state.failed[buffer] || (item.kind != Kind::kLoop && below(4) != 0)) continue;
        run(items.emplace_back(Item{.kind = Kind::kFill, .to = buffer, .salt = 1}), state);
      }
      item.follows_previous =
          !items.empty() && items.back().fate != Item::Fate::kWithdrawn && below(4) == 0;
      const bool is_skipped = item.follows_previous && !items.back().succeeds;
      if (is_hostile_ && below(16) == 0) item.fate = Item::Fate::kCancelled;
      if (!is_skipped && state.failed.none() && below(8) == 0) item.fate = Item::Fate::kWithdrawn;
      if (is_skipped || item.fate == Item::Fate::kCancelled) {
        item.succeeds = fail(item, state);
      } else if (item.fate == Item::Fate::kRuns) {
        item.succeeds =
            item.kind == Kind::kParent ? draw_children(item, state, depth) : run(item, state);
      }
      const bool has_failed_fold = item.kind == Kind::kSum && state.failed[item.to];
      if (item.uses_delegated()) succeeds &= item.succeeds && !has_failed_fold;
      items.push_back(std::move(item));
    }
    return succeeds;
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  Item draw(std::size_t depth, bool is_recorded) {
    Item item{.kind = static_cast<Kind>(below(5)),
              .from = below(kArrays),
              .to = below(kArrays),
              .device = std::min(below(2 * devices_), devices_),
              .salt = static_cast<Word>(random_())};
    if (is_hostile_ && below(12) == 0) item.kind = Kind::kThrow;
    if (depth < 3 && below(8) == 0) item.kind = Kind::kLoop;
    if (depth < 3 && !is_recorded && below(6) == 0) item.kind = Kind::kParent;
    if (item.kind == Kind::kPick) item.to = kArrays + below(kFlags + 1);
    if (item.kind == Kind::kFill) item.to = below(kBuffers), item.salt %= 2;
    item.is_counted = item.is_split() && below(3) == 0;
    item.takes_snapshot = item.from == item.to || below(4) == 0;
    while (below(4) == 0) item.conditions.emplace_back(kArrays + below(kFlags), below(2) == 0);
    if (item.kind != Kind::kLoop) return item;
    item.to = kArrays + below(kFlags);
    item.rounds = 1 + below(3);
    item.body.resize(1 + below(4));
    for (Item& inner : item.body) inner = draw(depth + 1, /*is_recorded=*/true);
    item.body.push_back({.kind = Kind::kPick, .from = item.from, .to = item.to});
    return item;
  }

  static bool fail(const Item& item, State& state) {
    state.failed |= item.written();
    return false;
  }

  static bool has_failed_flag(const Item& item, const State& state) {
    return (item.is_counted && state.failed[kCount]) ||
           std::ranges::any_of(item.conditions, [&](auto is) { return state.failed[is.first]; });
  }

  static bool holds(const Item& item, const State& state) {
    return std::ranges::all_of(
        item.conditions, [&](auto is) { return (state.words[is.first][0] != 0) == is.second; });
  }

  bool draw_children(Item& parent, State& state, std::size_t depth) {
    if (has_failed_flag(parent, state)) return fail(parent, state);
    if (!holds(parent, state)) return true;
    State own;
    own.failed = state.failed & kDelegated;
    std::copy_n(state.words.begin(), kShared, own.words.begin());
    const bool succeeds = draw_family(parent.body, own, depth + 1);
    std::copy_n(own.words.begin(), kShared, state.words.begin());
    state.failed = (state.failed & ~kDelegated) | (own.failed & kDelegated);
    return succeeds;
  }

  static bool run_loop(const Item& loop, State& state) {
    for (std::size_t round = 0; round < loop.rounds; ++round) {
      for (const Item& item : loop.body) {
        if (!run(item, state)) return fail(loop, state);
      }
      if (state.words[loop.to][0] != 0) break;
    }
    return true;
  }

  static bool run(const Item& item, State& state) {
    if (has_failed_flag(item, state)) return fail(item, state);
    if (!holds(item, state)) return true;
    if (item.kind == Kind::kLoop) return run_loop(item, state);
    const Word size = item.is_counted ? state.words[kCount][0] : Word{kSize};
    if (size > kSize || item.kind == Kind::kThrow ||
        (item.kind != Kind::kFill && state.failed[item.from]) ||
        (item.kind == Kind::kBlend && state.failed[item.to]))
      return fail(item, state);
    if (item.kind == Kind::kSum && state.failed[item.to]) return true;  // Only its fold is skipped.

    const std::vector<Word> from = state.words[item.from];
    std::vector<Word>& to = state.words[item.to];
    if (state.failed[item.to]) std::ranges::fill(to, 0);
    state.failed.reset(item.to);
    for (std::size_t i = 0; i < size; ++i) {
      if (item.kind == Kind::kBlend) to[i] = to[i] * 31 + from[i] + item.salt + size;
      if (item.kind == Kind::kSet) to[i] = from[i] + item.salt;
      if (item.kind == Kind::kSum) to[i % 2] += from[i] + item.salt;
    }
    if (item.kind == Kind::kPick) to[0] = (from[0] * 2654435761U >> 8) % item.divisor();
    if (item.kind == Kind::kFill) std::ranges::fill(to, item.salt);
    return true;
  }

  std::mt19937_64 random_;
  const std::size_t devices_;
  const bool is_hostile_;
};

class Mixtures : public Dynamic {
 protected:
  using Kind = Item::Kind;
  using Buffers = std::array<Buffer<Word>, kBuffers>;

  Buffers with_new_buffers(Buffers buffers, std::size_t first) {
    for (std::size_t buffer = first; buffer < kBuffers; ++buffer)
      buffers[buffer] = rt->buffer<Word>(size_of(buffer));
    return buffers;
  }

  std::vector<Task> submit_family(const std::vector<Item>& items, const Buffers& buffers) {
    std::vector<Task> tasks;
    tasks.reserve(items.size());
    for (const Item& item : items) {
      TaskBuilder builder = with_conditions(rt->task(), item, buffers);
      if (item.follows_previous) builder.after(tasks.back());
      if (item.fate != Item::Fate::kRuns) builder.after(gate->at(1));
      const Task& task = tasks.emplace_back(submit(builder, item, buffers));
      if (item.fate == Item::Fate::kCancelled) task.cancel();
      EXPECT_TRUE(item.fate != Item::Fate::kWithdrawn || task.withdraw());
    }
    return tasks;
  }

  Task submit(TaskBuilder& task, const Item& item, const Buffers& buffers) {
    if (item.kind == Kind::kParent) {
      for (std::size_t buffer = 0; buffer < kShared; ++buffer)
        task.delegates(read_write(buffers[buffer]));
      return task.call(
          [=, this, &item] { submit_family(item.body, with_new_buffers(buffers, kShared)); });
    }
    if (item.kind != Kind::kLoop) return add_work(task, item, buffers);
    if (item.salt % 2 == 0)
      return task.run(record(item, buffers).compile().repeat_until(buffers[item.to], item.rounds));
    const Graph outer = rt->graph();
    outer.task().repeat_until(buffers[item.to], item.rounds).run(record(item, buffers));
    return task.run(outer.compile());
  }

  Graph record(const Item& loop, const Buffers& buffers) {
    const Graph graph = rt->graph();
    for (const Item& item : loop.body) {
      NodeBuilder task = with_conditions(graph.task(), item, buffers);
      item.kind == Kind::kLoop
          ? task.repeat_until(buffers[item.to], item.rounds).run(record(item, buffers))
          : add_work(task, item, buffers);
    }
    return graph;
  }

  template <class Builder>
  static Builder with_conditions(Builder task, const Item& item, const Buffers& buffers) {
    for (const auto& [index, runs_if_set] : item.conditions)
      runs_if_set ? task.when(buffers[index]) : task.unless(buffers[index]);
    return task;
  }

  template <class Builder, class Handle>
  Handle add_work(BasicBuilder<Builder, Handle>& task, const Item& item, const Buffers& buffers) {
    const Buffer<Word>& from = buffers[item.from];
    const Buffer<Word>& to = buffers[item.to];
    if (item.kind == Kind::kThrow) {
      return task.call([](auto, auto) { throw std::domain_error("boom"); }, read(from), write(to));
    }
    if (item.device < rt->devices().size()) {
      task.on(*rt->devices()[item.device]);
    } else if (item.is_split()) {
      task.split(rt->devices());
    }
    if (item.kind == Kind::kFill) return task.fill(to, item.salt);
    if (item.kind == Kind::kPick)
      return task.launch(program.kernel("pick"), Range{1}, read(from), write(to), item.divisor());

    const Range range = item.is_counted ? Range::from(buffers[kCount], kSize) : Range{kSize};
    const auto launch = [&](const char* name, const auto& output) {
      return item.takes_snapshot
                 ? task.launch(program.kernel(name), range, read(from, snapshot), output, item.salt)
                 : task.launch(program.kernel(name), range, read(from, part), output, item.salt);
    };
    if (item.kind == Kind::kBlend) return launch("blend", read_write(to, part));
    return item.kind == Kind::kSet ? launch("set", write(to, part, discard))
                                   : launch("sum", reduce(to));
  }

  void check(std::uint64_t seed) {
    std::vector<Item> items;
    Oracle::State expected;
    Oracle(seed, rt->devices().size()).draw_family(items, expected, 0);
    const Buffers buffers = with_new_buffers({}, 0);
    const std::vector<Task> tasks = submit_family(items, buffers);
    for (std::size_t index = 0; index < items.size(); ++index)
      EXPECT_EQ(error_of([&] { tasks[index].wait(); }).empty(), items[index].succeeds) << index;
    for (std::size_t buffer = 0; buffer < kBuffers; ++buffer) {
      const std::string error = error_of(
          [&] { EXPECT_EQ(rt->download(buffers[buffer]), expected.words[buffer]) << buffer; });
      EXPECT_EQ(!error.empty(), expected.failed[buffer]) << buffer << ": " << error;
    }
    while (!error_of([&] { rt->wait_all(); }).empty() && !HasFailure()) {
    }
  }

  /// Empty if `action` does not throw.
  static std::string error_of(const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::ContainsRegex("boom|cancelled|at most 12"));
      return error.what();
    }
    return {};
  }

  Program program;
};

TEST_P(Mixtures, EqualASerialRun) {
  program = rt->compile(kMixtureSource);
  const std::uint64_t first = from_environment<std::uint64_t>("TIDELINE_TEST_SEED", 1);
  const std::uint64_t programs =
      from_environment<std::uint64_t>("TIDELINE_TEST_PROGRAMS", kSanitized ? 8 : 60);
  for (std::uint64_t seed = first; seed < first + programs && !HasFailure(); ++seed) {
    SCOPED_TRACE("TIDELINE_TEST_SEED=" + std::to_string(seed));
    check(seed);
  }
}

INSTANTIATE_TEST_SUITE_P(, Mixtures,
                         testing::Values("cpu", "cpu,sim:0-2", "cpu,ze:0", "cpu,cuda:0/2"),
                         name_of_devices);

}  // namespace
}  // namespace tideline::test
