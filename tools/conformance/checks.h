#pragma once

#include <vector>

#include "tools/conformance/conformance.h"

namespace tideline::conformance {

// Each function returns the checks of one file.
std::vector<Check> memory_checks();
std::vector<Check> transfer_checks();
std::vector<Check> launch_checks();
std::vector<Check> queue_checks();
std::vector<Check> queue_option_checks();
std::vector<Check> context_checks();
std::vector<Check> timeline_checks();
std::vector<Check> kernel_checks();
std::vector<Check> program_checks();
std::vector<Check> thread_checks();

}  // namespace tideline::conformance
