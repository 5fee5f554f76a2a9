#pragma once

#include <cstddef>
#include <memory>

#include "tools/workloads/demand.h"
#include "tools/workloads/workload.h"

namespace tideline::workloads {

struct PipelineOptions {
  std::size_t bytes = 64 << 20;  ///< The size of all chunks, rounded up to whole words.
  std::size_t chunks = 32;
  std::size_t steps = 16;  ///< Steps of work on each word.
};

Demand demand_of(const PipelineOptions& options);

/// Chunks of an array on the host go up to a device, are computed on, and come back.
std::unique_ptr<Workload> make_pipeline(Runtime& runtime, const PipelineOptions& options);

}  // namespace tideline::workloads
