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

/// Whether `view` refers to a buffer of this scheduler. Only a graph can use windows and scratch.
inline bool is_eager(const scheduler::Scheduler& scheduler, const detail::View& view) {
  return view.buffer && &view.buffer->context().ops() == &scheduler && !view.window &&
         !view.buffer->is_placeholder();
}

/// Says why a view is not `is_eager`.
[[noreturn]] void refuse_as_eager(const scheduler::Scheduler& scheduler, const detail::View& view);

inline void check_eager(const scheduler::Scheduler& scheduler, const detail::View& view) {
  if (!is_eager(scheduler, view)) refuse_as_eager(scheduler, view);
}

/// Applies `check_eager` to `view`, and converts it to an op's use.
scheduler::Use use_of(const scheduler::Scheduler& scheduler, const detail::View& view,
                      AccessMode mode);

/// Throws unless `context` is one of the scheduler's devices.
scheduler::Device& device_of(const scheduler::Scheduler& scheduler, const DeviceContext& context);

/// Creates a buffer, and returns a view of all of it. This fills in the size of `spec`.
detail::View create_view(scheduler::Scheduler& scheduler, std::size_t count,
                         std::size_t element_size, scheduler::BufferSpec spec);

}  // namespace tideline
