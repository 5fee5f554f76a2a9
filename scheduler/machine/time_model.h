#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <vector>

namespace tideline::scheduler {

/// The numbers that a launch's time may depend on: its work-items, and then its scalar arguments.
/// Each is a binary logarithm, in steps of `1 / kStepsPerOctave`.
using Features = std::array<std::int16_t, 8>;
inline constexpr int kStepsPerOctave = 8;

/// Predicts a positive quantity from its recent observations. A power law is fitted to all of them,
/// which shows the features that matter. A prediction follows that law from the median of the three
/// nearest observations, so it ignores one outlier and follows a change after two. Not thread-safe.
class TimeModel {
 public:
  bool empty() const { return observations_.empty(); }

  /// Whether each feature is within a factor of four of the values that were observed.
  bool covers(const Features& features) const;

  /// The model must not be empty.
  double predict(const Features& features) const;

  /// With `replaces_neighbours`, the observations of like features are dropped as stale.
  void observe(const Features& features, double value, bool replaces_neighbours = false);

  static auto fields(auto& self) {
    return std::tie(self.observations_, self.lowest_, self.highest_, self.exponents_);
  }

 private:
  struct Observation {
    Features features;
    float log_value;

    static auto fields(auto& self) { return std::tie(self.features, self.log_value); }
  };

  float distance(const Features& a, const Features& b) const;
  float rise(const Features& from, const Features& to) const;
  void fit();

  std::vector<Observation> observations_;  // The newest last.
  Features lowest_ = {};
  Features highest_ = {};
  std::array<float, std::tuple_size_v<Features>> exponents_ = {};
};

}  // namespace tideline::scheduler
