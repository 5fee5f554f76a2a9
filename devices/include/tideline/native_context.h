#pragma once

#include <functional>
#include <memory>
#include <typeindex>
#include <typeinfo>

#include <tideline/device_info.h>
#include <tideline/export.h>
#include <tideline/internals.h>

// The vendors' own names for `CUstream`, which is also `cudaStream_t`, and for
// `ze_command_list_handle_t`.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct CUstream_st;
struct _ze_command_list_handle_t;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace tideline {

class QueueLocals;

/// The queue that a `.native()` function enqueues its work on. It is valid during that call only.
/// On `cpu` and `sim` there is no stream, and the function does the work itself.
class TIDELINE_API NativeContext {
 public:
  const DeviceSpec& device() const { return device_; }

  /// Both throw on a device of another back end. The list is an in-order immediate list.
  CUstream_st* cuda_stream() const;
  _ze_command_list_handle_t* level_zero_list() const;

  /// This queue's one object of type `T`, such as a cuBLAS handle, which `factory()` makes at first
  /// use. No other task uses the object during this call. It is destroyed with the queue, while the
  /// device's context is current.
  template <class T, class Factory>
  T& local(Factory&& factory) {
    return *static_cast<T*>(
        find_local(typeid(T), [&] { return std::shared_ptr<void>(new T(factory())); }));
  }

 private:
  friend detail::Internals;

  NativeContext(const DeviceSpec& device, void* queue, QueueLocals& locals)
      : device_(device), queue_(queue), locals_(locals) {}

  void* find_local(std::type_index type, const std::function<std::shared_ptr<void>()>& make);

  const DeviceSpec& device_;
  void* queue_;
  QueueLocals& locals_;
};

}  // namespace tideline
