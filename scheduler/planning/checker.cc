#include "scheduler/planning/checker.h"

#include <map>
#include <vector>

#include "base/errors.h"

namespace tideline::planning {
namespace {

using Vertex = std::uint32_t;

/// The happens-before graph that a layout's waits guarantee. Its vertices are the nodes, followed
/// by a start and an end for each piece.
class Guarantees {
 public:
  Guarantees(const Graph& graph, const Layout& layout)
      : graph_(graph),
        before_(graph.size() + 2 * layout.pieces.size()),
        visited_(before_.size(), kNone) {
    std::vector<std::pair<Vertex, Vertex>> lane_order;
    std::vector<bool> is_placed(graph.size());
    const auto start_of = [&](PieceId piece) {
      return static_cast<Vertex>(graph.size()) + 2 * piece;
    };
    for (PieceId id = 0; id < layout.pieces.size(); ++id) {
      const Piece& piece = layout.pieces[id];
      for (const PieceId other : layout.piece_waits[id])
        before_[start_of(id)].push_back(start_of(other) + 1);
      for (std::size_t lane = 0; lane + 1 < piece.lanes.size(); ++lane) {
        for (std::uint32_t index = piece.lanes[lane]; index < piece.lanes[lane + 1]; ++index) {
          const NodeId node = layout.order[piece.begin + index];
          if (is_placed[node]) fail(graph.label(node) + " runs twice");
          is_placed[node] = true;
          before_[node].push_back(start_of(id));
          before_[start_of(id) + 1].push_back(node);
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
    rank(lane_order);
  }

  void require(NodeId earlier, NodeId later) {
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
    fail(str_format("nothing makes {} wait for {}", graph_.label(later), graph_.label(earlier)));
  }

 private:
  [[noreturn]] static void fail(const std::string& what) {
    throw_invalid("the plan is wrong: {}", what);
  }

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
  std::vector<std::uint32_t> ranks_;
  std::vector<std::uint32_t> visited_;
  std::vector<Vertex> open_;
  std::uint32_t search_ = 0;
};

/// The last writer and later readers of each interval of one block of memory.
class History {
 public:
  void add(NodeId node, std::size_t begin, std::size_t end, bool writes, Guarantees& guarantees) {
    const auto last = cut(end);
    for (auto entry = cut(begin); entry != last; ++entry) {
      auto& [writer, readers] = entry->second;
      if (writer != kNone) guarantees.require(writer, node);
      if (!writes) {
        readers.push_back(node);
        continue;
      }
      for (const NodeId reader : std::exchange(readers, {})) guarantees.require(reader, node);
      writer = node;
    }
  }

 private:
  struct Interval {
    NodeId writer = kNone;
    std::vector<NodeId> readers;
  };

  std::map<std::size_t, Interval>::iterator cut(std::size_t position) {
    return intervals_.try_emplace(position, std::prev(intervals_.upper_bound(position))->second)
        .first;
  }

  std::map<std::size_t, Interval> intervals_{{0, {}}};  // By the interval's start.
};

}  // namespace

void check(const Graph& graph, const Layout& layout) {
  Guarantees guarantees(graph, layout);
  for (const auto& [from, to] : graph.edges) guarantees.require(from, to);

  std::vector<History> histories(graph.resources.size() + layout.scratch.blocks.size());
  for (NodeId node = 0; node < graph.size(); ++node) {
    for (const std::uint32_t id : graph.operands_of[node]) {
      const Operand& operand = graph.operands[id];
      if (!operand.has_bytes()) continue;
      const std::uint32_t block = layout.scratch.of_resource[operand.resource];
      History& history =
          histories[block != kNone ? graph.resources.size() + block : operand.resource];
      for (std::size_t row = 0; row < operand.region.rows; ++row) {
        const std::size_t begin = operand.region.offset + row * operand.region.pitch;
        history.add(node, begin, begin + operand.region.width, operand.mode != AccessMode::kRead,
                    guarantees);
      }
    }
  }
}

}  // namespace tideline::planning
