#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/runner.h"
#include "tools/bench/statistics.h"

namespace tideline::bench {

/// The `devices` of an experiment that divides each step among all of the runtime's devices.
inline constexpr const char* kAllDevices = "all";

struct Result {
  Spread value;
  std::optional<double> p99 = {};   ///< The 99th percentile of a latency.
  std::optional<Curve> curve = {};  ///< The curve that a METG comes from.
};

struct Experiment {
  std::string devices;  ///< Such as "cuda:0", "all" and "cpu to cuda:0".
  std::string measure;  ///< Together with `devices`, the experiment's name.
  const char* unit;
  double weight;  ///< Its share of the time, relative to other experiments.
  /// Measures for about `seconds`, or for a few rounds if those take longer. Throws if a result is
  /// wrong.
  std::function<Result(double seconds)> run;
  bool gives_curve = false;
};

/// All experiments for the submitter's runtime, with graphs of `width` points. The first device of
/// each model stands for the others. `submitter` must outlive the experiments.
std::vector<Experiment> experiments_for(const Submitter& submitter, std::uint32_t width);

}  // namespace tideline::bench
