#pragma once

#include <source_location>
#include <string_view>

#include <tideline/basic_builder.h>
#include <tideline/task.h>

#include "scheduler/scheduler.h"

namespace tideline {

/// A `call` with no edges, and no options but these.
struct PlainCall {
  std::string_view name;
  std::source_location location;
  const DeviceContext* device;  ///< Null if none was named.
  const detail::ClosureWork& work;
};

/// The short way for the commonest tasks: a plain call whose device needs no thought. Outside a
/// task, that is the host as the only device. Inside a task, it is that task's own device, and the
/// call must have no views.
///
/// Returns an empty handle, and does nothing, for any other task or any doubtful argument.
Task try_plain_call(scheduler::Scheduler& scheduler, const PlainCall& call);

}  // namespace tideline
