#pragma once

#include <cstddef>
#include <memory>

#include <tideline/access.h>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/scheduler.h"

/// Checks of the handles and sizes that the API is given.
namespace tideline {

/// Throws unless `view` refers to a buffer or to scratch of this scheduler.
void check_owner(const scheduler::Scheduler& scheduler, const detail::View& view);

/// As `check_owner`, and also throws for windows and scratch, which only a graph can use.
void check_eager(const scheduler::Scheduler& scheduler, const detail::View& view);

/// Applies `check_eager` to `view`, and converts it to an op's use.
scheduler::Use use_of(const scheduler::Scheduler& scheduler, const detail::View& view,
                      AccessMode mode);

/// Throws unless `context` is one of the scheduler's devices.
scheduler::Device& device_of(const scheduler::Scheduler& scheduler, const DeviceContext& context);

/// Creates a buffer, and returns a view of all of it. This fills in the size of `spec`.
detail::View create_view(scheduler::Scheduler& scheduler, std::size_t count,
                         std::size_t element_size, scheduler::BufferSpec spec);

}  // namespace tideline
