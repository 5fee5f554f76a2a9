#pragma once

#include <cstddef>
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

/// Matches sends and receives by their numbers. Not thread-safe.
///
/// A receive that starts tells the sender so, with its size and type. Once the send has started
/// too, it answers with the data. Either side may say instead that it takes no part, and why. So
/// nothing is sent before there is room for it, and MPI matches chunks in the order of the answers,
/// with one tag for all. Each receive that has started gets an answer, even if it has withdrawn
/// since.
class Messages {
 public:
  Messages(MPI_Comm communicator, int rank, int ranks, Transfers& transfers);

  void start(const OperationRef& operation);
  /// Those of the numbers that have not started never will.
  void abandon(Channel channel, Range numbers, const CauseRef& cause);
  /// Ends the waiting operations whose tasks were asked to stop.
  void honour_cancellations();

  /// Returns whether a note came or left.
  bool poll();

  bool needs_polling() const;
  /// Whether it has given up or ended every number, and so has every other rank.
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
  /// By channel, the numbers that have neither started nor been given up.
  std::vector<RangeMap<PeerState>> not_started_;
  WaitingOperations waiting_;
  std::deque<OperationRef> long_sends_;  // They are matched, and wait for room in `transfers_`.
  /// The senders and numbers of receives that were cancelled before their answers. Those may be
  /// data, whose sends cannot end unless this rank polls.
  std::set<std::pair<int, std::uint64_t>> withdrawn_;
  int open_peers_;  // Those that may still send a note.
  bool is_closing_ = false;
  bool has_sent_last_ = false;
};

}  // namespace tideline::mpi::detail
