// The members of Runtime that make buffers and move their data.

#include <cstdint>
#include <optional>
#include <utility>

#include <tideline/runtime.h>

#include "runtime/submission/checks.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/bodies/memory.h"

namespace tideline {
namespace {

using scheduler::Op;
using Role = scheduler::Use::Role;

/// Submits an op that copies between `view`, on the host, and `bytes` of the caller's.
template <class Body, class Argument>
scheduler::OpRef submit_host_copy(scheduler::Scheduler& scheduler, const char* name,
                                  std::source_location location, const detail::View& view,
                                  AccessMode mode, std::size_t bytes, Argument argument) {
  const scheduler::Use use = use_of(scheduler, view, mode);
  if (bytes != view.region.bytes()) {
    throw_invalid("{} needs a range of {} elements, as the view has, but got {}", name,
                  view.region.bytes() / view.element_size, bytes / view.element_size);
  }
  const Trampoline scope;
  scheduler::OpRef op(Op::create<Body>({.scheduler = scheduler,
                                        .name = name,
                                        .location = location,
                                        .uses = {&use, 1},
                                        .traffic = {Trace::Kind::kTransfer, bytes}},
                                       0, std::move(argument)));
  scheduler.count_pending(*op);
  scheduler.submit(*op);
  return op;
}

void end_promise(const scheduler::Use& pin, const scheduler::MemorySpace& space) {
  if (auto* const uses = pin.buffer->directory().external_uses())
    uses->end_promises(pin.region, space.device().memory_set());
}

/// Keeps a pin only if its data arrives.
class PinBody final : public scheduler::Body {
 public:
  PinBody(scheduler::MemorySpace& space, scheduler::PinRef pin)
      : space_(space), pin_(std::move(pin)) {}
  ~PinBody() override {
    space_.settle(pin_, has_arrived_);
    if (!has_arrived_) end_promise(pin_->use, space_);
  }

  void execute(scheduler::Device*, const detail::Binding*) override { has_arrived_ = true; }

 private:
  scheduler::MemorySpace& space_;
  const scheduler::PinRef pin_;
  bool has_arrived_ = false;
};

void check_within_block(const void* data, std::size_t count, std::size_t element_size) {
  const std::optional<PointerInfo> block = query_pointer(data);
  if (!block) return;
  const auto left = static_cast<std::size_t>(static_cast<const std::byte*>(block->base) +
                                             block->size - static_cast<const std::byte*>(data));
  if (count <= left / element_size) return;
  throw_invalid("cannot wrap {} elements of {} bytes at {}: its block of {} ends after {} bytes",
                count, element_size, data, block->device.name(), left);
}

}  // namespace

detail::View Runtime::create_buffer(std::size_t count, std::size_t element_size,
                                    std::size_t alignment, bool is_zeroed) {
  return create_view(*scheduler_, count, element_size,
                     {.alignment = alignment, .is_zeroed = is_zeroed});
}

detail::View Runtime::wrap_bytes(DeviceContext* device, void* data, std::size_t count,
                                 std::size_t element_size, std::size_t alignment,
                                 bool is_exclusive) {
  scheduler::Device* home = device != nullptr ? &device_of(*scheduler_, *device) : nullptr;
  if (data == nullptr && count != 0)
    throw_invalid("cannot wrap {} elements at a null pointer", count);
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    throw_invalid("cannot wrap {}: its elements need an alignment of {} bytes", data, alignment);
  }
  check_process();
  check_within_block(data, count, element_size);
  return create_view(
      *scheduler_, count, element_size,
      {.alignment = alignment,
       .external_data = static_cast<std::byte*>(data),
       .external_device = home != nullptr && home->memory() != nullptr ? home : nullptr,
       .is_exclusive = is_exclusive});
}

Task Runtime::bring(const detail::View& view, DeviceContext* device,
                    std::source_location location) {
  scheduler::Use use = use_of(*scheduler_, view, AccessMode::kRead);
  const scheduler::CoherenceDirectory& directory = use.buffer->directory();
  scheduler::Device* target =
      device != nullptr ? &device_of(*scheduler_, *device) : directory.home_device();
  if (target != nullptr && target->memory() != nullptr) target->memory()->check_fit({&use, 1});
  use.role = device != nullptr ? Role::kPrefetch : Role::kWriteBack;
  // The caller may change its memory next, which is a write like any other.
  if (device == nullptr && directory.external_data() != nullptr) use.mode = AccessMode::kReadWrite;
  if (auto* const uses = directory.external_uses(); uses != nullptr && !use.region.empty())
    device != nullptr ? uses->note_prefetch(use.region, target->memory_set())
                      : uses->end_promises(use.region);
  // In a queue, it is something that the caller's own queue can wait for with no help from the
  // host.
  const bool is_queued = device == nullptr && target != nullptr;
  const auto route = is_queued ? target->compute_route() : scheduler::Route::kInline;

  scheduler_->wait_for_room();
  Op& op = Op::create<scheduler::Body>({.scheduler = *scheduler_,
                                        .device = target,
                                        .route = route,
                                        .name = device != nullptr ? "a prefetch" : "a write-back",
                                        .location = location,
                                        .uses = {&use, 1}},
                                       0);
  op.add_first_handle();
  auto task = detail::Internals::make<Task>(&op);
  scheduler_->count_pending(op);
  const Trampoline scope;
  scheduler_->submit(op);
  return task;
}

Task Runtime::pin_bytes(const detail::View& view, DeviceContext& device,
                        std::source_location location) {
  scheduler::Use use = use_of(*scheduler_, view, AccessMode::kRead);
  use.role = Role::kPrefetch;
  scheduler::Device& target = device_of(*scheduler_, device);
  scheduler::MemorySpace* const space = target.memory();
  if (space == nullptr || use.region.empty() || use.buffer->directory().home_device() == &target)
    return bring(view, &device, location);
  space->check_fit({&use, 1});

  scheduler_->wait_for_room();
  const auto pin = std::make_shared<scheduler::Pin>(scheduler::Pin{use});
  Op& op = Op::create<PinBody>({.scheduler = *scheduler_,
                                .device = &target,
                                .name = "a pin",
                                .location = location,
                                .uses = {&use, 1}},
                               0, *space, pin);
  space->pin(pin, op);
  if (auto* const uses = use.buffer->directory().external_uses())
    uses->note_pin(use.region, target.memory_set());
  op.add_first_handle();
  auto task = detail::Internals::make<Task>(&op);
  scheduler_->count_pending(op);
  const Trampoline scope;
  scheduler_->submit(op);
  return task;
}

void Runtime::unpin_bytes(const detail::View& view, DeviceContext& device) {
  const scheduler::Use use = use_of(*scheduler_, view, AccessMode::kRead);
  scheduler::MemorySpace* const space = device_of(*scheduler_, device).memory();
  if (space == nullptr || use.region.empty()) return;
  for (const scheduler::Use& pin : space->unpin(use.buffer->directory(), use.region))
    end_promise(pin, *space);
  // The caller may have seen the last user end already, and look at its memory next.
  if (use.buffer->directory().external_uses() != nullptr)
    scheduler::wait_for_publication(scheduler_.get());
}

void Runtime::upload_bytes(const detail::View& view, std::span<const std::byte> bytes,
                           std::source_location location) {
  check_process();
  scheduler_->wait_for_room();
  const auto source = std::make_shared<scheduler::UploadBody::Source>(bytes);
  submit_host_copy<scheduler::UploadBody>(*scheduler_, "an upload", location, view,
                                          AccessMode::kDiscard, bytes.size(), source);
  source->give_back(scheduler_->pending_limit());
}

void Runtime::download_bytes(const detail::View& view, std::span<std::byte> bytes,
                             std::source_location location) {
  scheduler::refuse_wait_in_callback();
  const scheduler::OpRef op = submit_host_copy<scheduler::DownloadBody>(
      *scheduler_, "a download", location, view, AccessMode::kRead, bytes.size(), bytes.data());
  try {
    op->wait(kNoDeadline);
  } catch (...) {
    op->cancel("");  // If the wait was refused, the op must not write to `bytes` later.
    throw;
  }
}

}  // namespace tideline
