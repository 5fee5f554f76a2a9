#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include <tideline/allocation.h>
#include <tideline/export.h>
#include <tideline/grid.h>
#include <tideline/half.h>
#include <tideline/program.h>

namespace tideline {

class QueueState;

enum class QueueKind {
  kCompute,  ///< Launches, copies and fills.
  kCopy,     ///< Copies and fills only, on a copy engine if the device has one.
};

/// A hint about which queue's work a busy device starts first. It guarantees no order.
enum class QueuePriority { kLow = -1, kNormal = 0, kHigh = 1 };

struct QueueOptions {
  QueueKind kind = QueueKind::kCompute;
  /// If false, operations that no `barrier` separates may overlap and run in any order.
  bool in_order = true;
  QueuePriority priority = QueuePriority::kNormal;
  /// Times each operation on the device, for `take_timings`. The operations then run in order.
  bool profiling = false;
  /// Collects operations, and hands them to the driver together: on Level Zero, as a regular
  /// command list with a fence. A batch is submitted at `flush` or `synchronize`, or else
  /// automatically after a short delay.
  bool batched = false;
};

/// When an operation ran, by the device's clock, counted from the start of the queue's first
/// operation.
struct Timing {
  std::uint64_t value = 0;  ///< The operation's timeline value.
  std::chrono::nanoseconds start = {};
  std::chrono::nanoseconds end = {};
};

/// The bytes of one kernel argument. It points at its value, and owns nothing.
struct KernelArgument {
  enum class Kind : std::uint8_t {
    kValue,
    kPointer,
    kStride,  ///< A `std::size_t` that an integer parameter of 4 or 8 bytes can take.
    kLocal,   ///< Local memory of `size`. It has no bytes.
  };
  /// What a value's bytes mean, as far as that is known.
  enum class Number : std::uint8_t { kUnknown, kInteger, kFloat };

  template <class T>
  static constexpr Number kNumberOf =
      std::is_integral_v<T> || std::is_enum_v<T> || std::is_same_v<T, bfloat16> ? Number::kInteger
      : std::is_floating_point_v<T> || std::is_same_v<T, half>                  ? Number::kFloat
                                                                                : Number::kUnknown;

  Kind kind = Kind::kValue;
  const void* bytes = nullptr;
  std::size_t size = 0;
  Number number = Number::kUnknown;

  template <class T>
  static KernelArgument of(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>, "a kernel's arguments are copied as bytes");
    const auto* bytes = static_cast<const void*>(&value);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer is a value like any other here.
    return {std::is_pointer_v<T> ? Kind::kPointer : Kind::kValue, bytes, sizeof(T), kNumberOf<T>};
  }
  static KernelArgument of(const LocalMemory& memory) {
    return {Kind::kLocal, nullptr, memory.bytes};
  }
};

/// Copies `rows` rows of `width` bytes. A pitch is the distance in bytes between the starts of two
/// rows.
struct StridedCopy {
  const void* from = nullptr;
  std::size_t from_pitch = 0;
  void* to = nullptr;
  std::size_t to_pitch = 0;
  std::size_t width = 0;
  std::size_t rows = 1;
};

/// A queue of one device, for work with no scheduler. The caller orders the work, and keeps any
/// memory that is not an `Allocation` alive until the work has ended. Each operation returns at
/// once with its value on the device's timeline, and operations end in the order of those values.
/// Thread-safe.
class TIDELINE_API Queue {
 public:
  Queue(Queue&&) noexcept;
  Queue& operator=(Queue&&) noexcept;
  /// Waits for the queue's work. A queue may outlive its context.
  ~Queue();

  /// Arguments are values and pointers to the device's memory, and are copied at the call.
  template <class... Arguments>
  std::uint64_t launch(const Kernel& kernel, const Grid& grid, const Arguments&... arguments) {
    const KernelArgument list[] = {KernelArgument::of(arguments)..., {}};
    return launch_with(kernel, grid, {list, sizeof...(Arguments)});
  }
  std::uint64_t launch_with(const Kernel& kernel, const Grid& grid,
                            std::span<const KernelArgument> arguments);

  /// Copies between any two places that the device can reach, and throws if they overlap. With host
  /// memory that is not `MemoryKind::kHost`, the driver may block.
  std::uint64_t copy(const void* from, void* to, std::size_t bytes) {
    return copy({from, bytes, to, bytes, bytes, 1});
  }
  std::uint64_t copy(const StridedCopy& copy);

  template <class T>
  std::uint64_t fill(T* to, std::size_t count, const std::type_identity_t<T>& value) {
    static_assert(std::is_trivially_copyable_v<T>, "a fill copies its value as bytes");
    return fill_bytes(to, count, std::as_bytes(std::span(&value, 1)));
  }
  /// Writes `pattern`, of any size, `count` times.
  std::uint64_t fill_bytes(void* to, std::size_t count, std::span<const std::byte> pattern);

  /// Allocates device memory in stream order: for later work of this queue, and for work that is
  /// ordered after that work. The block may be a dropped one that earlier work still uses.
  template <class T = std::byte>
  Allocation<T> alloc_device(std::size_t count, std::size_t alignment = alignof(T)) {
    return detail::Internals::make<Allocation<T>>(allocate(count, sizeof(T), alignment));
  }

  /// Makes later work of this queue wait, on the device, for all work that is in `other` so far.
  /// Both queues must be under one driver.
  std::uint64_t wait_for(const Queue& other);

  /// Makes later operations follow the earlier ones, on a queue that is not in order.
  std::uint64_t barrier() { return wait_for(*this); }

  /// Submits the operations of the present batch, and does not wait for them.
  void flush();

  /// Waits for the work that was given so far, and throws if any of it failed.
  void synchronize();

  /// The timings of the launches, copies and fills that have ended since the last call, in order.
  /// The queue must be a profiling one.
  std::vector<Timing> take_timings();

 private:
  friend detail::Internals;

  explicit Queue(std::shared_ptr<QueueState> state);

  /// Throws if the queue was moved from.
  QueueState& state() const;
  detail::OwnedBlock allocate(std::size_t count, std::size_t element_size, std::size_t alignment);

  std::shared_ptr<QueueState> state_;
};

}  // namespace tideline
