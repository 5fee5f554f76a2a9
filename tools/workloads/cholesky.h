#pragma once

#include <cstddef>
#include <memory>

#include "tools/workloads/demand.h"
#include "tools/workloads/workload.h"

namespace tideline::workloads {

struct CholeskyOptions {
  std::size_t size = 1024;  ///< Rows and columns of the matrix.
  std::size_t tile = 128;   ///< Rows and columns of a tile. The last ones may be smaller.
};

Demand demand_of(const CholeskyOptions& options);

/// Factors a symmetric positive definite matrix in place, a tile at a time. Its elements are
/// doubles, or floats if some device has no doubles.
std::unique_ptr<Workload> make_cholesky(Runtime& runtime, const CholeskyOptions& options);

}  // namespace tideline::workloads
