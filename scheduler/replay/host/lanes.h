#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/small_vector.h"
#include "devices/hal/backend.h"
#include "scheduler/ops/op_memory.h"
#include "scheduler/planning/layout.h"
#include "scheduler/replay/host/concurrency_throttle.h"

namespace tideline::scheduler {

/// A timeline for each node of a piece. Its value rises twice in each run: when the node is
/// claimed, and when it is done. So a run need not reset any state, or count predecessors.
class NodeTimelines {
 public:
  /// Starts a run, and returns the value that means "claimed" in it. The last run must have ended.
  std::uint32_t begin_run(std::size_t nodes);
  std::atomic<std::uint32_t>* data() { return values_.data(); }

 private:
  std::vector<std::atomic<std::uint32_t>> values_;
  std::uint32_t claimed_ = 0;
};

/// Executes one piece of one run on the host's threads. Each worker follows a *lane*, which is a
/// planned sequence of nodes, and polls the timelines of their predecessors. A worker that would
/// wait for long steals any ready node, so a single worker can finish the piece. A worker that
/// finds no node leaves, and is called again when there is work. A worker that only slows the
/// others down rests: see `ConcurrencyThrottle`. Between two nodes, a worker gives its thread to a
/// job of a higher priority. Thread-safe.
class Lanes : public std::enable_shared_from_this<Lanes> {
 public:
  class Worker;

  /// Runs the nodes, and is told of their progress. Its members are called with no lock held.
  class Client {
   public:
    /// Calls `worker.work` on this thread, with the function that runs a node.
    virtual void serve(Worker& worker) noexcept = 0;
    virtual int priority_of(std::uint32_t index) const noexcept = 0;
    virtual void on_watched_node_done(std::uint32_t index) noexcept = 0;
    /// Called once every node is done or withdrawn, and every worker has left.
    virtual void on_finished() noexcept = 0;

   protected:
    ~Client() = default;
  };

  /// `client` must live until `on_finished`. `priority` is the lowest of the nodes'.
  Lanes(const planning::Layout& layout, const planning::Piece& piece, NodeTimelines& timelines,
        Client& client, backend::HostExecutor& executor, int priority);

  /// Starts the piece, with the calling thread as its first worker.
  void start();

  /// Claims all unclaimed nodes so that no worker runs them, and returns which nodes those are.
  std::vector<bool> withdraw();

  // Relaxed, because only `is_done` orders memory between nodes.
  bool is_claimed(std::uint32_t index) const {
    return timelines_[index].load(std::memory_order_relaxed) >= claimed_;
  }
  bool is_done(std::uint32_t index) const {
    return timelines_[index].load(std::memory_order_acquire) > claimed_;
  }

  /// Requests `Client::on_watched_node_done` for a node. Workers use no fence, so they may miss the
  /// request if the node is just ending, and the caller must also poll `is_done` now and then.
  /// Calls of this function must not overlap.
  void watch(std::uint32_t index);

  /// Asks the executor for one more worker if nodes are left, unless one is on its way already.
  void call_extra_worker();

  /// The approximate number of unclaimed nodes.
  std::size_t unclaimed();

 private:
  class Helper;
  class Resumption;

  /// A lower bound on the index of a lane's first unclaimed node.
  struct alignas(64) Head {
    std::atomic<std::uint32_t> index;
  };

  bool is_ready(std::uint32_t index) const {
    for (std::uint32_t edge = wait_offsets_[index]; edge != wait_offsets_[index + 1]; ++edge) {
      if (!is_done(waits_[edge])) return false;
    }
    return true;
  }
  bool try_claim(std::uint32_t index) {
    std::uint32_t value = timelines_[index].load(std::memory_order_relaxed);
    return value < claimed_ && is_ready(index) &&
           timelines_[index].compare_exchange_strong(value, claimed_, std::memory_order_relaxed);
  }
  bool wants_workers() const { return called_.load(std::memory_order_relaxed) < heads_.size(); }
  bool may_be_overtaken() const {
    return priority_ < 0 || top_priority_.load(std::memory_order_relaxed) > priority_;
  }
  void call_helper();
  bool join();
  void serve(ConcurrencyThrottle& throttle);

  const std::span<const std::uint32_t> bounds_;
  const std::uint32_t* const wait_offsets_;
  const std::uint32_t* const waits_;
  const std::uint32_t claimed_;
  std::atomic<std::uint32_t>* const timelines_;
  OpVector<Head> heads_;
  OpVector<std::atomic<bool>> is_owned_;  // By lane: whether it is some worker's own lane.
  Client& client_;
  backend::HostExecutor& executor_;
  const int priority_;
  const std::atomic<int>& top_priority_;             // The executor's.
  std::unique_ptr<std::atomic<bool>[]> is_watched_;  // By node, once `has_watches_` is set.
  std::atomic<bool> has_watches_{false};

  alignas(64) std::atomic<std::size_t> active_{1};
  std::atomic<std::size_t> called_{1};  // Workers that are active or on their way.
};

/// One thread that is working for the piece.
class Lanes::Worker {
 public:
  Worker(Lanes& lanes, ConcurrencyThrottle& throttle);
  ~Worker();

  /// Claims nodes and calls `run(index)` for each, until the worker finds none, must rest or
  /// yields.
  template <class Run>
  void work(Run run) {
    for (std::uint32_t index = 0; claim(index);) {
      run(index);
      // The release publishes all that the node wrote.
      lanes_.timelines_[index].store(lanes_.claimed_ + 1, std::memory_order_release);
      if (lanes_.has_watches_.load(std::memory_order_acquire) &&
          lanes_.is_watched_[index].load(std::memory_order_relaxed)) [[unlikely]]
        lanes_.client_.on_watched_node_done(index);
      if (throttle_.count_node() && wants_rest()) return;
      if (lanes_.may_be_overtaken() && yields(index)) [[unlikely]]
        return;
    }
  }

  /// The priority with which to go on, if the worker has left its nodes for a more urgent job.
  std::optional<int> yielded_at() const { return yielded_at_; }

 private:
  struct Cursor {
    std::uint32_t head;
    std::uint32_t probe;  // Where to look beyond the nodes near the head.
    std::uint32_t end;
  };

  bool claim(std::uint32_t& index) {
    Cursor& cursor = cursors_[lane_];
    if (cursor.head != cursor.end && lanes_.try_claim(cursor.head)) {
      index = cursor.head++;
      has_stolen_ = false;
    } else if (!search(index)) {
      return false;
    }
    if (lanes_.wants_workers()) offer_work();
    return true;
  }

  bool wants_rest();
  bool yields(std::uint32_t last);
  bool search(std::uint32_t& index);
  bool claim_head(std::size_t lane, std::uint32_t& index);
  bool claim_any(std::uint32_t& index);
  bool skip_claimed(std::size_t lane);
  bool is_exhausted();
  void offer_work();

  Lanes& lanes_;
  ConcurrencyThrottle& throttle_;
  SmallVector<Cursor, 16> cursors_;
  std::size_t own_lane_ = 0;
  std::size_t lane_ = 0;
  bool has_stolen_ = false;
  std::optional<int> yielded_at_;
};

}  // namespace tideline::scheduler
