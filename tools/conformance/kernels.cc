// The portable dialect. Each check runs on prebuilt kernels, and again on source.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"
#include "tools/conformance/kernels/atomics32.h"
#include "tools/conformance/kernels/atomics64.h"
#include "tools/conformance/kernels/doubles.h"
#include "tools/conformance/kernels/floats.h"

namespace tideline::conformance {
namespace {

using Longs = std::vector<std::int64_t>;

Words counting(std::size_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), 1u);
  return words;
}

void ids(Fixture& fixture) {
  const std::uint32_t groups[] = {3, 2, 4};
  const std::uint32_t size[] = {5, 3, 2};
  const Grid grid = {{groups[0], groups[1], groups[2]}, {size[0], size[1], size[2]}};
  Words expected;
  for (std::uint32_t item = 0; item < grid.groups.count() * grid.group_size.count(); ++item) {
    std::uint32_t local_linear = 0;
    for (std::uint32_t axis = 0, rest = item, weight = 1; axis < 3; weight *= size[axis++]) {
      const std::uint32_t extent = groups[axis] * size[axis];
      const std::uint32_t id = rest % extent;
      expected.insert(expected.end(),
                      {id, id % size[axis], id / size[axis], extent, size[axis], groups[axis]});
      local_linear += id % size[axis] * weight;
      rest /= extent;
    }
    expected.push_back(local_linear);
  }
  auto* out = fixture.upload(Words(expected.size()));
  fixture.queue().launch(fixture.kernel("ids"), grid, out);
  expect_equal("the ids, 19 for each work-item,", fixture.download(out, expected.size()), expected);
}

void local_arrays(Fixture& fixture) {
  constexpr std::size_t kGroups = 37;
  const Words in = counting(kGroups * 128);
  Words expected(kGroups);
  for (std::size_t i = 0; i < in.size(); ++i) expected[i / 128] += in[i];
  for (const Dim3 size : {Dim3{128}, Dim3{8, 4, 4}}) {
    auto* sums = fixture.upload(Words(kGroups));
    fixture.queue().launch(fixture.kernel("reduce"), {{kGroups}, size}, fixture.upload(in), sums);
    expect_equal("the groups' sums", fixture.download(sums, kGroups), expected);
  }
}

void global_barriers(Fixture& fixture) {
  constexpr std::size_t kGroups = 9;
  constexpr std::size_t kSize = 100;
  Words expected = counting(kGroups * kSize);
  auto* words = fixture.upload(expected);
  fixture.queue().launch(fixture.kernel("pass_around"), {{kGroups}, {kSize}}, words);
  for (auto group = expected.begin(); group != expected.end(); group += kSize) {
    std::rotate(group, group + 5, group + kSize);
  }
  expect_equal("the words passed around", fixture.download(words, expected.size()), expected);
}

void local_pointer(Fixture& fixture) {
  constexpr std::size_t kGroups = 5;
  const auto nearly_all = static_cast<std::uint32_t>(fixture.properties().local_memory / 4 - 512);
  for (const std::uint32_t count : {77u, nearly_all}) {
    Words expected = counting(kGroups * count);
    auto* words = fixture.upload(expected);
    fixture.queue().launch(fixture.kernel("reverse"),
                           {.groups = {kGroups}, .local_bytes = 4ul * count}, words, count);
    for (auto group = expected.begin(); group != expected.end(); group += count) {
      std::reverse(group, group + count);
    }
    expect_equal(str_format("groups of {} words, reversed,", count),
                 fixture.download(words, expected.size()), expected);
  }
}

void scalars(Fixture& fixture) {
  constexpr std::int64_t kWide = 0x1234'5678'9abc'def0;
  auto* out = fixture.upload(Longs(8));
  fixture.queue().launch(fixture.kernel("no_arguments"), kSingle);
  fixture.queue().launch(fixture.kernel("scalars"), kSingle, std::int8_t{-5}, std::uint64_t{kWide},
                         std::uint8_t{200}, std::int16_t{-30'000}, 2.75f, std::uint16_t{60'000},
                         out, -7, -kWide);
  expect_equal("the scalars", fixture.download(out, 8),
               {-5, kWide, 200, -30'000, 11, 60'000, -7, -kWide});
}

void structs(Fixture& fixture) {
  struct Small {
    std::uint8_t bytes[3];
  };
  struct Large {
    std::int8_t tag;
    std::int64_t wide;
    Small inner;
    float weight;
    std::int32_t table[40];
  };
  Large large = {-2, 1l << 40, {{4, 5, 6}}, 1.25f, {}};
  large.table[39] = 99;
  auto* out = fixture.upload(Longs(7));
  fixture.queue().launch(fixture.kernel("structs"), kSingle, Small{{39, 2, 3}}, large,
                         std::int16_t{-8}, out);
  large = {};  // The launch has its own copy.
  expect_equal("the members", fixture.download(out, 7), {3, -2, 1l << 40, 5, 5, 99, -8});
}

void integers(Fixture& fixture) {
  const Words expected = {11, 7, 0x40300123, 0x12340, ~0u, 9, ~2u, 2, 0, 0x40200000, 7};
  auto* out = fixture.upload(Words(expected.size()));
  fixture.queue().launch(fixture.kernel("integers"), kSingle, 0x123403u, -9, 2.5f, out);
  expect_equal("the results", fixture.download(out, expected.size()), expected);
}

/// `unit` scales the operands, so that they fill the word.
template <class Word>
void atomics(Fixture& fixture, Library library, Word unit) {
  constexpr Word kItems = 64 * 8;
  constexpr Word kAllButSign = std::numeric_limits<Word>::max();
  const Word sum = kItems * (kItems - 1) / 2 * unit;
  Word parity = 0;
  for (Word i = 0; i < kItems; ++i) parity ^= i * i * unit;

  std::vector<Word> words(13);
  words[7] = -1;
  Word* out = fixture.upload(words);
  Word* tickets = fixture.upload(std::vector<Word>(kItems));
  fixture.queue().launch(fixture.kernel(library, "contend"), {.groups = {kItems / 64}}, unit, out,
                         tickets);
  words = fixture.download(out, words.size());
  words[10] += std::exchange(words[9], 0);
  expect_equal("the words", words,
               {kItems, -kItems, sum, -sum, (101 - kItems) * unit, (kItems - 101) * unit,
                kAllButSign, ~kAllButSign, parity, 0, sum, kItems * unit, kItems * unit});
  expect_equal("the tickets", fixture.download(tickets, kItems), std::vector<Word>(kItems, 1));
}

void atomics32(Fixture& fixture) { atomics<std::int32_t>(fixture, atomics32_kernels, 1001); }

void atomics64(Fixture& fixture) {
  skip_unless(fixture.properties().atomics64, "it has no 64-bit atomics");
  atomics<std::int64_t>(fixture, atomics64_kernels, (1l << 40) + 1);
}

template <class Real>
void maths(Fixture& fixture, Library library) {
  // The loosest bound that OpenCL C gives any of these functions.
  constexpr long double kTolerance = 16 * std::numeric_limits<Real>::epsilon();
  for (const auto& [a, b] : {std::pair<Real, Real>(0.3f, 2.5f), {-0.875f, 41.1f}}) {
    const long double x = a;
    const long double y = b;
    const std::pair<const char*, long double> expected[] = {
        {"division", x / y},         {"sqrt", std::sqrt(y)},      {"rsqrt", 1 / std::sqrt(y)},
        {"cbrt", std::cbrt(y)},      {"exp", std::exp(x)},        {"log", std::log(y)},
        {"log1p", std::log1p(x)},    {"pow", std::pow(y, x)},     {"sin", std::sin(y)},
        {"cos", std::cos(y)},        {"tanh", std::tanh(x)},      {"asin", std::asin(x)},
        {"atan2", std::atan2(x, y)}, {"hypot", std::hypot(x, y)}, {"erf", std::erf(x)},
        {"fma", x * y + x},          {"fmod", std::fmod(y, x)},   {"fmin", x},
        {"fabs", std::fabs(x)},      {"floor", std::floor(x)},    {"round", std::round(y)},
        {"ldexp", 32 * x},           {"mix", x + (y - x) / 4},    {"isnan", 1}};
    Real* out = fixture.upload(std::vector<Real>(std::size(expected)));
    fixture.queue().launch(fixture.kernel(library, "maths"), kSingle, a, b, out);
    const std::vector<Real> results = fixture.download(out, std::size(expected));
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto& [name, value] = expected[i];
      expect(std::fabs(results[i] - value) <= kTolerance * std::fabs(value),
             str_format("with x = {} and y = {}, {} gives {}, not {}", a, b, name, results[i],
                        static_cast<Real>(value)));
    }
  }
}

void floats(Fixture& fixture) { maths<float>(fixture, floats_kernels); }

void doubles(Fixture& fixture) {
  skip_unless(fixture.properties().fp64, "it has no doubles");
  maths<double>(fixture, doubles_kernels);
}

}  // namespace

std::vector<Check> kernel_checks() {
  const std::pair<const char*, void (*)(Fixture&)> dialect[] = {
      {"ids", ids},
      {"local_arrays", local_arrays},
      {"global_barriers", global_barriers},
      {"local_pointer", local_pointer},
      {"scalars", scalars},
      {"structs", structs},
      {"integers", integers},
      {"atomics32", atomics32},
      {"atomics64", atomics64},
      {"floats", floats},
      {"doubles", doubles}};
  std::vector<Check> checks;
  for (const auto& [group, form] :
       {std::pair("kernels", Form::kPrebuilt), {"source", Form::kSource}}) {
    for (const auto& [name, run] : dialect) {
      checks.push_back({str_format("{}/{}", group, name), [form, run](Fixture& fixture) {
                          fixture.take_kernels_from(form);
                          run(fixture);
                        }});
    }
  }
  return checks;
}

}  // namespace tideline::conformance
