#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "devices/submission/recording.h"
#include "scheduler/replay/plan.h"
#include "scheduler/replay/round_budget.h"

namespace tideline::scheduler {

/// Thrown when a task of a piece cannot be encoded into `encoder`. The message names the task.
struct TaskRefusal : Error {
  TaskRefusal(const Error& error, std::uint32_t index, const Encoder& target)
      : Error(error), task(index), encoder(&target) {}

  std::uint32_t task;
  const Encoder* encoder;
};

/// Presents one piece in one run as the `CommandGraph` that a device's `Recording` reads. The
/// constructor's arguments must outlive this object.
class PieceCommands final : private CommandGraph {
 public:
  /// `places` has the device address of each of the piece's places.
  PieceCommands(const Plan& plan, planning::PieceId piece,
                const std::shared_ptr<const BindingTable>& table, std::span<const Binding> places);

  /// Creates the recording in `cache` before any run, so that the device compiles it now.
  static void prepare(const Plan& plan, planning::PieceId piece,
                      const std::shared_ptr<const BindingTable>& table,
                      const ReplayOptions& options, PieceCache& cache);

  /// Calls `Recording::update` for the tasks whose arguments have changed since the last run.
  bool update(Encoder& encoder, PieceCache& cache) const;

  /// Enqueues one round, and as many more from `budget` as the device can run without the host.
  void replay(Encoder& encoder, PieceCache& cache, RoundBudget* budget) const;

 private:
  std::size_t size() const override { return piece_.size(); }
  std::span<const std::uint32_t> waits(std::size_t task) const override {
    return layout_.waits[piece_.begin + task];
  }
  void encode(std::size_t task, Encoder& encoder) const override;

  planning::NodeId node(std::size_t task) const { return layout_.order[piece_.begin + task]; }
  template <class Predicate>
  bool has_operand(std::size_t task, Predicate predicate) const;
  template <class Predicate>
  std::vector<std::uint32_t> tasks_with_operand(Predicate predicate) const;
  std::vector<std::uint32_t> find_changes(const PieceCache& cache) const;
  std::span<const std::byte> locate_flag(const planning::Access& flag) const;

  const planning::Graph& graph_;
  const planning::Layout& layout_;
  const planning::Piece& piece_;
  const std::shared_ptr<const BindingTable>& table_;
  const std::span<const Binding> places_;
};

}  // namespace tideline::scheduler
