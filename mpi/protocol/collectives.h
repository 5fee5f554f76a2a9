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
/// For each number, the ranks vote. If they agree, the data moves, while the next vote may begin.
/// If a rank refuses, it broadcasts the cause, and all skip what it refused. Every step follows
/// from the merged vote, so all ranks make the same calls to MPI in the same order.
class Collectives {
 public:
  Collectives(MPI_Comm communicator, int rank, Transfers& transfers);

  void start(const OperationRef& operation);
  /// Those of the numbers that have not started never will.
  void abandon(Range numbers, const CauseRef& cause);
  /// Ends the waiting operations whose tasks were asked to stop.
  void honour_cancellations();

  /// Returns whether a step was made.
  bool poll();

  bool needs_polling() const { return step_ != Step::kNone || !waiting_.empty(); }
  /// Whether some rank has refused all numbers that are left, and no task is to hear of that.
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

  /// The numbers that have neither started nor been given up, with the cause if they were skipped.
  RangeMap<CauseRef> not_started_;
  WaitingOperations waiting_;
  std::map<std::uint64_t, Refusal> refusals_;  // This rank's, by their first numbers.

  std::uint64_t next_ = 0;  // The number of the vote.
  Step step_ = Step::kNone;
  MPI_Request request_ = MPI_REQUEST_NULL;
  Agreement agreement_;
  PackedCause cause_;
  /// A vote cannot be taken back. So if its task is cancelled, the rank goes on with this copy.
  std::shared_ptr<std::byte[]> scratch_;
};

}  // namespace tideline::mpi::detail
