#pragma once

#include <cstdint>

namespace tideline::scheduler {

/// Where an op's body runs.
enum class Route : std::uint8_t {
  kInline,   ///< On whichever thread finds the op ready. Never for user code.
  kWorker,   ///< On a worker thread of the op's device.
  kCompute,  ///< In a compute queue of the op's device.
  kCopyIn,   ///< In a copy queue, towards the op's device.
  kCopyOut,  ///< In a copy queue, from the op's device to the host.
  /// In a compute queue, towards the op's device, right before the task that needs the bytes.
  kCopyBeforeTask,
  /// In a compute queue, to the host, right after the task that has written the bytes.
  kCopyAfterTask,
};

constexpr bool is_queued(Route route) { return route >= Route::kCompute; }
constexpr bool is_transfer(Route route) { return route >= Route::kCopyIn; }
constexpr bool is_beside_task(Route route) { return route >= Route::kCopyBeforeTask; }

}  // namespace tideline::scheduler
