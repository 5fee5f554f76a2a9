#include "mpi/messages.h"

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace tideline::mpi::detail {

using Subject = Note::Subject;

static_assert(Cause::kMostBytes <= Mailbox::kMostBodyBytes);

namespace {

Note data_note(const Operation& send) {
  return {.subject = Subject::kData, .numbers = Range::of(send.number), .bytes = send.bytes};
}

}  // namespace

Messages::Messages(MPI_Comm communicator, int rank, int ranks, Transfers& transfers)
    : communicator_(communicator),
      rank_(rank),
      ranks_(ranks),
      transfers_(transfers),
      mailbox_(communicator),
      to_come_(Channel::count(ranks)),
      talking_ranks_(ranks) {
  for (int peer = 0; peer < ranks; ++peer) {
    for (const Kind kind : {Kind::kSend, Kind::kReceive}) to_come({kind, peer}).insert({}, {});
  }
}

void Messages::start(const OperationRef& operation) {
  const Channel channel = operation->channel();
  const std::optional<Word> word = to_come(channel).take(operation->number);
  if (!word) return operation->fail_as_late();
  if (word->refusal) return operation->fail(word->refusal);
  if (word->room) return answer(operation, *word->room);
  if (channel.kind == Kind::kReceive) {
    mailbox_.send(channel.peer, {.subject = Subject::kReady,
                                 .numbers = Range::of(operation->number),
                                 .bytes = operation->bytes});
  }
  waiting_.add(operation);
}

void Messages::answer(const OperationRef& send, std::size_t room) {
  const int peer = send->action.rank;
  if (send->bytes != room) {
    const CauseRef cause = make_cause(
        rank_, fmt::format("it sends {} bytes, and rank {} receives {}", send->bytes, peer, room));
    refuse(send->channel(), Range::of(send->number), *cause);
    return send->fail(cause);
  }
  if (send->bytes <= Mailbox::kMostBodyBytes) {
    mailbox_.send(peer, data_note(*send), {send->data, send->bytes});
    return send->completion.finish();
  }
  long_sends_.push_back(send);
}

void Messages::start_long_sends() {
  for (; !long_sends_.empty() && transfers_.has_room(); long_sends_.pop_front()) {
    const OperationRef& send = long_sends_.front();
    const int peer = send->action.rank;
    mailbox_.send(peer, data_note(*send));
    transfers_.start(
        send->data, send->bytes, 1,
        [&](std::byte* chunk, int count, MPI_Request* request) {
          MPI_Isend(chunk, count, MPI_BYTE, peer, kDataTag, communicator_, request);
        },
        [send] { send->completion.finish(); });
  }
}

void Messages::take_data(const Mailbox::Letter& letter) {
  // It is null if its cancellation crossed the data, which must then be taken and dropped.
  const OperationRef receive =
      waiting_.take({Kind::kReceive, letter.sender}, letter.note.numbers.first);
  if (!receive) withdrawn_.erase({letter.sender, letter.note.numbers.first});
  const std::size_t bytes = letter.note.bytes;
  if (bytes <= Mailbox::kMostBodyBytes) {
    if (!receive) return;
    std::ranges::copy(letter.body, receive->data);
    return receive->completion.finish();
  }
  const auto bin = receive ? nullptr : std::make_shared_for_overwrite<std::byte[]>(bytes);
  transfers_.start(
      receive ? receive->data : bin.get(), bytes, 1,
      [&](std::byte* chunk, int count, MPI_Request* request) {
        MPI_Irecv(chunk, count, MPI_BYTE, letter.sender, kDataTag, communicator_, request);
      },
      [receive, bin] {
        if (receive) receive->completion.finish();
      });
}

void Messages::give_up(Channel channel, Range numbers, const CauseRef& cause) {
  to_come(channel).remove(numbers, [&](Range part, const Word& word) {
    if (!word.refusal) refuse(channel, part, *cause);
  });
  is_closing_ |= numbers.end == kEndless;
}

void Messages::honour_cancellations() {
  waiting_.honour_cancellations([&](const Operation& operation) {
    refuse(operation.channel(), Range::of(operation.number), {rank_, "its task was cancelled"});
    if (operation.action.kind == Kind::kReceive)
      withdrawn_.emplace(operation.action.rank, operation.number);
  });
}

void Messages::refuse(Channel channel, Range numbers, const Cause& cause) {
  const Subject subject = channel.kind == Kind::kSend ? Subject::kNoSend : Subject::kNoReceive;
  mailbox_.send(channel.peer, {.subject = subject, .origin = cause.rank, .numbers = numbers},
                std::as_bytes(std::span(cause.text)));
}

void Messages::hear_refusal(Channel channel, const Mailbox::Letter& letter) {
  const CauseRef cause = make_cause(
      letter.note.origin, {reinterpret_cast<const char*>(letter.body.data()), letter.body.size()});
  const Range numbers = letter.note.numbers;
  to_come(channel).update(numbers, [&](Range part, Word& word) {
    word.refusal = cause;
    if (word.room) refuse(channel, part, *cause);
  });
  waiting_.fail(channel, numbers, cause);
  if (channel.kind == Kind::kReceive) {
    withdrawn_.erase(withdrawn_.lower_bound({channel.peer, numbers.first}),
                     withdrawn_.lower_bound({channel.peer, numbers.end}));
  }
}

void Messages::read(const Mailbox::Letter& letter) {
  const Note& note = letter.note;
  switch (note.subject) {
    case Subject::kReady: {
      const Channel channel{Kind::kSend, letter.sender};
      if (const OperationRef send = waiting_.take(channel, note.numbers.first))
        return answer(send, note.bytes);
      return to_come(channel).update(note.numbers,
                                     [&](Range, Word& word) { word.room = note.bytes; });
    }
    case Subject::kData:
      return take_data(letter);
    case Subject::kNoSend:
      return hear_refusal({Kind::kReceive, letter.sender}, letter);
    case Subject::kNoReceive:
      return hear_refusal({Kind::kSend, letter.sender}, letter);
    case Subject::kLast:
      --talking_ranks_;
  }
}

bool Messages::poll() {
  bool has_read = false;
  for (; const auto letter = mailbox_.receive(); has_read = true) read(*letter);
  start_long_sends();
  if (is_closing_ && !has_said_last_ && waiting_.empty() && long_sends_.empty() &&
      std::ranges::all_of(to_come_, &RangeMap<Word>::empty)) {
    for (int peer = 0; peer < ranks_; ++peer) mailbox_.send(peer, {.subject = Subject::kLast});
    has_said_last_ = true;
  }
  return mailbox_.flush() || has_read;
}

bool Messages::needs_polling() const {
  return !waiting_.empty() || !long_sends_.empty() || !withdrawn_.empty() ||
         !mailbox_.is_flushed() || has_said_last_;
}

}  // namespace tideline::mpi::detail
