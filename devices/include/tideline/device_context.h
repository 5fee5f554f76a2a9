#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <tideline/allocation.h>
#include <tideline/allocator.h>
#include <tideline/device_info.h>
#include <tideline/export.h>
#include <tideline/image.h>
#include <tideline/program.h>
#include <tideline/queue.h>
#include <tideline/sim.h>
#include <tideline/timeline_signal.h>

namespace tideline {

class DeviceCore;
class UserQueues;

namespace level_zero {
class Context;
}

/// Makes a device's allocator. `driver` takes each block straight from the device's driver. The
/// factory may return `driver` itself, but a free may then wait for the device.
using AllocatorFactory = std::function<std::shared_ptr<Allocator>(
    const DeviceSpec& device, std::shared_ptr<Allocator> driver)>;

struct DeviceOptions {
  /// If empty, the allocator is a pool.
  AllocatorFactory allocator = nullptr;
  /// The signal that the context raises as work ends. The timeline continues from the signal's
  /// present value. If null, the context makes its own signal.
  std::shared_ptr<TimelineSignal> signal = nullptr;
  /// For `cpu`: how many tasks may run at once. 0 means one for each CPU of the process.
  std::size_t threads = 0;
  /// The most bytes of `MemoryKind::kDevice` to take, if the device has its own memory. 0 is no
  /// limit.
  std::size_t memory_limit = 0;
  SimOptions sim = {};
  /// For `ze`: a context from <tideline/level_zero.h>. If null, the device uses the context that
  /// all devices of its driver share.
  std::shared_ptr<level_zero::Context> level_zero_context = nullptr;
  /// Portable kernels are built with bounds checks, as they always are on `sim`.
  bool check_bounds = false;
};

/// Counts since the context was made.
struct DeviceStatistics {
  MemoryStatistics memory = {};
  std::uint64_t transfers = 0;  ///< Copies that the scheduler made with this device's queues.
  std::uint64_t transfer_bytes = 0;
  std::uint64_t evictions = 0;
  std::uint64_t launches = 0;
  std::uint64_t events = 0;  ///< Events that its queues recorded.
  std::uint64_t waits = 0;   ///< Waits of its queues for another queue's event.
};

/// One device: its timeline, its allocator and its queues. It needs no `Runtime`. Thread-safe.
///
/// Every piece of work takes the next value of the timeline when it is handed to a queue. The
/// signal stands at the highest value up to which all work has ended.
class TIDELINE_API DeviceContext {
 public:
  /// Opens one device, such as "cpu", "ze:1" or "cuda:0".
  explicit DeviceContext(std::string_view name, const DeviceOptions& options = {});
  /// Opens any device, also one part of a split one.
  explicit DeviceContext(const DeviceSpec& spec, const DeviceOptions& options = {});
  ~DeviceContext();
  DeviceContext(const DeviceContext&) = delete;
  DeviceContext& operator=(const DeviceContext&) = delete;

  const DeviceSpec& spec() const;
  const std::string& name() const;
  const DeviceProperties& properties() const;
  DeviceStatistics statistics() const;

  /// Whether this device can copy from and to the memory of `other`. It makes a test copy to find
  /// out.
  bool can_access(const DeviceContext& other) const;

  TimelineSignal& signal() const;
  /// Takes the next timeline value for the caller's own work. The first value is 1.
  std::uint64_t next_timeline();
  /// The last timeline value that was taken, by the caller or by a queue.
  std::uint64_t current_timeline() const;
  /// Ends every value up to `value` that was taken with `next_timeline`.
  void signal_completion(std::uint64_t value);

  /// Returns once `value` has been taken and all work up to it has ended. Throws if the device
  /// faulted before that.
  void wait_for(std::uint64_t value) const { wait_until(value, kNoDeadline); }
  template <class Rep, class Period>
  bool wait_for(std::uint64_t value, std::chrono::duration<Rep, Period> timeout) const {
    return wait_until(value, deadline_after(timeout));
  }

  /// The device's allocator, wrapped in checks and statistics. Its `deallocate` frees at once, and
  /// does not wait for queues.
  Allocator& allocator() const;

  /// These three allocate `count` elements of one `MemoryKind`, at any power-of-two alignment. If
  /// memory is short, they trim the allocator, wait for pending frees, and evict a runtime's
  /// buffers.
  template <class T = std::byte>
  Allocation<T> alloc_device(std::size_t count, std::size_t alignment = alignof(T)) {
    return detail::Internals::make<Allocation<T>>(
        allocate(count, sizeof(T), alignment, MemoryKind::kDevice));
  }
  template <class T = std::byte>
  Allocation<T> alloc_host(std::size_t count, std::size_t alignment = alignof(T)) {
    return detail::Internals::make<Allocation<T>>(
        allocate(count, sizeof(T), alignment, MemoryKind::kHost));
  }
  template <class T = std::byte>
  Allocation<T> alloc_shared(std::size_t count, std::size_t alignment = alignof(T)) {
    return detail::Internals::make<Allocation<T>>(
        allocate(count, sizeof(T), alignment, MemoryKind::kShared));
  }

  /// Returns the allocator's cached memory to the driver. The driver may wait for the device.
  void trim() { allocator().trim(); }

  Queue create_queue(const QueueOptions& options = {});

  /// Waits for the work that all of this context's `Queue`s were given so far. Then throws if any
  /// of it failed.
  void synchronize();

  /// These three are for small programs. Each returns when its work has ended, and is not ordered
  /// after the work of any `Queue`.
  template <std::ranges::contiguous_range Range>
  void upload(std::ranges::range_value_t<Range>* to, const Range& values) {
    copy_and_wait(std::ranges::data(values), to, std::ranges::size(values));
  }
  template <class T>
  std::vector<T> download(const T* from, std::size_t count) {
    std::vector<T> values(count);
    copy_and_wait(from, values.data(), count);
    return values;
  }
  template <class... Arguments>
  void dispatch(const Kernel& kernel, const Grid& grid, const Arguments&... arguments) {
    Queue& queue = blocking_queue();
    queue.launch(kernel, grid, arguments...);
    queue.synchronize();
  }

  /// Builds portable source for this device.
  Program compile(std::string source, CompileOptions options = {}) const;
  /// Loads those of the images that this device can use.
  Program load(const std::vector<Image>& images) const;
  Program load(const Image& image) const { return load(std::vector{image}); }

 protected:
  /// Sets an action that runs at the end of each successful `wait_for`. A runtime uses it to bring
  /// wrapped memory up to date.
  void after_wait(std::function<void()> action) { after_wait_ = std::move(action); }

 private:
  friend detail::Internals;

  detail::OwnedBlock allocate(std::size_t count, std::size_t element_size, std::size_t alignment,
                              MemoryKind kind);
  Queue& blocking_queue();

  template <class T>
  void copy_and_wait(const T* from, T* to, std::size_t count) {
    static_assert(std::is_trivially_copyable_v<T>, "values are copied as bytes");
    Queue& queue = blocking_queue();
    queue.copy(from, to, count * sizeof(T));
    queue.synchronize();
  }

  bool wait_until(std::uint64_t value, Deadline deadline) const;

  std::function<void()> after_wait_;
  std::shared_ptr<DeviceCore> core_;
  std::unique_ptr<UserQueues> queues_;
};

/// As in "cuda:0 (NVIDIA H100 80GB HBM3) at 41 of 44".
TIDELINE_API std::ostream& operator<<(std::ostream& out, const DeviceContext& device);

}  // namespace tideline
