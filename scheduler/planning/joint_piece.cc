#include "scheduler/planning/joint_piece.h"

#include <algorithm>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

#include "base/small_vector.h"
#include "scheduler/planning/accesses.h"
#include "scheduler/regions/region_map.h"

namespace tideline::planning {
namespace {

using ShareId = std::uint32_t;
using StepId = std::uint32_t;
/// A share that has some bytes too, and the step that brought them.
using Copy = std::pair<ShareId, StepId>;

/// Where some bytes are, at one point of the piece.
struct Holders {
  ShareId source = kNone;  ///< Who has written them. `kNone` if the piece only reads them.
  StepId writer = kNone;   ///< `kNone` while they are as the piece found them.
  SmallVector<Copy, 2> copies = {};
  friend bool operator==(const Holders&, const Holders&) = default;
};

/// A transfer that a node needs, with the steps that write its bytes.
struct Missing {
  JointPiece::Transfer transfer;
  std::vector<StepId> writers = {};
};

/// Merges `next` into `transfer` if it continues that transfer's bytes, and returns whether it did.
bool extend(JointPiece::Transfer& transfer, const JointPiece::Transfer& next) {
  Region& region = transfer.region;
  if (transfer.from != next.from || transfer.resource != next.resource || region.rows != 1 ||
      next.region.rows != 1 || scheduler::end_of(region) != next.region.offset)
    return false;
  region = scheduler::linear(region.offset, region.width + next.region.width);
  return true;
}

/// Follows the piece's bytes from node to node, as the coherence directory does for eager tasks.
class JointPlanner {
 public:
  JointPlanner(const Graph& graph, const Placement& placement, std::span<const NodeId> nodes)
      : graph_(graph), placement_(placement), nodes_(nodes) {}

  bool plan(const CsrLists& edges, Piece& piece) {
    find_shares();
    for (auto& [resource, users] : resources_) {
      if (users.is_exchanged()) start_at_last_writers(resource, users);
    }
    for (const NodeId node : nodes_) {
      add_node(node, edges[node]);
      if (credit_ < 0) return false;
    }
    joint_.waits = without_implied_edges(waits_);
    add_accesses(piece);
    add_places(piece);
    piece.device = joint_.shares.front().device;
    piece.joint = std::make_shared<JointPiece>(std::move(joint_));
    return true;
  }

 private:
  /// How many cells may be visited for each access.
  static constexpr std::ptrdiff_t kCellsPerAccess = 64;

  /// How the piece uses one resource.
  struct Users {
    bool is_exchanged() const { return is_written && operands.size() > 1; }

    NodeId first = kNone;
    bool is_written = false;
    std::map<ShareId, std::vector<Operand>> operands;
    // The rest is only for a resource that `is_exchanged`.
    std::vector<std::pair<ShareId, Access>> in_order;
    std::unique_ptr<scheduler::RegionMap<Holders>> holders;
    /// What each device must have at the start, and has written at the end.
    std::map<ShareId, std::vector<Operand>> boundary;
  };

  ShareId share_of(NodeId node) const {
    return static_cast<ShareId>(
        std::ranges::find(joint_.shares, placement_.device(node), &JointPiece::Share::device) -
        joint_.shares.begin());
  }

  void find_shares() {
    for (const NodeId node : nodes_) {
      const ShareId share = share_of(node);
      if (share == joint_.shares.size()) joint_.shares.push_back({placement_.device(node)});
      ++joint_.shares[share].nodes;
      graph_.for_each_access(node, [&](const Operand& operand) {
        Users& users = resources_[operand.resource];
        users.first = std::min(users.first, node);
        users.is_written |= is_writing(operand.mode);
        users.operands[share].push_back(operand);
        users.in_order.push_back({share, {operand.resource, operand.region, operand.mode}});
        credit_ += kCellsPerAccess;
      });
    }
  }

  void start_at_last_writers(ResourceId resource, Users& users) {
    users.holders =
        std::make_unique<scheduler::RegionMap<Holders>>(graph_.resources[resource].size);
    scheduler::RegionMap<Holders>& holders = *users.holders;
    std::vector<Access> accesses;
    for (const auto& [share, access] : users.in_order) {
      accesses.push_back(access);
      if (!is_writing(access.mode)) continue;
      holders.update(access.region,
                     [id = share](Holders& cell, const Region&) { cell.source = id; });
    }
    for (const Access& access : combine(accesses, graph_.resources)) {
      if (!is_writing(access.mode)) continue;
      holders.update(access.region, [&](const Holders& cell, const Region& part) {
        users.boundary[cell.source].push_back(
            {.region = part, .resource = resource, .mode = access.mode});
      });
    }
  }

  void add_node(NodeId node, std::span<const NodeId> predecessors) {
    const ShareId share = share_of(node);
    std::vector<StepId> waits;
    for (const NodeId earlier : predecessors) {
      if (const auto step = steps_.find(earlier); step != steps_.end())
        waits.push_back(step->second);
    }
    add_transfers(node, share, waits);
    const StepId step = steps_[node] = add_step({.node = node, .share = share}, std::move(waits));
    graph_.for_each_access(node, [&](const Operand& operand) {
      Users& users = resources_.at(operand.resource);
      if (!users.holders || !is_writing(operand.mode)) return;
      users.holders->update(operand.region,
                            [&](Holders& cell, const Region&) { cell = {share, step}; });
    });
  }

  /// Brings the node's inputs to `share`, and adds the steps that do so to `waits`.
  ///
  /// A transfer has to wait only for the bytes' writer. That writer follows all earlier users of
  /// the bytes, on both devices. And the next writer follows this node, and so the transfer too.
  void add_transfers(NodeId node, ShareId share, std::vector<StepId>& waits) {
    std::vector<Missing> missing;
    graph_.for_each_access(node, [&](const Operand& operand) {
      if (resources_.at(operand.resource).holders && needs_contents(operand.mode))
        find_missing(operand, share, missing, waits);
    });
    // Small transfers go together, right before the node. The fewer branches and commands a graph
    // has, the faster a device gets through it.
    JointPiece::Step small{.share = share};
    std::vector<StepId> small_waits = waits;
    for (auto& [transfer, writers] : missing) {
      if (!transfer.is_small()) {
        waits.push_back(add_step({.share = share, .transfers = {transfer}}, std::move(writers)));
      } else {
        small.transfers.push_back(transfer);
        small_waits.insert(small_waits.end(), writers.begin(), writers.end());
      }
    }
    if (!small.transfers.empty())
      waits.push_back(add_step(std::move(small), std::move(small_waits)));
  }

  /// Appends the parts of `operand` that `share` lacks, and notes that it is about to get them. The
  /// steps that have brought the other parts go to `waits`.
  void find_missing(const Operand& operand, ShareId share, std::vector<Missing>& missing,
                    std::vector<StepId>& waits) {
    Users& users = resources_.at(operand.resource);
    users.holders->update(operand.region, [&](Holders& cell, const Region& part) {
      --credit_;
      if (cell.source == kNone)
        return users.boundary[share].push_back({.region = part, .resource = operand.resource});
      if (cell.source == share) return;
      if (const auto* copy = std::ranges::find(cell.copies, share, &Copy::first);
          copy != cell.copies.end()) {
        if (copy->second != kNone) waits.push_back(copy->second);
        return;
      }
      cell.copies.push_back({share, kNone});
      const JointPiece::Transfer transfer{cell.source, operand.resource, part};
      if (missing.empty() || !extend(missing.back().transfer, transfer))
        missing.push_back({transfer});
      if (cell.writer != kNone) missing.back().writers.push_back(cell.writer);
    });
  }

  StepId add_step(JointPiece::Step step, std::vector<StepId> waits) {
    std::ranges::sort(waits);
    std::ranges::unique_copy(waits, std::back_inserter(waits_.items));
    waits_.close();
    const auto id = static_cast<StepId>(joint_.steps.size());
    for (const auto& [from, resource, region] : step.transfers) {
      ++joint_.shares[step.share].incoming_transfers;
      joint_.shares[step.share].incoming_bytes += region.bytes();
      resources_.at(resource).holders->update(region, [&](Holders& cell, const Region&) {
        std::ranges::find(cell.copies, step.share, &Copy::first)->second = id;
      });
    }
    joint_.steps.push_back(std::move(step));
    return id;
  }

  /// Scratch resources may share memory. The one that comes last must be claimed last, so the
  /// resources go in the order of their first use.
  void add_accesses(Piece& piece) {
    std::vector<const Users*> in_order;
    in_order.reserve(resources_.size());
    for (const auto& [resource, users] : resources_) in_order.push_back(&users);
    std::ranges::stable_sort(in_order, {}, &Users::first);
    for (const Users* users : in_order) {
      for (const auto& [share, operands] : users->holders ? users->boundary : users->operands) {
        for (const Operand& access : with_fixed_views_combined(operands, graph_.resources)) {
          piece.accesses.push_back(access);
          joint_.access_shares.push_back(share);
        }
      }
    }
  }

  void add_places(Piece& piece) {
    std::vector<std::vector<Operand>> needed(joint_.shares.size());
    for (const auto& [resource, users] : resources_) {
      for (const auto& [share, operands] : users.operands)
        needed[share].insert(needed[share].end(), operands.begin(), operands.end());
    }
    for (const NodeId node : nodes_) graph_.add_extents(node, needed[share_of(node)]);
    for (std::size_t index = 0; index < piece.accesses.size(); ++index)
      needed[joint_.access_shares[index]].push_back(piece.accesses[index]);
    for (const JointPiece::Step& step : joint_.steps) {
      for (const auto& [from, resource, region] : step.transfers) {
        for (const ShareId share : {from, step.share})
          needed[share].push_back({.region = region, .resource = resource});
      }
    }
    for (ShareId id = 0; id < needed.size(); ++id) {
      const std::vector<Access> places = places_for(needed[id], graph_.resources);
      joint_.shares[id].first_place = piece.places.size();
      joint_.shares[id].places = places.size();
      piece.places.insert(piece.places.end(), places.begin(), places.end());
    }
  }

  const Graph& graph_;
  const Placement& placement_;
  const std::span<const NodeId> nodes_;
  std::map<ResourceId, Users> resources_;
  std::unordered_map<NodeId, StepId> steps_;
  CsrLists waits_;  // By step.
  std::ptrdiff_t credit_ = 0;
  JointPiece joint_;
};

}  // namespace

bool plan_joint_piece(const Graph& graph, const Placement& placement, const CsrLists& edges,
                      std::span<const NodeId> nodes, Piece& piece) {
  return JointPlanner(graph, placement, nodes).plan(edges, piece);
}

}  // namespace tideline::planning
