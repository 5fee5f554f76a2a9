#include "devices/core/device_memory.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "allocators/request.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/logging.h"
#include "base/registry.h"
#include "base/threading/job.h"
#include "devices/core/driver_allocator.h"

namespace tideline {
namespace {

std::shared_ptr<Allocator> make_allocator(const DeviceSpec& spec, const AllocatorFactory& factory,
                                          std::shared_ptr<Allocator> driver) {
  if (!factory) return make_pool_allocator(std::move(driver));
  std::shared_ptr<Allocator> allocator = factory(spec, std::move(driver));
  if (!allocator) throw_invalid("the allocator factory returned null for {}", spec.name());
  return allocator;
}

}  // namespace

void MemoryUser::start_tracking() { Registry<MemoryUser>::add(*this); }

void MemoryUser::stop_tracking() { Registry<MemoryUser>::remove(*this); }

/// A free that waits for queues or for a time point. Each of them holds a reference, and dropping
/// the last reference moves the free to its next stage.
struct DeviceMemory::PendingFree {
  PendingFree(std::shared_ptr<DeviceMemory> owner, void* address, bool waits_for_a_time_point)
      : memory(std::move(owner)),
        info(memory->tracker_.find(address).value_or(BlockInfo{address})),
        is_promised(waits_for_a_time_point) {
    pending() += info.size;
  }
  ~PendingFree() {
    if (is_reused) return;
    is_promised ? memory->free_after_queues(info.base) : memory->free_now(info.base);
    settle();
  }

  std::atomic<std::size_t>& pending() const {
    KindState& state = memory->kind_state(info.kind);
    return is_promised ? state.promised : state.queued;
  }
  void settle() const {
    memory->settle(pending(), info.size);
    memory->count(memory->user_frees_);
  }

  const std::shared_ptr<DeviceMemory> memory;
  const BlockInfo info;
  const bool is_promised;
  bool is_reused = false;  // Set under the memory's lock.
  std::vector<MemoryUser::Point> points;
};

void* DeviceMemory::PublicAllocator::allocate(std::size_t bytes, std::size_t alignment,
                                              MemoryKind kind) {
  return memory_.allocate_with_retries(bytes, alignment, kind, /*waits_for_frees=*/false);
}

void DeviceMemory::PublicAllocator::deallocate(void* block) {
  memory_.release(block);
  memory_.count(memory_.user_frees_);
}

template <class Trim>
void DeviceMemory::while_trimming(Trim trim) {
  ++trims_;
  try {
    trim();
  } catch (...) {
    settle(trims_, 1);
    throw;
  }
  settle(trims_, 1);
}

void DeviceMemory::PublicAllocator::trim() {
  memory_.while_trimming([&] { memory_.tracker_.trim(); });
}

std::size_t DeviceMemory::PublicAllocator::largest_free_block(MemoryKind kind) const {
  return memory_.tracker_.largest_free_block(kind);
}

DeviceMemory::DeviceMemory(const DeviceSpec& spec, const std::shared_ptr<backend::Device>& device,
                           const AllocatorFactory& factory, std::size_t limit)
    : spec_(spec),
      capacity_(limit != 0 ? limit : device->properties().global_memory),
      driver_(std::make_shared<DriverAllocator>(device)),
      driver_tracker_(std::make_shared<TrackingAllocator>(
          driver_, TrackingAllocator::Options{spec.name(), limit, /*is_timed=*/true})),
      // The limit applies here too, for a user's allocator that gets its memory elsewhere.
      tracker_(make_allocator(spec, factory, driver_tracker_), {spec.name(), factory ? limit : 0}) {
  Registry<DeviceMemory>::add(*this);
}

DeviceMemory::~DeviceMemory() { Registry<DeviceMemory>::remove(*this); }

void DeviceMemory::share_host_memory_with(std::shared_ptr<backend::Device> device) {
  driver_->share_host_memory_with(std::move(device));
  trim(MemoryKind::kHost);  // The cached blocks are not mapped.
}

std::optional<PointerInfo> DeviceMemory::find(const void* pointer) const {
  const std::optional<BlockInfo> block = tracker_.find(pointer);
  return block ? std::optional(PointerInfo{*block, spec_}) : std::nullopt;
}

detail::OwnedBlock DeviceMemory::allocate(std::size_t count, std::size_t element_size,
                                          std::size_t alignment, MemoryKind kind,
                                          const Follows& follows) {
  const std::optional<std::size_t> bytes = checked_multiply_add(count, element_size);
  if (!bytes) throw_invalid("the size of {} elements of {} bytes overflows", count, element_size);
  check_request(*bytes, alignment);
  void* block = follows ? reuse_pending_free(*bytes, alignment, kind, follows) : nullptr;
  if (block == nullptr)
    block = allocate_with_retries(*bytes, alignment, kind, /*waits_for_frees=*/true);
  return {shared_from_this(), block, *bytes};
}

void* DeviceMemory::allocate_with_retries(std::size_t bytes, std::size_t alignment, MemoryKind kind,
                                          bool waits_for_frees) {
  // Bounds the retries, or other threads' frees could keep an impossible request trying for ever.
  constexpr int kMostRetries = 100;
  for (int retries = 0;;) {
    const std::uint64_t seen = changes();
    try {
      return tracker_.allocate(bytes, alignment, kind);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory || retries == kMostRetries) throw;
      if (kind == MemoryKind::kDevice && bytes > capacity_) throw;
      const Shortage current = shortage(bytes, kind);
      if (current.wants_trim || (retries == 0 && current.shortfall == 0)) {
        trim(kind);
      } else if (current.is_trimming ||
                 (waits_for_frees && has_room_coming(bytes, kind, current))) {
        wait_for_change(seen);
        continue;
      } else if (changes() == seen) {
        throw;
      }
      ++retries;
    }
  }
}

bool DeviceMemory::has_room_coming(std::size_t bytes, MemoryKind kind, const Shortage& shortage) {
  if (shortage.may_end_with(shortage.queued)) return true;
  // Within a callback, waiting could deadlock: the eviction may need this thread to go on.
  if (kind == MemoryKind::kDevice && !Trampoline::active()) {
    const std::shared_ptr<MemoryPressureHandler> handler = pressure_handler_.lock();
    if (handler && handler->make_room(bytes, shortage)) return true;
  }
  return shortage.may_end_with(shortage.queued + shortage.promised);
}

std::shared_ptr<std::byte> DeviceMemory::take(std::size_t bytes, std::size_t alignment,
                                              MemoryKind kind) {
  return {static_cast<std::byte*>(tracker_.allocate(bytes, alignment, kind)),
          [self = shared_from_this()](std::byte* block) { self->release(block); }};
}

Shortage DeviceMemory::shortage(std::size_t bytes, MemoryKind kind) const {
  const auto index = static_cast<std::size_t>(kind);
  Shortage result;
  if (kind == MemoryKind::kDevice)
    result.shortfall = std::max(tracker_.totals().live[index] + bytes, capacity_) - capacity_;
  // Read in the order of a free's stages, so that a free which moves on meanwhile is not missed.
  result.promised = kind_states_[index].promised.load();
  result.queued = kind_states_[index].queued.load();
  result.wants_trim = result.shortfall == 0 && !is_trimmed(kind);
  result.is_trimming = trims_.load() != 0;
  return result;
}

void DeviceMemory::trim(MemoryKind kind) {
  while_trimming([&] {
    kind_state(kind).is_trimmed.store(true);
    tracker_.trim_kind(kind);
  });
}

bool DeviceMemory::wait_for_change(std::uint64_t seen, Deadline deadline) {
  return changed_.wait([&] { return changes() != seen; }, deadline);
}

void DeviceMemory::count(std::atomic<std::uint64_t>& changes) {
  ++changes;
  changed_.notify();
}

void DeviceMemory::settle(std::atomic<std::size_t>& pending, std::size_t amount) {
  ++announcements_;
  pending -= amount;
  announce();
}

void* DeviceMemory::reuse_pending_free(std::size_t bytes, std::size_t alignment, MemoryKind kind,
                                       const Follows& follows) {
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<PendingFree>& entry : recent_) {
    const std::shared_ptr<PendingFree> pending = entry.lock();
    if (!pending || pending->is_reused) continue;
    const BlockInfo& info = pending->info;
    if (info.size == bytes && info.alignment == alignment && info.kind == kind &&
        std::ranges::all_of(pending->points, follows)) {
      pending->is_reused = true;
      pending->settle();
      return info.base;
    }
  }
  return nullptr;
}

void DeviceMemory::free_after(void* block, const TimePoint& point) {
  auto pending = std::make_shared<PendingFree>(shared_from_this(), block, true);
  point.signal->when_reached(
      point.value,
      [pending = std::move(pending)](const std::exception_ptr&) mutable { pending.reset(); });
}

void DeviceMemory::free_after_queues(void* block) noexcept {
  constexpr std::size_t kMostRecent = 32;
  std::shared_ptr<PendingFree> pending;
  Registry<MemoryUser>::for_each([&](MemoryUser& queue) {
    if (!queue.is_busy()) return;
    if (!pending) pending = std::make_shared<PendingFree>(shared_from_this(), block, false);
    pending->points.push_back(queue.keep(pending));
  });
  if (!pending) return free_now(block);
  const std::lock_guard lock(mutex_);
  if (recent_.size() == kMostRecent) recent_.pop_front();
  recent_.emplace_back(pending);
}

void DeviceMemory::release(void* block) {
  std::atomic<bool>& is_trimmed = kind_state(tracker_.release(block).kind).is_trimmed;
  if (is_trimmed.load()) is_trimmed.store(false);
}

void DeviceMemory::free_now(void* block) noexcept {
  try {
    public_allocator_.deallocate(block);
  } catch (...) {
    log(LogLevel::kError, "freeing an Allocation: {}", describe(std::current_exception()));
  }
}

detail::OwnedBlock::~OwnedBlock() {
  if (memory_) memory_->free_after_queues(data_);
}

void detail::OwnedBlock::free_after(const TimePoint& point) {
  if (!point.signal)
    throw_invalid("the time point has no signal: take one from TimelineSignal::at");
  bytes_ = 0;
  if (memory_) std::exchange(memory_, nullptr)->free_after(std::exchange(data_, nullptr), point);
}

std::optional<PointerInfo> query_pointer(const void* pointer) {
  std::optional<PointerInfo> found;
  Registry<DeviceMemory>::for_each([&](const DeviceMemory& memory) {
    if (!found) found = memory.find(pointer);
  });
  return found;
}

}  // namespace tideline
