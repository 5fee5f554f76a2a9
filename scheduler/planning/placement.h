#pragma once

#include <span>
#include <string>
#include <vector>

#include <tideline/policy.h>

#include "scheduler/planning/dependencies.h"
#include "scheduler/planning/machine.h"
#include "scheduler/policies/schedule.h"

namespace tideline::planning {

/// How long a node took in a run, and where.
struct Measurement {
  double seconds;
  DeviceId device;
};

/// The device and time that a policy chooses for each node. This class translates the graph and the
/// machine into the policy's terms, and keeps the resulting schedule.
class Placement {
 public:
  /// `measurements` is empty, or has an entry for each node.
  Placement(const Graph& graph, const Dependencies& dependencies, const Machine& machine,
            std::span<const Measurement> measurements, Policy policy);

  const policies::Schedule& schedule() const { return schedule_; }
  DeviceId device(NodeId node) const { return device_of_processor_[schedule_.processors[node]]; }

  /// Puts `node` on the processor of `other`, and keeps its time.
  void move_to(NodeId node, NodeId other) {
    schedule_.processors[node] = schedule_.processors[other];
  }

  /// For each node, why it is on its device. The arguments must be those of the constructor.
  std::vector<std::string> reasons(const Graph& graph, const Dependencies& dependencies,
                                   const Machine& machine) const;

 private:
  void describe_machine(const Machine& machine);
  void describe_costs(const Graph& graph, const Machine& machine,
                      std::span<const Measurement> measurements);
  void describe_inputs(const Graph& graph, const Dependencies& dependencies,
                       const Machine& machine);
  policies::TaskGraph task_graph(const Dependencies& dependencies) const;

  policies::Machine machine_;
  std::vector<double> costs_;
  std::vector<double> factors_;
  std::vector<std::uint32_t> factor_rows_;
  std::vector<double> input_times_;
  std::vector<std::uint32_t> input_rows_;
  std::vector<std::int32_t> priorities_;
  policies::Schedule schedule_;
  std::vector<DeviceId> device_of_processor_;
};

}  // namespace tideline::planning
