#pragma once

#include <cstddef>

#include <mpi.h>

namespace tideline::mpi::detail {

/// Throws unless MPI is running and `communicator` is an intracommunicator.
void check_usable(MPI_Comm communicator);

/// A duplicate of an application's communicator. Any MPI error on the duplicate ends the job,
/// because MPI's state is undefined after an error. So calls on it need no check.
struct PrivateCommunicator {
  /// Collective, as is `least_of`.
  explicit PrivateCommunicator(MPI_Comm original);
  ~PrivateCommunicator() { MPI_Comm_free(&handle); }
  PrivateCommunicator(const PrivateCommunicator&) = delete;
  PrivateCommunicator& operator=(const PrivateCommunicator&) = delete;

  std::size_t least_of(std::size_t value) const;

  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int ranks = 0;
};

}  // namespace tideline::mpi::detail
