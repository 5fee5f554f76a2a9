#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "scheduler/planning/dependencies.h"
#include "scheduler/planning/machine.h"
#include "scheduler/planning/placement.h"
#include "scheduler/planning/scratch.h"
#include "scheduler/regions/small_transfer.h"

namespace tideline::planning {

using PieceId = std::uint32_t;

struct Access {
  ResourceId resource;
  Region region;
  AccessMode mode = AccessMode::kRead;
};

/// What a *joint piece* has beyond other pieces. Its nodes run on several devices, and the
/// transfers between those devices are part of it.
struct JointPiece {
  /// One device's part of the piece.
  struct Share {
    DeviceId device = 0;
    std::size_t first_place = 0;  ///< Its range of `Piece::places`.
    std::size_t places = 0;
    std::size_t nodes = 0;
    std::size_t incoming_transfers = 0;
    std::size_t incoming_bytes = 0;
  };
  struct Transfer {
    bool is_small() const { return is_small_transfer(region.bytes()); }

    std::uint32_t from = 0;  ///< A share.
    ResourceId resource = 0;
    Region region = {};
  };
  /// A node, a large transfer, or some small transfers to the device of `share` that go as one
  /// command.
  struct Step {
    NodeId node = kNone;
    std::uint32_t share = 0;
    std::vector<Transfer> transfers = {};
  };

  std::vector<Share> shares;  ///< The piece is submitted to the device of the first.
  std::vector<Step> steps;    ///< In topological order.
  CsrLists waits;             ///< By step.
  /// By `Piece::accesses`: the share on whose device the piece fetches or claims the bytes.
  std::vector<std::uint32_t> access_shares;
};

/// Nodes that are submitted together, and take one value of the timeline of each of their devices.
struct Piece {
  DeviceId device = 0;
  std::uint32_t begin = 0;  ///< The piece's nodes are `Layout::order[begin..end)`.
  std::uint32_t end = 0;
  /// The start of each lane, counted from `begin`, followed by the end of the last lane. A lane is
  /// the nodes that one host thread runs, unless another steals them. Other devices have one lane.
  std::vector<std::uint32_t> lanes = {};
  /// The piece's accesses as one task: its fixed views, merged to be disjoint, then its windows.
  std::vector<Operand> accesses = {};
  /// The regions that the piece needs as contiguous memory, sorted by resource and offset. Each
  /// view lies within one place. Empty on a device that uses host memory. A joint piece has such a
  /// list for each share.
  std::vector<Access> places = {};
  std::size_t incoming_bytes = 0;  ///< The bytes that its nodes read from nodes in other memories.
  bool is_last = true;             ///< No piece waits for it.
  std::shared_ptr<const JointPiece> joint = nullptr;  ///< Null if it has one device.

  std::uint32_t size() const { return end - begin; }
};

/// Where each node of a graph runs, and what it waits for. A node's *position* is its index in
/// `order`. Each piece is a range of positions, and each lane a range within its piece.
struct Layout {
  DeviceId device_of(NodeId node) const {
    return devices.empty() ? pieces[piece_of[node]].device : devices[node];
  }

  std::vector<Piece> pieces;  ///< In topological order.
  CsrLists piece_waits;
  std::vector<NodeId> order;
  std::vector<std::uint32_t> position_of;
  std::vector<PieceId> piece_of;
  std::vector<DeviceId> devices;  ///< By node. Empty unless some piece is joint.
  /// By position: the nodes of the same piece that a node waits for, counted from the piece's
  /// `begin`.
  CsrLists waits;
  CsrLists predecessors;  ///< By node, across pieces, without implied edges.

  /// A run's accesses as those of one task, without scratch, and the memory that uses each last.
  std::vector<std::pair<Operand, MemorySet>> boundary;
  ScratchBlocks scratch;
  std::vector<std::size_t> peak_memory;  ///< By device.
};

/// Cuts a placed graph into pieces and lanes. The graph must be in topological order.
Layout lay_out(const Graph& graph, const Dependencies& dependencies, const Placement& placement,
               const Machine& machine);

}  // namespace tideline::planning
