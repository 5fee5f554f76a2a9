#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <type_traits>
#include <vector>

#include <tideline/device_info.h>
#include <tideline/queue.h>

#include "devices/backends/cuda/bursts/backlog.h"
#include "devices/backends/cuda/bursts/chains.h"
#include "devices/backends/cuda/context/gpu_load.h"
#include "devices/backends/cuda/loader/api.h"

namespace tideline::cuda {

/// Makes a context current on the calling thread, and restores the previous context at the end.
class CurrentContext {
 public:
  /// It does not throw, so destructors can use it. If it fails, the next driver call fails too.
  explicit CurrentContext(CUcontext context) noexcept;
  ~CurrentContext();
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  CUcontext context_;
  CUcontext previous_ = nullptr;
};

struct DestroyStream {
  void operator()(CUstream stream) const;
};
using Stream = std::unique_ptr<std::remove_pointer_t<CUstream>, DestroyStream>;

/// The GPU raises an interrupt at an event that is made for sleeping on. That delays the event by a
/// microsecond, and a wait for it in another stream by two.
enum class EventUse { kPolling, kSleeping };

/// Either a device's primary context, which the CUDA runtime uses too, or a green context, which
/// has a share of the multiprocessors and the primary context's memory. Thread-safe.
class Context {
 public:
  explicit Context(const DeviceSpec& spec);
  ~Context();

  CUdevice device() const { return device_; }
  CUcontext handle() const { return handle_; }
  CUcontext primary() const { return primary_.get(); }
  std::size_t multiprocessors() const { return multiprocessors_; }

  GpuLoad& gpu_load() const { return *gpu_load_; }

  /// Whether a copy needs a command for each row. Rows beyond the driver's largest pitch are few.
  bool copies_by_row(const StridedCopy& copy) const {
    return copy.rows == 1 || std::max(copy.from_pitch, copy.to_pitch) > max_pitch_;
  }

  /// Eight bytes of device memory, for the placeholder nodes of empty commands.
  CUdeviceptr placeholder();

  /// A stream that does not synchronize with the default stream. The context must be current.
  Stream create_stream(QueuePriority priority = QueuePriority::kNormal) const;

  /// Events are recycled, so there are only as many as were ever in flight.
  CUevent take_event(EventUse use);
  void give_back(CUevent event, EventUse use);

  bursts::Backlog& backlog() { return backlog_; }
  bursts::Chains& chains() { return *chains_; }

 private:
  struct ReleasePrimary {
    CUdevice device;
    void operator()(CUcontext) const;
  };
  struct DestroyGreen {
    void operator()(CUgreenCtx context) const;
  };

  void split(const DeviceSpec& spec);

  CUdevice device_ = 0;
  std::unique_ptr<std::remove_pointer_t<CUcontext>, ReleasePrimary> primary_;
  std::unique_ptr<std::remove_pointer_t<CUgreenCtx>, DestroyGreen> green_;
  CUcontext handle_ = nullptr;
  GpuLoad* gpu_load_ = nullptr;
  std::size_t multiprocessors_ = 0;
  std::size_t max_pitch_ = 0;

  std::mutex mutex_;
  std::array<std::vector<CUevent>, 2> spare_events_;  // By their use.
  CUdeviceptr placeholder_ = 0;

  std::unique_ptr<bursts::Chains> chains_;
  bursts::Backlog backlog_;
};

std::size_t device_attribute(CUdevice device, CUdevice_attribute attribute);

/// A `CUmemorytype`, or `kPageable` for memory that the driver does not know.
unsigned memory_type_of(const void* pointer);
inline constexpr unsigned kPageable = 0;

/// 90 for sm_90.
int architecture_of(CUdevice device);

}  // namespace tideline::cuda
