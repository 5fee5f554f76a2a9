#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "mpi/protocol/private_communicator.h"

namespace tideline::mpi::detail {

/// Notifies other ranks when this rank calls `MPI_Finalize`, and receives their notices. A notice
/// is an empty message on a private communicator, so the application never receives it.
/// Thread-safe.
class FinalizeNotices {
 public:
  /// Whether `connect(communicator)` would let this rank hear from more ranks.
  bool needs(MPI_Comm communicator);
  /// Collective.
  void connect(MPI_Comm communicator);

  /// A rank of `communicator` whose notice has come, if there is one.
  std::optional<int> finalized_rank(MPI_Comm communicator);

  /// For `MPI_Finalize`: sends this rank's notices, and returns once the notices of all other ranks
  /// have come.
  void exchange();

 private:
  struct Connection {
    explicit Connection(MPI_Comm communicator) : duplicate(communicator) {}

    void receive_notices();

    PrivateCommunicator duplicate;
    std::vector<int> finalized;  // Ranks of `duplicate`.
  };

  std::mutex mutex_;
  std::list<Connection> connections_;
};

}  // namespace tideline::mpi::detail
