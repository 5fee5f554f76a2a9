#include "scheduler/machine/time_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace tideline::scheduler {
namespace {

constexpr std::size_t kFeatureCount = std::tuple_size_v<Features>;
constexpr std::size_t kMostObservations = 32;
constexpr std::size_t kNeighbours = 3;
/// Observations within this distance, in octaves, count as being of the same launch.
constexpr float kNear = 0.25F;

float octaves(int steps) { return static_cast<float>(steps) / kStepsPerOctave; }

}  // namespace

bool TimeModel::covers(const Features& features) const {
  constexpr int kReach = 2 * kStepsPerOctave;
  bool is_covered = !empty();
  for (std::size_t i = 0; i < kFeatureCount; ++i)
    is_covered &= features[i] >= lowest_[i] - kReach && features[i] <= highest_[i] + kReach;
  return is_covered;
}

/// A feature counts as much as it is known to matter. The work-items always do.
float TimeModel::distance(const Features& a, const Features& b) const {
  float sum = 0;
  for (std::size_t i = 0; i < kFeatureCount; ++i)
    sum += (std::abs(exponents_[i]) + (i == 0 ? 0.5F : 0.05F)) * octaves(std::abs(a[i] - b[i]));
  return sum;
}

/// By how many octaves the power law rises between two launches.
float TimeModel::rise(const Features& from, const Features& to) const {
  float sum = 0;
  for (std::size_t i = 0; i < kFeatureCount; ++i) sum += exponents_[i] * octaves(to[i] - from[i]);
  return sum;
}

double TimeModel::predict(const Features& features) const {
  float nearest = std::numeric_limits<float>::max();
  for (const Observation& observation : observations_)
    nearest = std::min(nearest, distance(observation.features, features));
  std::array<float, kNeighbours> values = {};
  std::size_t count = 0;
  for (const auto& [at, log_value] : observations_ | std::views::reverse) {
    if (count < kNeighbours && distance(at, features) <= nearest + kNear)
      values[count++] = log_value + rise(at, features);
  }
  // Of two observations the lower counts, since noise only adds time.
  const auto [low, high] = std::minmax(values[0], values[count > 1 ? 1 : 0]);
  const float median = count == kNeighbours ? std::clamp(values[2], low, high) : low;
  return std::exp2(std::clamp(median, -100.0F, 100.0F));
}

void TimeModel::observe(const Features& features, double value, bool replaces_neighbours) {
  if (empty()) lowest_ = highest_ = features;
  for (std::size_t i = 0; i < kFeatureCount; ++i) {
    lowest_[i] = std::min(lowest_[i], features[i]);
    highest_[i] = std::max(highest_[i], features[i]);
  }
  const auto is_near = [&](const Observation& other) {
    return distance(other.features, features) <= kNear;
  };
  if (replaces_neighbours) std::erase_if(observations_, is_near);
  if (static_cast<std::size_t>(std::ranges::count_if(observations_, is_near)) >= kNeighbours) {
    observations_.erase(std::ranges::find_if(observations_, is_near));
  } else if (observations_.size() >= kMostObservations) {
    observations_.erase(observations_.begin());
  }
  observations_.push_back({features, static_cast<float>(std::log2(value))});
  fit();
}

/// Ridge regression by coordinate descent. The penalty keeps an exponent near 0 until its feature
/// has varied enough to show otherwise.
void TimeModel::fit() {
  constexpr float kPenalty = 0.1F;
  constexpr int kSweeps = 12;
  const auto mean_of = [&](auto project) {
    float sum = 0;
    for (const Observation& observation : observations_) sum += project(observation);
    return sum / static_cast<float>(observations_.size());
  };
  const float mean = mean_of([](const Observation& one) { return one.log_value; });
  std::vector<float> residuals;
  residuals.reserve(observations_.size());
  for (const Observation& one : observations_) residuals.push_back(one.log_value - mean);

  exponents_ = {};
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (std::size_t i = 0; i < kFeatureCount; ++i) {
      if (lowest_[i] == highest_[i]) continue;
      const float centre =
          mean_of([&](const Observation& one) { return octaves(one.features[i]); });
      const auto offset = [&](std::size_t k) {
        return octaves(observations_[k].features[i]) - centre;
      };
      float variance = kPenalty;
      float gradient = -kPenalty * exponents_[i];
      for (std::size_t k = 0; k < residuals.size(); ++k) {
        variance += offset(k) * offset(k);
        gradient += offset(k) * residuals[k];
      }
      const float step =
          std::clamp(exponents_[i] + gradient / variance, -2.0F, 4.0F) - exponents_[i];
      exponents_[i] += step;
      for (std::size_t k = 0; k < residuals.size(); ++k) residuals[k] -= step * offset(k);
    }
  }
}

}  // namespace tideline::scheduler
