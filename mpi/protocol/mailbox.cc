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
  if (receive_request_ == MPI_REQUEST_NULL) return;
  MPI_Cancel(&receive_request_);
  MPI_Wait(&receive_request_, MPI_STATUS_IGNORE);
}

void Mailbox::send(int to, const ControlHeader& header, std::span<const std::byte> body) {
  Outgoing message{std::vector<std::byte>(sizeof header + body.size())};
  std::memcpy(message.bytes.data(), &header, sizeof header);
  std::ranges::copy(body, message.bytes.data() + sizeof header);
  const auto queue = outgoing_.find(to);
  if (queue == outgoing_.end() || queue->second.size() < kMostPosted) {
    post(to, message);
    if (has_ended(message.request)) return;
  }
  outgoing_[to].push_back(std::move(message));
}

void Mailbox::post(int to, Outgoing& message) {
  MPI_Isend(message.bytes.data(), static_cast<int>(message.bytes.size()), MPI_BYTE, to, kControlTag,
            communicator_, &message.request);
}

bool Mailbox::flush() {
  bool has_sent = false;
  for (auto queue = outgoing_.begin(); queue != outgoing_.end();) {
    auto& [to, messages] = *queue;
    for (; !messages.empty() && has_ended(messages.front().request); has_sent = true) {
      messages.pop_front();
      if (messages.size() >= kMostPosted) post(to, messages[kMostPosted - 1]);
    }
    queue = messages.empty() ? outgoing_.erase(queue) : std::next(queue);
  }
  return has_sent;
}

std::optional<Mailbox::ControlMessage> Mailbox::receive() {
  if (receive_request_ == MPI_REQUEST_NULL) {
    MPI_Irecv(incoming_.data(), static_cast<int>(incoming_.size()), MPI_BYTE, MPI_ANY_SOURCE,
              kControlTag, communicator_, &receive_request_);
  }
  MPI_Status status;
  if (!has_ended(receive_request_, &status)) return std::nullopt;
  int bytes = 0;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  ControlMessage message{
      status.MPI_SOURCE, {}, std::span(incoming_).first(bytes).subspan(sizeof(ControlHeader))};
  std::memcpy(&message.header, incoming_.data(), sizeof(ControlHeader));
  return message;
}

}  // namespace tideline::mpi::detail
