#include "scheduler/execution/bodies/closure.h"

#include "base/arithmetic.h"
#include "base/floating_point.h"
#include "base/threading/job.h"
#include "base/threading/tbb_arena.h"

namespace tideline::scheduler {

namespace {

/// Restores a worker's default floating-point mode, in case the user's code changed it.
struct ModeReset {
  ~ModeReset() { FloatingPointMode::reset(); }
};

}  // namespace

[[gnu::noinline]] void ClosureBody::destroy_closure() {
  const Trampoline::Pause pause;  // The user's destructors may wait for work that they start.
  const DefaultFloatingPointScope mode;  // They may also change the floating-point mode.
  type_.destroy(closure());
}

void ClosureBody::execute(Device* device, const Binding* bindings) {
  TbbArena::clear_cancellation();
  const ModeReset reset;
  type_.is_native ? call_native(*device, bindings) : type_.invoke(closure(), bindings, nullptr);
}

[[gnu::noinline]] void ClosureBody::call_native(Device& device, const Binding* bindings) {
  device.call_native([&](NativeContext& context) { type_.invoke(closure(), bindings, &context); });
}

void ClosureBody::encode(Encoder& encoder, const Binding* bindings) {
  const DefaultFloatingPointScope mode;  // This may be the submitter's thread.
  encoder.native([&](NativeContext& context) { type_.invoke(closure(), bindings, &context); });
}

std::shared_ptr<Body> StatefulClosureBody::copy_for_run() {
  const detail::ClosureType* const type = original_.type_.run_copy;
  if (type == nullptr) return nullptr;
  const auto memory = std::make_shared_for_overwrite<std::max_align_t[]>(
      divide_up(sizeof(ClosureBody) + ClosureBody::tail(*type), sizeof(std::max_align_t)));
  const std::lock_guard lock(mutex_);
  return {new (memory.get()) ClosureBody(*type, original_.closure()),
          [memory](ClosureBody* copy) { copy->~ClosureBody(); }};
}

void StatefulClosureBody::execute(Device* device, const Binding* bindings) {
  const std::lock_guard lock(mutex_);
  original_.execute(device, bindings);
}

void StatefulClosureBody::encode(Encoder& encoder, const Binding* bindings) {
  const std::lock_guard lock(mutex_);
  original_.encode(encoder, bindings);
}

}  // namespace tideline::scheduler
