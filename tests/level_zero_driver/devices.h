#pragma once

#include <cstdint>
#include <vector>

#include "tests/level_zero_driver/state.h"

namespace tideline::test_driver {

inline constexpr std::size_t kMemoryBytes = std::size_t{8} << 30;
inline constexpr std::size_t kLargestPlainAllocation = (std::size_t{4} << 30) - 8192;
inline constexpr std::uint32_t kLargestGroup = 1024;
inline constexpr std::uint32_t kLocalBytes = 64 << 10;
/// What a mutable list can change in a launch.
inline constexpr ze_mutable_command_exp_flags_t kMutations =
    ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT |
    ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE;

struct Device : Object {
  DeviceModel model;
  std::uint32_t index = 0;  ///< The whole device's index within its driver.
  std::uint32_t part = 0;   ///< 0 for a whole device; sub-devices count from 1.
  std::vector<ze_device_handle_t> sub_devices;
  std::size_t allocated = 0;

  bool computes(std::uint32_t ordinal) const {
    return (model.queue_groups[ordinal] & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) != 0;
  }
  std::size_t max_fill_pattern(std::uint32_t ordinal) const { return computes(ordinal) ? 16 : 1; }

  /// Whether `other` is this device or one of its sub-devices.
  bool contains(const Device& other) const {
    return index == other.index && (part == 0 || part == other.part);
  }
  bool can_access(const Device& peer) const {
    return index == peer.index || profile().peers != Peers::kNone;
  }
};

struct Context : Object {
  bool is_hung = false;
  std::size_t running_commands = 0;

  /// The application learns of a hang only when nothing touches its memory any more.
  bool is_lost() const { return is_hung && running_commands == 0; }
};

/// The timestamp counter that all devices share. Its invalid bits are not zero.
std::uint64_t read_clock();
void wrap_clock_in(std::uint64_t nanoseconds);

}  // namespace tideline::test_driver
