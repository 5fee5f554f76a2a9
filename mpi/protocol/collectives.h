#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "mpi/protocol/agreement.h"
#include "mpi/protocol/operators.h"
#include "mpi/protocol/transfers.h"
#include "mpi/protocol/waiting_operations.h"

namespace tideline::mpi::detail {

/// Starts collectives in the order of their numbers. Not thread-safe.
///
/// For each number, the ranks first merge an `Agreement`. If they agree, the data moves, while the
/// next agreement may begin. If a rank refuses, it broadcasts the cause, and all ranks skip the
/// numbers that it refused. Every step follows from the merged agreement, so all ranks make the
/// same MPI calls in the same order.
class Collectives {
 public:
  Collectives(MPI_Comm communicator, int rank, Transfers& transfers);

  void start(const OperationRef& operation);
  /// Refuses those of `numbers` that have not started, because they never will.
  void abandon(Range numbers, const CauseRef& cause);
  /// Ends the waiting operations whose tasks were asked to stop.
  void honour_cancellations();

  /// Returns whether a step was made.
  bool poll();

  bool needs_polling() const { return step_ != Step::kNone || !waiting_.empty(); }
  /// Whether some rank has refused all remaining numbers, and no local task is left to be told.
  bool is_over() const { return next_ == kEndless && not_started_.empty(); }

 private:
  enum class Step : std::uint8_t { kNone, kAgreeing, kBroadcastingCause };

  struct Refusal {
    std::uint64_t end;
    CauseRef cause;
  };

  struct PackedCause {
    int rank = 0;
    std::uint32_t bytes = 0;
    std::array<char, Cause::kMostBytes> text = {};
  };

  bool begin_agreement();
  void apply_agreement();
  void move_data();
  void skip_until(std::uint64_t end, const CauseRef& cause);

  MPI_Comm communicator_;
  const int rank_;
  Transfers& transfers_;
  const AgreementOp agreement_op_;
  const Operators operators_;

  /// The numbers that have neither started nor been abandoned, with the cause if they were skipped.
  RangeMap<CauseRef> not_started_;
  WaitingOperations waiting_;
  std::map<std::uint64_t, Refusal> refusals_;  // This rank's, by first number.

  std::uint64_t next_ = 0;  // The number of the present or next agreement.
  Step step_ = Step::kNone;
  MPI_Request request_ = MPI_REQUEST_NULL;
  Agreement agreement_;
  PackedCause cause_;
  /// An agreement cannot be withdrawn. So if the task is cancelled during one, the rank goes on
  /// with this copy of the task's buffer.
  std::shared_ptr<std::byte[]> scratch_;
};

}  // namespace tideline::mpi::detail
