#include "devices/backends/level_zero/recording.h"

#include <algorithm>

#include "base/errors.h"

namespace tideline::level_zero {
namespace {

/// The commands that a run appends to the immediate list.
constexpr std::size_t kHandOffCommands = 3;

/// A closed list takes no room in the driver's ring buffer, however long it is. It adds at most
/// this much to a queue's load, so that the queue holds just enough lists never to run empty.
constexpr std::size_t kMostListCommands = 128;

}  // namespace

void Recording::prepare(const backend::CommandGraph& graph) {
  if (!commands_.empty()) return;
  devices_.resize(graph.size());
  for (std::size_t task = 0; task < graph.size(); ++task) {
    devices_[task] = &hardware_of_(graph.peer(task));
    has_peers_ |= graph.peer(task) != nullptr;
  }
  layout_ = lay_out_lists(graph, devices_);
  commands_.resize(graph.size());
}

bool Recording::update(backend::Queue&, const backend::CommandGraph& graph,
                       std::span<const std::uint32_t> changed) {
  prepare(graph);
  if (has_native_) return false;
  for (const std::uint32_t task : changed) {
    std::optional<TaskCommands> now =
        capture(graph, task, devices_[task]->compute().max_fill_pattern);
    has_native_ = !now;
    if (!now) break;
    std::shared_ptr<const TaskCommands>& kept = commands_[task];
    if (kept && *kept == *now) continue;
    if (kept) ++changes_;
    kept = std::make_shared<const TaskCommands>(std::move(*now));
  }
  return false;
}

std::optional<backend::Replayed> Recording::replay(backend::Queue& queue,
                                                   const backend::CommandGraph&,
                                                   const backend::Rounds&) {
  // A batched queue would submit its signal only after the list that waits for it.
  if (has_native_ || static_cast<Queue&>(queue).setup().options.batched) {
    if (!has_peers_) return std::nullopt;
    throw_invalid("tasks of several Level Zero devices cannot be replayed one by one on one queue");
  }
  const ClosedGraph::Version version{changes_, context_->allocations().removed()};
  ClosedGraph& copy = idle_copy(version);
  copy.write(commands_, version);
  copy.run(static_cast<ImmediateQueue&>(queue));
  return backend::Replayed{kHandOffCommands + std::min(copy.commands(), kMostListCommands)};
}

std::string Recording::method() const {
  if (has_native_) return "commands one by one, as a task is native";
  if (layout_.lists.size() <= 1) return "a closed command list";
  return str_format("{} closed command lists", layout_.lists.size());
}

ClosedGraph& Recording::idle_copy(const ClosedGraph::Version& version) {
  ClosedGraph* stale = nullptr;
  for (ClosedGraph& copy : copies_) {
    if ((stale != nullptr && !copy.has(version)) || !copy.is_idle()) continue;
    if (copy.has(version)) return copy;
    stale = &copy;
  }
  return stale != nullptr ? *stale : copies_.emplace_back(context_, layout_);
}

}  // namespace tideline::level_zero
