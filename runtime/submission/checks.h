#pragma once

#include <cstddef>
#include <memory>

#include <tideline/access.h>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/scheduler.h"

/// What the API checks of the handles and sizes that it is given.
namespace tideline {

/// Throws unless `view` is of one of the scheduler's buffers, or is scratch of one of its graphs.
void check_owner(const scheduler::Scheduler& scheduler, const detail::View& view);

/// The same, and it also throws for what only a graph can use.
void check_eager(const scheduler::Scheduler& scheduler, const detail::View& view);

/// `view` as an op's use, after that check.
scheduler::Use use_of(const scheduler::Scheduler& scheduler, const detail::View& view,
                      AccessMode mode);

/// Throws unless `context` is one of the scheduler's devices.
scheduler::Device& device_of(const scheduler::Scheduler& scheduler, const DeviceContext& context);

/// All of a new buffer, for which `spec` has all but the size.
detail::View create_view(scheduler::Scheduler& scheduler, std::size_t count,
                         std::size_t element_size, scheduler::BufferSpec spec);

}  // namespace tideline
