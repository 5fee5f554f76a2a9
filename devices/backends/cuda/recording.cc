#include "devices/backends/cuda/recording.h"

#include <algorithm>

#include "base/errors.h"
#include "devices/backends/cuda/queue.h"

namespace tideline::cuda {
namespace {

/// A whole graph may be a little slower as a resident kernel, because a loop then stays on the
/// device. A segment must pay for the two launches that it adds.
constexpr resident::Microseconds kLeastGainOfWhole{-10};
constexpr resident::Microseconds kLeastGainOfSegment{8};

}  // namespace

Recording::~Recording() {
  const CurrentContext current(context_.handle());
  parts_.clear();
}

void Recording::prepare(const backend::CommandGraph& command_graph) {
  if (!parts_.empty()) return;
  const CurrentContext current(context_.handle());
  std::uint32_t done = 0;
  const auto add_graph = [&](std::size_t end) {
    if (done != end) parts_.push_back({{done, static_cast<std::uint32_t>(end)}});
  };
  for (Part& part : resident_parts(command_graph)) {
    add_graph(part.tasks.begin);
    done = parts_.emplace_back(std::move(part)).tasks.end;
  }
  add_graph(command_graph.size());
}

std::vector<Recording::Part> Recording::resident_parts(const backend::CommandGraph& command_graph) {
  std::vector<Part> parts;
  for (std::size_t task = 0; task < command_graph.size(); ++task) {
    if (command_graph.peer(task) != nullptr) return parts;  // A kernel has one device.
  }
  const auto try_to_add = [&](resident::Segment tasks, resident::Microseconds least_gain) {
    auto replay = std::make_unique<resident::Replay>(executors_, options_, least_gain,
                                                     resident::SegmentView(command_graph, tasks));
    std::string obstacle = replay->obstacle();
    if (obstacle.empty()) parts.push_back({tasks, std::move(replay)});
    return obstacle;
  };
  const resident::Segment whole{0, static_cast<std::uint32_t>(command_graph.size())};
  if (options_.method != ReplayMethod::kDriver) obstacle_ = try_to_add(whole, kLeastGainOfWhole);
  if (obstacle_.empty()) return parts;

  const std::size_t most_groups =
      options_.method == ReplayMethod::kAutomatic ? context_.multiprocessors() : SIZE_MAX;
  for (const resident::Segment& segment : resident::find_segments(command_graph, most_groups)) {
    if (segment != whole) try_to_add(segment, kLeastGainOfSegment);
  }
  return parts;
}

bool Recording::update(backend::Queue& queue, const backend::CommandGraph& command_graph,
                       std::span<const std::uint32_t> changed) {
  prepare(command_graph);
  const CurrentContext current(context_.handle());
  CUstream stream = static_cast<Queue&>(queue).stream();
  if (parts_.size() == 1) return update(parts_.front(), stream, command_graph, changed);
  bool has_new_graph = false;
  for (Part& part : parts_) {
    const resident::SegmentView view(command_graph, part.tasks);
    has_new_graph |= update(part, stream, view, view.select(changed));
  }
  return has_new_graph;
}

bool Recording::update(Part& part, CUstream stream, const backend::CommandGraph& command_graph,
                       std::span<const std::uint32_t> changed) {
  if (part.resident && part.resident->update(command_graph, changed)) return false;
  try {
    return !graph_for(part.graphs, stream, command_graph, changed).is_instantiated();
  } catch (...) {
    part.graphs.clear();
    throw;
  }
}

void Recording::instantiate() {
  const CurrentContext current(context_.handle());
  for (Part& part : parts_) {
    for (Graph& graph : part.graphs) graph.instantiate();
  }
}

std::optional<backend::Replayed> Recording::replay(backend::Queue& queue,
                                                   const backend::CommandGraph& command_graph,
                                                   const backend::Rounds& rounds) {
  const CurrentContext current(context_.handle());
  CUstream stream = static_cast<Queue&>(queue).stream();
  if (parts_.size() == 1) return run(parts_.front(), stream, command_graph, rounds);
  backend::Replayed all;
  for (Part& part : parts_)
    all.commands +=
        run(part, stream, resident::SegmentView(command_graph, part.tasks), {}).commands;
  return all;
}

backend::Replayed Recording::run(Part& part, CUstream stream,
                                 const backend::CommandGraph& command_graph,
                                 const backend::Rounds& rounds) {
  if (part.resident) {
    if (const auto replayed = part.resident->run(stream, command_graph, rounds)) return *replayed;
  }
  try {
    return {graph_for(part.graphs, stream, command_graph, {}).launch(stream)};
  } catch (...) {
    part.graphs.clear();
    throw;
  }
}

std::string Recording::method() const {
  std::string obstacle = obstacle_;
  std::size_t tasks = 0;  // How many tasks are resident.
  for (const Part& part : parts_) {
    if (!part.resident) continue;
    if (part.resident->obstacle().empty()) tasks += part.tasks.size();
    if (obstacle.empty()) obstacle = part.resident->obstacle();
  }
  if (parts_.size() > 1) {
    return str_format("resident kernels for {} of its {} tasks and CUDA Graphs for the rest, as {}",
                      tasks, parts_.back().tasks.end, obstacle);
  }
  if (tasks == 0) return obstacle.empty() ? "a CUDA Graph" : "a CUDA Graph, as " + obstacle;
  const std::size_t lanes = parts_.front().resident->lanes();
  return str_format("a resident kernel of {} lane{}", lanes, lanes == 1 ? "" : "s");
}

Graph& Recording::graph_for(std::vector<Graph>& graphs, CUstream stream,
                            const backend::CommandGraph& command_graph,
                            std::span<const std::uint32_t> changed) {
  const auto runs_here = [&](const Graph& graph) { return graph.runs_on(stream); };
  if (!changed.empty()) {
    std::erase_if(
        graphs, [&](const Graph& graph) { return !runs_here(graph) || !graph.is_instantiated(); });
  }
  const auto found = std::ranges::find_if(graphs, runs_here);
  if (found == graphs.end())
    return graphs.emplace_back(context_, command_graph, stream, Graph::Edges::kProgrammatic);
  if (!found->update(context_, command_graph, changed)) {
    Graph fresh(context_, command_graph, stream, found->edges());
    if (!found->adopt(fresh)) *found = std::move(fresh);
  }
  return *found;
}

}  // namespace tideline::cuda
