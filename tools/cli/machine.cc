#include "tools/cli/machine.h"

#include <string>

#include <nlohmann/json.hpp>

#include "tools/cli/command.h"

namespace tideline::cli {
namespace {

Json describe(const DeviceInfo& device) {
  const DeviceProperties& properties = device.properties;
  return {{"name", device.spec.name()},
          {"backend", to_string(device.spec.backend)},
          {"model", properties.name},
          {"vendor", properties.vendor},
          {"type", to_string(properties.type)},
          {"driver_version", properties.driver_version},
          {"compute_units", properties.compute_units},
          {"global_memory", properties.global_memory},
          {"local_memory", properties.local_memory},
          {"max_group_size", properties.max_group_size},
          {"compute_queues", properties.compute_queues},
          {"copy_queues", properties.copy_queues},
          {"fp64", properties.fp64},
          {"atomics64", properties.atomics64},
          {"integrated", properties.integrated},
          {"problem", properties.problem.empty() ? Json() : Json(properties.problem)}};
}

}  // namespace

Json describe_machine(const std::vector<BackendInfo>& backends) {
  Json result = {{"devices", Json::array()}, {"backends", Json::array()}};
  for (const BackendInfo& backend : backends) {
    for (const DeviceInfo& device : backend.devices) result["devices"].push_back(describe(device));
    result["backends"].push_back(
        {{"name", to_string(backend.backend)},
         {"available", !backend.devices.empty()},
         {"problem", backend.problem.empty() ? Json() : Json(backend.problem)}});
  }
  return result;
}

void print_machine(const std::vector<BackendInfo>& backends) {
  std::vector<std::vector<std::string>> rows = {{"device", "units", "memory", "driver", "model"}};
  for (const BackendInfo& backend : backends) {
    if (backend.devices.empty()) {
      rows.push_back({to_string(backend.backend), "missing: " + backend.problem});
    }
    for (const auto& [spec, properties] : backend.devices) {
      if (!properties.problem.empty()) {
        rows.push_back({spec.name(), "unusable: " + properties.problem});
        continue;
      }
      const char* note = spec.backend == Backend::kSim ? " (any number; used only if named)" : "";
      rows.push_back({spec.name(), std::to_string(properties.compute_units),
                      format_bytes(properties.global_memory),
                      properties.driver_version.empty() ? "-" : properties.driver_version,
                      properties.name + note});
    }
  }
  print_table(rows);
}

std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& options) {
  try {
    return std::make_unique<Runtime>(options);
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (code != ErrorCode::kInvalidArgument && code != ErrorCode::kUnavailable) throw;
    throw UsageError(error.what());
  }
}

}  // namespace tideline::cli
