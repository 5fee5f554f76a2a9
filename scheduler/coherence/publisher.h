#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/threading/spin_lock.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

class ExternalUses;

/// Keeps wrapped memory current at each point where the caller learns that a task has ended.
///
/// At such a point it makes a *publication*: an op that writes back the bytes whose writers have
/// all ended. The op then forgets the other copies of bytes that no op is using, since the caller
/// may change those. A publication covers every task that has ended, so there is no need to track
/// the predecessors of the task that was seen. Publications run in order, and wait only for
/// transfers. Thread-safe.
class Publisher {
 public:
  /// Gets what the publication failed with, or null.
  using Callback = std::function<void(const std::exception_ptr&)>;

  explicit Publisher(OpContext& context) : context_(context) {}

  /// `observe` finds only a publisher that is open.
  void open();
  void close();

  /// If this is false, no publisher has anything to do.
  static bool has_work() { return unpublished.load() != 0; }

  /// The caller has seen a task of `context`, which may be gone, end. Returns a publication that
  /// the caller must see end too, or null.
  static OpRef observe(const OpContext* context) {
    return has_work() ? find_and_publish(context) : OpRef();
  }

  /// For a task that is about to raise the user's signals. Returns false if there is nothing to
  /// wait for; otherwise it calls `then` after a publication. Needs a `Trampoline`.
  bool publish_before(const Callback& then) { return static_cast<bool>(publish(then)); }

  /// Whether any wrapped buffer needs publications.
  bool has_buffers() const { return buffers_.load(std::memory_order_relaxed) != 0; }
  void attach() { ++buffers_; }
  void detach(ExternalUses& buffer);

  void add_due(std::shared_ptr<ExternalUses> buffer);

 private:
  class Publication;

  static OpRef find_and_publish(const OpContext* context);
  OpRef publish(const Callback& then);

  /// The buffers that are due and the publications that are pending, in all runtimes. A task's
  /// handle may outlive its runtime, so a wait looks here first.
  static inline constinit std::atomic<std::size_t> unpublished{0};

  OpContext& context_;
  std::atomic<std::size_t> buffers_{0};
  std::mutex mutex_;  // Taken before any lock of a buffer.
  OpRef last_;
  SpinLock due_lock_;  // No other lock is taken under it.
  std::vector<std::shared_ptr<ExternalUses>> due_;
};

}  // namespace tideline::scheduler
