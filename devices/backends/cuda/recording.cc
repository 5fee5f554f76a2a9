#include "devices/backends/cuda/recording.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "devices/backends/cuda/queue.h"

namespace tideline::cuda {
namespace {

/// A whole graph may be a little slower as a resident kernel, because a loop then stays on the
/// device. A segment must pay for the two launches that it adds.
constexpr resident::Microseconds kLeastGainOfWhole{-10};
constexpr resident::Microseconds kLeastGainOfSegment{8};

/// A gated graph takes an instantiation, so only a loop that has had this many rounds gets one.
constexpr std::size_t kRoundsBeforeGate = 16;
/// A round that its gate disables takes about as long as a round trip to the host.
constexpr std::size_t kMostGatedRounds = 16;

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
  for (std::size_t task = 0; task < command_graph.size(); ++task)
    has_peers_ |= command_graph.peer(task) != nullptr;
  if (has_peers_) return parts;  // A kernel has one device.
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
    const Graph& graph = graph_for(part.graphs, stream, command_graph, changed);
    if (!part.wanted_gate || !graph.can_be_gated()) return !graph.is_instantiated();
    try_to_gate(part, stream, command_graph);
    return !part.graphs.front().is_instantiated();
  } catch (...) {
    part.graphs.clear();
    throw;
  }
}

void Recording::try_to_gate(Part& part, CUstream stream,
                            const backend::CommandGraph& command_graph) {
  Graph& graph = part.graphs.front();
  try {
    graph = Graph(context_, control_, command_graph, stream, graph.edges(),
                  std::exchange(part.wanted_gate, std::nullopt));
  } catch (const Error& error) {
    log(LogLevel::kInfo, "a loop cannot run ahead: {}", error.what());
    part.has_refused_gate = true;
  }
}

void Recording::instantiate() {
  const CurrentContext current(context_.handle());
  for (Part& part : parts_) {
    try {
      for (Graph& graph : part.graphs) graph.instantiate();
    } catch (const Error& error) {
      if (!part.graphs.front().gated_for()) throw;
      log(LogLevel::kInfo, "a loop cannot run ahead: {}", error.what());
      part.has_refused_gate = true;
      part.graphs.clear();
    }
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
    all.commands += run(part, stream, resident::SegmentView(command_graph, part.tasks),
                        {.overflow = rounds.overflow})
                        .commands;
  return all;
}

backend::Replayed Recording::run(Part& part, CUstream stream,
                                 const backend::CommandGraph& command_graph,
                                 const backend::Rounds& rounds) {
  if (part.resident) {
    if (const auto replayed = part.resident->run(stream, command_graph, rounds)) return *replayed;
  }
  try {
    Graph& graph = graph_for(part.graphs, stream, command_graph, {});
    const Graph::FlagWriters& gate = graph.gated_for();
    backend::Replayed replayed{control_.begin_replay(stream, rounds, gate.has_value())};
    const bool may_run_ahead = has_peers_ && rounds.most > 1 && !rounds.flag.empty() &&
                               rounds.flag.size() <= backend::Control::kMostFlagBytes;
    if (may_run_ahead && gate && std::ranges::equal(*gate, rounds.flag_writers)) {
      replayed.rounds =
          std::clamp<std::size_t>(rounds.done, 1, std::min(rounds.most, kMostGatedRounds));
      *rounds.rounds_run = narrow(replayed.rounds);  // Unless a gate closes.
    } else if (may_run_ahead && !gate && !part.has_refused_gate &&
               rounds.done >= kRoundsBeforeGate) {
      part.wanted_gate.emplace(rounds.flag_writers.begin(), rounds.flag_writers.end());
    }
    for (std::size_t round = 0; round < replayed.rounds; ++round)
      replayed.commands += graph.launch(stream);
    return replayed;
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
    return graphs.emplace_back(context_, control_, command_graph, stream,
                               Graph::Edges::kProgrammatic);
  if (!found->update(context_, command_graph, changed)) {
    Graph fresh(context_, control_, command_graph, stream, found->edges());
    if (!found->adopt(fresh)) *found = std::move(fresh);
  }
  return *found;
}

}  // namespace tideline::cuda
