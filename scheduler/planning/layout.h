#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "scheduler/planning/dependencies.h"
#include "scheduler/planning/machine.h"
#include "scheduler/planning/placement.h"
#include "scheduler/planning/scratch.h"

namespace tideline::planning {

using PieceId = std::uint32_t;

struct Access {
  SlotId slot;
  Region region;
  AccessMode mode = AccessMode::kRead;
};

/// Nodes that go to one device together, and take one value of its timeline.
struct Piece {
  DeviceId device = 0;
  std::uint32_t begin = 0;  ///< Its nodes are those at these positions.
  std::uint32_t end = 0;
  /// Where each lane begins, from `begin`, and then where the last ends. A lane is what one thread
  /// of the host runs, if nobody takes work over. On other devices there is one.
  std::vector<std::uint32_t> lanes = {};
  /// What the piece does to its data, as one task: its fixed views merged so that no two overlap,
  /// and then its windows.
  std::vector<Operand> accesses = {};
  /// On a device with memory of its own: the regions that the piece needs as contiguous memory, by
  /// slot and offset. Each view lies within one of them.
  std::vector<Access> places = {};
  std::size_t incoming_bytes = 0;  ///< That its nodes read from those on other devices.
  bool is_last = true;             ///< No piece waits for it.

  std::uint32_t size() const { return end - begin; }
};

/// Where each node of a graph runs, and what waits for what. A node's position is its index in
/// `order`; each piece has a stretch of those, and each lane a stretch of its piece's.
struct Layout {
  std::vector<Piece> pieces;  ///< Each after those that it waits for.
  CsrLists piece_waits;
  std::vector<NodeId> order;
  std::vector<std::uint32_t> position_of;
  std::vector<PieceId> piece_of;
  /// By position: the nodes of the same piece that a node waits for, counted from the piece's
  /// `begin`.
  CsrLists waits;
  CsrLists predecessors;  ///< By node, in any piece. Edges that others imply are left out.

  /// What a run does to buffers that are not scratch, as one task, and where it leaves the bytes.
  std::vector<std::pair<Operand, MemorySet>> boundary;
  ScratchBlocks scratch;
  std::vector<std::size_t> peak_memory;  ///< By device.
};

/// The graph's predecessors have lower ids.
Layout lay_out(const Graph& graph, const Dependencies& dependencies, const Placement& placement,
               const Machine& machine);

/// Which of `places` holds a region of a slot.
std::size_t find_place(std::span<const Access> places, SlotId slot, const Region& region);

}  // namespace tideline::planning
