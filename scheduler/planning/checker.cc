#include "scheduler/planning/checker.h"

#include <map>
#include <set>
#include <vector>

#include "base/errors.h"

namespace tideline::planning {
namespace {

using Vertex = std::uint32_t;

[[noreturn]] void fail(const std::string& what) { throw_invalid("the plan is wrong: {}", what); }

/// The happens-before graph that a layout's waits guarantee. Its vertices are the nodes, followed
/// by a start and an end for each piece, and then by the transfers of joint pieces.
class Guarantees {
 public:
  Guarantees(const Graph& graph, const Layout& layout)
      : graph_(graph),
        before_(graph.size() + 2 * layout.pieces.size()),
        steps_(layout.pieces.size()) {
    std::vector<std::pair<Vertex, Vertex>> lane_order;
    std::vector<bool> is_placed(graph.size());
    const auto start_of = [&](PieceId piece) {
      return static_cast<Vertex>(graph.size()) + 2 * piece;
    };
    for (PieceId id = 0; id < layout.pieces.size(); ++id) {
      const Piece& piece = layout.pieces[id];
      for (const PieceId other : layout.piece_waits[id])
        before_[start_of(id)].push_back(start_of(other) + 1);
      const auto place = [&](Vertex vertex) {
        if (vertex < graph.size() && is_placed[vertex]) fail(label(vertex) + " runs twice");
        if (vertex < graph.size()) is_placed[vertex] = true;
        before_[vertex].push_back(start_of(id));
        before_[start_of(id) + 1].push_back(vertex);
      };
      if (piece.joint) {
        for (const JointPiece::Step& step : piece.joint->steps) {
          steps_[id].push_back(step.node == kNone ? static_cast<Vertex>(before_.size())
                                                  : step.node);
          if (step.node == kNone) before_.emplace_back();
          place(steps_[id].back());
        }
        for (std::size_t step = 0; step < steps_[id].size(); ++step) {
          for (const std::uint32_t other : piece.joint->waits[step])
            before_[steps_[id][step]].push_back(steps_[id][other]);
        }
        continue;
      }
      for (std::size_t lane = 0; lane + 1 < piece.lanes.size(); ++lane) {
        for (std::uint32_t index = piece.lanes[lane]; index < piece.lanes[lane + 1]; ++index) {
          const NodeId node = layout.order[piece.begin + index];
          place(node);
          for (const std::uint32_t other : layout.waits[piece.begin + index]) {
            before_[node].push_back(layout.order[piece.begin + other]);
          }
          if (index != piece.lanes[lane])
            lane_order.emplace_back(layout.order[piece.begin + index - 1], node);
        }
      }
    }
    for (NodeId node = 0; node < graph.size(); ++node) {
      if (!is_placed[node]) fail(graph.label(node) + " never runs");
    }
    visited_.assign(before_.size(), kNone);
    rank(lane_order);
  }

  /// The vertex of each step of a joint piece.
  std::span<const Vertex> steps_of(PieceId piece) const { return steps_[piece]; }
  std::string label(Vertex vertex) const {
    return vertex < graph_.size() ? graph_.label(vertex) : "a transfer";
  }

  void require(Vertex earlier, Vertex later) {
    if (earlier == later) return;
    ++search_;
    open_.assign(1, later);
    for (std::size_t next = 0; next < open_.size(); ++next) {
      for (const Vertex vertex : before_[open_[next]]) {
        if (vertex == earlier) return;
        if (ranks_[vertex] > ranks_[earlier] && std::exchange(visited_[vertex], search_) != search_)
          open_.push_back(vertex);
      }
    }
    fail(str_format("nothing makes {} wait for {}", label(later), label(earlier)));
  }

 private:
  /// Ranks the vertices topologically, and fails on a cycle. The order within a lane guarantees
  /// nothing, because other threads may steal its nodes, but it must not contradict the waits.
  void rank(const std::vector<std::pair<Vertex, Vertex>>& lane_order) {
    std::vector<std::vector<Vertex>> after(before_.size());
    std::vector<std::size_t> unmet(before_.size());
    const auto add = [&](Vertex from, Vertex to) {
      after[from].push_back(to);
      ++unmet[to];
    };
    for (const auto& [from, to] : lane_order) add(from, to);
    std::vector<Vertex> sorted;
    for (Vertex vertex = 0; vertex < before_.size(); ++vertex) {
      for (const Vertex other : before_[vertex]) add(other, vertex);
      if (unmet[vertex] == 0) sorted.push_back(vertex);
    }
    ranks_.resize(before_.size());
    for (Vertex rank = 0; rank < sorted.size(); ++rank) {
      ranks_[sorted[rank]] = rank;
      for (const Vertex later : after[sorted[rank]]) {
        if (--unmet[later] == 0) sorted.push_back(later);
      }
    }
    for (NodeId node = 0; node < graph_.size(); ++node) {
      if (unmet[node] != 0) fail(graph_.label(node) + " would wait for ever");
    }
  }

  const Graph& graph_;
  std::vector<std::vector<Vertex>> before_;
  std::vector<std::vector<Vertex>> steps_;
  std::vector<std::uint32_t> ranks_;
  std::vector<std::uint32_t> visited_;
  std::vector<Vertex> open_;
  std::uint32_t search_ = 0;
};

/// A value for each interval of one block of memory.
template <class Value>
class Intervals {
 public:
  /// Calls `visit(value)` for the intervals that make up `region`.
  template <class Visit>
  void update(const Region& region, Visit visit) {
    for (std::size_t row = 0; row < region.rows; ++row) {
      const std::size_t begin = region.offset + row * region.pitch;
      const auto last = cut(begin + region.width);
      for (auto entry = cut(begin); entry != last; ++entry) visit(entry->second);
    }
  }

 private:
  auto cut(std::size_t position) {
    return values_.try_emplace(position, std::prev(values_.upper_bound(position))->second).first;
  }

  std::map<std::size_t, Value> values_{{0, {}}};  // By the interval's start.
};

/// The last writer and later readers of each interval of one block of memory.
class History {
 public:
  void add(Vertex vertex, const Region& region, bool writes, Guarantees& guarantees) {
    intervals_.update(region, [&](Users& users) {
      if (users.writer != kNone) guarantees.require(users.writer, vertex);
      if (!writes) return users.readers.push_back(vertex);
      for (const Vertex reader : std::exchange(users.readers, {}))
        guarantees.require(reader, vertex);
      users.writer = vertex;
    });
  }

 private:
  struct Users {
    Vertex writer = kNone;
    std::vector<Vertex> readers;
  };

  Intervals<Users> intervals_;
};

/// Numbers the blocks of memory. Scratch resources may share one.
std::size_t memory_of(ResourceId resource, const Graph& graph, const Layout& layout) {
  const std::uint32_t block = layout.scratch.of_resource[resource];
  return block != kNone ? graph.resources.size() + block : resource;
}

/// Plays a joint piece step by step, with a set of the devices that have each byte's current value.
/// Every read must find that value, and the steps that use one device's memory must be in order.
void check_transfers(const Graph& graph, const Layout& layout, PieceId id, Guarantees& guarantees) {
  const Piece& piece = layout.pieces[id];
  const JointPiece& joint = *piece.joint;
  using Shares = std::set<std::uint32_t>;
  std::map<ResourceId, Intervals<Shares>> current;
  std::map<std::pair<std::uint32_t, std::size_t>, History> histories;  // By share and memory.
  const auto require_on = [&](std::uint32_t share, ResourceId resource, const Region& region,
                              const std::string& user) {
    current[resource].update(region, [&](const Shares& shares) {
      if (!shares.contains(share)) fail(user + " would read stale bytes");
    });
  };
  const auto use = [&](Vertex vertex, std::uint32_t share, ResourceId resource,
                       const Region& region, AccessMode mode) {
    histories[{share, memory_of(resource, graph, layout)}].add(vertex, region, is_writing(mode),
                                                               guarantees);
    if (needs_contents(mode)) require_on(share, resource, region, guarantees.label(vertex));
  };
  const auto add_holder = [&](std::uint32_t share, ResourceId resource, const Region& region) {
    current[resource].update(region, [&](Shares& shares) { shares.insert(share); });
  };

  for (std::size_t index = 0; index < piece.accesses.size(); ++index) {
    const Operand& access = piece.accesses[index];
    if (needs_contents(access.planned_mode()))
      add_holder(joint.access_shares[index], access.resource, access.region);
  }
  for (std::size_t index = 0; index < joint.steps.size(); ++index) {
    const JointPiece::Step& step = joint.steps[index];
    const Vertex vertex = guarantees.steps_of(id)[index];
    for (const auto& [from, resource, region] : step.transfers) {
      use(vertex, from, resource, region, AccessMode::kRead);
      use(vertex, step.share, resource, region, AccessMode::kDiscard);
      add_holder(step.share, resource, region);
    }
    if (step.node == kNone) continue;
    graph.for_each_access(step.node, [&](const Operand& operand) {
      use(vertex, step.share, operand.resource, operand.region, operand.planned_mode());
    });
    graph.for_each_access(step.node, [&](const Operand& operand) {
      if (!is_writing(operand.mode)) return;
      current[operand.resource].update(operand.region,
                                       [&](Shares& shares) { shares = {step.share}; });
    });
  }
  for (std::size_t index = 0; index < piece.accesses.size(); ++index) {
    const Operand& access = piece.accesses[index];
    if (is_writing(access.mode))
      require_on(joint.access_shares[index], access.resource, access.region, "a later task");
  }
}

}  // namespace

void check(const Graph& graph, const Layout& layout) {
  Guarantees guarantees(graph, layout);
  for (const auto& [from, to] : graph.edges) guarantees.require(from, to);

  std::vector<History> histories(graph.resources.size() + layout.scratch.blocks.size());
  for (NodeId node = 0; node < graph.size(); ++node) {
    for (const std::uint32_t id : graph.operands_of[node]) {
      const Operand& operand = graph.operands[id];
      if (!operand.has_bytes()) continue;
      histories[memory_of(operand.resource, graph, layout)].add(
          node, operand.region, operand.mode != AccessMode::kRead, guarantees);
    }
  }
  for (PieceId id = 0; id < layout.pieces.size(); ++id) {
    if (layout.pieces[id].joint) check_transfers(graph, layout, id, guarantees);
  }
}

}  // namespace tideline::planning
