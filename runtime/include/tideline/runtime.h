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
  /// When too much work is pending, a submission from outside a task pauses, provided that some of
  /// that work can make progress. By default, the limit is on the memory that pending work holds.
  /// If this is not 0, it limits the number of pending tasks instead, and their data stays limited.
  /// A run of a plan counts as one task.
  std::size_t max_pending = 0;
  /// If tasks are pending and none starts or ends for this long, the text of `Runtime::explain` is
  /// logged once, as a warning. 0 turns that off.
  std::chrono::milliseconds stall_warning = std::chrono::seconds(30);
  /// For debugging: devices get one task at a time, and each is waited for, so that a fault is
  /// reported by the task that caused it.
  bool synchronous = false;
  /// For debugging: on every device, as always on `sim`, a portable kernel that leaves a view or an
  /// array fails its task, which names the line, the parameter and the index.
  bool check_bounds = false;
  /// Keeps the measured times of kernels and transfers in the cache directory, and starts from
  /// those of earlier processes. They change only where tasks with no `.on()` run.
  bool learn = true;
};

/// Asks `Runtime::buffer` to skip the zero fill.
struct Uninitialized {};
// NOLINTNEXTLINE(readability-identifier-naming): as std::nullopt.
inline constexpr Uninitialized uninitialized;

/// The caller's promise to `Runtime::wrap` not to touch the memory between submitting a task that
/// uses it and `write_back` or `wait_all`. The data can then stay on a device across other waits.
struct Exclusive {};
inline constexpr Exclusive exclusive;  // NOLINT(readability-identifier-naming): as std::nullopt.

/// A contiguous range of `T`, such as a vector, an array or a span.
template <class Range, class T>
concept RangeOf = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                  std::is_same_v<std::ranges::range_value_t<Range>, T>;

/// Runs tasks across devices. Tasks are submitted in program order and declare what they read and
/// write. The results are those of running them one by one. Every member may be called from any
/// thread, and all but `wait_all` from inside a task.
class TIDELINE_API Runtime {
 public:
  Runtime() : Runtime(RuntimeOptions{}) {}
  explicit Runtime(const RuntimeOptions& options);
  /// Finishes all tasks that can run, and then cancels those that still wait for a time point.
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// The devices, in the order of `RuntimeOptions::devices`.
  const std::vector<DeviceContext*>& devices() const;
  DeviceContext& device(std::string_view name) const;

  /// Creates a buffer of `count` zeros. It takes a device's memory only once it is used there.
  template <class T>
  Buffer<T> buffer(std::size_t count) {
    return detail::Internals::make<Buffer<T>>(
        create_buffer(count, sizeof(T), alignof(T), /*is_zeroed=*/true));
  }

  /// Creates a buffer whose elements are undefined until they are written.
  template <class T>
  Buffer<T> buffer(std::size_t count, Uninitialized) {
    return detail::Internals::make<Buffer<T>>(
        create_buffer(count, sizeof(T), alignof(T), /*is_zeroed=*/false));
  }

  /// Creates a buffer with a copy of `values`.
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

  /// Creates a buffer over the caller's host memory, which Tideline never zeroes, evicts or frees.
  /// Once the caller has seen a task end, the memory holds what that task and its predecessors
  /// wrote. Once the caller has seen all users of some bytes end, it may change or free those
  /// bytes. With `exclusive` as the last argument, both hold only after
  /// `write_back(buffer).wait()`, `wait_all()` or the runtime's destruction.
  template <std::ranges::contiguous_range Range, std::same_as<Exclusive>... Promise>
    requires std::ranges::borrowed_range<Range>
  auto wrap(Range&& memory, Promise...) {
    using T = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
    return detail::Internals::make<Buffer<T>>(wrap_bytes(nullptr, std::ranges::data(memory),
                                                         std::ranges::size(memory), sizeof(T),
                                                         alignof(T), sizeof...(Promise) != 0));
  }

  /// Creates a buffer over the caller's memory on `device`, under the same rules.
  template <class T, std::same_as<Exclusive>... Promise>
  Buffer<T> wrap(DeviceContext& device, T* pointer, std::size_t count, Promise...) {
    return detail::Internals::make<Buffer<T>>(
        wrap_bytes(&device, pointer, count, sizeof(T), alignof(T), sizeof...(Promise) != 0));
  }

  /// Copies the current contents of `view` to the memory that it wraps, which the caller may then
  /// read and change. If the buffer wraps no memory, this brings the contents to the host.
  template <BufferView V>
  Task write_back(const V& view, std::source_location location = std::source_location::current()) {
    return bring(detail::Internals::view(view), nullptr, location);
  }

  /// Copies `view` to `device` ahead of its use, in order with the tasks. If the buffer wraps
  /// memory, the caller must not change that memory until a task has used the copy.
  template <BufferView V>
  Task prefetch(const V& view, DeviceContext& device,
                std::source_location location = std::source_location::current()) {
    return bring(detail::Internals::view(view), &device, location);
  }

  /// Prefetches `view`, and protects it from eviction on `device` until `unpin` or until the buffer
  /// is freed. If the returned task fails, nothing is pinned. Wrapped memory counts as `exclusive`
  /// while it is pinned, up to the next `write_back` or `wait_all`.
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

  /// Overwrites `view` with `values`, in order with the tasks. The caller may reuse them at once.
  template <BufferView V, RangeOf<typename V::value_type> Range>
  void upload(const V& view, const Range& values,
              std::source_location location = std::source_location::current()) {
    upload_bytes(detail::Internals::view(view), std::as_bytes(std::span(values)), location);
  }

  /// Returns the contents of `view`. Waits only for its writers, and throws if one of them failed.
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

  /// Returns a builder for a new task. Messages identify the task by `name` and the caller's line.
  [[nodiscard]] TaskBuilder task(std::string name = {},
                                 std::source_location location = std::source_location::current()) {
    return {*scheduler_, std::move(name), location};
  }

  /// Creates an empty graph, for this runtime's buffers and devices.
  Graph graph();

  /// Waits until no task is pending. Then throws the first failure that no wait has thrown yet, if
  /// any. Cancellations are not thrown. A task cannot call this, because it would wait for itself.
  void wait_all();

  /// Describes what each pending task waits for.
  std::string explain() const;

  /// Records the work that is submitted from now on. Throws if a trace was started already.
  void start_trace(const TraceOptions& options = {});
  /// Ends the trace, and returns the recorded work that has ended. It does not wait for the rest.
  Trace stop_trace();

 private:
  friend detail::Internals;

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
