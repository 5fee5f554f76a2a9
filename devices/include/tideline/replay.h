#pragma once

#include <chrono>

namespace tideline {

/// How a GPU runs its part of a plan. The results are the same either way.
enum class ReplayMethod {
  kAutomatic,  ///< A resident kernel for small kernels, and the driver for the rest.
  kDriver,     ///< Always as a CUDA Graph or a closed Level Zero list.
  kResident,   ///< A resident kernel wherever possible: for portable kernels on CUDA.
};

struct ReplayOptions {
  ReplayMethod method = ReplayMethod::kAutomatic;
  /// How long a task inside a resident kernel may wait for others. Past that, the device fails.
  std::chrono::milliseconds wait_limit = std::chrono::minutes(1);
};

}  // namespace tideline
