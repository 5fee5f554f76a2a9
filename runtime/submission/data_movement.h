#pragma once

#include <cstddef>
#include <source_location>
#include <span>

#include <tideline/task.h>

#include "scheduler/scheduler.h"

/// The implementation of the `Runtime` members that move data. Each function checks its arguments.
namespace tideline {

/// Brings `view` to `device`; or, if that is null, back to the memory that the buffer wraps.
Task submit_prefetch(scheduler::Scheduler& scheduler, const detail::View& view,
                     DeviceContext* device, std::source_location location);

Task submit_pin(scheduler::Scheduler& scheduler, const detail::View& view, DeviceContext& device,
                std::source_location location);
void end_pins(scheduler::Scheduler& scheduler, const detail::View& view, DeviceContext& device);

void submit_upload(scheduler::Scheduler& scheduler, const detail::View& view,
                   std::span<const std::byte> bytes, std::source_location location);
/// Returns once `bytes` are filled.
void run_download(scheduler::Scheduler& scheduler, const detail::View& view,
                  std::span<std::byte> bytes, std::source_location location);

}  // namespace tideline
