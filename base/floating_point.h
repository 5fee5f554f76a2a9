#pragma once

#include <cstdint>

namespace tideline {

/// A thread's floating-point control state: the rounding direction, flush-to-zero, the x87
/// precision, and which exceptions trap. The flags of raised exceptions are no part of the mode.
class FloatingPointMode {
 public:
  /// The mode in which a process starts: round to nearest, keep denormals, and trap on nothing.
  constexpr FloatingPointMode() = default;

  static FloatingPointMode of_this_thread() noexcept {
    FloatingPointMode mode;
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(mode.sse_), "=m"(mode.x87_) : : "memory");
    mode.sse_ &= ~kSseFlags;
    return mode;
  }

  /// Gives the calling thread this mode. Writing the registers is slow, so they are written only if
  /// the mode differs. A write clears the exception flags, because a raised x87 flag traps once it
  /// is unmasked.
  void apply() const noexcept {
    if (of_this_thread() == *this) [[likely]]
      return;
    asm volatile("ldmxcsr %0; fnclex; fldcw %1" : : "m"(sse_), "m"(x87_) : "memory");
  }

  /// Gives the calling thread the default mode, and leaves the exception flags unspecified. It runs
  /// after every task, so it does not read MXCSR: a read takes some processors 4 ns, while a write
  /// of an unchanged value is almost free. To keep the value unchanged, it sets the flag for
  /// inexact results, which nearly every task raises.
  static void reset() noexcept {
    static constexpr std::uint32_t kInexact = 0x20;
    static constexpr FloatingPointMode kDefault;
    static constexpr std::uint32_t kSse = kDefault.sse_ | kInexact;
    std::uint16_t x87 = 0;
    asm volatile("ldmxcsr %1; fnstcw %0" : "=m"(x87) : "m"(kSse) : "memory");
    if (x87 != kDefault.x87_) [[unlikely]]
      kDefault.apply();
  }

  bool operator==(const FloatingPointMode&) const = default;

 private:
  friend class NestedTaskModeScope;

  static constexpr std::uint32_t kSseFlags = 0x3F;

  std::uint32_t sse_ = 0x1F80;  // MXCSR.
  std::uint16_t x87_ = 0x037F;  // The x87 control word.
};

/// Puts the calling thread in the default mode. At the end of the scope the thread gets back the
/// mode that it had, whatever the code in between has set.
class DefaultFloatingPointScope {
 public:
  DefaultFloatingPointScope() noexcept {
    if (outer_ != FloatingPointMode()) FloatingPointMode().apply();
  }
  ~DefaultFloatingPointScope() { outer_.apply(); }
  DefaultFloatingPointScope(const DefaultFloatingPointScope&) = delete;
  DefaultFloatingPointScope& operator=(const DefaultFloatingPointScope&) = delete;

 private:
  const FloatingPointMode outer_ = FloatingPointMode::of_this_thread();
};

/// The same for a task that runs inside another. It is faster, since no branch waits for the read
/// of MXCSR, and it leaves the exception flags unspecified.
class NestedTaskModeScope {
 public:
  NestedTaskModeScope() noexcept {
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(outer_.sse_), "=m"(outer_.x87_) : : "memory");
    FloatingPointMode::reset();
  }
  ~NestedTaskModeScope() {
    std::uint16_t x87 = 0;
    asm volatile("ldmxcsr %1; fnstcw %0" : "=m"(x87) : "m"(outer_.sse_) : "memory");
    if (x87 != outer_.x87_) [[unlikely]]
      outer_.apply();
  }
  NestedTaskModeScope(const NestedTaskModeScope&) = delete;
  NestedTaskModeScope& operator=(const NestedTaskModeScope&) = delete;

 private:
  FloatingPointMode outer_;
};

}  // namespace tideline
