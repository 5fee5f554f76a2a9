#include "mpi/finalize_notices.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <thread>

namespace tideline::mpi::detail {
namespace {

/// Translates `ranks` of `from` into ranks of `to`, with `MPI_UNDEFINED` for those not in `to`.
std::vector<int> translate(const std::vector<int>& ranks, MPI_Comm from, MPI_Comm to) {
  std::vector<int> translated(ranks.size());
  if (ranks.empty()) return translated;
  MPI_Group from_group = MPI_GROUP_NULL;
  MPI_Group to_group = MPI_GROUP_NULL;
  MPI_Comm_group(from, &from_group);
  MPI_Comm_group(to, &to_group);
  MPI_Group_translate_ranks(from_group, static_cast<int>(ranks.size()), ranks.data(), to_group,
                            translated.data());
  MPI_Group_free(&from_group);
  MPI_Group_free(&to_group);
  return translated;
}

bool is_within(MPI_Comm part, MPI_Comm whole) {
  int size = 0;
  MPI_Comm_size(part, &size);
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return std::ranges::count(translate(ranks, part, whole), MPI_UNDEFINED) == 0;
}

}  // namespace

void FinalizeNotices::Connection::receive_notices() {
  for (;;) {
    int has_come = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, duplicate.handle, &has_come, &status);
    if (has_come == 0) return;
    MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, 0, duplicate.handle, MPI_STATUS_IGNORE);
    finalized.push_back(status.MPI_SOURCE);
  }
}

bool FinalizeNotices::needs(MPI_Comm communicator) {
  // Spawned processes may disconnect and finalize long before this one, so no rank waits for their
  // notices.
  if (!is_within(communicator, MPI_COMM_WORLD)) return false;
  const std::lock_guard lock(mutex_);
  return std::ranges::none_of(connections_, [&](const Connection& connection) {
    return is_within(communicator, connection.duplicate.handle);
  });
}

void FinalizeNotices::connect(MPI_Comm communicator) {
  // Making the duplicate waits for other ranks, so it is done outside the lock.
  std::list<Connection> made;
  made.emplace_back(communicator);
  const std::lock_guard lock(mutex_);
  connections_.splice(connections_.end(), made);
}

std::optional<int> FinalizeNotices::finalized_rank(MPI_Comm communicator) {
  const std::lock_guard lock(mutex_);
  for (Connection& connection : connections_) {
    connection.receive_notices();
    for (const int rank :
         translate(connection.finalized, connection.duplicate.handle, communicator)) {
      if (rank != MPI_UNDEFINED) return rank;
    }
  }
  return std::nullopt;
}

void FinalizeNotices::exchange() {
  const std::lock_guard lock(mutex_);
  std::vector<MPI_Request> sends;
  for (const auto& [duplicate, finalized] : connections_) {
    for (int rank = 0; rank < duplicate.ranks; ++rank)
      MPI_Isend(nullptr, 0, MPI_BYTE, rank, 0, duplicate.handle, &sends.emplace_back());
  }
  // A blocking receive would spin for as long as the slowest rank computes.
  for (Connection& connection : connections_) {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      connection.receive_notices();
      if (std::ssize(connection.finalized) == connection.duplicate.ranks) break;
    }
  }
  for (MPI_Request& send : sends) MPI_Wait(&send, MPI_STATUS_IGNORE);
  connections_.clear();
}

}  // namespace tideline::mpi::detail
