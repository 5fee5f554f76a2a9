#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tideline/replay.h>

#include "devices/backends/cuda/resident/executor.h"
#include "devices/backends/cuda/resident/table.h"

namespace tideline::cuda::resident {

/// One command graph as a resident kernel, for as long as nothing speaks against that. The terms
/// are those of devices/submission/recording.h, and the context must be current for every member
/// but the destructor.
class Replay {
 public:
  /// Compiles the executor, unless there is an obstacle. Nothing is compiled later. The automatic
  /// choice must expect `least_gain`.
  Replay(std::shared_ptr<Executors> executors, const ReplayOptions& options,
         Microseconds least_gain, const backend::CommandGraph& command_graph);
  ~Replay();
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  /// Why the command graph does not run this way; empty if it does. An obstacle stays for good.
  const std::string& obstacle() const { return obstacle_; }
  std::size_t lanes() const { return lanes_; }

  /// Returns whether there is still no obstacle.
  bool update(const backend::CommandGraph& command_graph, std::span<const std::uint32_t> changed);

  /// If it returns nothing, there is an obstacle, and none of the command graph was enqueued.
  std::optional<backend::Replayed> run(CUstream stream, const backend::CommandGraph& command_graph,
                                       const backend::Rounds& rounds);

 private:
  template <class Action>
  void attempt(Action action);
  bool is_automatic() const { return options_.method == ReplayMethod::kAutomatic; }
  Block block() const;
  void check_launches() const;
  void lay_out(const backend::CommandGraph& command_graph);
  std::size_t upload(CUstream stream);
  backend::Replayed launch(CUstream stream, const backend::Rounds& rounds);

  const std::shared_ptr<Executors> executors_;
  const ReplayOptions options_;
  const Microseconds least_gain_;
  std::string obstacle_;
  std::unique_ptr<Launches> launches_;  // Until there is an obstacle.
  std::shared_ptr<const Executor> executor_;

  std::unique_ptr<Table> table_;  // Null if it must be laid out again.
  std::vector<std::uint32_t> flag_writers_;
  std::size_t lanes_ = 0;

  CUdeviceptr memory_ = 0;          // The timelines, and then the table.
  bool memory_is_current_ = false;  // It holds `table_`, but for that one's changes.
};

}  // namespace tideline::cuda::resident
