#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include <tideline/access.h>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/splitting/fold_kernels.h"

namespace tideline::scheduler {

/// Gives eager reductions their partial results. Small ones are slices of a *slab*, and each slice
/// is used once. A buffer of its own and a fill for each would cost the host more than its launch.
/// Thread-safe.
class PartialPool {
 public:
  /// Requests that are equal share a slab.
  struct Request {
    Reducer reducer;
    std::size_t bytes;
    const DeviceContext* place;  ///< Null if the step's device is open.
    std::string name;

    friend auto operator<=>(const Request&, const Request&) = default;
  };

  /// A view that reads as the reducer's identity, and that nothing has used.
  detail::View take(BufferContext& context, const Request& request);

  /// Lets go of all slabs.
  void clear();

 private:
  struct Slab {
    std::shared_ptr<BufferState> buffer;
    std::size_t used_bytes = 0;
  };

  std::mutex mutex_;
  std::map<Request, Slab> slabs_;
};

}  // namespace tideline::scheduler
