#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <tideline/buffer.h>
#include <tideline/device_context.h>
#include <tideline/export.h>
#include <tideline/graph.h>
#include <tideline/image.h>
#include <tideline/program.h>
#include <tideline/task_builder.h>
#include <tideline/trace.h>

namespace tideline {

namespace scheduler {
class Scheduler;
}

struct RuntimeOptions {
  /// A list such as "cpu,cuda:0-3,ze:0/2,sim". If empty: every real device that is found.
  std::string devices = {};
  /// How many tasks may run on `cpu` at once. 0 is as many as the process has CPUs for.
  std::size_t threads = 0;
  /// The most bytes to take on each device that has its own memory. 0 is no limit.
  std::size_t memory_limit = 0;
  /// Makes each device's allocator. If empty, each has a pool.
  AllocatorFactory allocator = nullptr;
  SimOptions sim = {};
  /// For `ze`: the application's own context, from `level_zero::adopt_context`.
  std::shared_ptr<level_zero::Context> level_zero_context = nullptr;
  /// Outside of a task, submission pauses while pending work holds much memory and some of it can
  /// go on. If this is not 0, it pauses at this many pending tasks instead, and still for their
  /// data. A run of a plan counts as one.
  std::size_t max_pending = 0;
  /// When tasks are pending and none starts or ends for this long, `explain` is logged once, as a
  /// warning. 0 is never.
  std::chrono::milliseconds stall_warning = std::chrono::seconds(30);
  /// For debugging: devices get one task at a time, and each is waited for, so that a fault is
  /// reported by the task that caused it.
  bool synchronous = false;
};

/// Asks `Runtime::buffer` to skip the zero fill.
struct Uninitialized {};
inline constexpr Uninitialized
    uninitialized;  // NOLINT(readability-identifier-naming): as std::nullopt.

/// The caller's promise to leave wrapped memory alone, from when a task is submitted that uses it
/// until `write_back` or `wait_all`. The data can then stay on a device across other waits.
struct Exclusive {};
inline constexpr Exclusive exclusive;  // NOLINT(readability-identifier-naming): as std::nullopt.

/// A contiguous range of `T`, such as a vector, an array or a span.
template <class Range, class T>
concept RangeOf = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                  std::is_same_v<std::ranges::range_value_t<Range>, T>;

/// Runs tasks across devices. Tasks are written in plain sequential order and say what they read
/// and write; the results are those of running them one by one. Every member is safe from any
/// thread, and from inside a task.
class TIDELINE_API Runtime {
 public:
  Runtime() : Runtime(RuntimeOptions{}) {}
  explicit Runtime(const RuntimeOptions& options);
  /// Runs all that can run, then cancels what is left behind signals that were not reached.
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// The devices, in the order of `RuntimeOptions::devices`.
  const std::vector<DeviceContext*>& devices() const;
  DeviceContext& device(std::string_view name) const;

  /// A buffer of `count` zeros. It takes memory on a device when a task first uses it there.
  template <class T>
  Buffer<T> buffer(std::size_t count) {
    return detail::Internals::make<Buffer<T>>(
        create_buffer(count, sizeof(T), alignof(T), /*is_zeroed=*/true));
  }

  /// A buffer whose elements are undefined until they are written.
  template <class T>
  Buffer<T> buffer(std::size_t count, Uninitialized) {
    return detail::Internals::make<Buffer<T>>(
        create_buffer(count, sizeof(T), alignof(T), /*is_zeroed=*/false));
  }

  /// A buffer with a copy of `values`.
  template <class T, RangeOf<T> Range>
  Buffer<T> buffer(const Range& values) {
    Buffer<T> result = buffer<T>(std::ranges::size(values), uninitialized);
    upload(result, values);
    return result;
  }
  template <std::ranges::contiguous_range Range>
  Buffer<std::ranges::range_value_t<Range>> buffer(const Range& values) {
    return buffer<std::ranges::range_value_t<Range>, Range>(values);
  }

  /// A buffer whose home is the caller's host memory, which is never zeroed, evicted or freed. Once
  /// the caller has seen a task end, the memory has what that task and its predecessors wrote. Once
  /// it has seen all users of some bytes end, it may change or free them. With `exclusive` as the
  /// last argument, that holds only after `write_back(buffer).wait()`, `wait_all()` or the
  /// runtime's end.
  template <std::ranges::contiguous_range Range, std::same_as<Exclusive>... Promise>
    requires std::ranges::borrowed_range<Range>
  auto wrap(Range&& memory, Promise...) {
    using T = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
    return detail::Internals::make<Buffer<T>>(wrap_bytes(nullptr, std::ranges::data(memory),
                                                         std::ranges::size(memory), sizeof(T),
                                                         alignof(T), sizeof...(Promise) != 0));
  }

  /// The same for memory of `device`.
  template <class T, std::same_as<Exclusive>... Promise>
  Buffer<T> wrap(DeviceContext& device, T* pointer, std::size_t count, Promise...) {
    return detail::Internals::make<Buffer<T>>(
        wrap_bytes(&device, pointer, count, sizeof(T), alignof(T), sizeof...(Promise) != 0));
  }

  /// Makes `view` current in the memory that it wraps, which the caller may then read and change;
  /// or on the host, if it wraps none.
  template <BufferView V>
  Task write_back(const V& view, std::source_location location = std::source_location::current()) {
    return bring(detail::Internals::view(view), nullptr, location);
  }

  /// Makes `view` current on `device`, in order with the tasks. If it is wrapped, the caller leaves
  /// it unchanged until a task has used that copy.
  template <BufferView V>
  Task prefetch(const V& view, DeviceContext& device,
                std::source_location location = std::source_location::current()) {
    return bring(detail::Internals::view(view), &device, location);
  }

  /// Prefetches `view`, and keeps it from being evicted there until `unpin` or its buffer's end.
  /// If the task fails, nothing is pinned. Wrapped memory is `exclusive` while it is pinned, up to
  /// the next `write_back` or `wait_all`.
  template <BufferView V>
  Task pin(const V& view, DeviceContext& device,
           std::source_location location = std::source_location::current()) {
    return pin_bytes(detail::Internals::view(view), device, location);
  }

  /// Ends every pin on `device` that overlaps `view`.
  template <BufferView V>
  void unpin(const V& view, DeviceContext& device) {
    unpin_bytes(detail::Internals::view(view), device);
  }

  /// Overwrites `view`, in order with the tasks. The caller may reuse `values` at once.
  template <BufferView V, RangeOf<typename V::value_type> Range>
  void upload(const V& view, const Range& values,
              std::source_location location = std::source_location::current()) {
    upload_bytes(detail::Internals::view(view), std::as_bytes(std::span(values)), location);
  }

  /// Waits for the writers of `view` only, and throws if one of them failed.
  template <BufferView V>
  std::vector<typename V::value_type> download(
      const V& view, std::source_location location = std::source_location::current()) {
    std::vector<typename V::value_type> values(view.size());
    download(view, values, location);
    return values;
  }
  template <BufferView V>
  void download(const V& view, std::span<typename V::value_type> values,
                std::source_location location = std::source_location::current()) {
    download_bytes(detail::Internals::view(view), std::as_writable_bytes(values), location);
  }

  /// Builds portable source for every device.
  Program compile(std::string source, CompileOptions options = {}) const;
  /// Loads images on every device that can use them.
  Program load(const std::vector<Image>& images) const;
  Program load(const Image& image) const { return load(std::vector{image}); }

  /// Starts a task. Messages call it by `name` and by the caller's line.
  [[nodiscard]] TaskBuilder task(std::string name = {},
                                 std::source_location location = std::source_location::current()) {
    return {*scheduler_, std::move(name), location};
  }

  /// An empty graph, for this runtime's buffers and devices.
  Graph graph();

  /// Waits until no task is pending. Then throws the first failure that no wait has thrown yet, if
  /// there is one; a cancellation is none. A task cannot call this, as it would wait for itself.
  void wait_all();

  /// Says what each pending task waits for.
  std::string explain() const;

  /// Records the work that is submitted from now on. Throws if a trace was started already.
  void start_trace(const TraceOptions& options = {});
  /// Ends the trace, and returns the work in it that has ended. It waits for none.
  Trace stop_trace();

 private:
  friend class EventInterop;

  detail::View create_buffer(std::size_t count, std::size_t element_size, std::size_t alignment,
                             bool is_zeroed);
  detail::View wrap_bytes(DeviceContext* device, void* data, std::size_t count,
                          std::size_t element_size, std::size_t alignment, bool is_exclusive);
  Task bring(const detail::View& view, DeviceContext* device, std::source_location location);
  Task pin_bytes(const detail::View& view, DeviceContext& device, std::source_location location);
  void unpin_bytes(const detail::View& view, DeviceContext& device);
  void upload_bytes(const detail::View& view, std::span<const std::byte> bytes,
                    std::source_location location);
  void download_bytes(const detail::View& view, std::span<std::byte> bytes,
                      std::source_location location);

  std::vector<DeviceContext*> devices_;
  std::shared_ptr<scheduler::Scheduler> scheduler_;
};

}  // namespace tideline
