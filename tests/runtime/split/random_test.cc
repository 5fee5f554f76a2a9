// Random programs of split launches and reductions, against a serial run.

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <stdexcept>
#include <utility>

#include "tests/runtime/split/fixture.h"
#include "tests/support/environment.h"

namespace tideline::test {
namespace {

constexpr char kRandomKernels[] = R"(
  kernel void stencil(global const uint* in, global uint* out, uint row, uint rows, uint reach) {
    const uint i = get_global_linear_id();
    if (i >= row * rows) return;
    const uint y = i / row, x = i % row;
    out[i] = in[(y - min(y, reach)) * row + x] * 31 + in[min(y + reach, rows - 1) * row + x] + i;
  }
  kernel void gather(global const uint* in, global uint* x, ulong stride, uint count) {
    global uint* own = x + get_global_id(1) * stride + get_global_id(0);
    *own = *own * 5 + in[(get_global_id(1) * 7 + get_global_id(0)) % count];
  }
  kernel void bin(global const uint* in, global uint* bins, int reduction) {
    const uint i = get_global_linear_id(), value = in[i];
    global uint* own = bins + i % 3;
    if (reduction == 0) atomic_add(own, value);
    if (reduction == 2) atomic_min(own, value);
    if (reduction == 3) atomic_max(own, value);
    if (reduction != 1) return;
    for (uint old = *own, seen; (seen = atomic_cmpxchg(own, old, old * (value | 1))) != old;)
      old = seen;
  })";

/// An element in the serial run. It is empty if it depends on a task that failed.
using Value = std::optional<unsigned>;

template <class Function>
Value both(Value a, Value b, Function function) {
  return a && b ? Value(function(*a, *b)) : std::nullopt;
}

struct Array {
  Buffer<unsigned> buffer;
  std::vector<Value> serial;
  /// Which elements a failure reaches depends on the chunks, but it reaches no other array.
  bool may_have_failed = false;
};

class RandomSplitProgram {
 public:
  RandomSplitProgram(const char* devices, unsigned seed) : random_(seed), rt_(options(devices)) {
    for (Array& array : arrays_) array = make_array(size());
    bins_ = make_array(3);
  }

  void run() {
    for (std::size_t phase = 1 + below(4); phase > 0; --phase) {
      std::optional<Graph> graph;
      if (below(2) == 0) graph = rt_.graph();
      std::vector<std::function<void()>> steps;
      for (std::size_t count = 1 + below(6); count > 0; --count)
        steps.insert(steps.end(), graph ? draw(*graph) : draw(rt_));
      const std::size_t rounds = graph ? 1 + below(3) : 1;
      if (graph) {
        const Plan plan = graph->compile({.check = true});
        for (std::size_t round = 0; round < rounds; ++round) plan.run();
      }
      for (std::size_t round = 0; round < rounds; ++round) {
        for (const auto& step : steps) step();
      }
    }
    for (const Array& array : arrays_) compare(array, row());
    compare(bins_, 3);
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  std::size_t rows() const { return shape_[dimensions_ - 1]; }
  std::size_t size() const { return shape_[0] * shape_[1] * shape_[2]; }
  std::size_t row() const { return size() / rows(); }
  Range range() const {
    const auto [x, y, z] = shape_;
    return dimensions_ == 1 ? Range{x} : dimensions_ == 2 ? Range{x, y} : Range{x, y, z};
  }

  RuntimeOptions options(const char* devices) {
    dimensions_ = 1 + below(3);
    for (std::size_t axis = 0; axis + 1 < dimensions_; ++axis) shape_[axis] = 1 + below(9);
    shape_[dimensions_ - 1] = 1 + below(below(3) == 0 ? 4 : dimensions_ == 1 ? 3000 : 90);
    // An array that is read whole, and a few rows of another.
    is_tight_ = below(3) == 0;
    const std::size_t limit = sizeof(unsigned) * (size() + 16 * row() + 512) + 1024;
    return {.devices = devices,
            .memory_limit = is_tight_ ? limit : 0,
            .sim = {.max_delay = std::chrono::microseconds(below(2) * 50),
                    .peer_access = below(3) != 0},
            .learn = false};
  }

  Array make_array(std::size_t count) {
    std::vector<unsigned> values(count);
    std::ranges::generate(values, std::ref(random_));
    return {rt_.buffer(values), {values.begin(), values.end()}};
  }

  template <class Target>
  auto split_in(Target& target) {
    std::vector<DeviceContext*> devices = rt_.devices();
    std::ranges::shuffle(devices, random_);
    devices.resize(1 + below(devices.size()));
    auto task = target.task();
    const std::size_t kind = below(4);
    if (kind == 0) return task.split();
    return kind == 1 ? task.split(devices) : task.split(rt_.devices());
  }

  /// Gives `target` a task, and returns its serial counterpart.
  template <class Target>
  std::function<void()> draw(Target& target) {
    const std::size_t first = below(arrays_.size());
    Array& in = arrays_[first];
    Array& out = arrays_[(first + 1 + below(arrays_.size() - 1)) % arrays_.size()];
    const std::size_t kind = below(20);
    if (kind < 9) return draw_stencil(target, in, out);
    if (kind < 13) return draw_gather(target, in, out);
    return kind < 19 ? draw_reduction(target, in) : draw_failure(target, out);
  }

  template <class Target>
  std::function<void()> draw_stencil(Target& target, Array& in, Array& out) {
    const auto reach = static_cast<unsigned>(below(4));
    const auto width = static_cast<unsigned>(row()), height = static_cast<unsigned>(rows());
    const Kernel kernel = program_.kernel("stencil");
    if (below(3) != 0) {
      split_in(target).launch(kernel, range(), read(in.buffer, halo(reach)),
                              write(out.buffer, part), width, height, reach);
    } else {
      // A flat, padded grid, whose chunks end within rows.
      const auto within = [count = size()](std::size_t margin) {
        return part_by([=](std::size_t begin, std::size_t end) {
          begin = std::min(begin - std::min(begin, margin), count);
          return std::pair(begin, std::min(end + margin, count) - begin);
        });
      };
      split_in(target).launch(kernel, Grid{{size() / 32 + 1}, {32}},
                              read(in.buffer, within(reach * row())),
                              write(out.buffer, within(0), discard), width, height, reach);
    }
    return [=, &in, &out] {
      out.may_have_failed |= in.may_have_failed;
      for (unsigned i = 0; i < width * height; ++i) {
        const unsigned y = i / width, x = i % width;
        out.serial[i] = both(in.serial[(y - std::min(y, reach)) * width + x],
                             in.serial[std::min(y + reach, height - 1) * width + x],
                             [&](unsigned a, unsigned b) { return a * 31 + b + i; });
      }
    };
  }

  template <class Target>
  std::function<void()> draw_gather(Target& target, Array& in, Array& out) {
    const std::size_t first = below(row()), columns = 1 + below(row() - first);
    split_in(target).launch(program_.kernel("gather"), Range{columns, rows()}, in.buffer,
                            read_write(out.buffer.tile(first, rows(), columns, row()), part),
                            static_cast<unsigned>(size()));
    return [=, this, &in, &out] {
      out.may_have_failed |= in.may_have_failed;
      for (std::size_t i = 0; i < rows() * columns; ++i) {
        const std::size_t y = i / columns, x = i % columns;
        Value& own = out.serial[first + y * row() + x];
        own = both(own, in.serial[(y * 7 + x) % size()],
                   [](unsigned a, unsigned b) { return a * 5 + b; });
      }
    };
  }

  template <class Target>
  std::function<void()> draw_reduction(Target& target, Array& in) {
    const auto reduction = static_cast<int>(below(4));
    const auto bins = reduce(bins_.buffer, static_cast<Reduction>(reduction));
    (below(4) == 0 ? target.task() : split_in(target))
        .launch(program_.kernel("bin"), range(), read(in.buffer, part), bins, reduction);
    return [=, this, &in] {
      bins_.may_have_failed |= in.may_have_failed;
      for (std::size_t i = 0; i < size(); ++i) {
        bins_.serial[i % 3] = both(bins_.serial[i % 3], in.serial[i], [&](unsigned a, unsigned b) {
          return std::array{a + b, a * (b | 1), std::min(a, b), std::max(a, b)}[reduction];
        });
      }
    };
  }

  template <class Target>
  std::function<void()> draw_failure(Target& target, Array& out) {
    if (std::ranges::none_of(rt_.devices(), [](const DeviceContext* device) {
          return device->spec().backend == Backend::kCpu || device->spec().backend == Backend::kSim;
        }))
      return [] {};
    const std::size_t index = below(size());
    target.task().call([](std::span<unsigned>) { throw std::runtime_error("planted"); },
                       write(out.buffer.slice(index, 1)));
    return [index, &out] {
      out.serial[index].reset();
      out.may_have_failed = true;
    };
  }

  void compare(const Array& array, std::size_t row) {
    const std::size_t step =
        array.may_have_failed ? std::max(row, size() / 40) : array.serial.size();
    for (std::size_t first = 0; first < array.serial.size(); first += step) {
      const std::size_t count = std::min(step, array.serial.size() - first);
      try {
        const std::vector<unsigned> values = rt_.download(array.buffer.slice(first, count));
        ASSERT_TRUE(std::ranges::equal(values, std::span(array.serial).subspan(first, count),
                                       std::equal_to()))
            << "from element " << first << (is_tight_ ? ", under a memory limit" : "");
      } catch (const Error& error) {
        ASSERT_TRUE(array.may_have_failed) << error.what();
        ASSERT_THAT(error.what(), testing::HasSubstr("planted"));
      }
    }
  }

  std::mt19937 random_;
  std::size_t dimensions_ = 1;
  std::array<std::size_t, 3> shape_ = {1, 1, 1};
  bool is_tight_ = false;
  Runtime rt_;
  Program program_ = rt_.compile(kRandomKernels);
  std::array<Array, 3> arrays_;
  Array bins_;
};

class RandomSplits : public testing::TestWithParam<const char*> {};
ON_EACH_MACHINE(RandomSplits);

TEST_P(RandomSplits, EqualASerialRun) {
  SKIP_WITHOUT(GetParam());
  const unsigned first = from_environment("TIDELINE_TEST_SEED", 0U);
  const bool is_slow = std::string_view(GetParam()).find("ze") != std::string_view::npos;
  const unsigned programs = from_environment("TIDELINE_TEST_PROGRAMS", is_slow ? 4U : 40U);
  for (unsigned seed = first; seed < first + programs && !HasFailure(); ++seed) {
    SCOPED_TRACE("TIDELINE_TEST_SEED=" + std::to_string(seed));
    RandomSplitProgram(GetParam(), seed).run();
  }
}

}  // namespace
}  // namespace tideline::test
