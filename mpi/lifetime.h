#pragma once

#include <memory>

#include "mpi/finalize_notices.h"
#include "mpi/progress_engine.h"

namespace tideline::mpi::detail {

/// Keeps an engine until it is over. `MPI_Finalize` has it give up all that has not started, and
/// waits for that.
void keep_until_over(const std::shared_ptr<ProgressEngine>& engine);

/// The notices of this process, which `MPI_Finalize` exchanges.
FinalizeNotices& finalize_notices();

}  // namespace tideline::mpi::detail
