#pragma once

#include <cstddef>
#include <stdexcept>

namespace tideline::workloads {

/// A command that exceeds one of these limits is rejected. docs/command-line.md lists them.
inline constexpr std::size_t kMaxRuns = 1'000'000;
inline constexpr double kMaxTasksInARun = 1e7;
inline constexpr double kMaxTasksInAllRuns = 1e9;
inline constexpr double kMaxOperationsInAllRuns = 1e13;

/// The resources of one run of a workload, computed from its options alone. The counts are doubles,
/// because their products can overflow 64 bits.
struct Demand {
  double host_bytes = 0;
  double tasks = 0;
  double operations = 0;  ///< Passes through the innermost loop, each about a nanosecond on a core.
};

/// How a workload is going to be run.
struct Usage {
  std::size_t runs = 1;
  bool is_recorded = false;
};

class OverLimit : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws an `Error` with `kOutOfMemory` if the host has too little memory, so that the kernel does
/// not kill the process. Throws `OverLimit`, with the limit, if the runs would be too long.
void check_demand(const Demand& demand, const Usage& usage);

}  // namespace tideline::workloads
