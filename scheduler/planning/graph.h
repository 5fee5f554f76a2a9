#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tideline/access.h>

#include "scheduler/planning/csr_lists.h"
#include "scheduler/regions/access_mode.h"
#include "scheduler/regions/region.h"

namespace tideline::scheduler {
class Body;
struct Workload;
}  // namespace tideline::scheduler

/// Planning is a pure function from a graph and a description of a machine to a `Layout`.
namespace tideline::planning {

using detail::Region;
using scheduler::is_reading;
using scheduler::is_writing;
using scheduler::needs_contents;
using NodeId = std::uint32_t;
using ResourceId = std::uint32_t;
using DeviceId = std::uint32_t;  ///< A position among the machine's devices.
using ChoiceId = std::uint16_t;  ///< An index into `Graph::choices`.
inline constexpr std::uint32_t kNone = ~std::uint32_t{0};

/// An argument of a node's body: a view of a buffer, or the value of a parameter.
struct Operand {
  Region region = {};  ///< For a window: the largest range that it may cover.
  ResourceId resource = kNone;
  std::uint32_t window = kNone;
  std::uint32_t param = kNone;
  AccessMode mode = AccessMode::kRead;
  /// The operand is no access. It only asks that the node's device hold `region` contiguously.
  bool is_extent = false;

  bool has_bytes() const { return resource != kNone && !is_extent && !region.empty(); }

  /// A window is planned as its largest range but may write only a part, so the rest must be kept.
  AccessMode planned_mode() const {
    return window != kNone && is_writing(mode) ? AccessMode::kReadWrite : mode;
  }

  friend bool operator==(const Operand&, const Operand&) = default;
};

/// One recorded task.
struct Node {
  scheduler::Body* body = nullptr;
  /// Null unless the node is a launch, in a runtime with several devices.
  const scheduler::Workload* workload = nullptr;
  std::source_location location = {};
  std::uint32_t name_end = 0;
  std::int32_t priority = 0;
  float seconds = -1;   ///< Negative if the user gave no cost.
  ChoiceId choice = 0;  ///< The devices that it may run on.
  /// On a device that runs C++ code, the body may throw or block.
  bool is_user_code : 1 = false;
  /// On other devices, the body's commands are the same in every run.
  bool is_recordable : 1 = true;
  bool ignores_failures : 1 = false;
  /// Each run needs its own copy of the body.
  bool is_stateful : 1 = false;
  /// It may wait for what only a later task of the graph brings about.
  bool is_numbered : 1 = false;
  /// The node stands for a graph of its own, such as a loop.
  bool is_block : 1 = false;

  /// Whether the node is a block that uses no memory itself, as the host runs its graph apart.
  bool is_host_block() const { return is_block && !is_recordable; }
};

/// A buffer as a graph sees it. A run may bind another buffer in its place.
struct Resource {
  std::size_t size = 0;
  std::size_t alignment = 1;
  bool is_scratch = false;
};

/// A node that planning inserts: a zero fill of `zeroed` or, if that has no bytes, an empty join.
struct AddedNode {
  NodeId before;  ///< The node that needs it.
  Operand zeroed = {};
};

/// The bodies that added nodes get.
struct AddedBodies {
  scheduler::Body* zero_fill = nullptr;
  scheduler::Body* join = nullptr;
};

/// Recorded tasks, as plain data. Equal operands are kept once, as are equal choices of devices.
class Graph {
 public:
  std::size_t size() const { return nodes.size(); }

  /// Throws if `size` exceeds the limit on a graph's nodes.
  static void check_size(std::size_t size);

  NodeId add(Node node, std::string_view name, std::span<const Operand> node_operands);
  ChoiceId add_choice(std::span<const DeviceId> devices);

  /// What is true of at least one node. Most graphs have none of it, and so need no pass for it.
  struct Traits {
    bool has_priority = false;
    bool ignores_failures = false;
    bool is_numbered = false;
    bool is_block = false;
  };
  const Traits& any() const { return any_; }

  std::string_view name(NodeId node) const;
  /// Names a node for messages, as in `task "gemm" (cholesky.cc:88)`.
  std::string label(NodeId node) const;

  /// Calls `visit(operand)` for each of the node's operands that has bytes, in `kAnalysisOrder`.
  template <class Visit>
  void for_each_access(NodeId node, Visit visit) const {
    unsigned modes_seen = 1U << static_cast<int>(scheduler::kAnalysisOrder[0]);
    for (const AccessMode mode : scheduler::kAnalysisOrder) {
      if ((modes_seen >> static_cast<int>(mode) & 1) == 0) continue;
      for (const std::uint32_t id : operands_of[node]) {
        const Operand& operand = operands[id];
        modes_seen |= 1U << static_cast<int>(operand.planned_mode());
        if (operand.planned_mode() == mode && operand.has_bytes()) visit(operand);
      }
    }
  }

  /// Appends the node's operands that are extents.
  void add_extents(NodeId node, std::vector<Operand>& extents) const;

  /// The same graph, with node `order[i]` as its i-th.
  Graph reordered(std::span<const NodeId> order) const;

  /// A copy of the graph with `added` inserted, which must be sorted by `before`.
  Graph with(std::span<const AddedNode> added, const AddedBodies& bodies = {}) const;

  std::vector<Node> nodes;
  std::vector<Operand> operands;
  CsrLists operands_of;
  std::vector<Resource> resources;
  std::vector<std::vector<DeviceId>> choices;
  std::vector<std::pair<NodeId, NodeId>> edges;  ///< Explicit edges only, as (from, to).

 private:
  template <class BeforeEach>
  Graph rebuilt(std::span<const NodeId> order, BeforeEach before_each) const;
  std::uint32_t intern(const Operand& operand);
  std::uint32_t& bucket_of(const Operand& operand);

  std::string names_;
  Traits any_;
  /// A hash table of the ids of `operands`, with open addressing.
  std::vector<std::uint32_t> buckets_;
};

}  // namespace tideline::planning
