#pragma once

#include <cstddef>
#include <source_location>
#include <span>
#include <string_view>

#include <tideline/trace.h>

#include "scheduler/machine/device.h"
#include "scheduler/ops/use.h"

namespace tideline::scheduler {

class OpContext;

/// How a trace shows an op.
struct Traffic {
  Trace::Kind kind = Trace::Kind::kWork;
  std::size_t bytes = 0;
  std::size_t tasks = 1;  ///< For `kWork`: a piece of a plan has several.
};

/// Everything about a new op apart from its body and its edges.
struct OpSpec {
  OpContext& context;
  Device* device = nullptr;
  Route route = Route::kInline;
  /// Messages call a task `task "name"`, and call any other op by its bare name.
  bool is_task = false;
  std::string_view name = {};
  std::source_location location = {};
  int priority = 0;
  /// Runs the op even if a predecessor failed. A user's task still fails if a valid input cannot be
  /// copied to its device.
  bool ignores_failures = false;
  bool asks_admission = false;  ///< See `Body::admit`.
  bool is_join = false;         ///< The op only passes waits on, so a trace does not show it.
  bool follows = false;         ///< The op remembers whom it follows, so that it can be withdrawn.
  bool is_fork = false;         ///< The creating thread is likely to run the op and to free it.
  std::span<const Use> uses = {};
  Traffic traffic = {};
};

}  // namespace tideline::scheduler
