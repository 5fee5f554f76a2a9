#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "devices/backends/level_zero/kernels/functions.h"
#include "devices/hal/backend.h"

/// The commands of a graph's tasks as data, from which lists are written and updated.
namespace tideline::level_zero {

struct FillCommand {
  void* to;
  std::size_t bytes;
  std::vector<std::byte> pattern;

  friend bool operator==(const FillCommand&, const FillCommand&) = default;
};

struct CopyCommand {
  StridedCopy copy;

  friend bool operator==(const CopyCommand& a, const CopyCommand& b);
};

/// One launch of the driver's, whose groups all have one size.
struct LaunchCommand {
  const Function* function;
  Grid grid;
  std::vector<std::byte> arguments;

  friend bool operator==(const LaunchCommand& a, const LaunchCommand& b);
};

using Command = std::variant<FillCommand, CopyCommand, LaunchCommand>;

/// The commands of one task, which run in order.
using TaskCommands = std::vector<Command>;

/// The commands of each task. A list shares those that it was written from, so a task has changed
/// since then exactly if its pointer has.
using GraphCommands = std::vector<std::shared_ptr<const TaskCommands>>;

/// Returns nothing for a task with a native command, which needs an immediate list.
std::optional<TaskCommands> capture(const backend::CommandGraph& graph, std::size_t task,
                                    std::size_t max_fill_pattern);

}  // namespace tideline::level_zero
