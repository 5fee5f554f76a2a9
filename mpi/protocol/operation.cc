#include "mpi/protocol/operation.h"

#include <fmt/format.h>

namespace tideline::mpi::detail {

Channel Channel::at(std::size_t index) {
  if (index == 0) return kCollectives;
  return {index % 2 == 1 ? Kind::kSend : Kind::kReceive, static_cast<int>((index - 1) / 2)};
}

std::size_t Channel::index() const {
  return is_collective() ? 0 : 2 * static_cast<std::size_t>(peer) + (kind == Kind::kSend ? 1 : 2);
}

std::string Contents::describe() const { return fmt::format("{} bytes of {}", bytes, type.name()); }

std::string Operation::name() const {
  if (channel().is_collective()) {
    return fmt::format("collective {} ({})", number,
                       action.kind == Kind::kBroadcast ? "a broadcast" : "an all-reduce");
  }
  return fmt::format("message {} {} rank {}", number, action.kind == Kind::kSend ? "to" : "from",
                     action.rank);
}

std::string Operation::first_wait() const {
  if (action.kind == Kind::kReceive) return name();
  if (action.kind == Kind::kSend)
    return fmt::format("rank {} to receive message {}", action.rank, number);
  return "the collectives before " + name();
}

void Operation::fail_as_late() {
  completion.fail(std::make_exception_ptr(Error(
      ErrorCode::kInvalidArgument, name() + " came after the end of its communicator, or of MPI")));
}

}  // namespace tideline::mpi::detail
