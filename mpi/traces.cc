#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <string>

#include <tideline/mpi.h>

#include "mpi/protocol/private_communicator.h"
#include "mpi/rendezvous.h"

namespace tideline::mpi {
namespace {

using detail::PrivateCommunicator;

constexpr int kClockReadings = 16;
constexpr std::size_t kTraceChunkBytes = std::size_t{1} << 30;

std::int64_t clock_now() {
  return Trace::Time(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void send_clock_readings(const PrivateCommunicator& all) {
  for (int reading = 0; reading < kClockReadings; ++reading) {
    MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, all.handle, MPI_STATUS_IGNORE);
    const std::int64_t now = clock_now();
    MPI_Send(&now, 1, MPI_INT64_T, 0, 0, all.handle);
  }
}

/// This rank's clock minus the clock of `rank`. Each remote reading lies between a request and its
/// reply, which bounds the offset. If the bounds include 0, as on one machine, the result is 0.
Trace::Time measure_clock_offset(const PrivateCommunicator& all, int rank) {
  std::int64_t least = std::numeric_limits<std::int64_t>::min();
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
  for (int reading = 0; reading < kClockReadings; ++reading) {
    const std::int64_t asked = clock_now();
    std::int64_t theirs = 0;
    MPI_Sendrecv(nullptr, 0, MPI_BYTE, rank, 0, &theirs, 1, MPI_INT64_T, rank, 0, all.handle,
                 MPI_STATUS_IGNORE);
    most = std::min(most, clock_now() - theirs);
    least = std::max(least, asked - theirs);
  }
  return Trace::Time(least <= 0 && most >= 0 ? 0 : (least + most) / 2);
}

// A text ends with its first chunk that is not full.

void send_text(const PrivateCommunicator& all, const std::string& text) {
  for (std::size_t offset = 0; offset <= text.size(); offset += kTraceChunkBytes) {
    const auto count = static_cast<int>(std::min(kTraceChunkBytes, text.size() - offset));
    MPI_Send(text.data() + offset, count, MPI_BYTE, 0, 0, all.handle);
  }
}

std::string receive_text(const PrivateCommunicator& all, int rank) {
  std::string text;
  for (int count = kTraceChunkBytes; count == kTraceChunkBytes;) {
    MPI_Status status;
    MPI_Probe(rank, 0, all.handle, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    text.resize(text.size() + count);
    MPI_Recv(text.data() + text.size() - count, count, MPI_BYTE, rank, 0, all.handle,
             MPI_STATUS_IGNORE);
  }
  return text;
}

}  // namespace

Trace merge_traces(Trace trace, MPI_Comm communicator) {
  detail::rendezvous(communicator, detail::CollectiveCall::kMergeTraces);
  const PrivateCommunicator all(communicator);
  const auto name = [&](std::string& process) {
    if (process.empty()) process = "rank " + std::to_string(all.rank);
  };
  for (Trace::Track& track : trace.tracks) name(track.process);
  for (Trace::Counter& counter : trace.counters) name(counter.process);

  if (all.rank != 0) {
    send_clock_readings(all);
    send_text(all, trace.pack());
    return trace;
  }
  for (int rank = 1; rank < all.ranks; ++rank) {
    const Trace::Time offset = measure_clock_offset(all, rank);
    trace.merge(Trace::unpack(receive_text(all, rank)), offset);
  }
  return trace;
}

}  // namespace tideline::mpi
