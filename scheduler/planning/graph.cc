#include "scheduler/planning/graph.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/errors.h"
#include "base/label.h"

namespace tideline::planning {

void Graph::check_size(std::size_t size) {
  constexpr std::size_t kMost = std::size_t{1} << 30;
  if (size < kMost) return;
  raise(ErrorCode::kOutOfMemory, "a graph holds at most {} tasks, arguments and bytes of names",
        kMost);
}

[[gnu::flatten]] NodeId Graph::add(Node node, std::string_view name,
                                   std::span<const Operand> node_operands) {
  check_size(std::max({size(), names_.size() + name.size(), operands_of.items.size()}));
  for (const Operand& operand : node_operands) operands_of.items.push_back(intern(operand));
  operands_of.close();
  node.name_end = static_cast<std::uint32_t>(names_.append(name).size());
  nodes.push_back(node);
  any_.has_priority |= node.priority != 0;
  any_.ignores_failures |= node.ignores_failures;
  any_.is_numbered |= node.is_numbered;
  any_.is_block |= node.is_block;
  return static_cast<NodeId>(size() - 1);
}

ChoiceId Graph::add_choice(std::span<const DeviceId> devices) {
  constexpr std::size_t kMost = std::numeric_limits<ChoiceId>::max();
  const auto known = std::ranges::find_if(
      choices, [&](const auto& choice) { return std::ranges::equal(choice, devices); });
  if (known != choices.end()) return static_cast<ChoiceId>(known - choices.begin());
  if (choices.size() == kMost)
    raise(ErrorCode::kOutOfMemory, "a graph's tasks name at most {} sets of devices", kMost);
  choices.emplace_back(devices.begin(), devices.end());
  return static_cast<ChoiceId>(choices.size() - 1);
}

std::string_view Graph::name(NodeId node) const {
  const std::size_t begin = node == 0 ? 0 : nodes[node - 1].name_end;
  return std::string_view(names_).substr(begin, nodes[node].name_end - begin);
}

std::string Graph::label(NodeId node) const {
  return scheduler::task_label(name(node), nodes[node].location);
}

void Graph::add_extents(NodeId node, std::vector<Operand>& extents) const {
  if (!any_.is_block || !nodes[node].is_block) return;
  for (const std::uint32_t id : operands_of[node]) {
    if (operands[id].is_extent) extents.push_back(operands[id]);
  }
}

/// Copies the nodes in `order` to a new graph, and calls `before_each(result, node)` before each.
template <class BeforeEach>
Graph Graph::rebuilt(std::span<const NodeId> order, BeforeEach before_each) const {
  Graph result;
  result.resources = resources;
  result.choices = choices;
  std::vector<NodeId> renamed(size());
  std::vector<Operand> list;
  for (const NodeId node : order) {
    before_each(result, node);
    list.clear();
    for (const std::uint32_t id : operands_of[node]) list.push_back(operands[id]);
    renamed[node] = result.add(nodes[node], name(node), list);
  }
  for (const auto& [from, to] : edges) result.edges.emplace_back(renamed[from], renamed[to]);
  return result;
}

Graph Graph::reordered(std::span<const NodeId> order) const {
  return rebuilt(order, [](Graph&, NodeId) {});
}

Graph Graph::with(std::span<const AddedNode> added, const AddedBodies& bodies) const {
  std::vector<NodeId> order(size());
  std::iota(order.begin(), order.end(), 0);
  return rebuilt(order, [&](Graph& result, NodeId next) {
    for (; !added.empty() && added.front().before == next; added = added.subspan(1)) {
      const Operand& zeroed = added.front().zeroed;
      const bool is_fill = zeroed.has_bytes();
      result.add({.body = is_fill ? bodies.zero_fill : bodies.join,
                  .location = nodes[next].location,
                  .priority = nodes[next].priority,
                  .seconds = 0,
                  .choice = nodes[next].choice},
                 is_fill ? "zero fill of scratch" : "join", {&zeroed, is_fill ? 1U : 0U});
    }
  });
}

std::uint32_t& Graph::bucket_of(const Operand& operand) {
  std::uint64_t hash = 0;
  for (const std::uint64_t word :
       {operand.region.offset, operand.region.width ^ operand.region.rows << 32,
        std::uint64_t{operand.resource ^ operand.param} << 32 | operand.window}) {
    hash = (hash ^ hash >> 32 ^ word) * 0x9E3779B97F4A7C15;
  }
  for (std::size_t index = hash >> 32;; ++index) {
    std::uint32_t& bucket = buckets_[index & (buckets_.size() - 1)];
    if (bucket == kNone || operands[bucket] == operand) return bucket;
  }
}

std::uint32_t Graph::intern(const Operand& operand) {
  if (2 * operands.size() >= buckets_.size()) {
    buckets_.assign(std::max<std::size_t>(2 * buckets_.size(), 64), kNone);
    for (std::uint32_t id = 0; id < operands.size(); ++id) bucket_of(operands[id]) = id;
  }
  std::uint32_t& bucket = bucket_of(operand);
  if (bucket == kNone) {
    operands.push_back(operand);
    bucket = static_cast<std::uint32_t>(operands.size() - 1);
  }
  return bucket;
}

}  // namespace tideline::planning
