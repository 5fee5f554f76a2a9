#include "scheduler/recording/block.h"

#include <algorithm>
#include <unordered_map>

#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/planning/accesses.h"
#include "scheduler/recording/flatten.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::Operand;
using planning::ResourceId;

namespace {

/// Works out a block and the operands of its node.
class BlockBuilder {
 public:
  BlockBuilder(const Recorded& flat, std::span<const Substitution> substitutions,
               const Control& control)
      : inner_(std::make_shared<Recorded>(flat.detached())), control_(control) {
    if (!flat.numbered.empty()) {
      throw_invalid(
          "a numbered() task, such as a message, cannot be under when(), unless(), repeat_until() "
          "or Range::from in a graph, as others wait for its number");
    }
    for (const std::shared_ptr<BufferState>& buffer : flat.buffers) targets_.push_back({buffer});
    for (auto& [resource, target] : flat.retarget(substitutions))
      targets_[resource] = std::move(target);
    for (const Substitution& substitution : substitutions) {
      if (substitution.param) values_.emplace(substitution.param.get(), substitution.value);
    }
    find_accesses();
    describe_control();
  }

  /// Returns the operands, which `outer` knows of from here on.
  std::vector<Operand> describe(Recorded& outer, const std::string& label) {
    std::vector<Operand> operands;
    const auto add = [&](const detail::View& view, AccessMode mode) {
      outer.describe(operands.emplace_back(), view, mode, [&] { return label; });
    };
    for (ResourceId resource = 0; resource < targets_.size(); ++resource) {
      if (inner_->graph.resources[resource].is_scratch) continue;
      block_.resources.push_back(resource);
      add({targets_[resource].buffer, linear(targets_[resource].shift, 0)}, AccessMode::kRead);
    }
    for (std::uint32_t param = 0; param < inner_->params.size(); ++param) {
      if (is_controlled(param)) continue;
      block_.params.push_back(param);
      operands.push_back({.param = outer.id_of(value_of(inner_->params[param]))});
    }
    for (const auto& [flag, runs_if_set] : control_.conditions) add(flag, AccessMode::kRead);
    if (control_.count) add(control_.count->view, AccessMode::kRead);
    // What may be left out must keep its contents, and its failed bytes.
    const bool may_not_run = !control_.conditions.empty() || block_.rounds == 0;
    for (const Operand& access : accesses_) {
      add(outer_view(access),
          may_not_run && is_writing(access.mode) ? AccessMode::kReadWrite : access.mode);
    }
    block_.inner = inner_;
    block_.label = label;
    return operands;
  }

  Block take() { return std::move(block_); }

 private:
  /// Whether the block itself gives the inner parameter its values.
  bool is_controlled(std::uint32_t param) const {
    return param != kNone && ((control_.rounds && param == inner_->round_id()) ||
                              (control_.count && inner_->params[param] == control_.count->param));
  }

  detail::ParamRef value_of(const detail::ParamRef& param) const {
    const auto bound = values_.find(param.get());
    return bound != values_.end() ? bound->second : param;
  }

  void find_accesses() {
    const planning::Graph& graph = inner_->graph;
    std::vector<bool> is_seen(graph.operands.size());
    std::vector<Operand> operands;
    for (planning::NodeId node = 0; node < graph.size(); ++node) {
      if (const Block* const nested = Block::of(graph.nodes[node]))
        block_.depth = std::max(block_.depth, nested->depth + 1);
      graph.for_each_access(node, [&](const Operand& operand) {
        const std::size_t id = &operand - graph.operands.data();
        if (graph.resources[operand.resource].is_scratch || is_seen[id]) return;
        is_seen[id] = true;
        Operand& access = operands.emplace_back(operand);
        if (operand.window == kNone) return;
        const Recorded::Window& window = inner_->windows[operand.window];
        if (!is_controlled(window.offset_param) && !is_controlled(window.count_param)) return;
        access.mode = operand.planned_mode();
        access.window = kNone;
      });
    }
    accesses_ = with_fixed_views_combined(operands, graph.resources);
    if (block_.depth > Block::kMostDepth)
      throw_invalid("conditions and loops nest at most {} deep", Block::kMostDepth);
  }

  void describe_control() {
    block_.most_flag_bytes = control_.stop_flag.region.bytes();
    for (const auto& [flag, runs_if_set] : control_.conditions) {
      block_.runs_if_set.push_back(runs_if_set);
      block_.has_tile_flag |= flag.region.rows > 1;
      block_.most_flag_bytes =
          std::max(block_.most_flag_bytes, flag.window && !flag.window->count.param
                                               ? flag.window->count.constant * flag.element_size
                                               : flag.region.bytes());
    }
    if (control_.count) {
      block_.count_param = inner_->find(control_.count->param);
      block_.most_count = control_.count->param->max.value_or(0);
      block_.is_resizable = control_.count->is_resizable;
    }
    if (!control_.rounds) return;
    block_.rounds = *control_.rounds;
    const planning::Access flag = inner_bytes_of(control_.stop_flag);
    check_stop_flag(inner_->graph, accesses_, flag);
    block_.stop_flag = flag;
  }

  /// `flag` is bytes of the outer graph, or else a buffer of the inner graph that was bound.
  planning::Access inner_bytes_of(const detail::View& flag) const {
    for (const Operand& access : accesses_) {
      const auto& [buffer, shift] = targets_[access.resource];
      Region region = outer_view(access).region;
      if (buffer != flag.buffer || !is_writing(access.mode) || !may_overlap(region, flag.region))
        continue;
      region = flag.region;
      region.offset -= shift;
      return {access.resource, region};
    }
    return {inner_->find(*flag.buffer), flag.region};
  }

  detail::View outer_view(const Operand& access) const {
    const auto& [buffer, shift] = targets_[access.resource];
    detail::View view{buffer, access.region};
    view.region.offset += shift;
    if (access.window == kNone) return view;
    const Recorded::Window& window = inner_->windows[access.window];
    detail::Window shape = window.shape;
    shape.whole.offset += shift;
    shape.offset.param = value_of(shape.offset.param);
    shape.count.param = value_of(shape.count.param);
    view.element_size = window.element_size;
    view.window = std::make_shared<const detail::Window>(std::move(shape));
    return view;
  }

  const std::shared_ptr<Recorded> inner_;
  const Control& control_;
  std::vector<Recorded::Target> targets_;  // By inner resource.
  std::unordered_map<const detail::ParamInfo*, detail::ParamRef> values_;
  std::vector<Operand> accesses_;
  Block block_;
};

}  // namespace

void Block::record(Recorded& outer, planning::Node node, std::string_view name,
                   const std::string& label, const std::shared_ptr<const Recorded>& inner,
                   std::span<const Substitution> substitutions, const Control& control) {
  BlockBuilder builder(*flatten(inner), substitutions, control);
  const std::vector<Operand> operands = builder.describe(outer, label);
  // The plan moves the node to the device of its inner graph.
  const planning::DeviceId first_device = 0;
  node.choice = outer.graph.add_choice({&first_device, 1});
  node.body = &outer.arena().create<Block>(0, builder.take());
  node.is_block = true;
  node.is_recordable = false;
  outer.graph.add(node, name, operands);
}

void check_stop_flag(const planning::Graph& graph, std::span<const Operand> accesses,
                     const planning::Access& flag) {
  const auto is_written = [&] {
    const std::size_t size = graph.resources[flag.resource].size;
    if (flag.region.offset >= size || end_of(flag.region) > size) return false;
    RegionMap<bool> written(size);
    for (const Operand& access : accesses) {
      if (access.resource == flag.resource && is_writing(access.mode) &&
          may_overlap(access.region, flag.region))
        written.update(access.region, [](bool& cell, const Region&) { cell = true; });
    }
    return !written.any_of(flag.region, [](bool cell, const Region&) { return !cell; });
  };
  if (flag.resource == kNone || flag.region.empty() || !is_written())
    throw_invalid("the plan cannot repeat until a flag that its tasks do not write");
}

}  // namespace tideline::scheduler
