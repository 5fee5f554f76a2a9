#include "mpi/protocol/protocol.h"

#include <algorithm>
#include <utility>

namespace tideline::mpi::detail {

Protocol::Protocol(MPI_Comm original, std::size_t chunk_bytes)
    : communicator_(original),
      transfers_(communicator_.least_of(chunk_bytes)),
      messages_(communicator_.handle, communicator_.rank, communicator_.ranks, transfers_),
      collectives_(communicator_.handle, communicator_.rank, transfers_) {}

void Protocol::accept(const OperationRef& operation) {
  operation->channel().is_collective() ? collectives_.start(operation) : messages_.start(operation);
  has_accepted_ = true;
}

void Protocol::accept(const Abandoned& abandoned) {
  abandoned.channel.is_collective()
      ? collectives_.abandon(abandoned.numbers, abandoned.cause)
      : messages_.abandon(abandoned.channel, abandoned.numbers, abandoned.cause);
  has_accepted_ = true;
}

Protocol::State Protocol::poll() {
  const Clock::time_point now = Clock::now();
  if (now >= next_cancellation_check_) {
    messages_.honour_cancellations();
    collectives_.honour_cancellations();
    // The check visits every waiting operation, so it is limited to a small share of the time.
    next_cancellation_check_ =
        now + std::max<Clock::duration>(std::chrono::milliseconds(1), 20 * (Clock::now() - now));
  }
  bool has_event = std::exchange(has_accepted_, false);
  has_event |= messages_.poll();
  has_event |= collectives_.poll();
  has_event |= transfers_.poll();
  if (has_event) last_event_ = Clock::now();

  if (!transfers_.empty()) return State::kMoving;
  if (messages_.is_over() && collectives_.is_over()) return State::kOver;
  return messages_.needs_polling() || collectives_.needs_polling() ? State::kWaiting : State::kIdle;
}

}  // namespace tideline::mpi::detail
