#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "devices/backends/level_zero/commands.h"
#include "devices/backends/level_zero/context/event.h"
#include "devices/backends/level_zero/list_layout.h"
#include "devices/backends/level_zero/queue.h"

namespace tideline::level_zero {

/// One list of a `ListLayout` as a regular command list, with the fence of its last execution. All
/// members but `has_ended` and `await_end` require that the list is idle.
class ClosedList {
 public:
  /// The list waits for `start`. `events` has an event for each id of the layout. The arguments
  /// must outlive this object.
  ClosedList(const Context& context, const ListLayout::List& layout, const Event& start,
             const std::deque<Event>& events)
      : context_(context), layout_(layout), start_(start), events_(events) {}

  const Hardware& hardware() const { return *layout_.hardware; }
  std::size_t commands() const { return commands_; }

  /// With `may_change`, the list is a mutable one if the device has those.
  void record(const GraphCommands& commands, bool may_change);
  /// Changes a recorded list in place. Returns false if it must be recorded again instead.
  bool update(const GraphCommands& commands);

  /// Readies the list for one `execute` on `queue`.
  void prepare(const std::shared_ptr<CommandQueue>& queue);
  void execute();

  /// Both are about the last `execute`.
  bool has_ended() const;
  void await_end() const noexcept;

 private:
  /// What the list has for one task.
  struct Written {
    std::uint32_t task;
    std::shared_ptr<const TaskCommands> commands;
    std::size_t first_id;  ///< Its first launch's index in `launch_ids_`.
  };

  void open(bool is_mutable);
  void append(const Command& command);

  const Context& context_;
  const ListLayout::List& layout_;
  const Event& start_;
  const std::deque<Event>& events_;

  std::vector<Written> written_;  // Before `list_`, which refers to its fill patterns.
  std::vector<std::uint64_t> launch_ids_;
  std::size_t commands_ = 0;
  bool is_mutable_ = false;
  OwnedList list_;
  std::shared_ptr<CommandQueue> queue_;  // The queue that `fence_` belongs to.
  OwnedFence fence_;
};

}  // namespace tideline::level_zero
