#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <tideline/timeline_signal.h>

#include "scheduler/ops/composite_op.h"
#include "scheduler/ops/deferral.h"
#include "scheduler/ops/device_state.h"
#include "scheduler/ops/failure.h"
#include "scheduler/ops/op_memory.h"
#include "scheduler/ops/op_ref.h"
#include "scheduler/ops/stop_request.h"
#include "scheduler/ops/time_point_waits.h"
#include "scheduler/ops/use.h"

/// The state of an `Op` that a plain task on the CPU does not need.
namespace tideline::scheduler {

class Family;
struct Prerequisites;

/// What decides, at an op's turn, whether and how the op runs.
struct Guard {
  OpRef reader;  ///< The op that reads the data on which the decision rests.
  /// Called when the guarded op is ready. Returns whether the op is to run, or throws to fail it.
  std::function<bool(Op&)> decide;
  /// If so, the op ignores its inputs' failures until the decision. It finds them with its data.
  bool may_omit = false;
};

/// One `reduce` access of a task, for the children that reduce into the same bytes.
struct Partial {
  const BufferState* total;
  Region region;  ///< Of `total`.
  Reduction reduction;
  detail::Division::Number number;
  detail::View result;  ///< What the task gets in place of those bytes.
};

/// The timeline values that an op raises when it ends, or fails if it fails.
struct Signals {
  std::vector<TimePoint> points;
  bool has_users = false;  ///< One of the points is the user's, who can see the op end.
};

/// For a repetition: how many rounds have run, and whether its flag has stopped it.
using RoundTally = std::optional<std::pair<std::size_t, bool>>;

/// How long an op keeps an object.
enum class Until : std::uint8_t { kEnd, kEndOrCancellation };

struct FailureState {
  FailureRef cause;  // It never changes once it is set.
  bool is_own = false;
  bool is_childs = false;  // The op's outputs are as its children have left them.
  std::exception_ptr error;
  OpRef writer;  // For a transfer: the op that wrote the bytes, if that may fail.
};

/// State for conditions, children and withdrawals.
struct OpExtras {
  Guard guard;  // These two never change once the op is committed.
  std::vector<Use> delegated;
  std::shared_ptr<Family> family;
  std::vector<Partial> partials;
  OpRef body;  // See `Op::share_place`.
  std::function<bool()> on_withdraw;
  RoundTally round_count;
  std::vector<OpRef> helpers;
  std::shared_ptr<Prerequisites> prerequisites;  // Of a withdrawn op. See `Withdrawal`.
};

/// An op gets it at its first use.
struct OpDetails : InOpMemory {
  ~OpDetails() { delete extras.load(std::memory_order_relaxed); }

  DeviceState device;
  Signals signals;
  FailureState failure;
  Deferral deferral;
  StopRequest stop_request;
  std::vector<std::shared_ptr<TimePointWait>> time_point_waits;
  std::vector<std::pair<std::shared_ptr<void>, Until>> kept;
  std::shared_ptr<CompositeOp> composite;
  std::optional<std::uint64_t> number;     // From a `Sequence`.
  std::atomic<OpExtras*> extras{nullptr};  // Owned.
};

}  // namespace tideline::scheduler
