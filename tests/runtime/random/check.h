#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include <tideline/runtime.h>

namespace tideline::test {

struct RandomOptions {
  RuntimeOptions runtime = {};
  std::size_t programs = 20;
  std::size_t steps = 100;
  /// Each runs a program of its own, on its own part of the same buffers.
  std::size_t submitters = 1;
  /// Adds gates, tasks that throw, and cancellations.
  bool hostile = false;
  /// The devices fail commands, so any step may fail. What is read must still be right.
  bool has_faults = false;
  /// Adds graphs, and runs of them with new bindings.
  bool recorded = false;
  bool joint = false;   ///< As `ProgramOptions::has_joint_pieces`.
  bool bursts = false;  ///< As `ProgramOptions::has_bursts`.
  PlanOptions plan = {};
  /// One buffer wraps memory that the program reads and changes between its waits.
  bool wrapped = false;
  /// Adds conditions, withdrawals, snapshots and children to the eager tasks.
  bool dynamic = false;
  /// Calls declare that they only read what they also write, so that waits are missing.
  bool hide_writes = false;
  /// If not null, it counts the downloads that succeed.
  std::atomic<std::size_t>* reads = nullptr;
};

/// Runs seeded random programs, and compares what they read, and which tasks ran, with a serial
/// run. Returns the first difference, with its seed, or nothing.
///
/// TIDELINE_TEST_SEED sets the first seed, and TIDELINE_TEST_PROGRAMS overrides `programs` unless
/// writes are hidden.
std::string check_random_programs(const RandomOptions& options);

}  // namespace tideline::test
