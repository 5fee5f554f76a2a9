#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>

#include "base/threading/thread.h"
#include "base/threading/waiting.h"
#include "devices/backends/cuda/kernels/functions.h"

namespace tideline::cuda {

/// Launches kernels into one stream, in order. One thread calls it at a time.
///
/// A launch is made on the calling thread, as a hand-off would only delay it. But the driver takes
/// longer over a launch than the scheduler does, so in a burst of them a second thread calls the
/// driver while the first prepares the next.
class Launcher {
 public:
  /// Both must outlive it.
  Launcher(CUcontext context, CUstream stream) : context_(context), stream_(stream) {}
  ~Launcher();

  void launch(const Function& function, const Grid& grid, std::span<const std::byte> arguments);

  /// Returns once the stream has every launch so far. Throws if one that was handed off failed.
  void drain();

  /// The same, without the error.
  void await_hand_offs() noexcept;

 private:
  struct alignas(64) Slot {
    std::array<std::byte, 192> arguments;
    const Function* function;
    Grid grid;
  };
  static constexpr std::uint64_t kSlots = 32;

  void call_driver(const Function& function, const Grid& grid, const std::byte* arguments) const;
  bool in_burst();
  bool helper_listens();
  void help();

  CUcontext context_;
  CUstream stream_;
  std::chrono::steady_clock::time_point last_launch_;
  int credit_ = 0;  // It rises with launches in quick succession, and falls with other commands.
  Thread helper_;
  std::array<Slot, kSlots> slots_;

  // Sequentially consistent, as the conditions of the event counts.
  alignas(64) std::atomic<std::uint64_t> handed_{0};
  std::atomic<bool> called_{false};
  std::atomic<bool> closing_{false};
  EventCount wanted_;
  alignas(64) std::atomic<std::uint64_t> launched_{0};
  std::atomic<bool> listening_{false};
  EventCount progressed_;
  std::exception_ptr error_;  // The helper's, published by `launched_`.
};

}  // namespace tideline::cuda
