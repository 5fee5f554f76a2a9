#pragma once

#include <chrono>
#include <cstddef>

#include "mpi/protocol/collectives.h"
#include "mpi/protocol/messages.h"
#include "mpi/protocol/private_communicator.h"
#include "mpi/protocol/transfers.h"

namespace tideline::mpi::detail {

/// Numbers of a channel whose tasks will never start, except for those that have started already.
struct Abandoned {
  Channel channel;
  Range numbers;
  CauseRef cause;
};

/// One rank's side of all messages and collectives of a communicator. Only the constructor waits
/// for other ranks. Not thread-safe.
class Protocol {
 public:
  using Clock = std::chrono::steady_clock;

  /// What the protocol needs next.
  enum class State {
    kIdle,     ///< Nothing, until the next `accept`.
    kWaiting,  ///< To be polled now and then.
    kMoving,   ///< To be polled all the time.
    kOver,     ///< To be destroyed.
  };

  /// Collective.
  Protocol(MPI_Comm original, std::size_t chunk_bytes);

  void accept(const OperationRef& operation);
  void accept(const Abandoned& abandoned);

  State poll();
  /// When it last accepted something or made progress.
  Clock::time_point last_event() const { return last_event_; }

 private:
  PrivateCommunicator communicator_;
  Transfers transfers_;
  Messages messages_;
  Collectives collectives_;
  bool has_accepted_ = false;
  Clock::time_point last_event_;
  Clock::time_point next_cancellation_check_;
};

}  // namespace tideline::mpi::detail
