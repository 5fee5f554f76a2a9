// Each call of catalog.cc is tried on scalars and on one width of a vector, which the seed picks.
//
//   TIDELINE_TEST_SEED         chooses the widths and the random operands
//   TIDELINE_TEST_ALL_WIDTHS   if 1, each call is tried on every width
//   TIDELINE_TEST_REFERENCES   a directory that keeps PoCL's results, for a machine without PoCL

#include <cmath>
#include <cstring>
#include <span>
#include <tuple>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "base/errors.h"
#include "devices/compiler/files.h"
#include "devices/compiler/seal.h"
#include "tests/kernels/builtins/trials.h"
#include "tests/support/devices.h"
#include "tests/support/environment.h"
#include "tests/support/pocl.h"

namespace tideline::test {
namespace {

constexpr Grid kGrid = {{kElements / 64}, {64}};

std::vector<std::byte> results_of_pocl(std::span<const Trial> trials,
                                       const std::vector<std::byte>& operands) {
  const std::string source = source_of(trials, trials.size(), /*is_reference=*/true);
  std::vector<std::byte> results(trials.size() * kArrayBytes);
  const auto text_of = [](const std::vector<std::byte>& bytes) {
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  const std::string directory = compiler::environment("TIDELINE_TEST_REFERENCES");
  const std::string path = directory + "/" + compiler::digest(source + text_of(operands));
  if (const auto kept = compiler::read_file(path); kept && kept->size() == results.size()) {
    std::memcpy(results.data(), kept->data(), results.size());
    return results;
  }
  // In groups of one, PoCL builds no loops, and compiles much faster.
  Pocl(source).run("k0", {{kElements}, {1}}, results.data(), operands.data());
  EXPECT_TRUE(directory.empty() || compiler::write_file(path, text_of(results))) << path;
  return results;
}

std::vector<std::byte> results_on(const char* device, std::span<const Trial> trials,
                                  const std::vector<std::byte>& operands) {
  Runtime rt({.devices = device});
  const auto in = rt.buffer(operands);
  const auto out = rt.buffer<std::byte>(trials.size() * kArrayBytes);
  const Program program = rt.compile(source_of(trials, kTrialsInKernel, /*is_reference=*/false));
  for (std::size_t k = 0; k * kTrialsInKernel < trials.size(); ++k)
    rt.task().launch(program.kernel(str_format("k{}", k)), kGrid, out, in);
  return rt.download(out);
}

bool agrees(const Call& call, long double ours, long double theirs) {
  if (std::isnan(ours) || std::isnan(theirs)) return std::isnan(ours) && std::isnan(theirs);
  if (ours == theirs)
    return std::signbit(ours) == std::signbit(theirs) || call.has_unsigned_zero ||
           call.absolute_error != 0;
  if (!call.result.is_real() || std::isinf(theirs)) return false;
  // A result may round up beyond the largest number.
  if (std::isinf(ours)) ours = std::copysign(overflow_of(call.result), ours);
  // Of doubles, PoCL's result may be as far off as ours.
  const double ulps = call.result.name == "double" ? 2 * call.ulps : call.ulps;
  return std::fabs(ours - theirs) <=
         call.absolute_error + ulps * unit_in_last_place(call.result, theirs);
}

void expect_to_agree(const Trial& trial, const std::byte* ours, const std::byte* theirs,
                     const std::vector<std::byte>& operands) {
  const Call& call = *trial.call;
  std::size_t wrong = 0;
  testing::Message examples;
  for (std::size_t i = 0; i < kElements; ++i) {
    const long double actual = element_of(ours, call.result, i),
                      expected = element_of(theirs, call.result, i);
    if (agrees(call, actual, expected) || ++wrong > 3) continue;
    examples << "\n  " << actual << " for " << expected << " at element " << i << ", from";
    for (std::size_t operand = 0; operand < call.operands.size(); ++operand) {
      const Scalar& type = call.operands[operand];
      examples << " "
               << element_of(&operands[offset_of_operand(type, call.domain, operand)], type, i);
    }
  }
  if (wrong != 0)
    ADD_FAILURE() << expand("$#: " + call.expression, call.operands[0].name, trial.width)
                  << " differs " << wrong << " times:" << examples;
}

class Builtins : public testing::TestWithParam<std::tuple<const char*, Scalar>> {};

TEST_P(Builtins, AgreeWithPocl) {
  const auto& [device, type] = GetParam();
  SKIP_WITHOUT(device);
  const unsigned seed = from_environment("TIDELINE_TEST_SEED", 1U);
  SCOPED_TRACE("TIDELINE_TEST_SEED=" + std::to_string(seed));
  const std::vector<Call> calls = calls_on(type);
  const std::vector<std::byte> operands = make_operands(seed);
  const auto [trials, reference_of, references] = schedule(calls, seed);

  const std::vector<std::byte> theirs = results_of_pocl(references, operands);
  const std::vector<std::byte> ours = results_on(device, trials, operands);
  for (std::size_t i = 0; i < trials.size(); ++i)
    expect_to_agree(trials[i], &ours[i * kArrayBytes], &theirs[reference_of[i] * kArrayBytes],
                    operands);
}

INSTANTIATE_TEST_SUITE_P(, Builtins,
                         testing::Combine(testing::Values("cpu", "ze:0", "cuda:0"),
                                          testing::ValuesIn(kScalars)),
                         [](const auto& info) {
                           return name_of_devices({std::get<0>(info.param), 0}) + "_" +
                                  std::string(std::get<1>(info.param).name);
                         });

}  // namespace
}  // namespace tideline::test
