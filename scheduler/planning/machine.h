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

struct DeviceModel {
  std::string name = {};
  MemorySet memory = scheduler::kHostMemory;
  std::size_t capacity = 0;  ///< In bytes; 0 if the device works on the host's memory.
  bool runs_host_code = false;
  policies::DeviceSpeed speed = {};
  std::vector<bool> can_read = {};  ///< By device. If empty, none.

  bool is_lost = false;

  bool is_host() const { return capacity == 0; }
};

struct Machine {
  std::vector<DeviceModel> devices = {};
  /// Where some bytes of a buffer are now. If empty, nothing is anywhere.
  std::function<MemorySet(SlotId, const Region&)> holders = nullptr;
};

}  // namespace tideline::planning
