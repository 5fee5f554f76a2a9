#include "tests/kernels/random/random_kernel.h"

#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include "base/errors.h"

namespace tideline::test {
namespace {

using Word = std::uint32_t;

constexpr int kMostId = 300;
constexpr int kMostIndex = RandomKernel::kInputs / 2 - 1;
constexpr int kMostDepth = 3;
constexpr int kMostIterations = 5;

struct Launch {
  const std::vector<Word>& in;
  int n;
  int items;
  RandomKernel::Outcome outcome;
  std::vector<Word> shared = {};  ///< The local memory of the group that is running.
};

struct Item {
  enum class State { kRunning, kContinued, kBroken, kReturned };

  Launch* launch;
  int global;
  int local;
  int group;
  std::array<Word, 4> variables = {};
  std::array<Word, 4> array = {};
  std::array<int, kMostDepth> counters = {};
  State state = State::kRunning;
};

using Items = std::vector<Item*>;

template <class T>
struct Term {
  std::string text;
  std::function<T(Item&)> of;
  int bound = 0;  ///< Of an index's magnitude, so that its arithmetic never overflows.
};

using Index = Term<int>;
using Number = Term<Word>;
using Condition = Term<bool>;

/// The interpreter runs a statement for all work-items that reach it, and then the next one.
struct Statement {
  std::string text;
  std::function<void(const Items&)> run;
};

Items those_of(const Items& items, const std::function<bool(Item&)>& is_kept) {
  Items kept;
  for (Item* item : items) {
    if (item->state == Item::State::kRunning && is_kept(*item)) kept.push_back(item);
  }
  return kept;
}

Statement for_each_item(std::string text, std::function<void(Item&)> action) {
  return {std::move(text) + "\n", [action = std::move(action)](const Items& items) {
            for (Item* item : items) action(*item);
          }};
}

/// Where a statement stands.
struct Place {
  int depth = 0;
  int loops = 0;
  bool is_uniform = true;  ///< All work-items of a group that have not returned come here together.
  bool may_leave_loop = false;
};

class Generator {
 public:
  Generator(unsigned seed, const RandomKernel::Options& options)
      : random_(seed), options_(options) {}

  Statement block(const Place& place) {
    std::vector<Statement> parts;
    std::string text;
    for (int count = 1 + below(options_.has_wild_accesses ? 2 : 3) +
                     (place.depth == 0 && !options_.has_wild_accesses ? 3 : 0);
         count > 0; --count)
      text += parts.emplace_back(statement(place)).text;
    return {text, [parts](const Items& items) {
              for (const Statement& part : parts)
                part.run(those_of(items, [](Item&) { return true; }));
            }};
  }

  /// A store to the work-item's own element of that number.
  Statement store(int slot, const Number& value) {
    constexpr int kSlots = RandomKernel::kOutputsOfItem;
    const std::string places[] = {str_format("{} * g + {}", kSlots, slot),
                                  str_format("{} * items + g", slot),
                                  str_format("{} * items - 1 - g", slot + 1)};
    return for_each_item(str_format("out[{}] += {};", places[layout_], value.text),
                         [=, layout = layout_](Item& item) {
                           const int g = item.global, items = item.launch->items;
                           const int indices[] = {kSlots * g + slot, slot * items + g,
                                                  (slot + 1) * items - 1 - g};
                           item.launch->outcome.out[indices[layout]] += value.of(item);
                         });
  }

  static Number variable(int k) {
    return {str_format("v{}", k), [k](Item& item) { return item.variables[k]; }};
  }

 private:
  int below(int end) { return static_cast<int>(random_() % end); }

  Index leaf(const Place& place, bool is_uniform) {
    const int number = below(9) - 2, loop = below(std::max(place.loops, 1));
    switch (is_uniform ? below(3) : below(8)) {
      case 0:
        return {"n", [](Item& item) { return item.launch->n; }, kMostId};
      case 1:
        return {str_format("({})", number), [number](Item&) { return number; }, 6};
      case 2:
        return {"group", [](Item& item) { return item.group; }, kMostId};
      case 3:
        return {"l", [](Item& item) { return item.local; }, kMostId};
      case 4:
      case 5:
        if (place.loops == 0) break;
        return {str_format("i{}", loop), [loop](Item& item) { return item.counters[loop]; },
                kMostIterations};
      default:
        break;
    }
    return {"g", [](Item& item) { return item.global; }, kMostId};
  }

  Index index(const Place& place, int depth, bool is_uniform = false) {
    if (depth == 0) return leaf(place, is_uniform);
    const Index a = index(place, depth - 1, is_uniform), b = index(place, below(depth), is_uniform);
    const int factor = below(8) - 3, divisor = std::array{2, 3, 16, 17, 32}[below(5)];
    const auto make = [&](std::string text, int bound, auto combine) -> Index {
      if (bound > kMostIndex) return Index(a);
      return {std::move(text), [=](Item& item) -> int { return combine(a.of(item), b.of(item)); },
              bound};
    };
    const int sum = a.bound + b.bound;
    switch (below(12)) {
      case 0:
        return make(str_format("({} - {})", a.text, b.text), sum, std::minus());
      case 1:
      case 2:
        return make(str_format("({} * {})", a.text, factor), 4 * a.bound,
                    [=](int x, int) { return x * factor; });
      case 3:
        return make(str_format("({} / {})", a.text, divisor), sum,
                    [=](int x, int) { return x / divisor; });
      case 4:
        return make(str_format("({} % {})", a.text, divisor), sum,
                    [=](int x, int) { return x % divisor; });
      case 5:
        return make(str_format("min({}, {})", a.text, b.text), sum,
                    [](int x, int y) { return std::min(x, y); });
      case 6:
        return make(str_format("(int)(uchar)({} + 200)", a.text), 255,
                    [](int x, int) { return (x + 200) & 255; });
      case 7:
        return make(str_format("({} < 9 ? {} : {})", b.text, a.text, b.text), sum,
                    [](int x, int y) { return y < 9 ? x : y; });
      default:
        return make(str_format("({} + {})", a.text, b.text), sum, std::plus());
    }
  }

  Number number(const Place& place, int depth) {
    if (depth == 0) {
      const Index at = index(place, below(3));
      switch (below(4)) {
        case 0:
          return {"(uint)" + at.text, [at](Item& item) { return static_cast<Word>(at.of(item)); }};
        case 1:
          return {str_format("in[{} + {}]", kMostIndex, at.text),
                  [at](Item& item) { return item.launch->in.at(kMostIndex + at.of(item)); }};
        default:
          return variable(below(4));
      }
    }
    const Number a = number(place, depth - 1), b = number(place, below(depth));
    const auto make = [&](const char* pattern, auto combine) -> Number {
      return {str_format(fmt::runtime(pattern), a.text, b.text),
              [=](Item& item) -> Word { return combine(item, a.of(item), b.of(item)); }};
    };
    switch (below(7)) {
      case 0:
        return make("({} * {})", [](Item&, Word x, Word y) { return x * y; });
      case 1:
        return make("({} >> {})", [](Item&, Word x, Word y) { return x >> y % 32; });
      case 2:
        return make("({} / ({} | 1))", [](Item&, Word x, Word y) { return x / (y | 1); });
      case 3:
        return make("(own[{} % 4] ^ {})",
                    [](Item& item, Word x, Word y) { return item.array[x % 4] ^ y; });
      case 4:
        return make("(in[{} % 1000] - {})",
                    [](Item& item, Word x, Word y) { return item.launch->in[x % 1000] - y; });
      default:
        return make("({} + {})", [](Item&, Word x, Word y) { return x + y; });
    }
  }

  Condition condition(const Place& place, bool is_uniform) {
    if (!is_uniform && below(3) == 0) {
      const Number value = number(place, below(2));
      return {value.text + " % 3 == 0", [value](Item& item) { return value.of(item) % 3 == 0; }};
    }
    const Index a = index(place, below(3), is_uniform), b = index(place, below(2), is_uniform);
    switch (below(4)) {
      case 0:
        return {a.text + " != " + b.text, [=](Item& item) { return a.of(item) != b.of(item); }};
      case 1:
        return {"(uint)" + a.text + " >= " + b.text,
                [=](Item& item) { return Word(a.of(item)) >= Word(b.of(item)); }};
      default:
        return {a.text + " < " + b.text, [=](Item& item) { return a.of(item) < b.of(item); }};
    }
  }

  Statement statement(const Place& place) {
    const int choice = below(place.depth < kMostDepth ? 12 : 7), k = below(4);
    if (choice >= 10) return loop(place);
    if (choice >= 7) return branch(place);
    if (choice == 6 && (place.may_leave_loop || options_.has_returns)) return jump(place);
    if (options_.has_wild_accesses) return wild_access(place);
    if (choice >= 4 && options_.has_barriers && place.is_uniform) return exchange(k);
    const Number value = number(place, below(3));
    if (choice == 0) return store(k, value);
    if (choice == 1) {
      return for_each_item(str_format("own[v{} % 4] = {};", k, value.text),
                           [=](Item& item) { item.array[item.variables[k] % 4] = value.of(item); });
    }
    return for_each_item(str_format("v{} = 3 * v{} + {};", k, k, value.text), [=](Item& item) {
      item.variables[k] = 3 * item.variables[k] + value.of(item);
    });
  }

  Statement wild_access(const Place& place) {
    const Index at = index(place, below(3));
    if (below(5) == 0)
      return for_each_item(str_format("((volatile global uint*)out)[{}];", at.text),
                           [at](Item& item) { item.launch->outcome.read.insert(at.of(item)); });
    return for_each_item(str_format("out[{}] = 1;", at.text),
                         [at](Item& item) { item.launch->outcome.written.insert(at.of(item)); });
  }

  Statement jump(const Place& place) {
    using enum Item::State;
    const bool returns = !place.may_leave_loop || (options_.has_returns && below(4) == 0);
    const Item::State state = returns ? kReturned : below(2) == 0 ? kBroken : kContinued;
    const Condition when = condition(place, false);
    return for_each_item(str_format("if ({}) {};", when.text,
                                    returns            ? "return"
                                    : state == kBroken ? "break"
                                                       : "continue"),
                         [=](Item& item) {
                           if (when.of(item)) item.state = state;
                         });
  }

  /// Each work-item adds the variable of another to its own.
  Statement exchange(int k) {
    const int distance = 1 + below(20);
    return {
        str_format("shared[l] = v{};\nbarrier(CLK_LOCAL_MEM_FENCE);\n"
                   "v{} += shared[(l + {}) % get_local_size(0)];\nbarrier(CLK_LOCAL_MEM_FENCE);\n",
                   k, k, distance),
        [=](const Items& items) {
          for (Item* item : items) item->launch->shared[item->local] = item->variables[k];
          for (Item* item : items) {
            const std::vector<Word>& shared = item->launch->shared;
            item->variables[k] += shared[(item->local + distance) % shared.size()];
          }
        }};
  }

  Statement branch(Place place) {
    const bool is_uniform = below(3) == 0;
    const Condition when = condition(place, is_uniform);
    ++place.depth;
    place.is_uniform &= is_uniform;
    const Statement first = block(place);
    const Statement second = below(2) == 0 ? block(place) : Statement{"", [](const Items&) {}};
    return {str_format("if ({}) {{\n{}}} else {{\n{}}}\n", when.text, first.text, second.text),
            [=](const Items& items) {
              const Items others = those_of(items, [&](Item& item) { return !when.of(item); });
              first.run(those_of(items, when.of));
              second.run(others);
            }};
  }

  Statement loop(Place place) {
    const bool is_uniform = below(2) == 0;
    const Index limit = index(place, below(2), is_uniform);
    const int counter = place.loops++;
    ++place.depth;
    place.is_uniform &= is_uniform;
    place.may_leave_loop = !place.is_uniform || !options_.has_barriers;
    const Statement body = block(place);
    return {str_format("for (int i{0} = 0; i{0} < {1} % {2}; ++i{0}) {{\n{3}}}\n", counter,
                       limit.text, kMostIterations + 1, body.text),
            [=](const Items& items) {
              const auto resume = [&](Item::State state) {
                for (Item* item : items) {
                  if (item->state == state) item->state = Item::State::kRunning;
                }
              };
              for (int i = 0; i < kMostIterations; ++i) {
                for (Item* item : items) item->counters[counter] = i;
                body.run(those_of(
                    items, [&](Item& item) { return i < limit.of(item) % (kMostIterations + 1); }));
                resume(Item::State::kContinued);
              }
              resume(Item::State::kBroken);
            }};
  }

  std::mt19937 random_;
  const RandomKernel::Options options_;
  const int layout_ = below(3);
};

}  // namespace

RandomKernel random_kernel(unsigned seed, const RandomKernel::Options& options) {
  Generator generator(seed, options);
  std::vector<Statement> parts = {generator.block({})};
  for (int k = 0; k < RandomKernel::kOutputsOfItem && !options.has_wild_accesses; ++k)
    parts.push_back(generator.store(k, Generator::variable(k)));

  std::string source = R"(kernel void f(global uint* out, global const uint* in, int n) {
const int g = get_global_id(0), l = get_local_id(0), group = get_group_id(0);
const int items = get_global_size(0);
uint v0 = 0, v1 = 0, v2 = 0, v3 = 0, own[4] = {0};
)";
  if (options.has_barriers)
    source += "local uint shared[300];\nshared[l] = 0;\nbarrier(CLK_LOCAL_MEM_FENCE);\n";
  for (const Statement& part : parts) source += part.text;

  return {
      source + "}\n", [parts](const Grid& grid, const std::vector<Word>& in, int n) {
        const int size = static_cast<int>(grid.group_size.x),
                  groups = static_cast<int>(grid.groups.x);
        Launch launch{in,
                      n,
                      size * groups,
                      {std::vector<Word>(RandomKernel::kOutputsOfItem * size * groups)}};
        for (int group = 0; group < groups; ++group) {
          launch.shared.assign(size, 0);
          std::vector<Item> items;
          items.reserve(size);
          Items all;
          for (int local = 0; local < size; ++local)
            all.push_back(&items.emplace_back(Item{&launch, group * size + local, local, group}));
          for (const Statement& part : parts) part.run(those_of(all, [](Item&) { return true; }));
        }
        return launch.outcome;
      }};
}

}  // namespace tideline::test
