#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/splitting/fold_kernels.h"

namespace tideline::scheduler {

/// Keeps the buffers of small partial results for later eager reductions. To make and free a buffer
/// and its instances costs the host as much as a launch does. Thread-safe.
class PartialPool {
 public:
  using Buffer = std::shared_ptr<BufferState>;

  /// A buffer of `bytes` that nothing uses, and that reads as the reducer's identity. It is one
  /// that was taken for the same `place` before, or else the result of `create`.
  Buffer take(const Reducer& reducer, std::size_t bytes, const void* place,
              const std::function<Buffer()>& create);

  /// Lets go of all buffers.
  void clear();

 private:
  using Key = std::tuple<Reducer, std::size_t, const void*>;

  Buffer find_idle(std::deque<Buffer>& buffers);

  std::mutex mutex_;
  std::map<Key, std::deque<Buffer>> buffers_;  // Whichever was taken longest ago comes first.
  std::size_t count_ = 0;
};

}  // namespace tideline::scheduler
