#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "scheduler/ops/op.h"
#include "scheduler/planning/layout.h"
#include "scheduler/recording/recorded.h"

namespace tideline::scheduler {

/// The buffers, parameter values and window ranges of one run. Scratch resources always map to the
/// buffers of the plan's first `InFlightSlot`. Immutable once it is shared.
class BindingTable {
 public:
  struct Target {
    BufferState* buffer;
    std::size_t shift;
  };

  /// The table of a run with no substitutions. The buffers in `targets` must outlive its use.
  BindingTable(const Recorded& recorded, std::span<const Target> targets);

  /// A copy of `base` with substitutions. Throws if they do not fit. The table keeps their buffers
  /// alive without being a handle, so that buffers which only pending runs use count towards the
  /// `PendingLimit`.
  BindingTable(const BindingTable& base, const Recorded& recorded,
               std::span<const Substitution> substitutions);

  /// Returns a table that keeps no bound buffer alive. Only its parameters and windows may be used.
  static std::shared_ptr<const BindingTable> without_buffers(
      const std::shared_ptr<const BindingTable>& table);

  /// A copy in which the integer parameter `param` is `value`.
  std::shared_ptr<const BindingTable> with_value(const Recorded& recorded, std::uint32_t param,
                                                 std::uint64_t value) const;

  // These three are for a table that nobody uses yet. `place_windows` must come last.
  void set_target(planning::ResourceId resource, Target target) { targets_[resource] = target; }
  void set_value(std::uint32_t param, std::span<const std::byte> value);
  void place_windows(const Recorded& recorded);

  std::span<const Target> targets() const { return targets_; }

  /// The operand's bytes in this run, within the buffer that was recorded.
  const Region& region_of(const planning::Operand& operand) const {
    return operand.window == planning::kNone ? operand.region : windows_[operand.window];
  }

  Use use_of(planning::ResourceId resource, Region region, AccessMode mode) const {
    region.offset += targets_[resource].shift;
    return {targets_[resource].buffer, region, mode};
  }
  Use use_of(const planning::Access& access) const {
    return use_of(access.resource, access.region, access.mode);
  }
  Use use_of(const planning::Operand& operand) const {
    return use_of(operand.resource, region_of(operand), operand.mode);
  }

  std::span<const std::byte> value_of(std::uint32_t param) const {
    return std::span(values_).subspan(value_offsets_[param],
                                      value_offsets_[param + 1] - value_offsets_[param]);
  }
  Binding binding_of(std::uint32_t param) const {
    const std::span<const std::byte> value = value_of(param);
    return {const_cast<std::byte*>(value.data()), value.size(), value.size()};
  }

  /// Throws if a window is out of range, or if a copy's source and destination differ in size.
  void check(const Recorded& recorded) const;

 private:
  std::size_t amount(const detail::Amount& amount, std::uint32_t param) const;

  OpVector<Target> targets_;
  OpVector<std::shared_ptr<BufferState>> bound_;
  OpVector<std::byte> values_;
  OpVector<std::size_t> value_offsets_;
  OpVector<Region> windows_;
};

}  // namespace tideline::scheduler
