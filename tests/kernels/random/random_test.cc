#include <algorithm>
#include <random>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "devices/backends/cpu/kernels/functions.h"
#include "devices/compiler/compiler.h"
#include "devices/compiler/footprint/footprint.h"
#include "devices/hal/launch.h"
#include "devices/hal/portable.h"
#include "tests/kernels/random/random_kernel.h"
#include "tests/support/devices.h"
#include "tests/support/environment.h"

namespace tideline::test {
namespace {

using Words = std::vector<std::uint32_t>;

struct Trial {
  Grid grid;
  int n;
};

/// Their groups have one work-item, part of a vector, whole vectors, and both.
constexpr Trial kTrials[] = {
    {{{5}, {1}}, 3}, {{{9}, {7}}, 50}, {{{4}, {64}}, 256}, {{{3}, {100}}, 283}};

const Words& inputs() {
  static const Words words = [] {
    Words values(RandomKernel::kInputs);
    std::ranges::generate(values, std::minstd_rand());
    return values;
  }();
  return words;
}

void for_each_seed(unsigned count, const std::function<void(unsigned)>& check) {
  const unsigned first = from_environment("TIDELINE_TEST_SEED", 1U);
  count = from_environment("TIDELINE_TEST_PROGRAMS", count);
  for (unsigned seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("TIDELINE_TEST_SEED=" + std::to_string(seed));
    check(seed);
  }
}

class RandomKernels : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, RandomKernels, testing::Values("cpu", "sim:0", "ze:0", "cuda:0"),
                         name_of_devices);

TEST_P(RandomKernels, GiveWhatTheInterpreterDoes) {
  SKIP_WITHOUT(GetParam());
  Runtime rt({.devices = GetParam()});
  const auto in = rt.buffer(inputs());
  for_each_seed(20, [&](unsigned seed) {
    const bool has_barriers = seed % 2 == 0;
    const RandomKernel random =
        random_kernel(seed, {has_barriers, !has_barriers || GetParam() != std::string("ze:0")});
    const Kernel kernel = rt.compile(random.source).kernel("f");
    for (const auto& [grid, n] : kTrials) {
      const Words expected = random.run(grid, inputs(), n).out;
      const auto out = rt.buffer<std::uint32_t>(expected.size());
      rt.task().launch(kernel, grid, out, in, n);
      ASSERT_EQ(rt.download(out), expected) << random.source;
    }
  });
}

TEST(RandomHostKernels, GiveTheSameOnOlderProcessors) {
  using compiler::Processor;
  for_each_seed(20, [&](unsigned seed) {
    const RandomKernel random = random_kernel(seed, {.has_barriers = seed % 2 == 0});
    for (const Processor processor : {Processor::kBaseline, Processor::kAvx2}) {
      if (processor > compiler::this_processor()) continue;
      const auto function =
          cpu::load_program(compiler::compile_for_host(portable(random.source), processor,
                                                       /*checks_bounds=*/false),
                            "f")
              .at(0);
      const backend::FunctionInfo& info = function->info();
      for (const auto& [grid, n] : kTrials) {
        const Words expected = random.run(grid, inputs(), n).out;
        Words out(expected.size());
        const std::uint32_t* const pointers[] = {out.data(), inputs().data()};
        const KernelArgument arguments[] = {KernelArgument::of(pointers[0]),
                                            KernelArgument::of(pointers[1]), KernelArgument::of(n)};
        ArgumentBlock block(info.argument_bytes);
        pack_arguments(info, arguments, 0, block.data());
        pack_geometry(*info.portable, geometry_of(grid), block.data());
        static_cast<const cpu::Function&>(*function).run(grid, block.data(), 0, grid.groups.x);
        ASSERT_EQ(out, expected) << random.source;
      }
    }
  });
}

void expect_within(const std::set<int>& indices,
                   const std::optional<compiler::Footprint::Bytes>& bytes) {
  if (indices.empty()) return;
  const auto [first, last] = bytes.value_or(compiler::Footprint::Bytes{1, 0});
  EXPECT_LE(first, 4 * *indices.begin());
  EXPECT_GE(last, 4 * *indices.rbegin() + 3);
}

TEST(RandomFootprints, ClaimNothingThatIsUntrue) {
  for_each_seed(150, [&](unsigned seed) {
    const RandomKernel random = random_kernel(seed, {.has_wild_accesses = true});
    SCOPED_TRACE(random.source);
    const compiler::KernelDescription kernel =
        compiler::compile_to_spirv(portable(random.source), 0, /*checks_bounds=*/false)
            .kernels.at(0);
    for (const auto& [grid, n] : kTrials) {
      const RandomKernel::Outcome outcome = random.run(grid, inputs(), n);
      const int items = static_cast<int>(grid.groups.x * grid.group_size.x);
      for (const auto& [size, unknown_bits] :
           {std::pair(1, 0U), {n, 0}, {items, 0}, {items, 5}, {1, 64}}) {
        const void* const arguments[] = {nullptr, nullptr, &n};
        const compiler::Footprint footprint = compiler::footprint_of(
            kernel, geometry_of(grid), {arguments, unknown_bits}, 0, {4 * std::size_t(size)});
        const auto is_in_view = [&](int index) { return index >= 0 && index < size; };
        EXPECT_TRUE(!footprint.beyond_view || footprint.may_find_beyond_view);
        expect_within(outcome.read, footprint.may_read);
        expect_within(outcome.written, footprint.may_write);
        EXPECT_TRUE(!footprint.write || !outcome.written.empty());
        EXPECT_TRUE(!footprint.overwrites_view ||
                    std::ranges::count_if(outcome.written, is_in_view) == size);
        EXPECT_TRUE(!footprint.beyond_view || !std::ranges::all_of(outcome.read, is_in_view) ||
                    !std::ranges::all_of(outcome.written, is_in_view));
      }
    }
  });
}

}  // namespace
}  // namespace tideline::test
