#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/policies/problem.h"
#include "tools/graphs/task_graph.h"

namespace tideline::cli {

inline constexpr std::uint32_t kMaxPlanProcessors = 1024;

/// A graph file and a machine, as the placement policies take them.
class PlanProblem {
 public:
  /// The machine is `processors` equal processors with free transfers, or else the file's network.
  /// Throws a `UsageError` if that network cannot be used.
  PlanProblem(const graphs::TaskGraph& file, std::optional<std::uint32_t> processors);

  /// The graph's task ids are the file's task indices.
  policies::TaskGraph graph() const;
  const policies::Machine& machine() const { return machine_; }
  /// By processor.
  const std::vector<std::string>& device_names() const { return device_names_; }

 private:
  void use_network(const graphs::TaskGraph& file);

  std::vector<std::uint32_t> offsets_ = {0};
  std::vector<policies::TaskId> sources_;
  std::vector<double> sizes_;
  std::vector<double> costs_;
  std::vector<double> node_times_;
  std::vector<std::uint32_t> node_time_rows_;
  policies::Machine machine_;
  std::vector<std::string> device_names_;
};

}  // namespace tideline::cli
