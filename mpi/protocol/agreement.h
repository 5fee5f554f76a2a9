#pragma once

#include <cstdint>

#include <mpi.h>

#include <tideline/mpi.h>

#include "mpi/protocol/operation.h"
#include "mpi/protocol/operators.h"

namespace tideline::mpi::detail {

/// What a rank declares before a collective. An all-reduce merges the declarations, so that all
/// ranks reach the same result.
struct Agreement {
  /// What one rank is about to do.
  struct Intent {
    Action action = {};
    std::uint64_t bytes = 0;
    int rank = 0;

    friend auto operator<=>(const Intent&, const Intent&) = default;
  };

  /// One rank's buffer.
  struct RankContents {
    Contents contents = {};
    int rank = 0;
  };

  /// If not 0, `refuser` takes part in no collective from the present number up to this number.
  std::uint64_t refused_until = 0;
  int refuser = 0;
  Intent least = {};
  Intent greatest = {};
  /// The buffers with the least and the greatest type. They are raw bytes only if all buffers are.
  RankContents least_type = {};
  RankContents greatest_type = {};

  static Agreement of(const Operation& operation, int rank);

  void merge(const Agreement& other);

  /// How the intents or the types differ; null if they do not.
  CauseRef difference() const;
};

/// MPI's datatype and operator for merging agreements.
class AgreementOp {
 public:
  AgreementOp();
  ~AgreementOp();
  AgreementOp(const AgreementOp&) = delete;
  AgreementOp& operator=(const AgreementOp&) = delete;

  /// Starts the all-reduce. Once the request has ended, `agreement` is merged over all ranks.
  MPI_Request start(Agreement& agreement, MPI_Comm communicator) const;

 private:
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  const Operator merge_;
};

}  // namespace tideline::mpi::detail
