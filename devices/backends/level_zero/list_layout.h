#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// How the tasks of a command graph are dealt to command lists, and which events join the lists.
///
/// The queues of a device may share one engine, where a wait holds back all that was submitted
/// later. So every signal must be submitted before the waits for it, and two devices that take
/// turns need a list for each turn. A graph with one device has one list.
struct ListLayout {
  using EventId = std::uint32_t;

  struct Step {
    std::uint32_t task;
    std::vector<EventId> waits = {};  ///< Signalled by earlier lists.
  };
  /// Tasks that are independent of each other, and that follow all earlier levels of their list.
  struct Level {
    std::vector<Step> steps = {};
    std::optional<EventId> signal = {};  ///< A list's last level always has one.
  };
  struct List {
    const Hardware* hardware;
    std::vector<Level> levels = {};
  };

  std::vector<List> lists;  ///< In the order of their submission.
  std::size_t events = 0;
  std::vector<EventId> final_events;  ///< Once these have happened, all tasks have ended.
};

/// `devices` has the device of each task.
ListLayout lay_out_lists(const backend::CommandGraph& graph,
                         std::span<const Hardware* const> devices);

}  // namespace tideline::level_zero
