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

/// What one rank tells another about the messages between them.
struct ControlHeader {
  enum class Subject : std::int32_t {
    kReady,      ///< A receive of `bytes` has started. The body is its `ElementType`.
    kData,       ///< A message of `bytes` is in the body, or follows with `kDataTag`.
    kNoSend,     ///< These messages will not be sent. The body is the cause, from `origin`.
    kNoReceive,  ///< The same, for receives.
    kLast,       ///< No other note follows.
  };

  Subject subject = Subject::kLast;
  std::int32_t origin = 0;
  Range numbers = {};
  std::uint64_t bytes = 0;
};

/// Carries notes between ranks. Those from one rank to another keep their order. Not thread-safe.
class Mailbox {
 public:
  /// With its note, it is within what Open MPI sends through shared memory with no handshake.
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

  /// It copies `body`.
  void send(int to, const ControlHeader& header, std::span<const std::byte> body = {});
  /// Returns whether any note has left. Until all have, it must be called again and again.
  bool flush();
  bool is_flushed() const { return outgoing_.empty(); }

  std::optional<ControlMessage> receive();

 private:
  /// For each rank, MPI has only the first so many notes. Its buffers serve all ranks, and one that
  /// is not polling would use them up.
  static constexpr std::size_t kMostPosted = 16;

  struct Outgoing {
    std::vector<std::byte> bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void post(int to, Outgoing& message);

  MPI_Comm communicator_;
  std::map<int, std::deque<Outgoing>> outgoing_;  // By rank, so that a slow one holds up no other.
  MPI_Request receive_request_ = MPI_REQUEST_NULL;
  std::array<std::byte, sizeof(ControlHeader) + kMostBodyBytes> incoming_{};
};

/// `MPI_Test`.
bool has_ended(MPI_Request& request, MPI_Status* status = MPI_STATUS_IGNORE);

}  // namespace tideline::mpi::detail
