#pragma once

#include <cstdint>
#include <deque>

#include "devices/backends/level_zero/commands.h"
#include "devices/backends/level_zero/loader/api.h"

namespace tideline::level_zero {

/// Changes to the launches of a mutable command list, which go to the driver in one call.
class LaunchUpdates {
 public:
  LaunchUpdates() = default;
  LaunchUpdates(const LaunchUpdates&) = delete;
  LaunchUpdates& operator=(const LaunchUpdates&) = delete;

  /// Makes the next launch of `list` one that can be changed, and returns its id.
  static std::uint64_t reserve_id(ze_command_list_handle_t list);

  /// Adds what turns the launch `id` from `before` into `after`, which has the same function and
  /// must outlive this object.
  void add(std::uint64_t id, const LaunchCommand& before, const LaunchCommand& after);

  /// `list` must be idle. It is closed again.
  void apply_to(ze_command_list_handle_t list) const;

 private:
  /// Adds a descriptor to `kept` and to the end of the chain.
  template <class Descriptor>
  Descriptor& chain(std::deque<Descriptor>& kept, ze_structure_type_t type, std::uint64_t id);

  ze_mutable_commands_exp_desc_t head_ =
      typed<ze_mutable_commands_exp_desc_t>(ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC);
  const void** tail_ = &head_.pNext;
  std::deque<ze_mutable_kernel_argument_exp_desc_t> arguments_;
  std::deque<ze_mutable_group_size_exp_desc_t> sizes_;
  std::deque<ze_mutable_group_count_exp_desc_t> counts_;
  std::deque<ze_group_count_t> count_values_;
};

}  // namespace tideline::level_zero
