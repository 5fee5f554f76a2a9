#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tools/graphs/task_graph.h"

namespace tideline::workloads {

/// A task graph as launches of the kernels of hash.cl, with its sizes scaled to words.
struct HashGraph {
  /// The start of a launch's output. Like all sizes here, `words` is for each lane.
  struct Input {
    std::size_t launch = 0;
    std::uint32_t words = 0;
  };

  enum class Role : std::uint8_t {
    kSource,  ///< Makes the inputs that no edge carries.
    kGather,  ///< Hashes some inputs of a task that has more than a kernel takes.
    kTask,
  };

  struct Launch {
    Role role = Role::kTask;
    graphs::TaskIndex task = 0;  ///< The task that it runs, or serves.
    std::uint32_t output_words = 1;
    std::vector<Input> inputs = {};  ///< At most `HashJob::kMaxInputs`, of earlier launches.
  };

  /// Scales sizes so that the tasks read and write about `bytes` in all. It never enlarges sizes
  /// that are known to be bytes, except that each lane gets at least a word.
  HashGraph(const graphs::TaskGraph& graph, std::size_t bytes);

  double bytes_per_size = 0;  ///< 0 if the file has no sizes.
  std::vector<Launch> launches;
};

}  // namespace tideline::workloads
