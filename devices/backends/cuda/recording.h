#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/graph.h"
#include "devices/backends/cuda/resident/replay.h"
#include "devices/backends/cuda/resident/segments.h"
#include "devices/hal/backend.h"

namespace tideline::cuda {

/// Replays a command graph as one resident kernel if possible. Otherwise, long segments of small
/// kernels become resident kernels, and the tasks between them become CUDA Graphs.
class Recording final : public backend::Recording {
 public:
  Recording(std::shared_ptr<resident::Executors> executors,
            std::shared_ptr<ControlKernels> control_kernels,
            std::shared_ptr<CopyKernel> copy_kernel, const ReplayOptions& options)
      : executors_(std::move(executors)),
        context_(executors_->context()),
        options_(options),
        control_(std::move(control_kernels), std::move(copy_kernel)) {}
  ~Recording() override;

  void prepare(const backend::CommandGraph& command_graph) override;
  bool update(backend::Queue& queue, const backend::CommandGraph& command_graph,
              std::span<const std::uint32_t> changed) override;
  void instantiate() override;
  std::optional<backend::Replayed> replay(backend::Queue& queue,
                                          const backend::CommandGraph& command_graph,
                                          const backend::Rounds& rounds) override;
  std::string method() const override;

 private:
  /// Consecutive tasks that are launched together: as a resident kernel until an obstacle arises,
  /// and from then on as a CUDA Graph.
  struct Part {
    resident::Segment tasks;
    std::unique_ptr<resident::Replay> resident = nullptr;
    std::vector<Graph> graphs = {};  // One graph, or with captured work one for each stream.
    Graph::FlagWriters wanted_gate = std::nullopt;  // Set once a loop has proved to be long.
    bool has_refused_gate = false;
  };

  std::vector<Part> resident_parts(const backend::CommandGraph& command_graph);
  bool update(Part& part, CUstream stream, const backend::CommandGraph& command_graph,
              std::span<const std::uint32_t> changed);
  void try_to_gate(Part& part, CUstream stream, const backend::CommandGraph& command_graph);
  backend::Replayed run(Part& part, CUstream stream, const backend::CommandGraph& command_graph,
                        const backend::Rounds& rounds);
  Graph& graph_for(std::vector<Graph>& graphs, CUstream stream,
                   const backend::CommandGraph& command_graph,
                   std::span<const std::uint32_t> changed);

  const std::shared_ptr<resident::Executors> executors_;
  Context& context_;
  const ReplayOptions options_;
  ControlState control_;
  bool has_peers_ = false;
  std::vector<Part> parts_;  // In order. `prepare` fills it.
  // Why `prepare` could not make all tasks resident, if the options allowed it.
  std::string obstacle_;
};

}  // namespace tideline::cuda
