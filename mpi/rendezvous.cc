#include "mpi/rendezvous.h"

#include <array>
#include <optional>
#include <thread>

#include <fmt/format.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include <tideline/error.h>

#include "mpi/lifetime.h"
#include "mpi/protocol/private_communicator.h"

namespace tideline::mpi::detail {
namespace {

constexpr const char* kCallNames[] = {"Communicator()", "local_devices()", "merge_traces()"};

/// The application's communicator may return errors.
void check_result(int result) {
  if (result != MPI_SUCCESS)
    throw Error(ErrorCode::kUnavailable, "MPI could not reach the other ranks");
}

void await_all_ranks(MPI_Comm communicator, const char* call_name) {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler unwatched;  // MPI never frees a barrier that stays pending.
#endif
  MPI_Request barrier = MPI_REQUEST_NULL;
  for (int has_ended = 0; has_ended == 0; std::this_thread::yield()) {
    // MPI cannot cancel a barrier, so a started barrier stays pending. No later collective on this
    // communicator could end anyway.
    if (const std::optional<int> rank = finalize_notices().finalized_rank(communicator)) {
      throw Error(ErrorCode::kUnavailable,
                  fmt::format("{} needs every rank, and rank {} has called MPI_Finalize", call_name,
                              *rank));
    }
    if (barrier == MPI_REQUEST_NULL) check_result(MPI_Ibarrier(communicator, &barrier));
    check_result(MPI_Test(&barrier, &has_ended, MPI_STATUS_IGNORE));
  }
}

}  // namespace

void rendezvous(MPI_Comm communicator, CollectiveCall call) {
  check_usable(communicator);
  const int index = static_cast<int>(call);
  await_all_ranks(communicator, kCallNames[index]);

  // No rank leaves this reduction before all have left the barrier. So a rank that finalizes after
  // this rendezvous is never mistaken for a rank that did not come.
  struct Located {
    int value;
    int rank;
  };
  int rank = 0;
  MPI_Comm_rank(communicator, &rank);
  std::array<Located, 3> greatest = {
      {{-index, rank}, {index, rank}, {finalize_notices().needs(communicator) ? 1 : 0, rank}}};
  check_result(MPI_Allreduce(MPI_IN_PLACE, greatest.data(), greatest.size(), MPI_2INT, MPI_MAXLOC,
                             communicator));
  const auto& [negated_first_call, last_call, needs_notices] = greatest;

  if (needs_notices.value != 0) finalize_notices().connect(communicator);
  if (-negated_first_call.value == last_call.value) return;
  throw Error(ErrorCode::kInvalidArgument,
              fmt::format("rank {} calls {}, and rank {} calls {}", negated_first_call.rank,
                          kCallNames[-negated_first_call.value], last_call.rank,
                          kCallNames[last_call.value]));
}

}  // namespace tideline::mpi::detail
