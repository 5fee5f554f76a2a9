#include "mpi/protocol/mailbox.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

namespace tideline::mpi::detail {

bool has_ended(MPI_Request& request, MPI_Status* status) {
  int flag = 0;
  MPI_Test(&request, &flag, status);
  return flag != 0;
}

Mailbox::~Mailbox() {
  if (receipt_ == MPI_REQUEST_NULL) return;
  MPI_Cancel(&receipt_);
  MPI_Wait(&receipt_, MPI_STATUS_IGNORE);
}

void Mailbox::send(int to, const ControlHeader& note, std::span<const std::byte> body) {
  Outgoing message{std::vector<std::byte>(sizeof note + body.size())};
  std::memcpy(message.bytes.data(), &note, sizeof note);
  std::ranges::copy(body, message.bytes.data() + sizeof note);
  const auto line = outgoing_.find(to);
  if (line == outgoing_.end() || line->second.size() < kMostPosted) {
    post(to, message);
    if (has_ended(message.request)) return;
  }
  outgoing_[to].push_back(std::move(message));
}

void Mailbox::post(int to, Outgoing& message) {
  MPI_Isend(message.bytes.data(), static_cast<int>(message.bytes.size()), MPI_BYTE, to, kNoteTag,
            communicator_, &message.request);
}

bool Mailbox::flush() {
  bool has_sent = false;
  for (auto line = outgoing_.begin(); line != outgoing_.end();) {
    auto& [to, letters] = *line;
    for (; !letters.empty() && has_ended(letters.front().request); has_sent = true) {
      letters.pop_front();
      if (letters.size() >= kMostPosted) post(to, letters[kMostPosted - 1]);
    }
    line = letters.empty() ? outgoing_.erase(line) : std::next(line);
  }
  return has_sent;
}

std::optional<Mailbox::ControlMessage> Mailbox::receive() {
  if (receipt_ == MPI_REQUEST_NULL) {
    MPI_Irecv(incoming_.data(), static_cast<int>(incoming_.size()), MPI_BYTE, MPI_ANY_SOURCE,
              kNoteTag, communicator_, &receipt_);
  }
  MPI_Status status;
  if (!has_ended(receipt_, &status)) return std::nullopt;
  int bytes = 0;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  ControlMessage message{
      status.MPI_SOURCE, {}, std::span(incoming_).first(bytes).subspan(sizeof(ControlHeader))};
  std::memcpy(&message.note, incoming_.data(), sizeof(ControlHeader));
  return message;
}

}  // namespace tideline::mpi::detail
