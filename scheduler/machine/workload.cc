#include "scheduler/machine/workload.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "scheduler/machine/device.h"
#include "scheduler/machine/kernel_times.h"

namespace tideline::scheduler {
namespace {

/// Reads the logarithm off the number's bits, so that no value can raise a floating-point trap.
template <class Bits>
std::int16_t feature_of_float(Bits bits) {
  constexpr int kMantissa = sizeof(Bits) == 4 ? 23 : 52;
  constexpr int kBias = sizeof(Bits) == 4 ? 127 : 1023;
  constexpr int kLimit = 64 * kStepsPerOctave;
  const auto steps = static_cast<int>(
      Bits{bits << 1} >> (1 + kMantissa - std::countr_zero(unsigned{kStepsPerOctave})));
  return static_cast<std::int16_t>(std::clamp(steps - kBias * kStepsPerOctave, -kLimit, kLimit));
}

std::int16_t feature_of(double number) {
  return feature_of_float(std::bit_cast<std::uint64_t>(number));
}

template <class T>
T value_of(const KernelArgument& argument) {
  T value;
  std::memcpy(&value, argument.bytes, sizeof(T));
  return value;
}

std::int16_t feature_of(const KernelArgument& argument) {
  if (argument.number == KernelArgument::Number::kFloat) {
    if (argument.size == 4) return feature_of_float(value_of<std::uint32_t>(argument));
    return argument.size == 8 ? feature_of_float(value_of<std::uint64_t>(argument)) : 0;
  }
  const std::int64_t value = argument.size == 4   ? value_of<std::int32_t>(argument)
                             : argument.size == 8 ? value_of<std::int64_t>(argument)
                             : argument.size == 2 ? value_of<std::int16_t>(argument)
                                                  : value_of<std::uint8_t>(argument);
  return feature_of(1 + std::abs(static_cast<double>(value)));
}

}  // namespace

Workload Workload::of_launch(KernelTimes& times, std::span<const KernelArgument> arguments,
                             double work_items, double groups) {
  Workload workload{
      .kernel = &times, .work_items = std::max(work_items, 1.0), .groups = std::max(groups, 1.0)};
  Features& features = workload.features;
  features[0] = feature_of(workload.work_items);
  std::size_t next = 1;
  for (const KernelArgument& argument : arguments) {
    if (argument.kind != KernelArgument::Kind::kValue ||
        argument.number == KernelArgument::Number::kUnknown)
      continue;
    // The scalars that have no feature left share the last one, as their product.
    std::int16_t& feature = features[std::min(next++, features.size() - 1)];
    feature = static_cast<std::int16_t>(feature + feature_of(argument));
  }
  return workload;
}

Workload Workload::part(double share) const {
  Workload result = *this;
  result.work_items = std::max(work_items * share, 1.0);
  result.groups = std::max(groups * share, 1.0);
  result.features[0] = feature_of(result.work_items);
  result.bytes *= share;
  result.stated_seconds = stated_seconds < 0 ? stated_seconds : stated_seconds * share;
  return result;
}

std::shared_ptr<Sample> Workload::sample_on(const Device& device) const {
  return kernel->note_launch(*this, device, on(device), KernelTimes::Purpose::kWork,
                             steady_seconds());
}

double Workload::span_on(const Device& device) const {
  if (device.executor() != nullptr) return work_items / std::min(groups, device.lanes());
  return policies::kGpuLaneSlowdown * std::max(work_items / device.lanes(), 1.0);
}

double Workload::occupancy_on(const Device& device) const {
  if (!device.has_own_memory()) return std::min(groups / device.lanes(), 1.0);
  if (device.executor() != nullptr || kernel == nullptr) return 1;
  // A GPU needs several work-items for each lane to hide its latencies.
  constexpr double kItemsPerLane = 4;
  return std::clamp(work_items / (kItemsPerLane * device.lanes()),
                    1 / static_cast<double>(device.queues().computing()), 1.0);
}

Prediction Workload::on(const Device& device) const {
  constexpr double kLongest = 1e4;  // So that no sum of nanoseconds overflows.
  Prediction prediction =
      kernel != nullptr
          ? kernel->predict(*this, device)
          : Prediction{.seconds = std::max(policies::kLeastTaskSeconds,
                                           policies::serial_seconds(bytes) / device.speed().width),
                       .basis = Basis::kAssumed};
  if (prediction.basis <= Basis::kAssumed && stated_seconds >= 0)
    prediction = {.seconds = stated_seconds, .basis = Basis::kAssumed};
  prediction.seconds = std::clamp(prediction.seconds, 1e-9, kLongest);
  prediction.occupancy = occupancy_on(device);
  return prediction;
}

}  // namespace tideline::scheduler
