#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "devices/compiler/compiler.h"
#include "devices/hal/backend.h"

/// Runs a command graph of portable kernels inside one kernel, as docs/resident.md describes. A
/// command graph becomes `Launches`, those get `Lanes`, and both make a `Table`; none of which
/// needs a driver. An `Executor` is the kernel that runs tables, and `Replay` puts it all together.
namespace tideline::cuda::resident {

inline constexpr std::size_t kMostLanes = 512;
inline constexpr std::size_t kMostArgumentBytes = 2048;

struct Launch {
  /// A nested command graph is a *branch*: its launches, between two ends that all lanes run.
  enum class Role : std::uint8_t { kWork, kEnter, kLeave };

  bool is_end() const { return role != Role::kWork; }

  const backend::FunctionInfo* kernel = nullptr;  ///< Null for an end, or if there is no command.
  Grid grid = {.groups = {0}, .group_size = {1}};
  std::vector<std::byte> arguments = {};
  /// The most groups that it has had, from 1 to `kMostLanes + 1`: how many lanes it could use.
  std::size_t width = 1;
  /// It is a whole launch of a brief kernel, in one group that is one row.
  bool is_brief = false;

  Role role = Role::kWork;
  bool is_counted = false;
  bool writes_flag = false;  ///< It may write what the ends of the branch around it read.
  /// The launches of the same task that it follows, by how far before it they are. If there is no
  /// list, it follows the launch before it.
  std::optional<std::vector<std::uint32_t>> follows = {};
};

/// The commands of a command graph as launches of portable kernels. Copies and fills are such
/// launches too, and each task has at least one.
class Launches {
 public:
  /// Reads all tasks, or those up to the first obstacle.
  explicit Launches(const backend::CommandGraph& command_graph);

  /// Reads one task again. Returns whether it still has the same kernels, none of them wider.
  bool update(const backend::CommandGraph& command_graph, std::size_t task);

  /// Why the command graph cannot be resident, as in "a task is native"; empty if it can.
  const std::string& obstacle() const { return obstacle_; }

  std::size_t tasks() const { return tasks_.size(); }
  std::span<const Launch> of(std::size_t task) const { return tasks_[task]; }

  /// What it may launch, in an order that does not depend on the command graph's. It is fixed at
  /// construction, so any other kernel is an obstacle.
  std::vector<compiler::EmbeddedKernel> kernels() const;
  std::uint32_t index_of(const backend::FunctionInfo& kernel) const;
  bool only_moves_data() const;

  /// The largest so far, of any launch.
  std::size_t most_threads() const { return most_threads_; }
  std::size_t most_local_bytes() const { return most_local_bytes_; }
  std::size_t most_width() const { return most_width_; }

 private:
  class Reader;

  std::vector<Launch> read(const backend::CommandGraph& command_graph, std::size_t task);

  std::vector<std::vector<Launch>> tasks_;
  std::vector<const backend::FunctionInfo*> kernels_;
  std::string obstacle_;
  std::size_t most_threads_ = 1;
  std::size_t most_local_bytes_ = 0;
  std::size_t most_width_ = 1;
};

}  // namespace tideline::cuda::resident
