#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <tideline/device_context.h>
#include <tideline/export.h>
#include <tideline/native_context.h>

// The types behind Level Zero's handles, so that this header needs no vendor header.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct _ze_command_queue_handle_t;
struct _ze_context_handle_t;
struct _ze_device_handle_t;
struct _ze_driver_handle_t;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

/// For programs that also call Level Zero themselves. The handles are the loader's. Tideline
/// destroys them, and each lasts as long as the device or queue that it came from. Every function
/// is thread-safe, and throws for a device or queue of another back end.
namespace tideline::level_zero {

struct DeviceHandles {
  _ze_driver_handle_t* driver = nullptr;
  _ze_device_handle_t* device = nullptr;
  _ze_context_handle_t* context = nullptr;
};

struct QueueHandles {
  std::uint32_t ordinal = 0;  ///< The ordinal of the queue's command queue group.
  /// The queue's immediate list; null if the queue is batched. Tideline's own thread appends to the
  /// list too, so add commands only within `append`.
  _ze_command_list_handle_t* list = nullptr;
  _ze_command_queue_handle_t* queue = nullptr;  ///< Null unless the queue is batched.
};

TIDELINE_API DeviceHandles handles(const DeviceContext& device);
TIDELINE_API QueueHandles handles(const Queue& queue);

/// Calls `function` with the queue's open list. The commands that it appends form one operation of
/// the queue, and `append` returns that operation's value. `function` must not call the queue.
TIDELINE_API std::uint64_t append(
    Queue& queue, const std::function<void(_ze_command_list_handle_t* list)>& function);

/// The device or sub-device that has this handle.
TIDELINE_API DeviceSpec find_device(_ze_device_handle_t* device);

/// A new context under the driver of `device`, for `DeviceOptions::level_zero_context`. Devices
/// share memory and kernels, and wait for each other, only within one context.
TIDELINE_API std::shared_ptr<Context> make_context(const DeviceSpec& device);

/// Wraps the application's own context, for `DeviceOptions::level_zero_context`. Tideline never
/// destroys the context. The application may destroy it once the result, and every device, queue
/// and kernel made with the result, are gone.
TIDELINE_API std::shared_ptr<Context> adopt_context(_ze_driver_handle_t* driver,
                                                    _ze_context_handle_t* context);

}  // namespace tideline::level_zero
