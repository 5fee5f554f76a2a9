#pragma once

#include <cstdint>
#include <vector>

namespace tideline {

/// Identifies a queue. An id is never reused within a process.
enum class QueueId : std::uint64_t {};

QueueId next_queue_id();

/// A vector clock over queues: for each queue, the highest value that is known to end before some
/// point. A queue that waits for an event merges the event's frontier into its own, and can then
/// drop every wait that the frontier covers. Not thread-safe.
class Frontier {
 public:
  bool covers(QueueId queue, std::uint64_t value) const;
  void advance(QueueId queue, std::uint64_t value);
  void merge(const Frontier& other);

 private:
  struct Entry {
    QueueId queue;
    std::uint64_t value;
  };

  /// Bounds the size while queues come and go. Dropping an entry costs a needless wait at most.
  static constexpr std::size_t kMaxEntries = 256;

  std::vector<Entry> entries_;  // Sorted by queue.
};

}  // namespace tideline
