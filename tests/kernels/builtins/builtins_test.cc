// Each call of catalog.cc is tried on scalars and on one width of a vector, which the seed picks.
//
//   TIDELINE_TEST_SEED         chooses the widths and the random operands
//   TIDELINE_TEST_ALL_WIDTHS   if 1, each call is tried on every width
//   TIDELINE_TEST_REFERENCES   a directory that keeps PoCL's results, for a machine without PoCL

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <span>
#include <tuple>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "base/errors.h"
#include "devices/compiler/files.h"
#include "devices/compiler/seal.h"
#include "tests/kernels/builtins/catalog.h"
#include "tests/support/devices.h"
#include "tests/support/environment.h"
#include "tests/support/pocl.h"

namespace tideline::test {
namespace {

/// Small kernels compile faster, and more of them become vector loops.
constexpr std::size_t kTrialsInKernel = 8;
constexpr Grid kGrid = {{kElements / 64}, {64}};

struct Trial {
  const Call* call;
  int width;
};

/// The trials, and for each of them the index of the one among `references` that it must equal.
struct Schedule {
  std::vector<Trial> trials;
  std::vector<std::size_t> reference_of;
  std::vector<Trial> references;
};

Schedule schedule(const std::vector<Call>& calls, unsigned seed) {
  const bool has_all_widths = from_environment("TIDELINE_TEST_ALL_WIDTHS", 0) != 0;
  std::minstd_rand random(seed);
  Schedule result;
  for (const Call& call : calls) {
    const bool is_elementwise = call.widths.empty();
    const std::vector<int> widths = is_elementwise ? std::vector{1, 2, 3, 4, 8, 16} : call.widths;
    const int picked = widths[1 + random() % (widths.size() - 1)];
    for (const int width : widths) {
      if (!has_all_widths && width != widths[0] && width != picked) continue;
      if (!is_elementwise || width == 1) result.references.push_back({&call, width});
      result.trials.push_back({&call, width});
      result.reference_of.push_back(result.references.size() - 1);
    }
  }
  return result;
}

/// Fills in the `$`, `#` and `@` of a call's expression.
std::string expand(std::string_view text, std::string_view type, int width) {
  std::string result;
  for (const char c : text) {
    if (c == '$') {
      result += type;
    } else if (c != '#' && c != '@') {
      result += c;
    } else if (width != 1) {
      result += c == '#' ? std::to_string(width) : "-";
    }
  }
  return result;
}

/// The type that PoCL computes in, for an operand or a result of `type`.
std::string_view reference_type(const Call& call, const Scalar& type) {
  if (type.is_real() && call.ulps != 0) return "double";
  return type.name == "half" ? "float" : type.name;
}

/// A statement that leaves the trial's results in the array of that index.
std::string statement_of(const Trial& trial, std::size_t index, bool is_reference) {
  const Call& call = *trial.call;
  const auto type_for = [&](const Scalar& type) {
    return is_reference ? reference_type(call, type) : type.name;
  };
  std::string text = str_format("if (i < {}) {{ ", kElements / trial.width);
  for (std::size_t operand = 0; operand < call.operands.size(); ++operand) {
    const Scalar& type = call.operands[operand];
    const std::string array = str_format("(global const {}*)(in + {})", type.name,
                                         offset_of_operand(type, call.domain, operand));
    const std::string load = is_reference && type.name == "half" ? "vload_half#(i, " + array + ")"
                             : trial.width == 1                  ? "(" + array + ")[i]"
                                                                 : "vload#(i, " + array + ")";
    text += str_format("const {}# {} = convert_{}#({}); ", type_for(type),
                       std::string(1, "xyz"[operand]), type_for(type), load);
  }
  const std::string& expression =
      is_reference && !call.reference.empty() ? call.reference : call.expression;
  const std::string array =
      str_format("(global {}*)(out + {})", call.result.name, index * kArrayBytes);
  if (is_reference && call.result.name == "half") {
    text +=
        str_format("vstore_half#{}(convert_double#(({}#)({})), i, {});", call.half_rounding,
                   call.reference.starts_with("convert_double") ? "double" : type_for(call.result),
                   expression, array);
  } else {
    const std::string value =
        str_format("convert_{}#(({}#)({}))", call.result.name, type_for(call.result), expression);
    text += trial.width == 1 ? str_format("({})[i] = {};", array, value)
                             : str_format("vstore#({}, i, {});", value, array);
  }
  return expand(text, type_for(call.operands[0]), trial.width) + " }\n";
}

/// The kernels `k0`, `k1` and so on, with `per_kernel` trials each.
std::string source_of(std::span<const Trial> trials, std::size_t per_kernel, bool is_reference) {
  std::string source;
  for (std::size_t first = 0; first < trials.size(); first += per_kernel) {
    source += str_format(
        "kernel void k{}(global uchar* out, global const uchar* in) {{\n"
        "const size_t i = get_global_id(0);\n",
        first / per_kernel);
    for (std::size_t index = first; index < std::min(first + per_kernel, trials.size()); ++index)
      source += statement_of(trials[index], index, is_reference);
    source += "}\n";
  }
  return source;
}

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
