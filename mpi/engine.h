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
class Engine {
 public:
  /// Collective.
  Engine(MPI_Comm communicator, std::size_t chunk_bytes);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  /// From the body of the operation's task.
  void start(Operation operation);
  /// It does not block.
  void give_up(Loss loss);
  /// The same, for all that has not started.
  void give_up_all(const char* why);

  bool is_over();
  /// Waits until it is over. It must be called once, before the destructor.
  void join() { thread_.join(); }

 private:
  using Order = std::variant<OperationRef, Loss>;

  bool post(Order order);
  void wake();
  void run();
  Protocol::State advance();

  int rank_ = 0;
  int ranks_ = 0;
  std::atomic<std::size_t> pending_bytes_{0};  // It is a hint, and orders nothing.

  /// Tasks end under it, and so all that follows from that runs under it. Only the engine's own
  /// thread ever waits for it. It is taken before `mutex_`.
  std::mutex turn_;
  std::unique_ptr<Protocol> protocol_;
  std::vector<Order> taken_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<Order> orders_;
  bool has_news_ = false;
  bool is_over_ = false;

  std::thread thread_;
};

}  // namespace tideline::mpi::detail
