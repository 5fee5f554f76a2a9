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
}

/// Planning is a pure function from a graph and a description of a machine to a `Layout`.
namespace tideline::planning {

using detail::Region;
using scheduler::is_reading;
using scheduler::is_writing;
using scheduler::needs_contents;
using NodeId = std::uint32_t;
using SlotId = std::uint32_t;    ///< One of a graph's buffers, which a run may replace.
using DeviceId = std::uint32_t;  ///< A position among the machine's devices.
inline constexpr std::uint32_t kNone = ~std::uint32_t{0};

/// Something that a node's body gets: a view, or the value of a parameter.
struct Operand {
  Region region = {};  ///< Of a window: all that it may cover.
  SlotId slot = kNone;
  std::uint32_t window = kNone;
  std::uint32_t param = kNone;
  AccessMode mode = AccessMode::kRead;

  bool has_bytes() const { return slot != kNone && !region.empty(); }

  /// A window is planned as all that it may cover, of which it writes only a part.
  AccessMode planned_mode() const {
    return window != kNone && is_writing(mode) ? AccessMode::kReadWrite : mode;
  }

  friend bool operator==(const Operand&, const Operand&) = default;
};

struct Node {
  scheduler::Body* body = nullptr;
  std::source_location location = {};
  std::uint32_t name_end = 0;
  std::uint32_t choice = 0;  ///< Which of `Graph::choices` it may run on.
  std::int32_t priority = 0;
  float seconds = -1;  ///< Negative if the user gave no cost.
  float work_items = 0;
  bool is_user_code = false;  ///< On a device that runs C++ code, it may throw or block.
  bool is_recordable = true;  ///< On any other device, its commands are the same at every run.
  bool ignores_failures = false;
  bool is_stateful = false;  ///< Each run takes a copy of its body.
};

struct Slot {
  std::size_t size = 0;
  std::size_t alignment = 1;
  bool is_scratch = false;
};

/// A node that planning puts into a graph: a fill of `zeroed` with zeros or, if that has no bytes,
/// a join, which does nothing.
struct AddedNode {
  NodeId before;  ///< The node that needs it.
  Operand zeroed = {};
};

/// The bodies of those two kinds.
struct AddedBodies {
  scheduler::Body* zero_fill = nullptr;
  scheduler::Body* join = nullptr;
};

/// Recorded tasks, as plain data. Equal operands are kept once, as are equal choices of devices.
class Graph {
 public:
  std::size_t size() const { return nodes.size(); }

  /// Throws if a graph cannot have that many nodes.
  static void check_size(std::size_t size);

  NodeId add(Node node, std::string_view name, std::span<const Operand> node_operands);
  std::uint32_t add_choice(std::span<const DeviceId> devices);

  std::string_view name(NodeId node) const;
  /// As in `task "gemm" (cholesky.cc:88)`.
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

  /// The same graph, with node `order[i]` as its i-th.
  Graph reordered(std::span<const NodeId> order) const;

  /// The same graph with more nodes. `added` is sorted by `before`.
  Graph with(std::span<const AddedNode> added, const AddedBodies& bodies = {}) const;

  std::vector<Node> nodes;
  std::vector<Operand> operands;
  CsrLists operands_of;
  std::vector<Slot> slots;
  std::vector<std::vector<DeviceId>> choices;
  std::vector<std::pair<NodeId, NodeId>> edges;  ///< The explicit ones: from, to.

 private:
  template <class BeforeEach>
  Graph rebuilt(std::span<const NodeId> order, BeforeEach before_each) const;
  std::uint32_t intern(const Operand& operand);
  std::uint32_t& bucket_of(const Operand& operand);

  std::string names_;
  std::vector<std::uint32_t>
      buckets_;  // A hash table of the ids of `operands`, with open addressing.
};

}  // namespace tideline::planning
