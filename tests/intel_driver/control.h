#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include <dlfcn.h>

namespace tideline::xe_mock {

/// What the driver has asked of the mock so far.
struct Statistics {
  std::size_t buffers = 0;      ///< Buffer objects that exist now.
  std::size_t bound_bytes = 0;  ///< Memory that the GPUs can address now.
  std::size_t queues = 0;       ///< Execution queues that exist now.
  std::uint64_t batches = 0;    ///< Batch buffers that have ended.
  std::uint64_t kernels = 0;    ///< Kernel launches in those, the driver's own included.
};

/// What a test can ask of the mock. Thread-safe.
class Control {
 public:
  /// While paused, the GPUs accept work and start none, as behind a long kernel.
  virtual void set_paused(bool paused) = 0;

  virtual Statistics statistics() = 0;

 protected:
  ~Control() = default;
};

inline Control& control() {
  void* get = dlsym(RTLD_DEFAULT, "xe_mock_control");
  if (get == nullptr) throw std::runtime_error("run this under tests/intel_driver/run");
  return *reinterpret_cast<Control* (*)()>(get)();
}

}  // namespace tideline::xe_mock
