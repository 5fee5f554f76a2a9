#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "scheduler/planning/graph.h"
#include "scheduler/policies/cost_model.h"
#include "scheduler/policies/problem.h"
#include "scheduler/regions/hazard_cell.h"

namespace tideline::planning {

using scheduler::MemorySet;

/// What the planner knows about one device.
struct DeviceModel {
  std::string name = {};
  MemorySet memory = scheduler::kHostMemory;
  std::size_t capacity = 0;  ///< In bytes; 0 if the device works on the host's memory.
  bool runs_host_code = false;
  policies::DeviceSpeed speed = {};
  /// By device: whether its memory can be read directly. Empty means none.
  std::vector<bool> can_read = {};
  /// By device: the link that brings its bytes here. If empty, that follows from the members above.
  std::vector<policies::Link> links = {};
  /// Equal for devices that can run one piece together, with the transfers between them.
  std::uint32_t joint_group = kNone;

  bool is_lost = false;

  bool is_host() const { return capacity == 0; }
};

/// What a launch is expected to take on one device.
struct Estimate {
  double seconds;    ///< If it has the device to itself.
  double occupancy;  ///< The share of the device that it keeps busy meanwhile.
  bool is_measured;  ///< On this device or one of its kind.
  bool is_assumed;   ///< `seconds` is only the cost that the user stated.
};

struct Machine {
  std::vector<DeviceModel> devices = {};
  /// Tells which memories now hold a region. If null, planning ignores where the data is.
  std::function<MemorySet(ResourceId, const Region&)> holders = nullptr;
  /// The estimator's answer for a launch. If null, the costs of launches are guessed.
  std::function<Estimate(const scheduler::Workload&, DeviceId)> estimate = nullptr;
};

}  // namespace tideline::planning
