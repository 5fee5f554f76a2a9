#include "scheduler/planning/scratch.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace tideline::planning {
namespace {

/// The lifetime of a scratch buffer. `first` has its users with no edge from another user, and
/// `last` those with no edge to another user.
struct Lifetime {
  ResourceId resource;
  std::vector<NodeId> first = {};
  std::vector<NodeId> last = {};
};

std::vector<Lifetime> find_lifetimes(const Graph& graph, const CsrLists& predecessors) {
  const CsrLists users = CsrLists::group(graph.resources.size(), [&](auto emit) {
    for (NodeId node = 0; node < graph.size(); ++node) {
      graph.for_each_access(node, [&](const Operand& operand) {
        if (graph.resources[operand.resource].is_scratch) emit(operand.resource, node);
      });
    }
  });
  std::vector<Lifetime> lifetimes;
  std::vector<ResourceId> uses(graph.size(), kNone);
  std::vector<ResourceId> is_followed(graph.size(), kNone);
  for (ResourceId resource = 0; resource < graph.resources.size(); ++resource) {
    if (users[resource].empty()) continue;
    Lifetime& life = lifetimes.emplace_back(Lifetime{resource});
    for (const NodeId node : users[resource]) {
      if (std::exchange(uses[node], resource) == resource) continue;
      bool follows = false;
      for (const NodeId earlier : predecessors[node]) {
        if (uses[earlier] != resource) continue;
        is_followed[earlier] = resource;
        follows = true;
      }
      if (!follows) life.first.push_back(node);
      life.last.push_back(node);
    }
    std::erase_if(life.last, [&](NodeId node) { return is_followed[node] == resource; });
  }
  std::ranges::stable_sort(lifetimes, {}, [](const Lifetime& life) { return life.first.front(); });
  return lifetimes;
}

/// Whether a bounded search finds a path from each of the sorted `earlier` to each of `later`.
bool all_follow(std::span<const NodeId> later, std::span<const NodeId> earlier,
                const CsrLists& predecessors) {
  constexpr std::size_t kMostVisited = 128;
  return std::ranges::all_of(later, [&](NodeId start) {
    std::vector<NodeId> open{start};
    std::unordered_set<NodeId> seen;
    std::size_t missing = earlier.size();
    for (std::size_t next = 0; next < std::min(open.size(), kMostVisited) && missing != 0; ++next) {
      for (const NodeId node : predecessors[open[next]]) {
        if (node < earlier.front() || !seen.insert(node).second) continue;
        if (std::ranges::binary_search(earlier, node)) --missing;
        open.push_back(node);
      }
    }
    return missing == 0;
  });
}

}  // namespace

std::size_t bytes_if_only_scratch(const Graph& graph, NodeId node) {
  std::size_t bytes = 0;
  bool has_other_effects = graph.nodes[node].is_user_code || graph.nodes[node].is_block;
  graph.for_each_access(node, [&](const Operand& operand) {
    bytes += operand.region.bytes();
    has_other_effects |= !graph.resources[operand.resource].is_scratch;
  });
  return has_other_effects ? 0 : bytes;
}

void delay_scratch_initializers(const Graph& graph, Dependencies& dependencies) {
  if (std::ranges::none_of(graph.resources, &Resource::is_scratch)) return;
  const CsrLists& old = dependencies.predecessors;
  constexpr std::size_t kLeastBytes = 256 << 10;  // For less, the memory is not worth the wait.
  constexpr NodeId kSeveral = kNone - 1;
  std::vector<NodeId> successors(graph.size(), kNone);
  for (NodeId node = 0; node < graph.size(); ++node) {
    for (const NodeId earlier : old[node])
      successors[earlier] = successors[earlier] == kNone ? node : kSeveral;
  }
  CsrLists edges;
  std::vector<double> bytes;
  for (NodeId node = 0; node < graph.size(); ++node) {
    edges.items.insert(edges.items.end(), old[node].begin(), old[node].end());
    const NodeId user = successors[node];
    if (old[node].empty() && user < kSeveral && !graph.nodes[user].ignores_failures &&
        bytes_if_only_scratch(graph, node) >= kLeastBytes) {
      constexpr std::size_t kMostEdges = 8;
      for (const NodeId earlier : old[user].first(std::min(old[user].size(), kMostEdges))) {
        if (earlier < node) edges.items.push_back(earlier);
      }
    }
    edges.close();
    if (dependencies.bytes.empty()) continue;
    bytes.insert(bytes.end(), dependencies.bytes.begin() + old.offsets[node],
                 dependencies.bytes.begin() + old.offsets[node + 1]);
    bytes.resize(edges.items.size());
  }
  dependencies.predecessors = std::move(edges);
  dependencies.bytes = std::move(bytes);
}

ScratchBlocks share_scratch(const Graph& graph, const CsrLists& predecessors,
                            const Placement& placement) {
  constexpr std::size_t kMostTried = 8;
  ScratchBlocks result{{}, std::vector<std::uint32_t>(graph.resources.size(), kNone)};
  if (std::ranges::none_of(graph.resources, &Resource::is_scratch)) return result;

  const std::vector<Lifetime> lifetimes = find_lifetimes(graph, predecessors);
  // The latest buffer in each block, by its device and its last user.
  std::multimap<std::pair<DeviceId, NodeId>, const Lifetime*> owners;
  for (const Lifetime& life : lifetimes) {
    const Resource& resource = graph.resources[life.resource];
    const DeviceId device = placement.device(life.first.front());
    const auto waste = [&](auto owner) {
      const std::size_t size = result.blocks[result.of_resource[owner->second->resource]].size;
      return std::max(size, resource.size) - std::min(size, resource.size);
    };
    auto best = owners.end();
    auto owner = owners.lower_bound({device, life.first.front()});
    for (std::size_t tried = 0; tried < kMostTried && owner != owners.begin(); ++tried) {
      if ((--owner)->first.first != device) break;
      if (best != owners.end() && waste(owner) >= waste(best)) continue;
      if (all_follow(life.first, owner->second->last, predecessors)) best = owner;
    }

    std::uint32_t& block = result.of_resource[life.resource];
    if (best == owners.end()) {
      block = static_cast<std::uint32_t>(result.blocks.size());
      result.blocks.push_back(resource);
    } else {
      block = result.of_resource[owners.extract(best).mapped()->resource];
      result.blocks[block].size = std::max(result.blocks[block].size, resource.size);
      result.blocks[block].alignment = std::max(result.blocks[block].alignment, resource.alignment);
    }
    owners.emplace(std::pair(device, life.last.back()), &life);
  }
  return result;
}

}  // namespace tideline::planning
