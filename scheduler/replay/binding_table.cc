#include "scheduler/replay/binding_table.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/bodies/launch.h"

namespace tideline::scheduler {

BindingTable::BindingTable(const Recorded& recorded, std::span<const Target> targets)
    : targets_(targets.begin(), targets.end()), value_offsets_{0} {
  for (const detail::ParamRef& param : recorded.params) {
    values_.insert(values_.end(), param->value.begin(), param->value.end());
    value_offsets_.push_back(values_.size());
  }
  place_windows(recorded);
}

BindingTable::BindingTable(const BindingTable& base, const Recorded& recorded,
                           std::span<const Substitution> substitutions)
    : BindingTable(base) {
  for (const auto& [resource, target] : recorded.retarget(substitutions)) {
    targets_[resource] = {target.buffer.get(), target.shift};
    bound_.push_back(target.buffer->shared_from_this());
  }
  for (const Substitution& substitution : substitutions) {
    if (!substitution.param) continue;
    if (substitution.param == recorded.round) refuse_to_bind_round();
    set_value(recorded.find(substitution.param), substitution.value->value);
  }
  place_windows(recorded);
}

std::shared_ptr<const BindingTable> BindingTable::without_buffers(
    const std::shared_ptr<const BindingTable>& table) {
  if (table->bound_.empty()) return table;
  const auto copy = share_in_op_memory<BindingTable>(*table);
  copy->bound_.clear();
  return copy;
}

std::shared_ptr<const BindingTable> BindingTable::with_value(const Recorded& recorded,
                                                             std::uint32_t param,
                                                             std::uint64_t value) const {
  const auto copy = share_in_op_memory<BindingTable>(*this);
  copy->set_value(param, std::as_bytes(std::span(&value, 1)).first(value_of(param).size()));
  copy->place_windows(recorded);
  return copy;
}

void BindingTable::set_value(std::uint32_t param, std::span<const std::byte> value) {
  std::ranges::copy(value, &values_[value_offsets_[param]]);
}

std::size_t BindingTable::amount(const detail::Amount& amount, std::uint32_t param) const {
  if (param == planning::kNone) return amount.constant;
  const std::span<const std::byte> value = value_of(param);
  const bool is_negative = amount.is_signed && value.back() >= std::byte{0x80};
  if (is_negative) throw_invalid("the offset or the count of a window is negative");
  return amount_of(value);
}

void BindingTable::place_windows(const Recorded& recorded) {
  windows_.clear();
  for (const Recorded::Window& window : recorded.windows) {
    const std::size_t offset = amount(window.shape.offset, window.offset_param);
    const std::size_t count = amount(window.shape.count, window.count_param);
    windows_.push_back(linear(window.shape.whole.offset + offset * window.element_size,
                              count * window.element_size));
  }
}

void BindingTable::check(const Recorded& recorded) const {
  for (const Recorded::Window& window : recorded.windows) {
    const std::size_t offset = amount(window.shape.offset, window.offset_param);
    const std::size_t count = amount(window.shape.count, window.count_param);
    const std::size_t size = window.shape.whole.width / window.element_size;
    if (offset > size || count > size - offset) {
      throw_invalid("{}: a window of {} elements at offset {} is out of range: the buffer has {}",
                    window.task, count, offset, size);
    }
  }
  for (const auto& [from, to, task] : recorded.windowed_copies) {
    if (region_of(from).bytes() != region_of(to).bytes()) {
      throw_invalid("{}: cannot copy {} bytes to {}", task, region_of(from).bytes(),
                    region_of(to).bytes());
    }
  }
}

}  // namespace tideline::scheduler
