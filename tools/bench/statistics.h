#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

namespace tideline::bench {

template <class Action>
double seconds_of(Action&& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The value below which a fraction `share` of the samples lies. There must be a sample.
double quantile(std::vector<double> samples, double share);

/// A median between its quartiles.
struct Spread {
  double low = 0;
  double median = 0;
  double high = 0;

  static Spread of(const std::vector<double>& samples) {
    return {quantile(samples, 0.25), quantile(samples, 0.5), quantile(samples, 0.75)};
  }
  Spread operator*(double factor) const { return {low * factor, median * factor, high * factor}; }
};

/// How the efficiency of a scheduler falls as its tasks shrink.
struct Curve {
  struct Point {
    double iterations;   ///< The iterations of each task.
    Spread granularity;  ///< The wall time x the workers / the tasks, in seconds.
  };

  double peak_rate = 0;            ///< Iterations a second, for each worker.
  std::vector<Point> points = {};  ///< From the longest tasks to the shortest.

  double efficiency(const Point& point, double Spread::* which = &Spread::median) const {
    return point.iterations / point.granularity.*which / peak_rate;
  }

  /// METG(50%): the least granularity that keeps half of the peak rate, interpolated on a
  /// logarithmic axis. It is infinite if no granularity does.
  Spread metg() const;
};

}  // namespace tideline::bench
