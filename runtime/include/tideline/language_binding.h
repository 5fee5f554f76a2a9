#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <source_location>
#include <string_view>
#include <vector>

#include <tideline/export.h>
#include <tideline/interruption.h>
#include <tideline/runtime.h>

/// What the binding of another language needs beyond the API. It is not part of the API.
namespace tideline::detail {

/// A kernel's parameter, so that a number with no type can take the parameter's.
struct ParameterType {
  bool is_local = false;
  bool is_pointer = false;
  std::size_t size = 0;
  /// `kUnknown` for anything but one number, and if the kernel's format does not tell.
  KernelArgument::Number number = KernelArgument::Number::kUnknown;
  bool is_unsigned = false;  ///< False if the kernel's format does not tell.
  /// Both are empty for a native kernel. They live as long as the kernel.
  std::string_view name = {};
  std::string_view type_name = {};
};

TIDELINE_API std::vector<ParameterType> parameter_types(const Runtime& runtime,
                                                        const Kernel& kernel);

/// Keeps `owner` until nothing can touch the memory that `view`, a new buffer, wraps. Any thread
/// may then destroy `owner`, with locks held.
TIDELINE_API void keep_alive(const View& view, std::shared_ptr<void> owner);

/// A way to keep the buffer's memory on the host that, unlike a handle, does not keep the buffer
/// from being written back, or from counting as pending work.
TIDELINE_API std::weak_ptr<void> storage_of(const View& view);

/// The same for the calling task's view that starts at `address` on the host, such as a
/// snapshot or a partial result. Null if there is none.
TIDELINE_API std::shared_ptr<void> storage_in_task(const std::byte* address);

/// The CUDA device that holds the start of `view` once the tasks submitted so far have run, or else
/// null. For a wrapped buffer, this is the device of the wrapped memory.
TIDELINE_API DeviceContext* cuda_device_of(Runtime& runtime, const View& view);

/// Like `Runtime::write_back` for any buffer: makes the copy of `view` on the CUDA device `gpu`, or
/// on the host if that is null, its only copy.
TIDELINE_API Task hand_over(Runtime& runtime, const View& view, DeviceContext* gpu,
                            std::source_location location);

/// Where the buffer of `view` starts, once its `hand_over` has ended or is in the GPU's queue. The
/// buffer keeps that memory until it is freed.
TIDELINE_API std::byte* fixed_address(Runtime& runtime, const View& view, DeviceContext* gpu);

/// Calls `enqueue` with a new stream of `gpu`, and returns `cuda::time_point` of the stream's work.
TIDELINE_API TimePoint time_point_of_work(Runtime& runtime, DeviceContext& gpu,
                                          const std::function<void(CUstream_st*)>& enqueue,
                                          std::source_location location);

/// As `cuda::stream_wait`, with the GPU's primary context current, which defines the default
/// stream.
TIDELINE_API void stream_wait_in_context(Runtime& runtime, DeviceContext& gpu, CUstream_st* stream,
                                         const Task& task, std::source_location location);

/// A time point that is reached once `task` has ended in any way, and a wait for it need not block.
TIDELINE_API TimePoint end_of(Runtime& runtime, const Task& task);

/// Waits until the runtime's destructor has nothing left to wait for, but for clean-ups of the
/// tasks that it cancels. Returns false at the deadline, and at once in one of the runtime's own
/// tasks.
TIDELINE_API bool wait_until_at_rest(Runtime& runtime, Deadline deadline);

}  // namespace tideline::detail
