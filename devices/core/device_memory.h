#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include <tideline/allocation.h>
#include <tideline/device_context.h>

#include "allocators/tracking_allocator.h"
#include "base/threading/waiting.h"
#include "devices/hal/backend.h"
#include "timeline/frontier.h"

namespace tideline {

class DriverAllocator;

/// A user's queue, as the freeing of memory sees it. Tideline cannot tell which allocations the
/// queue's work uses, so each free waits for every busy queue.
class MemoryUser {
 public:
  struct Point {
    QueueId queue;
    std::uint64_t value;
  };

  /// Whether the queue has work that has not ended.
  virtual bool is_busy() const = 0;
  /// Keeps `object` alive until the queue's work so far has ended, and returns the point of that
  /// work.
  virtual Point keep(std::shared_ptr<void> object) = 0;

 protected:
  ~MemoryUser() = default;

  /// Between these two calls, every free of an `Allocation` consults this queue.
  void start_tracking();
  void stop_tracking();
};

/// Why an allocation failed, and which pending events could still let it succeed.
struct Shortage {
  std::size_t shortfall = 0;  ///< At least so many live bytes must be freed.
  std::size_t queued = 0;     ///< Bytes of dropped `Allocation`s that wait for queues.
  /// Bytes of `Allocation`s that wait for a time point, which may never be reached.
  std::size_t promised = 0;
  bool is_trimming = false;
  bool wants_trim = false;  ///< Releasing the allocator's cached memory may be enough.

  bool may_end_with(std::size_t freed) const { return freed != 0 && freed >= shortfall; }
};

/// An owner of device memory that can release some on request: a runtime, with its buffers.
class MemoryPressureHandler {
 public:
  /// Starts to free about `bytes`, and returns whether any memory is being freed.
  virtual bool make_room(std::size_t bytes, const Shortage& shortage) = 0;

 protected:
  ~MemoryPressureHandler() = default;
};

/// One device's allocator, its statistics, and its pending frees. Users' `Allocation`s and the
/// `MemoryPressureHandler` both allocate here, and each waits for the other's frees. The object
/// lives as long as any of its blocks. Thread-safe.
class DeviceMemory : public std::enable_shared_from_this<DeviceMemory> {
 public:
  /// Whether the work that will use a new block is already ordered after a point.
  using Follows = std::function<bool(const MemoryUser::Point&)>;

  DeviceMemory(const DeviceSpec& spec, const std::shared_ptr<backend::Device>& device,
               const AllocatorFactory& factory, std::size_t limit);
  ~DeviceMemory();

  /// The public allocator. If memory is short, it trims, but waits for no pending free.
  Allocator& allocator() { return public_allocator_; }
  MemoryStatistics statistics() const { return statistics_of(tracker_, *driver_tracker_); }
  TrackingAllocator::Totals totals() const { return tracker_.totals(); }
  std::optional<PointerInfo> find(const void* pointer) const;
  /// The memory limit, or else all of the device's memory.
  std::size_t capacity() const { return capacity_; }

  /// Maps the host memory that is allocated from now on for `device`, which has another driver.
  void share_host_memory_with(std::shared_ptr<backend::Device> device);

  // For `Allocation`s.

  /// If memory is short, trims, waits for pending frees, and asks the pressure handler for room.
  /// With `follows`, it first tries to reuse a block whose free is pending on work that the caller
  /// follows.
  detail::OwnedBlock allocate(std::size_t count, std::size_t element_size, std::size_t alignment,
                              MemoryKind kind, const Follows& follows = nullptr);

  /// Frees `block` after the work that the queues have now.
  void free_after_queues(void* block) noexcept;
  /// Frees `block` as `free_after_queues` does, once `point` is reached.
  void free_after(void* block, const TimePoint& point);

  // For the `MemoryPressureHandler`, which must not block when it allocates.

  /// Call it before any other thread uses this object.
  void set_pressure_handler(std::weak_ptr<MemoryPressureHandler> handler) {
    pressure_handler_ = std::move(handler);
  }

  /// Makes one attempt to allocate, with no trim. Freeing the block does not `announce`.
  std::shared_ptr<std::byte> take(std::size_t bytes, std::size_t alignment, MemoryKind kind);
  Shortage shortage(std::size_t bytes, MemoryKind kind) const;
  /// Whether nothing was freed since the last trim began.
  bool is_trimmed(MemoryKind kind) const {
    return kind_states_.at(static_cast<std::size_t>(kind)).is_trimmed.load();
  }
  /// Returns cached memory to the driver, which may wait for the device.
  void trim(MemoryKind kind);

  /// A counter that rises whenever memory may have become free. A failed allocation is final only
  /// if the counter is the same before the attempt and after a check of what is pending.
  std::uint64_t changes() const { return user_frees_.load() + announcements_.load(); }
  std::uint64_t user_frees() const { return user_frees_.load(); }
  /// Returns false if `deadline` came first.
  bool wait_for_change(std::uint64_t seen, Deadline deadline = kNoDeadline);
  void announce() { count(announcements_); }
  /// Subtracts `amount` from a count of `pending` memory, and announces a change twice. The first
  /// announcement stops a thread that finds nothing pending from giving up. The second wakes a
  /// thread that found something pending and went to sleep.
  void settle(std::atomic<std::size_t>& pending, std::size_t amount);

 private:
  struct PendingFree;

  class PublicAllocator final : public Allocator {
   public:
    explicit PublicAllocator(DeviceMemory& memory) : memory_(memory) {}
    void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) override;
    void deallocate(void* block) override;
    void trim() override;
    void trim_kind(MemoryKind kind) override { memory_.trim(kind); }
    std::size_t largest_free_block(MemoryKind kind) const override;

   private:
    DeviceMemory& memory_;
  };

  /// The pending frees of one `MemoryKind`, in bytes as in `Shortage`.
  struct KindState {
    std::atomic<std::size_t> queued{0};
    std::atomic<std::size_t> promised{0};
    std::atomic<bool> is_trimmed{false};
  };

  void* allocate_with_retries(std::size_t bytes, std::size_t alignment, MemoryKind kind,
                              bool waits_for_frees);
  bool has_room_coming(std::size_t bytes, MemoryKind kind, const Shortage& shortage);
  void* reuse_pending_free(std::size_t bytes, std::size_t alignment, MemoryKind kind,
                           const Follows& follows);
  void release(void* block);
  void free_now(void* block) noexcept;
  template <class Trim>
  void while_trimming(Trim trim);
  void count(std::atomic<std::uint64_t>& changes);
  KindState& kind_state(MemoryKind kind) { return kind_states_.at(static_cast<std::size_t>(kind)); }

  const DeviceSpec spec_;
  const std::size_t capacity_;
  const std::shared_ptr<DriverAllocator> driver_;
  const std::shared_ptr<TrackingAllocator> driver_tracker_;
  TrackingAllocator tracker_;
  PublicAllocator public_allocator_{*this};
  std::weak_ptr<MemoryPressureHandler> pressure_handler_;

  std::mutex mutex_;
  std::deque<std::weak_ptr<PendingFree>> recent_;

  // Sequentially consistent, as `changes` and `settle` rely on their order.
  std::array<KindState, 3> kind_states_;
  std::atomic<std::size_t> trims_{0};
  std::atomic<std::uint64_t> user_frees_{0};
  std::atomic<std::uint64_t> announcements_{0};
  EventCount changed_;
};

}  // namespace tideline
