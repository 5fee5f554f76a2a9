#include "devices/backends/level_zero/closed_graph.h"

#include <algorithm>
#include <utility>

#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {

ClosedGraph::ClosedGraph(std::shared_ptr<Context> context, const ListLayout& layout)
    : context_(std::move(context)), start_(context_, nullptr), resumed_(context_, nullptr) {
  while (events_.size() < layout.events) events_.emplace_back(context_, nullptr);
  final_events_.reserve(layout.final_events.size());
  for (const ListLayout::EventId id : layout.final_events)
    final_events_.push_back(events_[id].handle());
  for (const ListLayout::List& list : layout.lists)
    lists_.emplace_back(*context_, list, start_, events_);
}

ClosedGraph::~ClosedGraph() {
  // A list signals its last event a moment before it ends.
  if (state_ == State::kRunning) std::ranges::for_each(lists_, &ClosedList::await_end);
}

bool ClosedGraph::is_idle() {
  if (state_ == State::kRunning && resumed_.query() &&
      std::ranges::all_of(lists_, &ClosedList::has_ended)) {
    state_ = State::kIdle;
  }
  return state_ == State::kIdle;
}

void ClosedGraph::write(const GraphCommands& commands, const Version& version) {
  if (has(version)) return;
  // A failure leaves the lists half written.
  const std::optional<Version> before = std::exchange(version_, std::nullopt);
  const bool may_update = before && before->allocations_removed == version.allocations_removed;
  for (ClosedList& list : lists_) {
    if (!may_update || !list.update(commands)) list.record(commands, version.changes != 0);
  }
  version_ = version;
}

// Each signal is submitted before the waits for it, so this cannot deadlock on a shared engine.
void ClosedGraph::run(ImmediateQueue& queue) {
  start_.reset();
  resumed_.reset();
  for (Event& event : events_) event.reset();
  for (ClosedList& list : lists_) list.prepare(queue.replay_queue(list.hardware()));

  state_ = State::kBroken;
  queue.signal(start_);
  auto next = lists_.begin();
  try {
    for (; next != lists_.end(); ++next) next->execute();
    TIDELINE_ZE_CALL(zeCommandListAppendWaitOnEvents, queue.handles().list,
                     static_cast<std::uint32_t>(final_events_.size()), final_events_.data());
    queue.signal(resumed_);
  } catch (const Error&) {
    // Wait here, or a list could still run after the queue has reported its work as ended.
    std::ranges::for_each(lists_.begin(), next, &ClosedList::await_end);
    throw;
  }
  state_ = State::kRunning;
}

std::size_t ClosedGraph::commands() const {
  std::size_t sum = 0;
  for (const ClosedList& list : lists_) sum += list.commands();
  return sum;
}

}  // namespace tideline::level_zero
