#include "mpi/protocol/private_communicator.h"

#include <cstdint>

#include <tideline/error.h>

namespace tideline::mpi::detail {
namespace {

bool is_true(int (*query)(int*)) {
  int flag = 0;
  query(&flag);
  return flag != 0;
}

}  // namespace

void check_usable(MPI_Comm communicator) {
  if (!is_true(MPI_Initialized)) {
    throw Error(ErrorCode::kUnavailable,
                "MPI is not initialised: call MPI_Init_thread with MPI_THREAD_MULTIPLE first");
  }
  if (is_true(MPI_Finalized)) throw Error(ErrorCode::kUnavailable, "MPI was finalised");
  if (communicator == MPI_COMM_NULL)
    throw Error(ErrorCode::kInvalidArgument, "the communicator is MPI_COMM_NULL");
  int joins_two_groups = 0;
  MPI_Comm_test_inter(communicator, &joins_two_groups);
  if (joins_two_groups != 0) {
    throw Error(ErrorCode::kInvalidArgument,
                "the communicator joins two groups: merge them with MPI_Intercomm_merge");
  }
}

PrivateCommunicator::PrivateCommunicator(MPI_Comm original) {
  if (MPI_Comm_dup(original, &handle) != MPI_SUCCESS)
    throw Error(ErrorCode::kUnavailable, "MPI could not duplicate the communicator");
  MPI_Comm_set_errhandler(handle, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(handle, &rank);
  MPI_Comm_size(handle, &ranks);
}

std::size_t PrivateCommunicator::least_of(std::size_t value) const {
  std::uint64_t least = value;
  MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_UINT64_T, MPI_MIN, handle);
  return least;
}

}  // namespace tideline::mpi::detail
