#include "tests/kernels/builtins/catalog.h"

#include <utility>

#include "base/errors.h"

namespace tideline::test {
namespace {

using Kind = Scalar::Kind;
using Names = std::initializer_list<std::string>;
using Bounds = std::initializer_list<std::pair<std::string, double>>;

constexpr const char* kRoundings[] = {"", "_rte", "_rtz", "_rtp", "_rtn"};

class Catalog {
 public:
  explicit Catalog(const Scalar& type) : type_(type) {
    if (type.is_real()) {
      add_exact_maths();
      add_rounded_maths();
      add_parts_of_numbers();
      add_comparisons();
      add_geometry();
    } else {
      add_integer_functions();
    }
    if (type.name == "float") add_relaxed_maths();
    if (type.is_real() && !is_half()) add_half_storage();
    add_functions_of_whole_vectors();
    for (const Scalar& to : kScalars) add_conversions(to);
  }

  std::vector<Call> calls() && { return std::move(calls_); }

 private:
  bool is_half() const { return type_.name == "half"; }

  /// An expression whose operands and result are all of the catalog's type.
  Call& add(const std::string& expression) {
    return calls_.emplace_back(Call{expression, type_, {type_, type_, type_}});
  }

  Call& add_giving(const Scalar& result, const std::string& expression) {
    Call& call = add(expression);
    call.result = result;
    return call;
  }

  Call& add_on_small(const std::string& expression, double absolute_error = 0) {
    Call& call = add(expression);
    call.domain = Domain::kSmall;
    call.absolute_error = absolute_error;
    return call;
  }

  /// So many units in the last place of 1.
  double epsilons(double count) const {
    return count * static_cast<double>(unit_in_last_place(type_, 1));
  }

  void add_integer_functions() {
    for (const std::string& name : Names{"clz", "ctz", "popcount"}) add(name + "(x)");
    for (const std::string& name :
         Names{"add_sat", "hadd", "max", "min", "mul_hi", "rhadd", "rotate", "sub_sat"})
      add(name + "(x, y)");
    for (const std::string& name : Names{"bitselect", "mad_hi", "mad_sat"}) add(name + "(x, y, z)");
    add("clamp(x, min(y, z), max(y, z))");
    add_giving(unsigned_, "abs(x)");
    add_giving(unsigned_, "abs_diff(x, y)");
    if (type_.bytes < 8)
      add_giving(scalar(2 * type_.bytes, type_.kind), "upsample(x, y)").operands[1] = unsigned_;
    if (type_.bytes == 4) {
      add("mul24(x >> 8, y >> 8)");
      add("mad24(x >> 8, y >> 8, z)");
    }
    if (type_.kind == Kind::kSigned) {
      for (const char* test : {"any(x)", "all(x | y | z)"})
        add_giving(int_, test).widths = {1, 2, 3, 4, 8, 16};
    }
  }

  void add_exact_maths() {
    for (const std::string& name :
         Names{"ceil", "fabs", "floor", "logb", "rint", "round", "sign", "trunc"})
      add(name + "(x)");
    for (const std::string& name : Names{"copysign", "fdim", "fmod", "remainder", "step"})
      add(name + "(x, y)");
    for (const std::string& name : Names{"fmax", "fmin", "maxmag", "minmag"})
      add(name + "(x, y)").has_unsigned_zero = true;
    for (const char* call : {"max(x, y)", "min(x, y)", "clamp(x, min(y, z), max(y, z))"})
      add_on_small(call);
    add("fma(x, y, z)").ulps = is_half() ? 1 : 0;
    add("ldexp(x, y)").operands[1] = int_;
    add("sqrt(x)");

    if (!is_half()) {
      add("nextafter(x, y)");
      add("bitselect(x, y, z)");
      return;
    }
    // These depend on the format, so PoCL's functions of floats are no reference.
    Call& next = add("nextafter(x, y)");
    next.reference =
        "isunordered(x, y) ? NAN : x == y ? y : x == 0 ? copysign(0x1p-24f, y) : "
        "isinf(x) ? copysign(65504.0f, x) : "
        "x + copysign(ldexp(1.0f, max(ilogb(nextafter(x, y)), -14) - 10), y - x)";
    next.has_unsigned_zero = true;
    Call& bits =
        add_giving(unsigned_, "as_ushort#(bitselect(as_half#(x), as_half#(y), as_half#(z)))");
    bits.operands.assign(3, unsigned_);
    bits.reference = "bitselect(x, y, z)";
  }

  /// The bounds are those for floats and doubles. Halves are computed as floats.
  void add_rounded_maths() {
    const auto add_within = [&](const std::string& expression, double ulps) -> Call& {
      Call& call = add(expression);
      call.ulps = is_half() ? 1 : ulps;
      return call;
    };
    for (const auto& [name, ulps] :
         Bounds{{"acos", 4},   {"acosh", 4}, {"acospi", 5}, {"asin", 4},    {"asinh", 4},
                {"asinpi", 5}, {"atan", 5},  {"atanh", 5},  {"atanpi", 5},  {"cbrt", 2},
                {"cos", 4},    {"cosh", 4},  {"cospi", 4},  {"degrees", 2}, {"erf", 16},
                {"erfc", 16},  {"exp", 3},   {"exp2", 3},   {"exp10", 3},   {"expm1", 3},
                {"log", 3},    {"log2", 3},  {"log10", 3},  {"log1p", 2},   {"radians", 2},
                {"rsqrt", 2},  {"sin", 4},   {"sinh", 4},   {"sinpi", 4},   {"tan", 5},
                {"tanh", 5},   {"tanpi", 6}, {"tgamma", 16}}) {
      // PoCL's `sinpi` and its like do not give zeros the specification's signs, and SLEEF's
      // `tgamma` loses the sign when it underflows.
      add_within(name + "(x)", ulps).has_unsigned_zero = name.ends_with("pi") || name == "tgamma";
    }
    for (const auto& [name, ulps] :
         Bounds{{"atan2", 6}, {"atan2pi", 6}, {"hypot", 4}, {"pow", 16}, {"powr", 16}})
      add_within(name + "(x, y)", ulps);
    for (const std::string& name : Names{"pown", "rootn"})
      add_within(name + "(x, y)", 16).operands[1] = int_;
    add_within("({ $# cosine; sincos(x, &cosine); })", 4);
    add_within("({ $# cosine; sincos(x, &cosine); cosine; })", 4);
    // The specification sets no bound for these.
    for (const char* call : {"lgamma(x)", "({ int# sign; lgamma_r(x, &sign); })"})
      add_within(call, 16).absolute_error = epsilons(16);
    add_giving(int_, "({ int# sign; lgamma_r(x == floor(x) ? fabs(x) + 1 : x, &sign); sign; })")
        .domain = Domain::kSmall;
    add_on_small("mad(x, y, z)", epsilons(32));
    add_on_small("mix(x, y, fabs(z) / 4)", epsilons(32));
    add_on_small("smoothstep(-1 - fabs(x), 1 + fabs(y), z)", epsilons(16));
  }

  void add_parts_of_numbers() {
    for (const std::string& name : Names{"fract", "modf"}) {
      Call& fraction = add("({ $# whole; " + name + "(x, &whole); })");
      fraction.has_unsigned_zero = name == "fract";         // PoCL's is never negative.
      if (is_half() && name == "fract") fraction.ulps = 1;  // A float that is nearly 1 rounds to 1.
      add("({ $# whole; " + name + "(x, &whole); whole; })");
    }
    add("({ int# exponent; frexp(x, &exponent); })");
    add_giving(int_, "({ int# exponent; frexp(x, &exponent); exponent; })");
    add("({ int# quotient; remquo(x, y, &quotient); })");
    add_giving(int_, "({ int# quotient; remquo(x, y, &quotient); quotient % 128; })");
    add_giving(int_, "ilogb(x)");
    Call& nan = add("nan(y)");
    nan.operands[1] = unsigned_;
    nan.reference = "NAN";
  }

  void add_comparisons() {
    for (const std::string& name :
         Names{"isequal", "isnotequal", "isgreater", "isgreaterequal", "isless", "islessequal",
               "islessgreater", "isordered", "isunordered"})
      add_giving(int_, "@convert_int#(" + name + "(x, y))");
    for (const std::string& name : Names{"isfinite", "isinf", "isnan", "isnormal", "signbit"}) {
      Call& call = add_giving(int_, "@convert_int#(" + name + "(x))");
      if (is_half() && name == "isnormal") call.reference = "isfinite(x) && fabs(x) >= 0x1p-14f";
    }
  }

  void add_geometry() {
    const std::vector<int> widths = {1, 2, 3, 4};
    add_on_small("dot(x, y)", epsilons(128)).widths = widths;
    add_on_small("cross(x, y)", epsilons(64)).widths = {3, 4};
    add_on_small("distance(x, y)", epsilons(64)).widths = widths;
    for (const char* expression : {"length(x)", "isnan(x) ? x : normalize(x)"}) {
      Call& call = add(expression);
      call.ulps = 6;
      call.widths = widths;
    }
    if (type_.name != "float") return;
    for (const char* call : {"fast_length(x)", "fast_distance(x, y)", "fast_normalize(x)"})
      add_on_small(call, 1e-3).widths = widths;
  }

  /// The `half_` forms are within 8192 units, and the `native_` ones are held to the same.
  void add_relaxed_maths() {
    const auto add_relaxed = [&](const std::string& call, const std::string& reference) {
      for (const char* prefix : {"half_", "native_"}) {
        Call& added = add_on_small(prefix + call, 1e-5);
        added.ulps = 8192;
        added.reference = reference;
      }
    };
    for (const std::string& name : Names{"cos", "exp", "exp2", "exp10", "sin", "tan"})
      add_relaxed(name + "(x / 4)", name + "(x / 4)");
    for (const std::string& name : Names{"log", "log2", "log10", "rsqrt", "sqrt"})
      add_relaxed(name + "(fabs(x))", name + "(fabs(x))");
    add_relaxed("powr(fabs(x), y)", "powr(fabs(x), y)");
    add_relaxed("divide(x, y)", "x / y");
    add_relaxed("recip(x)", "1 / x");
  }

  void add_half_storage() {
    for (const char* rounding : kRoundings) {
      for (const std::string aligned : {"", "a"}) {
        Call& call = add_giving(scalar(4, Kind::kReal),
                                str_format("({{ ushort16 room[2]; vstore{}_half#{}(x, 1, "
                                           "(half*)room); vload{}_half#(1, (half*)room); }})",
                                           aligned, rounding, aligned));
        if (!aligned.empty()) call.widths = {2, 3, 4, 8, 16};
      }
    }
  }

  void add_functions_of_whole_vectors() {
    const std::vector<int> vectors = {2, 3, 4, 8, 16};
    for (const Kind kind : {Kind::kSigned, Kind::kUnsigned}) {
      Call& call = add("select(x, y, z)");
      call.operands[2] = scalar(type_.bytes, kind);
      call.widths = {1, 2, 3, 4, 8, 16};
      if (is_half()) call.reference = "select(x, y, convert_int#(as_short#(z)))";
    }
    for (const std::string& start : Names{"shuffle(x, ", "shuffle(x.s10, ", "shuffle2(x, y, "}) {
      Call& call = add(start + "z)");
      call.operands[2] = unsigned_;
      call.widths = {2, 4, 8, 16};
      if (is_half()) call.reference = start + "convert_uint#(z))";
    }
    // These take a scalar in place of a vector.
    for (const char* call :
         {"max(x, y.s1)", "min(x, y.s0)", "clamp(x, min(y.s0, z.s1), max(y.s0, z.s1))"})
      add_on_small(call).widths = vectors;
    if (!type_.is_real()) return;
    for (const char* call :
         {"fmax(x, y.s0)", "fmin(x, y.s1)", "step(x.s0, y)", "ldexp(x, (int)y.s0)"})
      add_on_small(call).widths = vectors;
    for (const char* call :
         {"mix(x, y, fabs(z.s0) / 4)", "smoothstep(-1 - fabs(x.s0), 1 + fabs(y.s0), z)"})
      add_on_small(call, epsilons(32)).widths = vectors;
  }

  void add_conversions(const Scalar& to) {
    for (const char* rounding : kRoundings) {
      if (!to.is_real()) add_giving(to, str_format("convert_{}#_sat{}(x)", to.name, rounding));
      // With no saturation, a floating-point value must be in range.
      const bool must_fit = type_.is_real() && !to.is_real();
      Call& call =
          add_giving(to, str_format("convert_{}#{}({})", to.name, rounding,
                                    must_fit && to.kind == Kind::kUnsigned ? "fabs(x)" : "x"));
      if (must_fit) call.domain = Domain::kSmall;
      if (to.name != "half") continue;
      call.reference = str_format("convert_double{}(x)", rounding);
      call.half_rounding = rounding;
    }
  }

  const Scalar& type_;
  const Scalar& unsigned_ = scalar(type_.bytes, Kind::kUnsigned);
  const Scalar& int_ = scalar(4, Kind::kSigned);
  std::vector<Call> calls_;
};

}  // namespace

std::vector<Call> calls_on(const Scalar& type) { return Catalog(type).calls(); }

}  // namespace tideline::test
