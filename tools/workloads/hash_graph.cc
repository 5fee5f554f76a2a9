#include "tools/workloads/hash_graph.h"

#include <algorithm>
#include <utility>

#include "tools/workloads/hash_job.h"

namespace tideline::workloads {
namespace {

double size_scale(const graphs::TaskGraph& graph, std::size_t bytes) {
  double total = 0;
  for (const graphs::Task& task : graph.tasks) total += task.input_size + task.output_size;
  for (const graphs::Edge& edge : graph.edges) total += edge.size;
  // A tiny total counts as 0, which keeps the quotient finite.
  if (total < 1e-100) return 0;
  const double scale = static_cast<double>(bytes) / total;
  return graph.format == graphs::Format::kWfFormat ? std::min(scale, 1.0) : scale;
}

/// Adds launches that hash `inputs` into fewer ones, until one kernel can take them all.
void gather(std::vector<HashGraph::Input>& inputs, graphs::TaskIndex task,
            std::vector<HashGraph::Launch>& launches) {
  while (inputs.size() > HashJob::kMaxInputs) {
    const auto first = inputs.end() - HashJob::kMaxInputs;
    launches.push_back({HashGraph::Role::kGather, task, 1, {first, inputs.end()}});
    inputs.erase(first, inputs.end());
    inputs.push_back({launches.size() - 1, 1});
  }
}

}  // namespace

HashGraph::HashGraph(const graphs::TaskGraph& graph, std::size_t bytes)
    : bytes_per_size(size_scale(graph, bytes)) {
  const auto words = [&](double size) {
    constexpr double kBytesPerWord = HashJob::kLanes * sizeof(std::uint64_t);
    return static_cast<std::uint32_t>(std::max(size * bytes_per_size / kBytesPerWord, 1.0));
  };
  std::vector<std::size_t> launch_of(graph.tasks.size());
  for (graphs::TaskIndex index = 0; index < graph.tasks.size(); ++index) {
    const graphs::Task& task = graph.tasks[index];
    std::vector<Input> inputs;
    if (task.input_size > 0) {
      inputs.push_back({launches.size(), words(task.input_size)});
      launches.push_back({Role::kSource, index, words(task.input_size)});
    }
    for (const graphs::Edge& edge : graph.edges_into(index)) {
      inputs.push_back({launch_of[edge.source], words(edge.size)});
    }
    gather(inputs, index, launches);
    launch_of[index] = launches.size();
    launches.push_back({Role::kTask, index, words(task.output_size), std::move(inputs)});
  }
}

}  // namespace tideline::workloads
