#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/planning/layout.h"
#include "scheduler/recording/recorded.h"

namespace tideline::scheduler {

/// What decides, as a run goes, whether and how often a nested graph is carried out.
struct Control {
  /// The value of the inner graph's parameter `param` is the `std::uint32_t` in `view`.
  struct Count {
    detail::View view;
    detail::ParamRef param;
    bool is_resizable = false;  ///< The launch takes any size with the same groups.
  };

  bool is_needed() const { return !conditions.empty() || rounds || count; }

  /// Each flag, with whether the graph runs if that flag is set or if it is clear.
  std::vector<std::pair<detail::View, bool>> conditions = {};
  std::optional<Count> count = {};
  std::optional<std::size_t> rounds = {};  ///< For a loop, which stops early at `stop_flag`.
  detail::View stop_flag = {};
};

/// The body of a node that stands for a nested graph with a `Control`: a branch, a loop, or a
/// launch whose size is data. The inner graph is planned by itself, and is one task to the outer
/// graph. Immutable.
///
/// The node's operands tie the two graphs together, so flattening and binding treat a block as they
/// treat any node. They are, in this order:
/// 1. For each of `resources`, an empty view of the outer resource, whose offset is the shift.
/// 2. For each of `params`, the outer parameter.
/// 3. The flag of each condition, and then the count if there is one.
/// 4. The inner graph's accesses, as those of one task.
class Block final : public Body {
 public:
  /// Planning and the end of a run recurse into blocks.
  static constexpr std::size_t kMostDepth = 16;

  /// Appends to `outer` a copy of `node` that stands for `inner`. Throws, and adds no node, if the
  /// substitutions or the control do not fit. `label` names the node in messages.
  static void record(Recorded& outer, planning::Node node, std::string_view name,
                     const std::string& label, const std::shared_ptr<const Recorded>& inner,
                     std::span<const Substitution> substitutions, const Control& control);

  /// The block of `node`, or null.
  static const Block* of(const planning::Node& node) {
    return node.is_block ? static_cast<const Block*>(node.body) : nullptr;
  }

  std::size_t first_flag() const { return resources.size() + params.size(); }
  std::size_t first_access() const {
    return first_flag() + runs_if_set.size() + (count_param != planning::kNone ? 1 : 0);
  }

  /// It is flat, and only the scratch that it owns counts as scratch.
  std::shared_ptr<const Recorded> inner;
  std::vector<planning::ResourceId> resources;  ///< Those of `inner` that the outer graph supplies.
  std::vector<std::uint32_t> params;            ///< Likewise.
  std::vector<bool> runs_if_set;                ///< By condition.
  bool has_tile_flag = false;
  std::size_t most_flag_bytes = 0;
  std::uint32_t count_param = planning::kNone;  ///< Of `inner`.
  std::size_t most_count = 0;
  bool is_resizable = false;
  std::size_t rounds = 1;
  std::optional<planning::Access> stop_flag;  ///< In `inner`. Set for a loop, and only then.
  std::size_t depth = 1;
  std::string label;
};

/// Throws unless `accesses`, which are those of a loop's body, write every byte of `flag`.
void check_stop_flag(const planning::Graph& graph, std::span<const planning::Operand> accesses,
                     const planning::Access& flag);

}  // namespace tideline::scheduler
