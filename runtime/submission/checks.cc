#include "runtime/submission/checks.h"

#include <cstdint>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace tideline {

[[gnu::noinline]] void check_owner(const scheduler::Scheduler& scheduler,
                                   const detail::View& view) {
  if (!view.buffer) throw_invalid("the buffer is an empty handle: make one with Runtime::buffer");
  if (&view.buffer->context().ops() != &scheduler)
    throw_invalid("{} belongs to another runtime", view.buffer->label());
}

[[gnu::noinline]] void refuse_as_eager(const scheduler::Scheduler& scheduler,
                                       const detail::View& view) {
  check_owner(scheduler, view);
  throw_invalid("{} is only for the tasks of a graph",
                view.window ? "a window with a parameter" : "a scratch buffer");
}

scheduler::Use use_of(const scheduler::Scheduler& scheduler, const detail::View& view,
                      AccessMode mode) {
  check_process();
  check_eager(scheduler, view);
  return {view.buffer.get(), view.region, mode};
}

scheduler::Device& device_of(const scheduler::Scheduler& scheduler, const DeviceContext& context) {
  if (scheduler::Device* device = scheduler.find(context)) return *device;
  throw_invalid("the context of {} is not this runtime's: take it from Runtime::device",
                context.name());
}

detail::View create_view(scheduler::Scheduler& scheduler, std::size_t count,
                         std::size_t element_size, scheduler::BufferSpec spec) {
  scheduler.check_usable();
  // No machine has a larger address space, and sums of a few such sizes cannot overflow.
  constexpr std::size_t kMostBytes = std::size_t{1} << 47;
  spec.size = checked_multiply_add(count, element_size).value_or(kMostBytes);
  if (spec.size >= kMostBytes) {
    raise(ErrorCode::kOutOfMemory, "a buffer of {} elements of {} bytes is larger than any memory",
          count, element_size);
  }
  return {scheduler::BufferState::create(scheduler.buffers(), spec),
          scheduler::linear(0, spec.size), static_cast<std::uint32_t>(element_size)};
}

}  // namespace tideline
