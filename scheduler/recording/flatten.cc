#include "scheduler/recording/flatten.h"

#include <span>
#include <utility>
#include <vector>

#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::NodeId;
using planning::Operand;
using planning::ResourceId;

namespace {

/// A symbol table with nested scopes, in which the latest binding of a key hides earlier ones.
template <class Key, class Value>
class Scopes {
 public:
  const Value* find(Key key) const {
    const auto found = values_.find(key);
    return found != values_.end() && !found->second.empty() ? &found->second.back() : nullptr;
  }
  void bind(Key key, Value value) {
    values_[key].push_back(std::move(value));
    bound_.push_back(key);
  }
  std::size_t size() const { return bound_.size(); }
  /// Undoes all but the first `size` bindings.
  void truncate(std::size_t size) {
    for (; bound_.size() > size; bound_.pop_back()) values_[bound_.back()].pop_back();
  }

 private:
  std::unordered_map<Key, std::vector<Value>> values_;
  std::vector<Key> bound_;
};

}  // namespace

/// Inlines nested graphs, depth first, with its own stack in case the nesting is very deep.
class Flattener {
 public:
  /// Unless it `wants_tasks`, the result is only an interface.
  explicit Flattener(bool wants_tasks) : wants_tasks_(wants_tasks) {}

  std::shared_ptr<Recorded> run(const Recorded& outermost) && {
    result_->own_scratch_ = outermost.own_scratch_;
    result_->round = outermost.round;
    enter(outermost, {});
    while (!levels_.empty()) {
      Level& level = levels_.back();
      const auto inclusions = std::span(level.graph->inclusions).subspan(level.inclusions_done);
      copy_nodes(level, inclusions.empty() ? level.graph->graph.size() : inclusions.front().node);
      if (inclusions.empty()) {
        leave();
      } else {
        ++level.inclusions_done;
        enter_inner(inclusions.front());
      }
    }
    return std::move(result_);
  }

 private:
  /// Where a buffer's bytes are in the result.
  struct Place {
    ResourceId resource;
    std::size_t shift;
  };

  /// The nodes of the result at which a recorded node's incoming and outgoing edges attach.
  struct Ends {
    NodeId entry;
    NodeId exit;
  };

  /// The sizes of the stacks when a graph was entered.
  struct Marks {
    std::size_t buffers = 0;
    std::size_t params = 0;
    std::size_t sources = 0;
    std::size_t sinks = 0;
    NodeId first_node = 0;
  };

  /// A graph that is being inlined.
  struct Level {
    const Recorded* graph;
    Marks marks;
    std::vector<Place> places = {};  // By resource of `graph`.
    std::uint32_t first_window = 0;
    std::vector<Ends> ends = {};  // By node of `graph`, for those copied so far.
    std::vector<bool> has_predecessor = {};
    std::vector<bool> has_successor = {};
    std::size_t inclusions_done = 0;
    std::size_t numbered_done = 0;
  };

  planning::Graph& graph() const { return result_->graph; }

  Place place_of(const std::shared_ptr<BufferState>& buffer) {
    const Place* const bound = buffers_.find(buffer.get());
    return bound != nullptr ? *bound : Place{result_->resource_of(buffer), 0};
  }

  detail::ParamRef value_of(const detail::ParamRef& param) const {
    const detail::ParamRef* const bound = params_.find(param.get());
    return bound != nullptr ? *bound : param;
  }

  void enter_inner(const Recorded::Inclusion& inclusion) {
    const Recorded* inner = inclusion.inner.get();
    const Level& outer = levels_.back();
    if (wants_tasks_ && inner->total_tasks() > 1 && outer.has_predecessor[inclusion.node])
      add_empty_node("start of an inner graph", outer.graph->graph.nodes[inclusion.node].location);
    const Marks marks{buffers_.size(), params_.size(), sources_.size(), sinks_.size(),
                      static_cast<NodeId>(graph().size())};

    // Look up all values before binding any, because two bindings may swap their buffers.
    std::vector<std::pair<const BufferState*, Place>> buffers;
    std::vector<std::pair<const detail::ParamInfo*, detail::ParamRef>> params;
    for (const auto& [from, to, param, value] : inclusion.substitutions) {
      if (param) {
        params.emplace_back(param.get(), value_of(value));
        continue;
      }
      const auto [resource, shift] = place_of(to.buffer);
      buffers.emplace_back(from.buffer.get(),
                           Place{resource, shift + to.region.offset - from.region.offset});
    }
    for (const auto& [buffer, place] : buffers) buffers_.bind(buffer, place);
    for (auto& [param, value] : params) params_.bind(param, std::move(value));
    for (const std::shared_ptr<BufferState>& scratch : inner->own_scratch_)
      buffers_.bind(scratch.get(), {wants_tasks_ ? result_->add_resource(scratch) : kNone, 0});
    enter(*inner, marks);
  }

  void enter(const Recorded& recorded, const Marks& marks) {
    Level& level = levels_.emplace_back(Level{&recorded, marks});
    for (ResourceId own = 0; own < recorded.buffers.size(); ++own) {
      const auto [resource, shift] = level.places.emplace_back(place_of(recorded.buffers[own]));
      const auto [begin, end, is_written] = recorded.extents_[own];
      if (resource != kNone && end != 0)
        result_->extend(resource, {begin + shift, end + shift, is_written});
    }
    for (const detail::ParamRef& param : recorded.params) result_->id_of(value_of(param));
    if (!wants_tasks_) return;

    level.first_window = static_cast<std::uint32_t>(result_->windows.size());
    for (Recorded::Window window : recorded.windows) {
      window.shape.offset.param = value_of(window.shape.offset.param);
      window.shape.count.param = value_of(window.shape.count.param);
      result_->add_window(std::move(window));
    }
    for (const auto& [from, to, task] : recorded.windowed_copies)
      result_->windowed_copies.push_back({translate(level, from), translate(level, to), task});
    level.has_predecessor.resize(recorded.graph.size());
    level.has_successor.resize(recorded.graph.size());
    for (const auto& [from, to] : recorded.graph.edges)
      level.has_successor[from] = level.has_predecessor[to] = true;
    result_->other_arenas_.insert(recorded.arena_);
    result_->other_arenas_.insert(recorded.other_arenas_.begin(), recorded.other_arenas_.end());
  }

  Operand translate(const Level& level, Operand operand) {
    if (operand.param != kNone)
      return {.param = result_->id_of(value_of(level.graph->params[operand.param]))};
    const auto [resource, shift] = level.places[operand.resource];
    if (operand.window != kNone) {
      const std::size_t recorded = level.graph->windows[operand.window].shape.whole.offset;
      result_->windows[operand.window += level.first_window].shape.whole.offset = recorded + shift;
    }
    operand.region.offset += shift;
    operand.resource = resource;
    return operand;
  }

  /// Copies the level's nodes that are not copied yet, up to `end`.
  void copy_nodes(Level& level, std::size_t end) {
    const planning::Graph& from = level.graph->graph;
    std::vector<Operand> operands;
    for (auto id = static_cast<NodeId>(level.ends.size()); wants_tasks_ && id < end; ++id) {
      operands.clear();
      for (const std::uint32_t operand : from.operands_of[id])
        operands.push_back(translate(level, from.operands[operand]));
      planning::Node node = from.nodes[id];
      node.choice = graph().add_choice(from.choices[node.choice]);
      const NodeId copy = add_node(node, from.name(id), operands);
      level.ends.push_back({copy, copy});
      const auto numbered = std::span(level.graph->numbered).subspan(level.numbered_done);
      if (numbered.empty() || numbered.front().node != id) continue;
      result_->numbered.push_back({copy, numbered.front().sequence});
      ++level.numbered_done;
    }
  }

  NodeId add_node(const planning::Node& node, std::string_view name,
                  std::span<const Operand> operands) {
    const NodeId id = graph().add(node, name, operands);
    sources_.push_back(id);
    sinks_.push_back(id);
    return id;
  }

  /// Adds an empty node with the previous node's devices, or else with the first device.
  NodeId add_empty_node(std::string_view name, std::source_location location) {
    const planning::DeviceId first_device = 0;
    const planning::ChoiceId choice =
        graph().size() != 0 ? graph().nodes.back().choice : graph().add_choice({&first_device, 1});
    return add_node({.body = &result_->arena().create<Body>(0),
                     .location = location,
                     .seconds = 0,
                     .choice = choice},
                    name, {});
  }

  void leave() {
    const Level inner = std::move(levels_.back());
    levels_.pop_back();
    buffers_.truncate(inner.marks.buffers);
    params_.truncate(inner.marks.params);
    if (!wants_tasks_) return;
    for (const auto& [from, to] : inner.graph->graph.edges)
      graph().edges.emplace_back(inner.ends[from].exit, inner.ends[to].entry);
    if (!levels_.empty()) levels_.back().ends.push_back(close(inner, levels_.back()));
  }

  /// Finishes an inlined graph, and returns its ends. Each side with explicit edges gets an empty
  /// node, so that an edge between two nested graphs does not become an edge for each pair of their
  /// tasks. An enclosing graph then links only to that node.
  Ends close(const Level& inner, const Level& outer) {
    const auto node = static_cast<NodeId>(outer.ends.size());
    const std::source_location location = outer.graph->graph.nodes[node].location;
    const NodeId first = inner.marks.first_node;
    // An empty graph still needs a node, so that paths of edges through it are kept.
    if (inner.graph->total_tasks() == 0) add_empty_node(outer.graph->graph.name(node), location);
    Ends ends{first, first};
    if (inner.graph->total_tasks() <= 1) return ends;
    if (outer.has_predecessor[node]) {
      ends.entry = first - 1;
      graph().nodes[ends.entry].choice = graph().nodes[first].choice;
      for (; sources_.size() > inner.marks.sources; sources_.pop_back())
        graph().edges.emplace_back(ends.entry, sources_.back());
    }
    if (outer.has_successor[node]) {
      for (; sinks_.size() > inner.marks.sinks; sinks_.pop_back())
        graph().edges.emplace_back(sinks_.back(), static_cast<NodeId>(graph().size()));
      ends.exit = add_empty_node("end of an inner graph", location);
    }
    return ends;
  }

  const bool wants_tasks_;
  std::shared_ptr<Recorded> result_ = std::make_shared<Recorded>();
  std::vector<Level> levels_;
  Scopes<const BufferState*, Place> buffers_;
  Scopes<const detail::ParamInfo*, detail::ParamRef> params_;
  // The nodes with no edge yet from an inner graph's start node, and none to an end node.
  std::vector<NodeId> sources_;
  std::vector<NodeId> sinks_;
};

std::shared_ptr<const Recorded> flatten(std::shared_ptr<const Recorded> graph) {
  return graph->inclusions.empty() ? std::move(graph) : Flattener(/*wants_tasks=*/true).run(*graph);
}

Recorded interface_of(const Recorded& graph) {
  return std::move(*Flattener(/*wants_tasks=*/false).run(graph));
}

}  // namespace tideline::scheduler
