#pragma once

#include <memory>

#include "mpi/finalize_notices.h"
#include "mpi/progress_engine.h"

namespace tideline::mpi::detail {

/// Keeps an engine alive until it is over. `MPI_Finalize` makes the engine abandon every number
/// that has not started, and waits for it.
void keep_until_over(const std::shared_ptr<ProgressEngine>& engine);

/// The notices of this process, which `MPI_Finalize` exchanges.
FinalizeNotices& finalize_notices();

}  // namespace tideline::mpi::detail
