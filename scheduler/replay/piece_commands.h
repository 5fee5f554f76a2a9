#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "devices/submission/recording.h"
#include "scheduler/replay/control/round_budget.h"
#include "scheduler/replay/plan.h"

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
  struct Places;

  // The command graph's tasks are the piece's nodes, or the steps of a joint piece.
  std::size_t size() const override {
    return joint_ != nullptr ? joint_->steps.size() : piece_.size();
  }
  std::span<const std::uint32_t> waits(std::size_t task) const override {
    return joint_ != nullptr ? joint_->waits[task] : layout_.waits[piece_.begin + task];
  }
  DeviceCore* peer(std::size_t task) const override;
  void encode(std::size_t task, Encoder& encoder) const override;

  void encode_block(std::size_t task, const Places& own, Encoder& encoder) const;
  std::vector<std::uint32_t> writers_of(const planning::Access& flag) const;

  /// The places on one device, with their addresses.
  struct Places {
    Binding locate(planning::ResourceId resource, const Region& region) const;

    std::span<const planning::Access> places;
    std::span<const Binding> addresses;
  };
  /// A piece that is not joint has only share 0.
  Places places_of(std::uint32_t share) const;
  /// `kNone` for transfers.
  planning::NodeId node(std::size_t task) const {
    return joint_ != nullptr ? joint_->steps[task].node : layout_.order[piece_.begin + task];
  }
  void count_transfers(std::size_t rounds) const;
  template <class Predicate>
  bool has_operand(std::size_t task, Predicate predicate) const;
  template <class Predicate>
  std::vector<std::uint32_t> tasks_with_operand(Predicate predicate) const;
  std::vector<std::uint32_t> find_changes(const PieceCache& cache) const;
  std::span<const std::byte> locate_flag(const planning::Access& flag) const;

  const Plan& plan_;
  const planning::Graph& graph_;
  const planning::Layout& layout_;
  const planning::Piece& piece_;
  const planning::JointPiece* const joint_;
  const std::shared_ptr<const BindingTable>& table_;
  const std::span<const Binding> places_;
};

}  // namespace tideline::scheduler
