// Random graphs with nested conditions, loops, counts, rounds and snapshots, against an
// interpreter.

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/environment.h"
#include "tests/support/sanitized.h"

namespace tideline {
namespace {

using Word = std::uint32_t;

constexpr const char* kRandomControlSource = R"(
  kernel void blend(global const uint* from, global uint* to, uint salt) {
    const size_t i = get_global_id(0);
    to[i] = to[i] * 31 + from[i] + salt + get_global_size(0);
  }
  kernel void pick(global const uint* from, uint divisor, global uint* to) {
    *to = (*from * 2654435761u >> 8) % divisor;
  }
  kernel void gather(global const uint* from, global uint* sum) {
    atomic_add(sum, from[get_global_id(0)]);
  })";

constexpr std::size_t kWords = 700;  // Of each array. A launch may have several groups.
constexpr std::size_t kFlags = 3;

/// The arrays of a program. Each graph has scratch of its own, and can use its parent's.
enum Array : std::uint8_t { kFirst, kSecond, kSwitches, kOwnScratch, kOuterScratch, kArrays };

struct Statement {
  enum class Kind : std::uint8_t { kBlend, kCounted, kCall, kCopy, kSum, kSetFlag, kGraph };

  bool takes_snapshot() const { return kind == Kind::kCall && salt % 2 == 0; }

  Kind kind = Kind::kBlend;
  std::size_t device = 0;
  Array from = kFirst, to = kSecond;
  std::size_t from_offset = 0, to_offset = 0, size = 1;
  Word salt = 0;
  bool takes_round = false;
  bool throws = false;
  std::size_t flag = 0;  // The one that it sets, or that stops its loop.
  std::vector<std::pair<std::size_t, bool>> conditions = {};
  std::size_t rounds = 0;  // 0 unless it is a loop.
  bool swaps = false;      // The inner graph gets the first two arrays in each other's place.
  std::vector<Statement> body = {};
};
using Kind = Statement::Kind;

class ControlGenerator {
 public:
  /// Half of the programs keep to the last device, which then decides for itself if it can.
  ControlGenerator(std::uint64_t seed, std::size_t devices)
      : random_(seed),
        devices_(devices),
        is_on_one_device_(below(2) == 0),
        is_hostile_(below(3) == 0) {}

  /// Whether calls throw and runs are cancelled. Such a program has no loops: a loop that will not
  /// need a failed input may fail or not.
  bool is_hostile() const { return is_hostile_; }

  std::size_t below(std::size_t bound) { return random_() % bound; }

  std::vector<Statement> body(std::size_t depth, std::size_t stop_flag) {
    std::vector<Statement> statements(1 + below(depth == 0 ? 8 : 4));
    for (Statement& each : statements) each = statement(depth);
    Statement last = statement(3);
    last.kind = Kind::kSetFlag;
    last.throws = false;
    last.flag = stop_flag;
    statements.push_back(std::move(last));
    return statements;
  }

 private:
  Statement statement(std::size_t depth) {
    constexpr std::array kData = {kFirst, kSecond, kOwnScratch, kOuterScratch};
    Statement next{.kind = static_cast<Kind>(below(6)),
                   .device = is_on_one_device_ ? devices_ - 1 : below(devices_)};
    if (next.kind == Kind::kCall && is_on_one_device_) next.kind = Kind::kBlend;
    if (depth < 3 && below(3) == 0) next.kind = Kind::kGraph;
    const std::size_t from = below(4);
    next.from = kData[from];
    next.to = kData[(from + 1 + below(3)) % 4];
    next.size = 1 + below(below(2) == 0 ? 8 : kWords);
    next.from_offset = below(2) * (kWords - next.size);
    next.to_offset = below(2) * (kWords - next.size);
    next.salt = static_cast<Word>(random_());
    next.takes_round = below(is_on_one_device_ ? 20 : 4) == 0;
    next.throws = is_hostile_ && next.kind == Kind::kCall && below(3) == 0;
    next.flag = below(kFlags);
    while (below(3) == 0) next.conditions.emplace_back(below(kFlags), below(2) == 0);
    if (next.kind != Kind::kGraph) return next;
    next.rounds = is_hostile_ ? 0 : below(2) * (1 + below(4));
    next.swaps = below(3) == 0;
    next.body = body(depth + 1, next.flag);
    return next;
  }

  std::mt19937_64 random_;
  const std::size_t devices_;
  const bool is_on_one_device_;
  const bool is_hostile_;
};

/// `kWords` after each word of an array, another tells whether the first is failed bytes.
class ControlInterpreter {
 public:
  using Arrays = std::array<Word*, kArrays>;

  static RoundCount repeat(std::span<const Statement> body, const Arrays& outer, std::size_t most,
                           std::size_t flag) {
    for (std::size_t round = 0; round < most; ++round) {
      run(body, outer, static_cast<Word>(round));
      if (outer[kSwitches][flag] != 0) return {round + 1, true};
    }
    return {most, false};
  }

  /// Returns whether all tasks succeed. If `is_skipped`, none does.
  static bool run(std::span<const Statement> body, Arrays arrays, Word round,
                  bool is_skipped = false) {
    std::vector<Word> scratch(2 * kWords);
    arrays[kOuterScratch] = std::exchange(arrays[kOwnScratch], scratch.data());
    bool succeeds = true;
    for (const Statement& statement : body) succeeds &= run(statement, arrays, round, is_skipped);
    return succeeds;
  }

  static void blend(std::span<const Word> from, std::span<Word> to, Word salt) {
    for (std::size_t i = 0; i < to.size(); ++i)
      to[i] = to[i] * 31 + from[i] + salt + static_cast<Word>(to.size());
  }

 private:
  static Word pick(Word from, std::size_t divisor) {
    return static_cast<Word>((from * 2654435761U >> 8) % divisor);
  }

  static bool has_failed(const Word* words, std::size_t size = 1) {
    return std::any_of(words + kWords, words + kWords + size, [](Word word) { return word != 0; });
  }

  static bool run(const Statement& statement, Arrays arrays, Word round, bool fails) {
    const Kind kind = statement.kind;
    const Word* const from = arrays[statement.from] + statement.from_offset;
    Word* const switches = arrays[kSwitches];
    Word* const to = kind == Kind::kSetFlag ? switches + statement.flag
                                            : arrays[statement.to] + statement.to_offset;
    std::size_t size = statement.size;
    if (kind == Kind::kCounted) {
      size = switches[kFlags] = pick(*from, size + 1);
      switches[kFlags + kWords] = (fails |= has_failed(from)) ? 1 : 0;
    }
    bool holds = true;
    for (const auto& [flag, runs_if_set] : statement.conditions) {
      fails |= has_failed(switches + flag);
      holds &= (switches[flag] != 0) == runs_if_set;
    }
    // A snapshot is taken even for a task that is left out.
    if (!fails && !holds) return !statement.takes_snapshot() || !has_failed(from, size);
    if (kind == Kind::kGraph) {
      if (statement.swaps) std::swap(arrays[kFirst], arrays[kSecond]);
      if (statement.rounds != 0)
        return repeat(statement.body, arrays, statement.rounds, statement.flag), true;
      if (run(statement.body, arrays, round, fails)) return true;
      return !statement.conditions.empty() && run(statement.body, arrays, round, true);
    }

    const std::size_t written = kind >= Kind::kSum ? 1 : statement.size;
    fails |= statement.throws || has_failed(from, kind == Kind::kSetFlag ? 1 : statement.size) ||
             (kind != Kind::kCopy && kind != Kind::kSetFlag && has_failed(to, written));
    std::fill_n(to + kWords, written, fails ? 1 : 0);
    if (kind <= Kind::kCall)
      blend({from, size}, {to, size}, statement.takes_round ? round : statement.salt);
    if (kind == Kind::kCopy) std::copy_n(from, size, to);
    if (kind == Kind::kSum) *to = std::accumulate(from, from + size, *to);
    if (kind == Kind::kSetFlag) *to = pick(*from, 2);
    return !fails;
  }
};

class ControlRecorder {
 public:
  using Arrays = std::array<Buffer<Word>, kArrays>;

  ControlRecorder(Runtime& rt, const Program& program) : rt_(rt), program_(program) {}

  Graph record(std::span<const Statement> body, Arrays arrays) const {
    const Graph graph = rt_.graph();
    arrays[kOuterScratch] = std::exchange(arrays[kOwnScratch], graph.scratch<Word>(kWords));
    // So that the graph uses all that its parent may bind.
    for (const Array array : {kFirst, kSecond})
      graph.task().on(*rt_.devices()[body[0].device]).fill(arrays[array].slice(0, 0), 0);
    for (const Statement& statement : body) record(statement, graph, arrays);
    return graph;
  }

 private:
  void record(const Statement& statement, const Graph& graph, const Arrays& arrays) const {
    const Buffer<Word> from = arrays[statement.from].slice(statement.from_offset, statement.size);
    const Buffer<Word> to = arrays[statement.to].slice(statement.to_offset, statement.size);
    const Buffer<Word> flag = arrays[kSwitches].slice(statement.flag, 1);
    const Buffer<Word> count = arrays[kSwitches].slice(kFlags, 1);
    DeviceContext& device = *rt_.devices()[statement.device];
    NodeBuilder task = graph.task();
    for (const auto& [index, runs_if_set] : statement.conditions) {
      const Buffer<Word> condition = arrays[kSwitches].slice(index, 1);
      runs_if_set ? task.when(condition) : task.unless(condition);
    }
    const Param<Word> salt = statement.takes_round ? graph.round() : graph.param(statement.salt);
    const Range all{statement.size};
    const Kernel blend = program_.kernel("blend"), pick = program_.kernel("pick");
    if (statement.kind == Kind::kBlend) {
      task.on(device).launch(blend, all, read(from), to, salt);
    } else if (statement.kind == Kind::kCounted) {
      graph.task().on(device).launch(pick, Range{1}, read(from.slice(0, 1)),
                                     static_cast<Word>(statement.size + 1), write(count));
      task.on(device).launch(blend, Range::from(count, statement.size), read(from), to, salt);
    } else if (statement.kind == Kind::kCall) {
      const auto body = [throws = statement.throws](std::span<const Word> in, std::span<Word> out,
                                                    Word value) {
        if (throws) throw std::domain_error("boom");
        ControlInterpreter::blend(in, out, value);
      };
      task.call(body, statement.takes_snapshot() ? read(from, snapshot) : read(from),
                read_write(to), salt);
    } else if (statement.kind == Kind::kCopy) {
      task.on(device).copy(from, to);
    } else if (statement.kind == Kind::kSum) {
      task.split({rt_.devices().back()});
      if (&device != rt_.devices().back()) task.split({&device, rt_.devices().back()});
      task.launch(program_.kernel("gather"), all, read(from, part), reduce(to.slice(0, 1)));
    } else if (statement.kind == Kind::kSetFlag) {
      task.on(device).launch(pick, Range{1}, read(from.slice(0, 1)), Word{2}, write(flag));
    } else {
      std::vector<Substitution> bindings;
      if (statement.swaps)
        bindings = {bind(arrays[kFirst], arrays[kSecond]), bind(arrays[kSecond], arrays[kFirst])};
      if (statement.rounds != 0) task.repeat_until(flag, statement.rounds);
      task.run(record(statement.body, arrays), bindings);
    }
  }

  Runtime& rt_;
  const Program& program_;
};

/// Each longest range of good words has its values, and each of failed words cannot be read.
void expect_words(Runtime& rt, const Buffer<Word>& buffer, const Word* expected) {
  for (std::size_t begin = 0, end = 0; begin < buffer.size(); begin = end) {
    const Word has_failed = expected[kWords + begin];
    while (end < buffer.size() && expected[kWords + end] == has_failed) ++end;
    if (has_failed == 0) {
      ASSERT_TRUE(std::ranges::equal(rt.download(buffer.slice(begin, end - begin)),
                                     std::span(expected + begin, expected + end)));
      continue;
    }
    for (const std::size_t word : {begin, end - 1})
      ASSERT_THROW(rt.download(buffer.slice(word, 1)), Error);
  }
}

void check_control_program(Runtime& rt, const Program& program, std::uint64_t seed) {
  ControlGenerator random(seed, rt.devices().size());
  const std::vector<Statement> body = random.body(0, 0);
  // The outermost graph has no parent, so a plain array stands for the parent's scratch.
  std::array<std::vector<Word>, 4> values;
  ControlInterpreter::Arrays expected{};
  ControlRecorder::Arrays buffers;
  for (std::size_t array = 0; array < values.size(); ++array) {
    values[array].resize(array == kSwitches ? kFlags + 1 : kWords);
    for (Word& word : values[array])
      word = static_cast<Word>(random.below(array == kSwitches ? 2 : 1000));
    buffers[array] = rt.buffer(values[array]);
    values[array].resize(2 * kWords);
    expected[array] = values[array].data();
  }
  const ReplayMethod method =
      random.below(2) == 0 ? ReplayMethod::kDriver : ReplayMethod::kAutomatic;
  const Plan plan =
      ControlRecorder(rt, program)
          .record(body, buffers)
          .compile(
              {.max_in_flight = 1 + random.below(2), .check = true, .replay = {.method = method}});

  const auto gate = make_host_signal();
  for (int run = 0; run < 6; ++run) {
    ControlInterpreter::Arrays arrays = expected;
    std::vector<Substitution> bindings;
    if (random.below(3) == 0) {
      std::swap(arrays[kFirst], arrays[kSecond]);
      bindings = {bind(buffers[kFirst], buffers[kSecond]), bind(buffers[kSecond], buffers[kFirst])};
    }
    const std::size_t how = random.below(6);
    if (how == 0) {
      const Task task = rt.task().after(gate->at(1)).run(plan, bindings);
      if (task.withdraw()) continue;
      // It is too late for a run that an earlier failure is bound to reach.
      ASSERT_TRUE(std::ranges::any_of(expected, [](const Word* words) {
        return std::count(words + kWords, words + 2 * kWords, 0) != kWords;
      }));
      task.cancel();
      ControlInterpreter::run(body, arrays, 0, /*is_skipped=*/true);
    } else if (random.is_hostile()) {
      const bool is_cancelled = how == 1;
      const Task task = rt.task().after(gate->at(is_cancelled ? 1 : 0)).run(plan, bindings);
      if (is_cancelled) task.cancel();
      if (ControlInterpreter::run(body, arrays, 0, is_cancelled)) {
        task.wait();
      } else {
        ASSERT_THROW(task.wait(), Error);
      }
      const std::size_t array = random.below(values.size());
      expect_words(rt, buffers[array], expected[array]);
      rt.task().fill(buffers[array], 1);
      std::fill_n(expected[array], kWords, 1);
      std::fill_n(expected[array] + kWords, kWords, 0);
    } else if (how == 1) {
      const Task task = plan.repeat_until(buffers[kSwitches].slice(0, 1), 4).run(bindings);
      ASSERT_EQ(task.rounds(), ControlInterpreter::repeat(body, arrays, 4, 0));
    } else {
      // A profile makes the run fall back, and the host decide.
      how == 2 ? void(plan.profile(bindings)) : void(plan.run(bindings));
      ControlInterpreter::run(body, arrays, 0);
    }
  }
  SCOPED_TRACE(plan.describe());
  for (std::size_t array = 0; array < values.size(); ++array)
    expect_words(rt, buffers[array], expected[array]);
  if (!random.is_hostile()) return rt.wait_all();
  // A run reports only one of its failures.
  for (bool has_failures = true; has_failures;) {
    try {
      rt.wait_all();
      has_failures = false;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("boom"));
    }
  }
}

class RandomControl : public testing::TestWithParam<const char*> {};

TEST_P(RandomControl, PlansEqualTheInterpreter) {
  SKIP_WITHOUT(GetParam());
  Runtime rt({.devices = GetParam(), .threads = 2});
  const Program program = rt.compile(kRandomControlSource);
  const std::uint64_t first = test::from_environment<std::uint64_t>("TIDELINE_TEST_SEED", 1);
  const std::uint64_t programs =
      test::from_environment<std::uint64_t>("TIDELINE_TEST_PROGRAMS", test::kSanitized ? 8 : 40);
  for (std::uint64_t seed = first; seed < first + programs && !HasFailure(); ++seed) {
    SCOPED_TRACE("TIDELINE_TEST_SEED=" + std::to_string(seed));
    check_control_program(rt, program, seed);
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomControl,
                         testing::Values("cpu", "cpu,sim:0-1", "cpu,ze:0", "cpu,cuda:0",
                                         "cpu,cuda:0/2"),
                         test::name_of_devices);

}  // namespace
}  // namespace tideline
