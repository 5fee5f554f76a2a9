#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "mpi/protocol/mailbox.h"
#include "mpi/protocol/transfers.h"
#include "mpi/protocol/waiting_operations.h"

namespace tideline::mpi::detail {

/// Matches sends and receives by their numbers, in a rendezvous protocol. Not thread-safe.
///
/// A receive that starts sends `kReady` to the sender, with its size and type. Once the send has
/// started too, the sender answers with the data. Either side may instead refuse, with a cause. So
/// nothing is sent before there is room for it, and MPI matches chunks in the order of the answers,
/// with one tag for all. Each receive that has started gets an answer, even if it was cancelled
/// since.
class Messages {
 public:
  Messages(MPI_Comm communicator, int rank, int ranks, Transfers& transfers);

  void start(const OperationRef& operation);
  /// Refuses those of `numbers` that have not started, because they never will.
  void abandon(Channel channel, Range numbers, const CauseRef& cause);
  /// Ends the waiting operations whose tasks were asked to stop.
  void honour_cancellations();

  /// Returns whether a control message came or left.
  bool poll();

  bool needs_polling() const;
  /// Whether this rank and every other rank have ended or abandoned every number.
  bool is_over() const { return has_sent_last_ && open_peers_ == 0 && mailbox_.is_flushed(); }

 private:
  /// What the peer has said about a number.
  struct PeerState {
    std::optional<Contents> receiver = {};
    CauseRef refusal = nullptr;

    friend bool operator==(const PeerState&, const PeerState&) = default;
  };

  RangeMap<PeerState>& not_started(Channel channel) { return not_started_[channel.index()]; }

  void read(const Mailbox::ControlMessage& message);
  void answer(const OperationRef& send, const Contents& receiver);
  void start_long_sends();
  void on_data(const Mailbox::ControlMessage& message);
  void on_refusal(Channel channel, const Mailbox::ControlMessage& message);
  void refuse(Channel channel, Range numbers, const Cause& cause);

  MPI_Comm communicator_;
  const int rank_;
  const int ranks_;
  Transfers& transfers_;
  Mailbox mailbox_;
  /// By channel, the numbers that have neither started nor been abandoned.
  std::vector<RangeMap<PeerState>> not_started_;
  WaitingOperations waiting_;
  std::deque<OperationRef> long_sends_;  // Matched sends that wait for room in `transfers_`.
  /// The senders and numbers of receives that were cancelled before their answers came. An answer
  /// may be data, whose send cannot end unless this rank polls.
  std::set<std::pair<int, std::uint64_t>> withdrawn_;
  int open_peers_;  // The ranks that have not sent `kLast`.
  bool is_closing_ = false;
  bool has_sent_last_ = false;
};

}  // namespace tideline::mpi::detail
