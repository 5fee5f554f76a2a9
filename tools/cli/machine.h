#pragma once

#include <memory>
#include <vector>

#include <tideline/runtime.h>

#include "tools/cli/output.h"

namespace tideline::cli {

inline constexpr char kDevicesHelp[] =
    "Such as cpu,cuda:0-1,ze,sim:0-3 or cuda:0/4 (default: every real device)";

/// Both list the devices, and why a back end has none.
Json describe_machine(const std::vector<BackendInfo>& backends);
void print_machine(const std::vector<BackendInfo>& backends);

/// Throws `UsageError` if the options are wrong, or name a device that this machine lacks.
std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& options);

}  // namespace tideline::cli
