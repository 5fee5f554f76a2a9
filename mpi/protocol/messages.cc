#include "mpi/protocol/messages.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>

#include <fmt/format.h>

namespace tideline::mpi::detail {

using Subject = ControlHeader::Subject;

static_assert(Cause::kMostBytes <= Mailbox::kMostBodyBytes);

namespace {

ControlHeader data_header(const Operation& send) {
  return {.subject = Subject::kData, .numbers = Range(send.number), .bytes = send.bytes};
}

}  // namespace

Messages::Messages(MPI_Comm communicator, int rank, int ranks, Transfers& transfers)
    : communicator_(communicator),
      rank_(rank),
      ranks_(ranks),
      transfers_(transfers),
      mailbox_(communicator),
      not_started_(Channel::count(ranks)),
      open_peers_(ranks) {
  for (int peer = 0; peer < ranks; ++peer) {
    for (const Kind kind : {Kind::kSend, Kind::kReceive})
      not_started({kind, peer}).insert({numbers_from(0), {}});
  }
}

void Messages::start(const OperationRef& operation) {
  const Channel channel = operation->channel();
  const Segments<PeerState> entry = extract(not_started(channel), Range(operation->number));
  if (entry.empty()) return operation->fail_as_late();
  const PeerState& peer_state = entry.front().second;
  if (peer_state.refusal) return operation->fail(peer_state.refusal);
  if (peer_state.receiver) return answer(operation, *peer_state.receiver);
  if (channel.kind == Kind::kReceive) {
    mailbox_.send(channel.peer,
                  {.subject = Subject::kReady,
                   .numbers = Range(operation->number),
                   .bytes = operation->bytes},
                  std::as_bytes(std::span(&operation->type, 1)));
  }
  waiting_.add(operation);
}

void Messages::answer(const OperationRef& send, const Contents& receiver) {
  const int peer = send->action.rank;
  if (send->bytes != receiver.bytes || !send->type.matches(receiver.type)) {
    const CauseRef cause =
        make_cause(rank_, fmt::format("it sends {}, and rank {} receives {}",
                                      send->contents().describe(), peer, receiver.describe()));
    refuse(send->channel(), Range(send->number), *cause);
    return send->fail(cause);
  }
  if (send->bytes <= Mailbox::kMostBodyBytes) {
    mailbox_.send(peer, data_header(*send), {send->data, send->bytes});
    return send->completion.finish();
  }
  long_sends_.push_back(send);
}

void Messages::start_long_sends() {
  for (; !long_sends_.empty() && transfers_.has_room(); long_sends_.pop_front()) {
    const OperationRef& send = long_sends_.front();
    const int peer = send->action.rank;
    mailbox_.send(peer, data_header(*send));
    transfers_.start(
        send->data, send->bytes, 1,
        [&](std::byte* chunk, int count, MPI_Request* request) {
          MPI_Isend(chunk, count, MPI_BYTE, peer, kDataTag, communicator_, request);
        },
        [send] { send->completion.finish(); });
  }
}

void Messages::on_data(const Mailbox::ControlMessage& message) {
  // Null if the receive was cancelled while the data was on its way. The data must then be received
  // and dropped.
  const OperationRef receive =
      waiting_.take({Kind::kReceive, message.sender}, message.header.numbers.lower());
  if (!receive) withdrawn_.erase({message.sender, message.header.numbers.lower()});
  const std::size_t bytes = message.header.bytes;
  if (bytes <= Mailbox::kMostBodyBytes) {
    if (!receive) return;
    std::ranges::copy(message.body, receive->data);
    return receive->completion.finish();
  }
  const auto discarded = receive ? nullptr : std::make_shared_for_overwrite<std::byte[]>(bytes);
  transfers_.start(
      receive ? receive->data : discarded.get(), bytes, 1,
      [&](std::byte* chunk, int count, MPI_Request* request) {
        MPI_Irecv(chunk, count, MPI_BYTE, message.sender, kDataTag, communicator_, request);
      },
      [receive, discarded] {
        if (receive) receive->completion.finish();
      });
}

void Messages::abandon(Channel channel, Range numbers, const CauseRef& cause) {
  for (const auto& [part, peer_state] : extract(not_started(channel), numbers)) {
    if (!peer_state.refusal) refuse(channel, part, *cause);
  }
  is_closing_ |= numbers.upper() == kEndless;
}

void Messages::honour_cancellations() {
  waiting_.honour_cancellations([&](const Operation& operation) {
    refuse(operation.channel(), Range(operation.number), {rank_, "its task was cancelled"});
    if (operation.action.kind == Kind::kReceive)
      withdrawn_.emplace(operation.action.rank, operation.number);
  });
}

void Messages::refuse(Channel channel, Range numbers, const Cause& cause) {
  const Subject subject = channel.kind == Kind::kSend ? Subject::kNoSend : Subject::kNoReceive;
  mailbox_.send(channel.peer, {.subject = subject, .origin = cause.rank, .numbers = numbers},
                std::as_bytes(std::span(cause.text)));
}

void Messages::on_refusal(Channel channel, const Mailbox::ControlMessage& message) {
  const CauseRef cause =
      make_cause(message.header.origin,
                 {reinterpret_cast<const char*>(message.body.data()), message.body.size()});
  const Range numbers = message.header.numbers;
  for (const auto& [part, peer_state] : within(not_started(channel), numbers)) {
    not_started(channel).set({part, {peer_state.receiver, cause}});
    if (peer_state.receiver) refuse(channel, part, *cause);
  }
  waiting_.fail(channel, numbers, cause);
  if (channel.kind == Kind::kReceive) {
    withdrawn_.erase(withdrawn_.lower_bound({channel.peer, numbers.lower()}),
                     withdrawn_.lower_bound({channel.peer, numbers.upper()}));
  }
}

void Messages::read(const Mailbox::ControlMessage& message) {
  const ControlHeader& header = message.header;
  switch (header.subject) {
    case Subject::kReady: {
      const Channel channel{Kind::kSend, message.sender};
      Contents receiver{header.bytes};
      std::memcpy(&receiver.type, message.body.data(), sizeof receiver.type);
      if (const OperationRef send = waiting_.take(channel, header.numbers.lower()))
        return answer(send, receiver);
      for (const auto& [part, peer_state] : within(not_started(channel), header.numbers))
        not_started(channel).set({part, {receiver, peer_state.refusal}});
      return;
    }
    case Subject::kData:
      return on_data(message);
    case Subject::kNoSend:
      return on_refusal({Kind::kReceive, message.sender}, message);
    case Subject::kNoReceive:
      return on_refusal({Kind::kSend, message.sender}, message);
    case Subject::kLast:
      --open_peers_;
  }
}

bool Messages::poll() {
  bool has_read = false;
  for (; const auto message = mailbox_.receive(); has_read = true) read(*message);
  start_long_sends();
  if (is_closing_ && !has_sent_last_ && waiting_.empty() && long_sends_.empty() &&
      std::ranges::all_of(not_started_, &RangeMap<PeerState>::empty)) {
    for (int peer = 0; peer < ranks_; ++peer) mailbox_.send(peer, {.subject = Subject::kLast});
    has_sent_last_ = true;
  }
  return mailbox_.flush() || has_read;
}

bool Messages::needs_polling() const {
  return !waiting_.empty() || !long_sends_.empty() || !withdrawn_.empty() ||
         !mailbox_.is_flushed() || has_sent_last_;
}

}  // namespace tideline::mpi::detail
