#include "scheduler/diagnostics/housekeeper.h"

#include <chrono>

#include <malloc.h>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/ops/op_memory.h"

namespace tideline::scheduler {

bool Housekeeper::look(Deadline now) {
  const bool has_failures = buffers_.ops().failures().warn_of_overdue(now);
  return trim_when_calm(now) || has_failures;
}

/// Returns whether a trim is still to come.
bool Housekeeper::trim_when_calm(Deadline now) {
  constexpr std::chrono::milliseconds kCalm{400};  // A program that goes on needs the memory again.
  if (wants_trim_.exchange(false)) calm_since_ = now;
  if (!calm_since_) return false;
  if (!buffers_.ops().pending_limit().has_few_tasks()) calm_since_ = now;
  if (now - *calm_since_ < kCalm) return true;
  calm_since_.reset();
  buffers_.for_each_buffer([](BufferState& buffer) { buffer.forget_ended_ops(); });
  trim_op_memory();
  malloc_trim(0);
  return false;
}

}  // namespace tideline::scheduler
