#pragma once

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "scheduler/coherence/instance.h"

namespace tideline::scheduler {

/// The pending ops of one device that have yet to get their memory, and the views that they will
/// ask for. It only guides eviction, so it need not know every op. Thread-safe; no lock is taken
/// under its own.
class Lookahead {
 public:
  /// An op's place in the order in which a full device serves ops: by priority, then by submission.
  struct Turn {
    std::int64_t negated_priority;
    std::uint64_t number;

    friend auto operator<=>(const Turn&, const Turn&) = default;
  };

  /// Ops must be added in the order of submission, and removed before they are destroyed.
  void add(const Op& op);
  /// Does nothing for an op that is not known.
  void remove(const Op& op);

  /// An op that is not known counts as submitted now.
  Turn turn_of(const Op& op);
  /// The first turn at which a view that starts within `instance` is needed.
  std::optional<Turn> next_use(const Instance& instance);

 private:
  struct View {
    std::uintptr_t directory;  // Only a key: the buffer may be gone.
    std::size_t offset;
    Turn turn;

    friend auto operator<=>(const View&, const View&) = default;
  };
  struct Entry {
    Turn turn;
    std::vector<View> views = {};
  };

  std::mutex mutex_;
  std::uint64_t next_number_ = 0;
  std::unordered_map<const Op*, Entry> ops_;
  std::set<View> views_;
  std::atomic<bool> is_empty_{true};  // Lets a device with memory to spare skip the lock.
};

}  // namespace tideline::scheduler
