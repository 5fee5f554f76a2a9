#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/runner.h"
#include "tools/bench/statistics.h"

namespace tideline::bench {

/// The `devices` of an experiment that shares each step among all of the runtime's.
inline constexpr const char* kAllDevices = "all";

struct Result {
  Spread value;
  std::optional<double> p99 = {};   ///< Of a latency.
  std::optional<Curve> curve = {};  ///< Behind a METG.
};

struct Experiment {
  std::string devices;  ///< Such as "cuda:0", "all" and "cpu to cuda:0".
  std::string measure;  ///< With `devices`, it names the experiment.
  const char* unit;
  double weight;  ///< Its share of the time, against the others.
  /// Takes about that many seconds, or a few rounds if that is longer. Throws if a result is wrong.
  std::function<Result(double seconds)> run;
  bool gives_curve = false;
};

/// All that there is to measure on the submitter's runtime, with graphs of `width` points. The
/// first device of each model stands for the others. `submitter` must outlive the experiments.
std::vector<Experiment> experiments_for(const Submitter& submitter, std::uint32_t width);

}  // namespace tideline::bench
