#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <vector>

#include "devices/backends/level_zero/queue.h"

namespace tideline::level_zero {

/// Gathers a burst of launches in a regular list, which an in-order immediate list then takes as
/// one command. An append to an immediate list also submits, and so costs several times as much.
/// One thread calls it at a time.
class Gatherer {
 public:
  Gatherer(const Queue::Setup& setup, ze_command_list_handle_t immediate);

  /// The list for the next launch. The first few in a row go to the immediate list.
  ze_command_list_handle_t list_for_launch();

  /// Appends what was gathered to the immediate list. Call it before any other command goes there.
  /// If the driver refuses, the launches are lost, so each later call throws too.
  void flush();
  /// As `flush`, but leaves a refusal for a later call to throw.
  void try_flush() noexcept;

  /// As `backend::Queue::allow_gathering`.
  void allow(bool is_allowed) noexcept {
    is_allowed_ = is_allowed;
    if (!is_allowed) try_flush();
  }

  /// The lists that were appended since the last call, or null. Keep them until they have run.
  std::shared_ptr<const void> take_appended();

 private:
  class Pool;

  static constexpr std::size_t kLeastRow = 6;

  bool is_in_burst() const;

  const ze_command_list_handle_t immediate_;
  const std::shared_ptr<Pool> pool_;  // Null if the queue cannot gather.
  bool is_allowed_ = true;
  std::size_t launches_in_a_row_ = 0;
  std::size_t least_row_ = kLeastRow;  // It rises after a row that was not worth its list.
  Deadline long_row_goes_on_until_ = {};
  OwnedList open_;
  std::vector<OwnedList> appended_;
  std::exception_ptr refusal_;
};

}  // namespace tideline::level_zero
