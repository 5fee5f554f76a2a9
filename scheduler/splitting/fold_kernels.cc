#include "scheduler/splitting/fold_kernels.h"

#include <bit>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include <tideline/image.h>

#include "base/errors.h"
#include "devices/core/kernel_variants.h"

namespace tideline::scheduler {
namespace {

using Number = detail::Division::Number;

constexpr const char* kFoldSource = R"(
static T combine(T a, T b) { return COMBINATION; }

kernel void fold(global T* total, ulong stride PARTIALS) {
  const size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);
  global T* element = total + get_global_id(1) * stride + get_global_id(0);
  *element = combine(*element, RESULT);
}
)";

bool is_arithmetic(Reduction reduction) {
  return reduction == Reduction::kSum || reduction == Reduction::kProduct;
}

std::string type_of(const Reducer& reducer) {
  if (reducer.number == Number::kFloat) return reducer.size == sizeof(float) ? "float" : "double";
  constexpr const char* kIntegers[] = {"char", "short", "int", "long"};
  // Unsigned arithmetic gives the same bits, and may wrap around.
  const bool is_signed = reducer.number == Number::kSigned && !is_arithmetic(reducer.reduction);
  return str_format("{}{}", is_signed ? "" : "u", kIntegers[std::countr_zero(reducer.size)]);
}

std::string combination_of(Reduction reduction) {
  // `1u` keeps short integers from being promoted to `int`, and `a != a` keeps a NaN.
  constexpr const char* kCombinations[] = {"a + b", "1u * a * b", "a < b || a != a ? a : b",
                                           "a > b || a != a ? a : b"};
  return kCombinations[static_cast<std::size_t>(reduction)];
}

std::uint64_t identity_bits(const Reducer& reducer) {
  const auto [reduction, number, size] = reducer;
  if (number == Number::kFloat) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr double kIdentities[] = {0, 1, kInfinity, -kInfinity};
    const double identity = kIdentities[static_cast<std::size_t>(reduction)];
    return size == sizeof(float) ? std::bit_cast<std::uint32_t>(static_cast<float>(identity))
                                 : std::bit_cast<std::uint64_t>(identity);
  }
  if (is_arithmetic(reduction)) return reduction == Reduction::kSum ? 0 : 1;
  const std::uint64_t lowest = number == Number::kSigned ? std::uint64_t{1} << (8 * size - 1) : 0;
  return reduction == Reduction::kMax ? lowest : ~lowest;
}

}  // namespace

FillPattern Reducer::identity() const {
  static_assert(std::endian::native == std::endian::little, "a number is its first bytes");
  return {std::bit_cast<decltype(FillPattern::storage)>(identity_bits(*this)), size};
}

Kernel FoldKernels::get(const Reducer& reducer, std::size_t partials) {
  const std::lock_guard lock(mutex_);
  if (const auto known = kernels_.find({reducer, partials}); known != kernels_.end())
    return known->second;

  std::string parameters;
  std::string result = "p0[i]";
  for (std::size_t index = 0; index < partials; ++index) {
    parameters += str_format(", global const T* p{}", index);
    if (index != 0) result = str_format("combine({}, p{}[i])", result, index);
  }
  std::vector<DeviceCore*> cores;
  cores.reserve(devices_.size());
  for (const std::unique_ptr<Device>& device : devices_) cores.push_back(&device->core());
  const CompileOptions options = {.name = "fold.cl",
                                  .defines = {{"T", type_of(reducer)},
                                              {"COMBINATION", combination_of(reducer.reduction)},
                                              {"PARTIALS", parameters},
                                              {"RESULT", result}}};
  const Program program = build_program(cores, {portable(kFoldSource, options)});
  return kernels_[{reducer, partials}] = program.kernel("fold");
}

void FoldKernels::clear() {
  const std::lock_guard lock(mutex_);
  kernels_.clear();
}

}  // namespace tideline::scheduler
