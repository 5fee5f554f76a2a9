#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tideline/tideline.h>

#include "tools/workloads/dispatcher.h"

namespace tideline::workloads {

struct Description {
  std::string text = {};  ///< One line, for people.
  std::vector<std::pair<std::string, double>> parameters = {};
};

/// A computation with a known result. Its runtime must outlive it.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual Description describe() const = 0;

  /// Sets up the inputs of a run. After this, `check` fails until the run has been done.
  virtual void reset() = 0;

  /// Submits the tasks of one run, which are the same each time.
  virtual void submit(Dispatcher& dispatcher) = 0;

  /// Compares the result with a reference that uses no device. Returns where they first differ.
  virtual std::optional<std::string> check() = 0;
};

struct RunOptions {
  bool is_traced = false;
  ProgressMeter* meter = nullptr;  ///< It is given the tasks of an eager run.
};

struct Run {
  double seconds = 0;                   ///< From the first submission until all tasks have ended.
  std::vector<std::size_t> tasks = {};  ///< How many ran on each of `Runtime::devices`.
  std::optional<Trace> trace = std::nullopt;
};

/// Resets the workload, runs it and waits. Throws if a task failed.
Run run_once(Runtime& runtime, Workload& workload, const RunOptions& options = {});

/// Records the tasks of one run.
Graph record(Runtime& runtime, Workload& workload);

/// A workload that is recorded and compiled.
class Replayer {
 public:
  Replayer(Runtime& runtime, Workload& workload);

  const Plan& plan() const { return plan_; }
  /// Like `run_once`, with the plan.
  Run run(const RunOptions& options = {}) const;

 private:
  Runtime& runtime_;
  Workload& workload_;
  Dispatcher dispatcher_;
  Plan plan_;
};

constexpr std::size_t divide_up(std::size_t count, std::size_t part) {
  return count / part + (count % part != 0 ? 1 : 0);
}

}  // namespace tideline::workloads
