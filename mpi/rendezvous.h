#pragma once

#include <mpi.h>

namespace tideline::mpi::detail {

/// The functions that all ranks of a communicator call together.
enum class CollectiveCall { kCommunicator, kLocalDevices, kMergeTraces };

/// Checks `communicator`, and returns once all its ranks have made `call`. It throws, and names the
/// rank, if one makes another call or has called `MPI_Finalize`. The latter shows only if that rank
/// and this one have been through an earlier rendezvous, on any communicator.
void rendezvous(MPI_Comm communicator, CollectiveCall call);

}  // namespace tideline::mpi::detail
