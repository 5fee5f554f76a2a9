#pragma once

#include <cstddef>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "devices/core/device_memory.h"
#include "scheduler/coherence/buffer_context.h"
#include "scheduler/coherence/instance.h"
#include "scheduler/memory/evictor.h"
#include "scheduler/memory/footprint.h"
#include "scheduler/memory/lookahead.h"
#include "scheduler/memory/pins.h"
#include "scheduler/memory/reclaimer.h"
#include "scheduler/memory/reuse_cache.h"

namespace tideline::scheduler {

/// The memory of one device, which gives ops their instances. Thread-safe.
///
/// An op asks only when it is ready, and gets all that it needs or nothing. If the allocator has no
/// room, the op waits for the `Reclaimer`.
class MemorySpace final : public InstanceOwner,
                          public MemoryPressureHandler,
                          public std::enable_shared_from_this<MemorySpace> {
 public:
  MemorySpace(Device& device, const BufferContext& buffers);

  /// The device's memory limit, or else all of its memory.
  std::size_t capacity() const { return memory_->capacity(); }

  /// Whether an op with these uses fits when nothing else is on the device.
  bool could_fit(std::span<const Use> uses) const { return could_fit(uses, capacity()); }
  /// The same, if the allocator rounds their block up as the pool does.
  bool fits_when_rounded(std::span<const Use> uses) const;
  /// Throws unless `could_fit`.
  void check_fit(std::span<const Use> uses) const;

  /// Tells eviction of an op that is being built, if the runtime's buffers may not all fit.
  void expect(Op& op) {
    if (buffers_.total_bytes() > capacity() / 4 * 3) add_to_lookahead(op);
  }

  /// Gives `op` its instances and starts the transfers of its data, now or once there is room. The
  /// op is then committed again, or kept as in `Op::commit_or_keep`. Needs a `Trampoline`.
  [[nodiscard]] bool provide(Op& op);

  /// As `provide`, for an op that has each use in the space at the same index of `spaces`. The op
  /// gets its memory in all spaces at once. If one has no room, the op gets none: it waits until
  /// that space has made room, and then asks for admission again.
  static void provide_jointly(Op& op, std::span<MemorySpace* const> spaces);

  /// `op` is to bring the pin's bytes, and must `settle` the pin as it ends.
  void pin(const PinRef& pin, const Op& op);
  void settle(const PinRef& pin, bool has_arrived);

  /// Keeps the instance that holds all of a buffer at its address until the buffer is freed, so
  /// that another library can use the memory. Returns that address, or null if there is none.
  std::byte* fix_address(CoherenceDirectory& directory);

  // Estimates, for the choice of where and how to run something.
  bool has_pins() const { return pins_.bytes() != 0; }
  bool fits_beside_pins(std::span<const Use> uses);
  std::size_t pinned_bytes_of(std::span<const Use> uses);

  Reclaimer& reclaimer() { return reclaimer_; }

  Device& device() const override { return device_; }
  InstanceRef adopt(CoherenceDirectory& directory, const Region& region,
                    std::shared_ptr<std::byte> memory) override;
  std::vector<Use> unpin(const CoherenceDirectory& directory, const Region& region) override;
  void abandon(Instance& instance) override;
  void discard(Instance& instance) override;
  void offer(const Instance& instance, std::vector<OpRef> users) override;
  void on_freed(const Instance& instance) override { evictor_.on_freed(instance, *memory_); }
  bool make_room(std::size_t bytes, const Shortage& shortage) override {
    return reclaimer_.make_room(bytes, shortage);
  }

 private:
  friend class Reclaimer;  // It works under `mutex_`, and makes instances with the members below.
  class Lease;

  bool could_fit(std::span<const Use> uses, std::size_t room) const;
  void add_to_lookahead(Op& op);
  std::size_t bytes_needed(std::span<const Use> uses) const;
  std::size_t most_bytes_with_pins(std::span<const Use> uses) const;
  bool is_blocked_by_pins(std::span<const Use> uses) const;
  bool find_or_make(const Op& op, const Footprint& footprint, Instances& instances,
                    bool may_allocate);
  void merge_with_neighbours(InstanceRef& instance, const Footprint::Part& part);
  bool make_afresh(std::span<const Use> uses, const std::vector<Use>& displaced,
                   bool as_one_block = false);
  std::vector<Use> displaced_pins() const;
  void restore(const std::vector<Use>& pins) const;
  /// The region of a new instance, and how many ever larger instances have come before it.
  struct Extent {
    Region region;
    std::uint32_t growths = 0;
  };
  Extent widen(const Footprint::Part& part);
  std::shared_ptr<std::byte> try_allocate(std::size_t bytes, std::size_t alignment);
  InstanceRef add_instance(CoherenceDirectory& directory, const Region& region, MemoryBlock block);
  void bring_data(Op& op, std::span<const Use> uses, const Footprint& footprint,
                  Instances instances);
  static void take_data_steps(Op& op, std::span<const Use> uses,
                              std::span<Instance* const> instances);
  void await_room(Op& op, std::span<Use> uses);
  void coalesce_into(Instance& merge_target);

  Device& device_;
  const BufferContext& buffers_;  // Valid while the runtime lives.
  const std::shared_ptr<DeviceMemory> memory_;

  std::mutex mutex_;
  Pins pins_;
  Lookahead lookahead_;
  Evictor evictor_;
  ReuseCache reuse_cache_;
  std::list<Op*> lease_holders_;
  std::exception_ptr last_refusal_;  // From the allocator.
  Reclaimer reclaimer_{*this};
};

}  // namespace tideline::scheduler
