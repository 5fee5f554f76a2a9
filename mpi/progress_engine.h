#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <thread>
#include <variant>
#include <vector>

#include "mpi/protocol/protocol.h"

namespace tideline::mpi::detail {

/// Drives a `Protocol` with a thread of its own, until every rank has given up or ended every
/// number. Thread-safe.
class ProgressEngine {
 public:
  /// Collective.
  ProgressEngine(MPI_Comm communicator, std::size_t chunk_bytes);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  /// From the body of the operation's task.
  void start(Operation operation);
  /// It does not block.
  void abandon(Abandoned abandoned);
  /// The same, for all that has not started.
  void abandon_all(const char* why);

  bool is_over();
  /// Waits until it is over. It must be called once, before the destructor.
  void join() { thread_.join(); }

 private:
  using Command = std::variant<OperationRef, Abandoned>;

  bool post(Command command);
  void wake();
  void run();
  Protocol::State advance();

  int rank_ = 0;
  int ranks_ = 0;
  std::atomic<std::size_t> pending_bytes_{0};  // It is a hint, and orders nothing.

  /// Tasks end under it, and so all that follows from that runs under it. Only the engine's own
  /// thread ever waits for it. It is taken before `mutex_`.
  std::mutex protocol_mutex_;
  std::unique_ptr<Protocol> protocol_;
  std::vector<Command> taken_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<Command> commands_;
  bool is_woken_ = false;
  bool is_over_ = false;

  std::thread thread_;
};

}  // namespace tideline::mpi::detail
