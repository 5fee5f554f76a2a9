#include "scheduler/planning/placement.h"

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/small_vector.h"
#include "scheduler/policies/place.h"
#include "scheduler/policies/reasons.h"

namespace tideline::planning {
namespace {

policies::Link link_between(const Machine& machine, DeviceId from, DeviceId to) {
  if (!machine.devices[to].links.empty()) {
    // An edge that the host takes part in ends a piece, and a policy does not foresee that the
    // results must come back.
    policies::Link link = machine.devices[to].links[from];
    if (machine.devices[from].is_host() || machine.devices[to].is_host()) link.latency *= 2;
    return link;
  }
  const std::vector<bool>& can_read = machine.devices[to].can_read;
  return policies::link_between(machine.devices[from].speed, machine.devices[to].speed,
                                !can_read.empty() && can_read[from]);
}

/// Sets each finite element of `row` to the time that the launch takes on one processor of that
/// device. Returns false if the estimator knows no more than the user.
bool estimate_row(const Machine& machine, const scheduler::Workload& workload,
                  std::span<double> row) {
  SmallVector<Estimate, 8> estimates;
  double least = policies::kInfinity;
  for (DeviceId device = 0; device < row.size(); ++device) {
    const Estimate& estimate = estimates.emplace_back(machine.estimate(workload, device));
    if (estimate.is_assumed) return false;
    if (row[device] != policies::kInfinity) least = std::min(least, estimate.seconds);
  }
  for (DeviceId device = 0; device < row.size(); ++device) {
    if (row[device] == policies::kInfinity) continue;
    const auto [seconds, occupancy, is_measured, is_assumed] = estimates[device];
    // A plan cannot take back a task that it has given to a device which turns out to be slow.
    constexpr double kDoubt = 8;
    const double doubt = is_measured || seconds < 2 * least ? 1 : kDoubt;
    row[device] = doubt * seconds * occupancy * machine.devices[device].speed.processors;
  }
  return true;
}

}  // namespace

Placement::Placement(const Graph& graph, const Dependencies& dependencies, const Machine& machine,
                     std::span<const Measurement> measurements, Policy policy) {
  describe_machine(machine);
  describe_costs(graph, machine, measurements);
  describe_inputs(graph, dependencies, machine);
  if (graph.any().has_priority) {
    for (const Node& node : graph.nodes) priorities_.push_back(node.priority);
  }
  schedule_ = policies::place(task_graph(dependencies), machine_, policy);
  device_of_processor_ = policies::processor_groups(machine_);
}

void Placement::describe_machine(const Machine& machine) {
  for (DeviceId from = 0; from < machine.devices.size(); ++from) {
    const DeviceModel& device = machine.devices[from];
    machine_.groups.push_back({.processors = device.speed.processors});
    for (DeviceId to = 0; to < machine.devices.size(); ++to) {
      machine_.links.push_back(link_between(machine, from, to));
    }
  }
}

/// Each choice of devices has two rows of factors: one for costs that are a fixed time, and one for
/// costs that are an amount of work, which a wider device does faster. A launch that the estimator
/// is asked about has a row of its own, which like launches share.
void Placement::describe_costs(const Graph& graph, const Machine& machine,
                               std::span<const Measurement> measurements) {
  const std::size_t devices = machine.devices.size();
  factors_.assign(2 * graph.choices.size() * devices, policies::kInfinity);
  for (std::size_t choice = 0; choice < graph.choices.size(); ++choice) {
    const auto is_lost = [&](DeviceId device) { return machine.devices[device].is_lost; };
    const bool has_no_other = std::ranges::all_of(graph.choices[choice], is_lost);
    for (const DeviceId device : graph.choices[choice]) {
      if (is_lost(device) && !has_no_other) continue;
      factors_[2 * choice * devices + device] = 1;
      factors_[(2 * choice + 1) * devices + device] = 1 / machine.devices[device].speed.width;
    }
  }
  costs_.reserve(graph.size());
  factor_rows_.reserve(graph.size());
  std::map<std::vector<double>, std::uint32_t> estimated_rows;
  std::vector<double> row(devices);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.workload != nullptr && machine.estimate && measurements.empty()) {
      std::copy_n(&factors_[std::size_t{2} * node.choice * devices], devices, row.begin());
      if (estimate_row(machine, *node.workload, row)) {
        const double cost = costs_.emplace_back(std::ranges::min(row));
        for (double& factor : row) factor /= cost;
        const auto [entry, is_new] =
            estimated_rows.try_emplace(row, static_cast<std::uint32_t>(factors_.size() / devices));
        if (is_new) factors_.insert(factors_.end(), row.begin(), row.end());
        factor_rows_.push_back(entry->second);
        continue;
      }
    }
    const bool is_work = node.seconds < 0 || !measurements.empty();
    double cost = node.seconds;
    if (!measurements.empty()) {
      cost = measurements[id].seconds * machine.devices[measurements[id].device].speed.width;
    } else if (is_work) {
      std::size_t bytes = 0;
      for (const std::uint32_t operand : graph.operands_of[id])
        bytes += graph.operands[operand].region.bytes();
      cost = policies::serial_seconds(static_cast<double>(bytes));
    }
    // Smaller costs differ only by noise, and tasks of equal cost are placed in tidier blocks.
    costs_.push_back(std::max(cost, is_work ? policies::kLeastTaskSeconds : 1e-9));
    factor_rows_.push_back(2 * node.choice + (is_work ? 1 : 0));
  }
}

void Placement::describe_inputs(const Graph& graph, const Dependencies& dependencies,
                                const Machine& machine) {
  if (!machine.holders || dependencies.inputs.empty()) return;
  const std::size_t devices = machine.devices.size();
  input_times_.resize(devices);
  input_rows_.resize(graph.size());
  for (const auto& [node, resource, region] : dependencies.inputs) {
    if (graph.choices[graph.nodes[node].choice].size() == 1) continue;
    const MemorySet holders = machine.holders(resource, region);
    // Data that only the host holds moves once and stays for later runs, so it does not count.
    if ((holders & ~scheduler::kHostMemory) == 0) continue;
    if (input_rows_[node] == 0) {
      input_rows_[node] = static_cast<std::uint32_t>(input_times_.size() / devices);
      input_times_.resize(input_times_.size() + devices);
    }
    const auto holder = std::ranges::find_if(machine.devices, [&](const DeviceModel& device) {
      return !device.is_host() && (holders & device.memory) != 0;
    });
    for (DeviceId device = 0; device < devices; ++device) {
      if ((holders & machine.devices[device].memory) != 0) continue;
      input_times_[input_rows_[node] * devices + device] +=
          link_between(machine, static_cast<DeviceId>(holder - machine.devices.begin()), device)
              .time(static_cast<double>(region.bytes()));
    }
  }
}

policies::TaskGraph Placement::task_graph(const Dependencies& dependencies) const {
  return {.predecessors = {dependencies.predecessors.offsets, dependencies.predecessors.items,
                           dependencies.bytes},
          .costs = costs_,
          .factors = {factors_, factor_rows_},
          .input_times = {input_times_, input_rows_},
          .priorities = priorities_};
}

std::vector<std::string> Placement::reasons(const Graph& graph, const Dependencies& dependencies,
                                            const Machine& machine) const {
  using Kind = policies::Reason::Kind;
  std::vector<std::string> texts;
  texts.reserve(graph.size());
  for (const policies::Reason& reason :
       policies::explain(task_graph(dependencies), machine_, schedule_)) {
    const double gain = (reason.runner_up_end - schedule_.ends[texts.size()]) * 1e6;
    const std::string& other = machine.devices[reason.runner_up].name;
    if (reason.kind == Kind::kOnlyChoice) {
      texts.emplace_back("it may run on no other device");
    } else if (reason.kind == Kind::kEarliest) {
      texts.push_back(str_format("it would end {:.3g} us later on {}, the next best", gain, other));
    } else {
      texts.push_back(str_format("it would end {:.3g} us sooner on {}, but this suits other tasks",
                                 -gain, other));
    }
  }
  return texts;
}

}  // namespace tideline::planning
