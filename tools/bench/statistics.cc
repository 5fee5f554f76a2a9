#include "tools/bench/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tideline::bench {
namespace {

double metg_of(const Curve& curve, double Spread::* which) {
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < curve.points.size(); ++i) {
    const double above = curve.efficiency(curve.points[i], which);
    if (above < 0.5) continue;
    double granularity = curve.points[i].granularity.*which;
    if (i + 1 < curve.points.size()) {
      const Curve::Point& next = curve.points[i + 1];
      if (const double below = curve.efficiency(next, which); below < 0.5)
        granularity *=
            std::pow(next.granularity.*which / granularity, (above - 0.5) / (above - below));
    }
    least = std::min(least, granularity);
  }
  return least;
}

}  // namespace

double quantile(std::vector<double> samples, double share) {
  const auto nth = samples.begin() + std::lround(share * static_cast<double>(samples.size() - 1));
  std::ranges::nth_element(samples, nth);
  return *nth;
}

Spread Curve::metg() const {
  // Interpolation need not keep the median and the quartiles in order.
  const double median = metg_of(*this, &Spread::median);
  return {std::min(median, metg_of(*this, &Spread::low)), median,
          std::max(median, metg_of(*this, &Spread::high))};
}

}  // namespace tideline::bench
