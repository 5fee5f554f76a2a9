#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include <mpi.h>

#include "mpi/protocol/range.h"

namespace tideline::mpi::detail {

inline constexpr int kControlTag = 0;
inline constexpr int kDataTag = 1;

/// The header of a control message, in which a rank tells a peer about the messages between them.
struct ControlHeader {
  enum class Subject : std::int32_t {
    kReady,      ///< A receive of `bytes` has started. The body is its `ElementType`.
    kData,       ///< A message of `bytes` is in the body, or follows with `kDataTag`.
    kNoSend,     ///< These messages will not be sent. The body is the cause, from `origin`.
    kNoReceive,  ///< These messages will not be received. The body is as for `kNoSend`.
    kLast,       ///< No further control message follows.
  };

  Subject subject = Subject::kLast;
  std::int32_t origin = 0;
  Range numbers = {};
  std::uint64_t bytes = 0;
};

/// Carries control messages between ranks, in order for each pair of ranks. Not thread-safe.
class Mailbox {
 public:
  /// A body and its header fit in what Open MPI sends through shared memory with no handshake.
  static constexpr std::size_t kMostBodyBytes = 3968;

  struct ControlMessage {
    int sender;
    ControlHeader header;
    std::span<const std::byte> body;  ///< Valid until the next `receive`.
  };

  explicit Mailbox(MPI_Comm communicator) : communicator_(communicator) {}
  ~Mailbox();
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  /// Copies `body`, so the caller need not keep it.
  void send(int to, const ControlHeader& header, std::span<const std::byte> body = {});
  /// Makes progress on the outgoing messages, and returns whether any has left. Call it repeatedly
  /// until `is_flushed`.
  bool flush();
  bool is_flushed() const { return outgoing_.empty(); }

  std::optional<ControlMessage> receive();

 private:
  /// At most this many messages to each rank are handed to MPI at once. MPI's buffers serve all
  /// ranks, and a rank that does not poll would use them up.
  static constexpr std::size_t kMostPosted = 16;

  struct Outgoing {
    std::vector<std::byte> bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void post(int to, Outgoing& message);

  MPI_Comm communicator_;
  std::map<int, std::deque<Outgoing>> outgoing_;  // By rank, so a slow rank delays no other.
  MPI_Request receive_request_ = MPI_REQUEST_NULL;
  std::array<std::byte, sizeof(ControlHeader) + kMostBodyBytes> incoming_{};
};

/// Calls `MPI_Test`, and returns its flag.
bool has_ended(MPI_Request& request, MPI_Status* status = MPI_STATUS_IGNORE);

}  // namespace tideline::mpi::detail
