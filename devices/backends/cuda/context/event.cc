#include "devices/backends/cuda/context/event.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {

bool Event::query() {
  const CurrentContext current(context_->handle());
  const CUresult result = api().cuEventQuery(handle_);
  if (result == CUDA_ERROR_NOT_READY) return false;
  check(result, "work on the GPU");
  return true;
}

void Event::wait() {
  if (use() == EventUse::kSleeping) {
    const CurrentContext current(context_->handle());
    return check(api().cuEventSynchronize(handle_), "work on the GPU");
  }
  // The driver would spin on this event.
  constexpr Deadline::duration kShortestNap = std::chrono::microseconds(20);
  constexpr Deadline::duration kLongestNap = std::chrono::milliseconds(4);
  for (const Deadline start = Deadline::clock::now(); !query();) {
    std::this_thread::sleep_for(
        std::clamp((Deadline::clock::now() - start) / 32, kShortestNap, kLongestNap));
  }
}

}  // namespace tideline::cuda
