#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <source_location>
#include <string>
#include <vector>

#include "devices/submission/recording.h"
#include "scheduler/planning/compiled_graph.h"
#include "scheduler/regions/region_finder.h"
#include "scheduler/replay/binding_table.h"
#include "scheduler/replay/host/lanes.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {

/// What one piece keeps from run to run.
struct PieceCache {
  NodeTimelines timelines;

  // For a piece that a device's queue replays: its recording, and what that was last given.
  std::unique_ptr<Recording> recording;
  std::vector<Binding> places;
  std::shared_ptr<const BindingTable> table;
  std::vector<std::uint32_t> variable_nodes;      ///< Those with parameters or windows.
  planning::Access flag = {planning::kNone, {}};  ///< Of the last loop that had one.
  std::vector<std::uint32_t> flag_writers;
};

/// What a run has to itself. The runs that take one seat follow each other.
struct InFlightSlot {
  std::vector<std::shared_ptr<BufferState>> scratch;
  std::shared_ptr<const BindingTable> table;  ///< With no bindings.
  std::vector<PieceCache> pieces;
  OpRef last;         ///< The marker of its last run, or the op of a loop.
  OpRef last_handle;  ///< It ends a moment before the marker.
  std::size_t last_run = 0;
};

/// A blueprint, for the devices of one scheduler. Thread-safe.
class Plan {
 public:
  /// One of the accesses of one of the pieces.
  struct PieceAccess {
    planning::PieceId piece;
    const planning::Access* access;
  };

  Plan(std::shared_ptr<Scheduler> scheduler, std::shared_ptr<const Recorded> recorded,
       planning::Options options, const ReplayOptions& replay, std::size_t max_in_flight,
       std::source_location location);

  Scheduler& scheduler() const { return *scheduler_; }
  const Recorded& recorded() const { return *recorded_; }
  const planning::CompiledGraph& compiled() const { return compiled_; }
  const planning::Graph& graph() const { return compiled_.graph(); }
  const planning::Layout& layout() const { return compiled_.layout(); }
  std::source_location location() const { return location_; }

  /// Whether any of its tasks does.
  bool ignores_failures() const { return ignores_failures_; }

  Device& device_of(planning::PieceId piece) const {
    return *scheduler_->devices()[layout().pieces[piece].device];
  }
  const std::string& name_of(planning::PieceId piece) const { return piece_names_[piece]; }
  /// How the piece runs, as in "a CUDA Graph".
  std::string method_of(planning::PieceId piece) const;

  /// Each calls `visit` for a slot's accesses or exits that overlap `region`, and may for others.
  template <class Visit>
  void for_each_access_near(planning::SlotId slot, const Region& region, Visit visit) const {
    access_finders_[slot].for_each_near(region, [&](std::size_t i) { visit(accesses_[slot][i]); });
  }
  template <class Visit>
  void for_each_exit_near(planning::SlotId slot, const Region& region, Visit visit) const {
    const std::vector<planning::Exit>& exits = compiled_.dependencies().exits[slot];
    exit_finders_[slot].for_each_near(region, [&](std::size_t i) { visit(exits[i]); });
  }

  /// Gives a seat its recording of a piece that a queue replays. It may wait for the driver. The
  /// first seat has them from the start.
  void prepare(InFlightSlot& in_flight, planning::PieceId piece) const;

  /// Calls `submit(in_flight)` with the next seat, and keeps what it returns as that seat's last.
  /// No other call does meanwhile, so runs have one order in their seats and in their buffers.
  template <class Submit>
  void take_slot(Submit submit) {
    const std::lock_guard lock(mutex_);
    InFlightSlot& in_flight = next_slot();
    in_flight.last = submit(in_flight);
    in_flight.last_run = ++runs_;
  }

 private:
  InFlightSlot& next_slot();

  const std::shared_ptr<Scheduler> scheduler_;
  const std::shared_ptr<const Recorded> recorded_;
  const planning::CompiledGraph compiled_;
  const std::source_location location_;
  const ReplayOptions replay_;
  const std::size_t max_in_flight_;
  const bool ignores_failures_;
  std::vector<std::string> piece_names_;
  std::vector<std::vector<PieceAccess>> accesses_;
  std::deque<RegionFinder> access_finders_;
  std::deque<RegionFinder> exit_finders_;

  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<InFlightSlot>>
      in_flight_slots_;  // All but the first are made at first use.
  std::size_t runs_ = 0;
};

}  // namespace tideline::scheduler
