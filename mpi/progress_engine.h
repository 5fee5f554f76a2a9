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

/// Polls a `Protocol` on a thread of its own. The engine is over once every rank has ended or
/// abandoned every number of every channel. Thread-safe.
class ProgressEngine {
 public:
  /// Collective.
  ProgressEngine(MPI_Comm communicator, std::size_t chunk_bytes);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  /// Starts an operation. Call it from the body of the operation's task.
  void start(Operation operation);
  /// Reports numbers whose tasks will never start. It does not block.
  void abandon(Abandoned abandoned);
  /// Abandons every number that has not started.
  void abandon_all(const char* why);

  bool is_over();
  /// Waits until the engine is over. Call it exactly once, before the destructor.
  void join() { thread_.join(); }

 private:
  using Command = std::variant<OperationRef, Abandoned>;

  bool post(Command command);
  void wake();
  void run();
  Protocol::State advance();

  int rank_ = 0;
  int ranks_ = 0;
  std::atomic<std::size_t> pending_bytes_{0};  // A hint, which orders nothing.

  /// Guards `protocol_`. Tasks end while it is held, so everything that their ends trigger runs
  /// under it too. Only the engine's own thread ever blocks on it. Taken before `mutex_`.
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
