#include "tests/kernels/builtins/trials.h"

#include <algorithm>
#include <random>

#include "base/errors.h"
#include "tests/support/environment.h"

namespace tideline::test {
namespace {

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

}  // namespace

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

}  // namespace tideline::test
