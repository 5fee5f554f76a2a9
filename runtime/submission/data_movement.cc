#include "runtime/submission/data_movement.h"

#include <utility>

#include "runtime/submission/checks.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/diagnostics/waits.h"
#include "scheduler/execution/bodies/memory.h"
#include "scheduler/execution/family.h"
#include "scheduler/ops/cancellation.h"

namespace tideline {
namespace {

using scheduler::Op;
using Role = scheduler::Use::Role;

/// Submits an op that copies between the host's copy of `view` and `bytes` of the caller's memory.
template <class Body, class Argument>
scheduler::OpRef submit_host_copy(scheduler::Scheduler& scheduler, const char* name,
                                  std::source_location location, const detail::View& view,
                                  AccessMode mode, std::size_t bytes, Argument argument) {
  const scheduler::Use use = use_of(scheduler, view, mode);
  if (bytes != view.region.bytes()) {
    throw_invalid("{} needs a range of {} elements, as the view has, but got {}{}", name,
                  view.region.bytes() / view.element_size, bytes / view.element_size,
                  scheduler::mention_of_buffers({&use, 1}));
  }
  scheduler::check_child(scheduler, {&use, 1});
  if (mode == AccessMode::kRead) {
    const Trampoline ahead;  // It enqueues the transfer before anyone asks for the kernel's end.
    use.buffer->directory().fetch_to_host_ahead(use.region);
  }
  const Trampoline scope;
  scheduler::OpRef op(Op::create<Body>({.context = scheduler,
                                        .name = name,
                                        .location = location,
                                        .uses = {&use, 1},
                                        .traffic = {Trace::Kind::kTransfer, bytes}},
                                       0, std::move(argument)));
  if (op->trace_id() != 0) {
    const bool is_download = mode == AccessMode::kRead;
    scheduler.tracer().on_moves(op->trace_id(), use.buffer->name(),
                                is_download ? trace::kHost : trace::kCaller,
                                is_download ? trace::kCaller : trace::kHost);
  }
  // Downloads cannot pile up, because the caller waits, and their ends must not count as progress.
  if (mode != AccessMode::kRead) op->count_as_pending();
  scheduler.submit(*op, {&use, 1});
  return op;
}

void end_promise(const scheduler::Use& pin, const scheduler::MemorySpace& space) {
  if (auto* const uses = pin.buffer->directory().external_uses())
    uses->end_promises(pin.region, space.device().memory_set());
}

/// The body of a pin's op. It keeps the pin if the data arrives, and otherwise removes it.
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

/// Submits `op`, and returns a handle for the user.
Task submit_with_handle(scheduler::Scheduler& scheduler, Op& op, const scheduler::Use& use) {
  op.add_first_handle();
  auto task = detail::Internals::make<Task>(&op);
  op.count_as_pending();
  const Trampoline scope;
  scheduler.submit(op, {&use, 1});
  return task;
}

}  // namespace

Task submit_prefetch(scheduler::Scheduler& scheduler, const detail::View& view,
                     DeviceContext* device, std::source_location location) {
  scheduler::Use use = use_of(scheduler, view, AccessMode::kRead);
  const scheduler::CoherenceDirectory& directory = use.buffer->directory();
  scheduler::Device* target =
      device != nullptr ? &device_of(scheduler, *device) : directory.home_device();
  if (target != nullptr && target->has_own_memory())
    scheduler.memory_space(*target)->check_fit({&use, 1});
  use.role = device != nullptr ? Role::kPrefetch : Role::kWriteBack;
  // The caller may change its memory after a write-back, so order the op as a write.
  if (device == nullptr && directory.external_data() != nullptr) use.mode = AccessMode::kReadWrite;
  if (auto* const uses = directory.external_uses(); uses != nullptr && !use.region.empty())
    device != nullptr ? uses->note_prefetch(use.region, target->memory_set())
                      : uses->end_promises(use.region);
  // A write-back to a device goes through a queue, so that the caller's own queue can wait for it
  // on the device.
  const bool is_queued = device == nullptr && target != nullptr;
  const auto route = is_queued ? target->compute_route() : scheduler::Route::kInline;

  scheduler::check_child(scheduler, {&use, 1});
  scheduler.wait_for_room();
  Op& op = Op::create<scheduler::Body>({.context = scheduler,
                                        .device = target,
                                        .route = route,
                                        .name = device != nullptr ? "a prefetch" : "a write-back",
                                        .location = location,
                                        .uses = {&use, 1}},
                                       0);
  return submit_with_handle(scheduler, op, use);
}

Task submit_pin(scheduler::Scheduler& scheduler, const detail::View& view, DeviceContext& device,
                std::source_location location) {
  scheduler::Use use = use_of(scheduler, view, AccessMode::kRead);
  use.role = Role::kPrefetch;
  scheduler::Device& target = device_of(scheduler, device);
  scheduler::MemorySpace* const space = scheduler.memory_space(target);
  if (space == nullptr || use.region.empty() || use.buffer->directory().home_device() == &target)
    return submit_prefetch(scheduler, view, &device, location);
  space->check_fit({&use, 1});

  scheduler::check_child(scheduler, {&use, 1});
  scheduler.wait_for_room();
  const auto pin = std::make_shared<scheduler::Pin>(scheduler::Pin{use});
  Op& op = Op::create<PinBody>({.context = scheduler,
                                .device = &target,
                                .name = "a pin",
                                .location = location,
                                .uses = {&use, 1}},
                               0, *space, pin);
  space->pin(pin, op);
  if (auto* const uses = use.buffer->directory().external_uses())
    uses->note_pin(use.region, target.memory_set());
  return submit_with_handle(scheduler, op, use);
}

void end_pins(scheduler::Scheduler& scheduler, const detail::View& view, DeviceContext& device) {
  const scheduler::Use use = use_of(scheduler, view, AccessMode::kRead);
  scheduler::MemorySpace* const space = scheduler.memory_space(device_of(scheduler, device));
  if (space == nullptr || use.region.empty()) return;
  for (const scheduler::Use& pin : space->unpin(use.buffer->directory(), use.region))
    end_promise(pin, *space);
  // The caller may have seen the last user end already, and look at its memory next.
  if (use.buffer->directory().external_uses() != nullptr)
    scheduler::wait_for_publication(&scheduler);
}

void submit_upload(scheduler::Scheduler& scheduler, const detail::View& view,
                   std::span<const std::byte> bytes, std::source_location location) {
  check_process();
  scheduler.wait_for_room();
  const auto source = std::make_shared<scheduler::UploadBody::Source>(bytes);
  submit_host_copy<scheduler::UploadBody>(scheduler, "an upload", location, view,
                                          AccessMode::kDiscard, bytes.size(), source);
  source->give_back(scheduler.pending_limit());
}

void run_download(scheduler::Scheduler& scheduler, const detail::View& view,
                  std::span<std::byte> bytes, std::source_location location) {
  scheduler::check_may_wait();
  const scheduler::OpRef op = submit_host_copy<scheduler::DownloadBody>(
      scheduler, "a download", location, view, AccessMode::kRead, bytes.size(), bytes.data());
  view.buffer->note_download();
  try {
    scheduler::wait_for_task(*op, kNoDeadline);
  } catch (...) {
    // If the wait itself threw, the op must not write to `bytes` later.
    if (!scheduler::Cancellation::cancel(*op)) op->await(kNoDeadline);
    throw;
  }
}

}  // namespace tideline
