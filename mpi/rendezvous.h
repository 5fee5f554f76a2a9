#pragma once

#include <mpi.h>

namespace tideline::mpi::detail {

/// The functions that all ranks of a communicator call together.
enum class CollectiveCall { kCommunicator, kLocalDevices, kMergeTraces };

/// Checks `communicator`, and returns once all its ranks have made `call`. Throws, and names the
/// rank, if a rank makes another call or has called `MPI_Finalize`. A finalized rank is detected
/// only if it has been through an earlier rendezvous with this rank, on any communicator.
void rendezvous(MPI_Comm communicator, CollectiveCall call);

}  // namespace tideline::mpi::detail
