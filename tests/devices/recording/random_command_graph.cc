#include "tests/devices/recording/random_command_graph.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"

namespace tideline::test {
namespace {

constexpr const char* kFirst = R"(
  #define PRIME 2654435761u
  #undef INT_MAX
  #define INT_MAX 3
  uint scramble(uint x) { return (x ^ x >> 15) * PRIME + INT_MAX; }

  kernel void combine(global const uint* restrict a, global const uint* restrict b,
                      global uint* restrict out, uint salt) {
    const size_t i = get_global_linear_id();
    for (uint axis = 0; axis < 3; ++axis) {
      salt = scramble(salt + get_local_id(axis) + 64 * get_group_id(axis));
      salt = scramble(salt + get_local_size(axis) + 64 * get_num_groups(axis));
    }
    out[i] = scramble(out[i] + salt) + 3 * a[i] + 5 * b[1023 - i];
  }

  kernel void count(global const uint* in, global uint* out) {
    local uint sum;
    if (get_local_id(0) == 0) sum = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&sum, scramble(in[get_global_id(0)]));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) atomic_add(out, sum);
  })";

constexpr const char* kSecond = R"(
  #ifndef PRIME
  #define PRIME 31
  #endif
  uint scramble(uint x) { return x * PRIME + SHIFT + INT_MAX; }

  kernel void combine(global const uint* in, global uint* out, local uint* ring, ulong steps) {
    const size_t i = get_local_id(0);
    uint value = in[get_global_id(0)];
    for (ulong step = 0; step < steps; ++step) {
      ring[i] = scramble(value);
      barrier(CLK_LOCAL_MEM_FENCE);
      value += ring[(i + 7) % get_local_size(0)];
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] += value;
  })";

}  // namespace

RandomKernels::RandomKernels(DeviceContext& device)
    : first(device.compile(kFirst)),
      second(device.compile(kSecond, {.defines = {{"SHIFT", "11"}}})) {}

RandomCommandGraph::RandomCommandGraph(DeviceContext& device, const RandomKernels& kernels,
                                       unsigned seed, Tasks tasks)
    : device_(device),
      kernels_(kernels),
      random_(seed),
      kinds_(draw_kinds(tasks)),
      memory_(device.alloc_device<std::uint32_t>(words() + kRegion)) {
  std::vector<std::uint32_t> values(words() + kRegion);
  std::iota(values.begin(), values.end(), seed);
  device.upload(memory_.data(), values);

  const std::size_t reach = 1 + below(kinds_.size());
  std::uint32_t phase = 0;  // The first task of the present phase.
  for (std::size_t task = 0; task < kinds_.size(); ++task) {
    auto& waits = graph_.tasks.emplace_back().waits;
    for (std::size_t n = task == 0 ? 0 : below(below(10) == 0 ? 60 : 4); n > 0; --n) {
      waits.push_back(static_cast<std::uint32_t>(task) - 1 - below(std::min(task, reach)));
    }
    if (task != 0 && kinds_[phase] == Kind::kNative) waits.push_back(phase);
    while (kinds_[task] == Kind::kNative && phase < task) waits.push_back(phase++);
    graph_.tasks[task].write = draw(task, kinds_[task]);
  }
}

std::vector<RandomCommandGraph::Kind> RandomCommandGraph::draw_kinds(Tasks tasks) {
  std::vector<Kind> kinds(1 + below(60));
  const Kind last = tasks == Tasks::kKernels ? Kind::kNothing : Kind::kFill;
  for (Kind& kind : kinds) kind = static_cast<Kind>(below(static_cast<std::size_t>(last) + 1));
  for (Kind& kind : kinds) {
    if (tasks == Tasks::kPhases && below(8) == 0) kind = Kind::kNative;
  }
  return kinds;
}

std::vector<std::uint32_t> RandomCommandGraph::change() {
  std::vector<std::uint32_t> changed;
  const std::uint32_t share = below(4) * below(4);
  for (std::uint32_t task = 0; task < kinds_.size(); ++task) {
    if (below(9) >= share) continue;
    graph_.tasks[task].write = draw(task, kinds_[task]);
    changed.push_back(task);
  }
  return changed;
}

std::string RandomCommandGraph::difference_from(RandomCommandGraph& twin) {
  const std::vector<std::uint32_t> own = download(), other = twin.download();
  const std::size_t at = std::ranges::mismatch(own, other).in1 - own.begin();
  if (at == own.size()) return {};
  return str_format("word {} of task {} is {}, not {}:{}", at % kRegion, at / kRegion, own[at],
                    other[at], descriptions_[at / kRegion]);
}

/// The region of an ancestor, or the last region, which no task writes.
const std::uint32_t* RandomCommandGraph::input_of(std::size_t task) {
  std::size_t region = kinds_.size();
  for (std::size_t steps = 1 + below(2); steps > 0 && !graph_.waits(task).empty(); --steps) {
    region = task = graph_.waits(task)[below(graph_.waits(task).size())];
  }
  return memory_.data() + region * kRegion;
}

Write RandomCommandGraph::draw(std::size_t task, Kind kind) {
  std::uint32_t* out = memory_.data() + task * kRegion;
  const std::uint32_t* in = input_of(task);
  const std::uint32_t* other = input_of(task);
  const std::uint32_t salt = below(1 << 30);
  const std::size_t size = std::array{1, 5, 32, 33, 64, 100}[below(6)];
  const std::size_t groups = below(5) == 0 ? 0 : 1 + below(below(3) == 0 ? kRegion / size : 2);
  const std::size_t rows = below(4) == 0 ? below(4) : 1;
  const std::size_t width = 12 * std::size_t{below(4)} * below(20);

  descriptions_[task] += str_format("\n  kind {}, {} groups of {}, {} rows of {}, salt {}",
                                    static_cast<int>(kind), groups, size, rows, width, salt);

  switch (kind) {
    case Kind::kMix: {
      const Grid cube{{below(3), 1 + below(2), 1 + below(3)},
                      {1 + below(9), 1 + below(3), 1 + below(3)}};
      return launch(device_, kernels_.first.kernel("combine"),
                    rows == 1 ? Grid{{groups}, {size}} : cube, in, other, out, salt);
    }
    case Kind::kRotate:
      return launch(device_, kernels_.second.kernel("combine"), {{groups}, {size}, 4 * size}, in,
                    out, std::uint64_t{salt % 4});
    case Kind::kCount:
      return launch(device_, kernels_.first.kernel("count"), {{groups}, {size}}, in, out);
    case Kind::kPair:
      return [first = draw(task, Kind::kFill), second = draw(task, Kind::kMix)](Encoder& encoder) {
        first(encoder);
        second(encoder);
      };
    case Kind::kNative:
      return [mix = draw(task, Kind::kMix)](Encoder& encoder) {
        encoder.native([](NativeContext&) {});
        mix(encoder);
      };
    case Kind::kCopy:
      return [=](Encoder& encoder) { encoder.copy({in, 800, out + salt % 8, 1000, width, rows}); };
    case Kind::kFill:
      return [=, pattern = std::array{salt, salt + 1, salt + 2},
              bytes = std::array<std::size_t, 5>{1, 2, 4, 4, 12}[below(5)]](Encoder& encoder) {
        encoder.fill({out, 960, width, rows}, std::as_bytes(std::span(pattern)).first(bytes));
      };
    default:
      return [](Encoder&) {};
  }
}

}  // namespace tideline::test
