#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tools/workloads/demand.h"
#include "tools/workloads/workload.h"

namespace tideline::workloads {

struct HeatOptions {
  std::size_t size = 1024;      ///< Rows and columns of the plate, within its fixed border.
  std::size_t tile = SIZE_MAX;  ///< The most columns of a strip.
  std::size_t steps = 100;
};

Demand demand_of(const HeatOptions& options);

/// Diffuses heat over a plate of floats with a five-point stencil: a split launch for each strip
/// and step.
std::unique_ptr<Workload> make_heat(Runtime& runtime, const HeatOptions& options);

}  // namespace tideline::workloads
