#include "scheduler/replay/control/inner_plan.h"

#include <algorithm>
#include <cstdint>

#include "scheduler/replay/plan.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::Operand;

InnerPlan::InnerPlan(const std::shared_ptr<Scheduler>& scheduler, const Block& block,
                     const planning::Options& options, const ReplayOptions& replay)
    : block_(block),
      plan_(std::make_shared<Plan>(
          scheduler, block.inner,
          planning::Options{.policy = options.policy, .check = options.check}, replay,
          Plan::kInner)),
      obstacle_(find_obstacle()) {
  if (!obstacle_.empty()) plan_->record_first_slot();
}

Repetition InnerPlan::repetition() const {
  return {block_.rounds, block_.stop_flag, block_.stop_flag ? block_.inner->round_id() : kNone};
}

std::string InnerPlan::find_obstacle() const {
  const planning::Layout& layout = plan_->layout();
  if (layout.pieces.size() != 1 || layout.pieces[0].joint)
    return "its tasks are not one piece on one device";
  const Device& device = plan_->device_of(0);
  if (!device.core().backend().can_decide()) return device.name() + " cannot";
  for (const planning::Node& node : plan_->graph().nodes) {
    if (node.is_user_code || !node.is_recordable || node.ignores_failures)
      return "a task is native, checks bounds, has always() or is decided on the host";
  }
  if (block_.runs_if_set.size() > backend::Control::kMostConditions)
    return "of its many conditions";
  if (block_.has_tile_flag || block_.most_flag_bytes > backend::Control::kMostFlagBytes)
    return "a flag is a tile, or is large";
  if (block_.rounds == 0 || block_.rounds > INT32_MAX) return "of its number of rounds";
  if (repetition().round_param != kNone) return "its tasks use the number of the round";
  if (block_.count_param != kNone && (!block_.is_resizable || block_.most_count > INT32_MAX))
    return "its kernel is a native image, or requires a size of group";
  const auto holds_flag = [&](const planning::Access& place) {
    return place.resource == block_.stop_flag->resource &&
           holds(place.region, block_.stop_flag->region);
  };
  if (block_.stop_flag && std::ranges::none_of(layout.pieces[0].places, holds_flag))
    return "its flag is not in one place";
  return {};
}

void InnerPlan::adapt(planning::Graph& outer, planning::Node& node,
                      std::vector<Operand>& operands) const {
  const planning::Layout& layout = plan_->layout();
  if (!layout.pieces.empty()) node.choice = outer.add_choice({&layout.pieces[0].device, 1});
  node.seconds = static_cast<float>(plan_->compiled().makespan());
  node.is_recordable = obstacle_.empty();
  if (!node.is_recordable) return;

  const auto first_block = static_cast<planning::ResourceId>(outer.resources.size());
  for (const planning::Resource& block : layout.scratch.blocks) {
    operands.push_back({.region = linear(0, block.size),
                        .resource = static_cast<planning::ResourceId>(outer.resources.size()),
                        .mode = AccessMode::kDiscard});
    outer.resources.push_back(block);
  }
  for (const planning::Access& place : layout.pieces[0].places) {
    Operand extent{.region = place.region, .is_extent = true};
    if (const std::uint32_t block = layout.scratch.of_resource[place.resource]; block != kNone) {
      extent.resource = first_block + block;
    } else {
      const Operand& anchor = operands[std::ranges::lower_bound(block_.resources, place.resource) -
                                       block_.resources.begin()];
      extent.resource = anchor.resource;
      extent.region.offset += anchor.region.offset;
    }
    operands.push_back(extent);
  }
}

std::span<const std::uint32_t> InnerPlan::extents(std::span<const std::uint32_t> operands) const {
  return operands.last(plan_->layout().pieces[0].places.size());
}

std::shared_ptr<const BindingTable> InnerPlan::table_for(const planning::Graph& outer,
                                                         planning::NodeId node,
                                                         const BindingTable& table,
                                                         const Op* op) const {
  const std::span<const std::uint32_t> ids = outer.operands_of[node];
  const auto inner = share_in_op_memory<BindingTable>(*plan_->default_table());
  std::size_t index = 0;
  for (const planning::ResourceId resource : block_.resources) {
    const Use anchor = table.use_of(outer.operands[ids[index]]);
    inner->set_target(
        resource, {op != nullptr ? op->use(index).buffer : anchor.buffer, anchor.region.offset});
    ++index;
  }
  for (const std::uint32_t param : block_.params)
    inner->set_value(param, table.value_of(outer.operands[ids[index++]].param));
  inner->place_windows(*block_.inner);
  return inner;
}

}  // namespace tideline::scheduler
