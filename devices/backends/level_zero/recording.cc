#include "devices/backends/level_zero/recording.h"

#include <algorithm>

namespace tideline::level_zero {
namespace {

/// The commands that a run appends to the immediate list.
constexpr std::size_t kHandOffCommands = 3;

/// A closed list takes no room in the driver's ring buffer, however long it is. It adds at most
/// this much to a queue's load, so that the queue holds just enough lists never to run empty.
constexpr std::size_t kMostListCommands = 128;

}  // namespace

bool Recording::update(backend::Queue&, const backend::CommandGraph&,
                       std::span<const std::uint32_t> changed) {
  if (!changed.empty()) outdate_copies();
  return false;
}

std::optional<backend::Replayed> Recording::replay(backend::Queue& queue,
                                                   const backend::CommandGraph& graph,
                                                   const backend::Rounds&) {
  const std::uint64_t removed = context_->allocations().removed();
  if (std::exchange(allocations_removed_, removed) != removed) outdate_copies();
  auto& target = static_cast<Queue&>(queue);
  // A batched queue would submit its signal only after the list that waits for it.
  if (has_native_ || target.setup().options.batched) return std::nullopt;

  ListCopy& copy = idle_copy(target.setup().group);
  if (!copy.is_current) {
    has_native_ = !copy.list->record(graph);
    if (has_native_) return std::nullopt;
    copy.is_current = true;
  }
  copy.list->run(target);
  return backend::Replayed{kHandOffCommands + std::min(copy.list->commands(), kMostListCommands)};
}

std::string Recording::method() const {
  return has_native_ ? "commands one by one, as a task is native" : "a closed command list";
}

void Recording::outdate_copies() {
  for (ListCopy& copy : copies_) copy.is_current = false;
}

Recording::ListCopy& Recording::idle_copy(const QueueGroup& group) {
  ListCopy* stale = nullptr;
  for (ListCopy& copy : copies_) {
    if (!copy.list->is_idle()) continue;
    if (copy.is_current) return copy;
    stale = &copy;
  }
  if (stale != nullptr) return *stale;
  return copies_.emplace_back(ListCopy{std::make_unique<ClosedList>(context_, hardware_, group)});
}

}  // namespace tideline::level_zero
