#include <algorithm>
#include <cstdint>
#include <utility>

#include <tideline/queue.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "devices/core/kernel_variants.h"
#include "devices/hal/portable.h"
#include "devices/user_queues/queue_state.h"

namespace tideline {
namespace {

/// Walks the rows of source and destination in order of address, until either side runs out.
bool sides_overlap(const StridedCopy& copy) {
  if (copy.width == 0 || copy.rows == 0) return false;
  auto from = reinterpret_cast<std::uintptr_t>(copy.from);
  auto to = reinterpret_cast<std::uintptr_t>(copy.to);
  const std::uintptr_t last_from = from + (copy.rows - 1) * copy.from_pitch;
  const std::uintptr_t last_to = to + (copy.rows - 1) * copy.to_pitch;
  while (from < last_to + copy.width && to < last_from + copy.width) {
    if (from < to + copy.width && to < from + copy.width) return true;
    from < to ? from += copy.from_pitch : to += copy.to_pitch;
  }
  return false;
}

}  // namespace

Queue::Queue(std::shared_ptr<QueueState> state) : state_(std::move(state)) {}

Queue::Queue(Queue&&) noexcept = default;

Queue& Queue::operator=(Queue&& other) noexcept {
  const Queue replaced(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Queue::~Queue() {
  // A thread in `DeviceContext::synchronize` may keep the state for longer.
  if (state_) state_->queue().drain();
}

QueueState& Queue::state() const {
  if (!state_) throw_invalid("the queue was moved from");
  return *state_;
}

std::uint64_t Queue::launch_with(const Kernel& kernel, const Grid& grid,
                                 std::span<const KernelArgument> arguments) {
  const DeviceCore& device = state().device();
  if (state().options().kind == QueueKind::kCopy) {
    throw_invalid("a copy queue of {} cannot launch kernel \"{}\"", device.name(), kernel.name());
  }
  const KernelVariants::FunctionRef& function = detail::Internals::variants(kernel).on(device);
  const backend::FunctionInfo& info = function->info();
  const std::size_t local_bytes = check_arguments(info, arguments, grid.local_bytes);
  const Grid checked =
      check_grid(info, device.properties(), {grid.groups, grid.group_size, local_bytes});
  ArgumentBlock block(info.argument_bytes);
  pack_arguments(info, arguments, grid.local_bytes, block.data());
  if (info.portable) pack_geometry(*info.portable, geometry_of(checked), block.data());
  return state().submit([&](Encoder& encoder) { encoder.launch(*function, checked, block); },
                        function);
}

std::uint64_t Queue::copy(const StridedCopy& copy) {
  if (copy.width != 0 && copy.rows != 0 && (copy.from == nullptr || copy.to == nullptr)) {
    throw_invalid("a copy was given a null pointer");
  }
  if (copy.rows > 1 && std::min(copy.from_pitch, copy.to_pitch) < copy.width) {
    throw_invalid("a copy's rows of {} bytes do not fit its pitches of {} and {}", copy.width,
                  copy.from_pitch, copy.to_pitch);
  }
  if (sides_overlap(copy)) throw_invalid("a copy's source and destination overlap");
  return state().submit([&](Encoder& encoder) { encoder.copy(copy); });
}

std::uint64_t Queue::fill_bytes(void* to, std::size_t count, std::span<const std::byte> pattern) {
  if (pattern.empty()) throw_invalid("a fill needs a pattern of at least one byte");
  if (count != 0 && to == nullptr) throw_invalid("a fill was given a null pointer");
  const std::optional<std::size_t> bytes = checked_multiply_add(count, pattern.size());
  if (!bytes) throw_invalid("a fill of {} times {} bytes overflows", count, pattern.size());
  return state().submit(
      [&](Encoder& encoder) { encoder.fill({.to = to, .width = *bytes}, pattern); });
}

std::uint64_t Queue::wait_for(const Queue& other) {
  if (!state().device().can_wait_for(other.state().device())) {
    throw_invalid(
        "a queue of {} cannot wait for one of {}, which has another driver or context; wait on the "
        "host",
        state().device().name(), other.state().device().name());
  }
  DeviceQueue& awaited = other.state().queue();
  return state().submit_wait({&awaited, awaited.last_value()});
}

detail::OwnedBlock Queue::allocate(std::size_t count, std::size_t element_size,
                                   std::size_t alignment) {
  QueueState& self = state();
  return self.device().memory().allocate(
      count, element_size, alignment, MemoryKind::kDevice, [&](const MemoryUser::Point& point) {
        return point.queue == self.queue().id() ? self.options().in_order
                                                : self.queue().has_waited_for(point);
      });
}

void Queue::flush() { state().queue().flush(); }

void Queue::synchronize() { state().queue().synchronize(); }

std::vector<Timing> Queue::take_timings() { return state().take_timings(); }

}  // namespace tideline
