#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

/// The input of a placement policy. Times and sizes may be in any consistent units.
namespace tideline::policies {

using TaskId = std::uint32_t;
/// A position in `Machine::groups`.
using GroupId = std::uint32_t;
/// Processors are numbered through the groups, in their order.
using ProcessorId = std::uint32_t;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The edges of task t are those from `offsets[t]` up to `offsets[t + 1]`.
struct Edges {
  std::span<const std::uint32_t> offsets = {};  ///< One more entry than there are tasks.
  std::span<const TaskId> tasks = {};           ///< The other end of each edge.
  std::span<const double> bytes = {};           ///< The bytes of each edge. If empty, 0.
};

/// A number for each task and group. Tasks that are alike can share a row.
struct GroupTable {
  std::span<const double> values = {};       ///< Row after row, with a value for each group.
  std::span<const std::uint32_t> rows = {};  ///< Each task's row. If empty, task t has row t.
};

/// A view of the caller's arrays. On group g, task t takes
///
///     costs[t] * factors(t, g) / speed(g) + input_times(t, g)
///
/// and it cannot run there if the factor or the input time is `kInfinity`.
struct TaskGraph {
  Edges predecessors = {};             ///< A predecessor has a lower id than its task.
  std::span<const double> costs = {};  ///< If empty, each is 1.
  GroupTable factors = {};             ///< If empty, each is 1.
  /// The time to fetch the inputs that no edge carries. If empty, each is 0.
  GroupTable input_times = {};
  /// Of two tasks that a policy finds equally urgent, the one of higher priority goes first. May be
  /// empty.
  std::span<const std::int32_t> priorities = {};

  std::size_t size() const {
    return predecessors.offsets.empty() ? 0 : predecessors.offsets.size() - 1;
  }
};

/// A device: equal processors, between which transfers are free.
struct ProcessorGroup {
  std::uint32_t processors = 1;
  double speed = 1;
};

/// The interconnect between two groups. An edge across it delays the edge's target task. Transfers
/// do not slow each other.
struct Link {
  double latency = 0;
  double bandwidth = kInfinity;

  double time(double bytes) const { return latency + bytes / bandwidth; }
};

struct Machine {
  std::vector<ProcessorGroup> groups = {};
  /// At `from * groups.size() + to`; the diagonal is not read. If empty, transfers are free.
  std::vector<Link> links = {};
};

}  // namespace tideline::policies
