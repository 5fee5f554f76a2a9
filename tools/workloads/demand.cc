#include "tools/workloads/demand.h"

#include <fmt/format.h>
#include <unistd.h>

#include <tideline/error.h>

namespace tideline::workloads {
namespace {

/// The memory of a recorded task and its part of the plan, rounded up from what `heat` takes.
constexpr double kBytesPerRecordedTask = 1024;

void require_host_memory(double bytes) {
  constexpr double kMiB = 1 << 20;
  const auto installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes <= installed) return;
  throw Error(
      ErrorCode::kOutOfMemory,
      fmt::format("this size needs {:.0f} MiB of host memory, and the machine has {:.0f} MiB",
                  bytes / kMiB, installed / kMiB));
}

}  // namespace

void check_demand(const Demand& demand, const Usage& usage) {
  require_host_memory(demand.host_bytes);
  const auto runs = static_cast<double>(usage.runs);
  if (demand.tasks > kMaxTasksInARun) {
    throw OverLimit(fmt::format("these sizes make {:.0f} tasks, and the limit is {:.0f} in a run",
                                demand.tasks, kMaxTasksInARun));
  }
  if (runs * demand.tasks > kMaxTasksInAllRuns) {
    throw OverLimit(fmt::format("{} runs make {:.0f} tasks, and the limit is {:.0f} in all runs",
                                usage.runs, runs * demand.tasks, kMaxTasksInAllRuns));
  }
  if (runs * demand.operations > kMaxOperationsInAllRuns) {
    throw OverLimit(fmt::format("this takes {:.4g} operations, and the limit is {:g} in all runs",
                                runs * demand.operations, kMaxOperationsInAllRuns));
  }
  if (usage.is_recorded)
    require_host_memory(demand.host_bytes + demand.tasks * kBytesPerRecordedTask);
}

}  // namespace tideline::workloads
