#include "tests/level_zero_driver/half_maths.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include <spirv/unified1/OpenCL.std.h>
#include <spirv/unified1/spirv.hpp>

namespace tideline::test_driver {
namespace {

using Words = std::vector<std::uint32_t>;

/// All operands of these have the type of the result.
constexpr std::uint32_t kWidenedFunctions[] = {
    OpenCLLIB::Ceil,  OpenCLLIB::Copysign, OpenCLLIB::Fabs, OpenCLLIB::Floor,
    OpenCLLIB::Fma,   OpenCLLIB::Fmax,     OpenCLLIB::Fmin, OpenCLLIB::Rint,
    OpenCLLIB::Round, OpenCLLIB::Sqrt,     OpenCLLIB::Trunc};

/// Copies a module, an instruction at a time.
class HalfWidener {
 public:
  static constexpr std::size_t kHeaderWords = 5;

  explicit HalfWidener(std::span<const std::uint32_t> header)
      : out_(header.begin(), header.end()) {}

  void add(spv::Op op, const Words& operands) {
    if (op == spv::OpTypeFloat && operands[1] == 16) half_ = operands[0];
    if (op == spv::OpTypeFloat && operands[1] == 32) float_ = operands[0];
    // The types end where the first function starts.
    if (op == spv::OpFunction && half_ != 0 && float_ == 0) {
      float_ = new_id();
      emit(spv::OpTypeFloat, {float_, 32});
    }
    const bool is_missing = op == spv::OpExtInst && operands[0] == half_ &&
                            std::ranges::count(kWidenedFunctions, operands[3]) != 0;
    is_missing ? emit_in_floats(operands) : emit(op, operands);
  }

  const Words& words() const { return out_; }

 private:
  std::uint32_t new_id() {
    constexpr std::size_t kBound = 3;
    return out_[kBound]++;
  }

  void emit(spv::Op op, const Words& operands) {
    out_.push_back(static_cast<std::uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
    out_.insert(out_.end(), operands.begin(), operands.end());
  }

  /// `call` has the result's type and id, the set of functions, the function and its arguments.
  void emit_in_floats(const Words& call) {
    Words wide = {float_, new_id(), call[2], call[3]};
    for (const std::uint32_t argument : std::span(call).subspan(4)) {
      wide.push_back(new_id());
      emit(spv::OpFConvert, {float_, wide.back(), argument});
    }
    emit(spv::OpExtInst, wide);
    emit(spv::OpFConvert, {half_, call[1], wide[1]});
  }

  Words out_;
  std::uint32_t half_ = 0;
  std::uint32_t float_ = 0;
};

}  // namespace

std::string widen_half_maths(const std::string& spirv) {
  Words words(spirv.size() / sizeof(std::uint32_t));
  std::memcpy(words.data(), spirv.data(), words.size() * sizeof(std::uint32_t));
  HalfWidener widener(std::span<const std::uint32_t>(words.data(), HalfWidener::kHeaderWords));
  for (auto at = words.begin() + HalfWidener::kHeaderWords; at != words.end();) {
    const auto end = at + (*at >> spv::WordCountShift);
    widener.add(static_cast<spv::Op>(*at & spv::OpCodeMask), Words(at + 1, end));
    at = end;
  }
  return {reinterpret_cast<const char*>(widener.words().data()),
          widener.words().size() * sizeof(std::uint32_t)};
}

}  // namespace tideline::test_driver
