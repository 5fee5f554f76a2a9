#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "base/threading/cache_line.h"
#include "base/threading/spin_lock.h"
#include "base/threading/thread.h"
#include "base/threading/waiting.h"
#include "devices/backends/cuda/bursts/commands.h"

namespace tideline::cuda::bursts {

/// A command's position in its `Backlog`, from 1. The ticket 0 counts as issued.
using Ticket = std::uint64_t;

/// Gives the commands of one stream to the driver. The backlog's thread calls it.
class Issuer {
 public:
  virtual void issue(Ticket ticket, const Command& command) noexcept = 0;

  /// Issues the first few of two or more consecutive launches, and returns how many: at least one.
  /// `ticket` is that of the first.
  virtual std::size_t issue(Ticket ticket, std::span<const Launch* const> launches) noexcept = 0;

 protected:
  ~Issuer() = default;
};

/// The commands of a context's streams that the driver has yet to get, and the thread that issues
/// them, in the order in which they came. So the submitter prepares the next commands while the
/// driver works, and launches pile up until they can be issued together. Thread-safe.
class Backlog {
 public:
  Backlog() = default;
  /// Issues what is left.
  ~Backlog();

  /// Starts the thread if there is none. Returns false if the system refuses.
  bool start();

  /// Whether the thread is awake, so that a command would be issued at once. If not, this wakes the
  /// thread for later commands, and does not wait for it. Call `start` first.
  bool listens();

  /// Adds the command `Kind(arguments...)`, and waits for room if there is none. `issuer` must live
  /// until the command was issued. Call `start` first.
  template <class Kind, class... Arguments>
  Ticket push(Issuer& issuer, Arguments&&... arguments) {
    const std::lock_guard lock(pushing_);
    Slot& slot = free_slot();
    slot.issuer = &issuer;
    slot.command.emplace<Kind>(std::forward<Arguments>(arguments)...);
    return publish();
  }

  bool has_issued(Ticket ticket) const { return issued_.load() >= ticket; }
  void await(Ticket ticket) noexcept;

 private:
  struct alignas(kCacheLine) Slot {
    Issuer* issuer = nullptr;
    Command command;
  };
  static constexpr Ticket kSlots = 512;

  Slot& slot_of(Ticket ticket) const { return slots_[ticket % kSlots]; }
  Slot& free_slot();
  Ticket publish();

  void run();
  std::size_t issue_from(Ticket first, std::size_t last_count);

  std::atomic<bool> has_started_{false};
  std::unique_ptr<Slot[]> slots_;
  Thread thread_;

  alignas(kCacheLine) SpinLock pushing_;  // Also guards the start.
  Ticket known_issued_ = 0;               // Spares the pushers the cache line of `issued_`.

  // Sequentially consistent, as the conditions of the event counts.
  alignas(kCacheLine) std::atomic<Ticket> pushed_{0};
  std::atomic<bool> is_called_{false};
  std::atomic<bool> is_closing_{false};
  EventCount wanted_;
  alignas(kCacheLine) std::atomic<bool> is_listening_{false};
  alignas(kCacheLine) std::atomic<Ticket> issued_{0};
  EventCount progressed_;
};

}  // namespace tideline::cuda::bursts
