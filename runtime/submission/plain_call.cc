#include "runtime/submission/plain_call.h"

#include <algorithm>

#include "base/process.h"
#include "base/small_vector.h"
#include "runtime/submission/checks.h"
#include "scheduler/execution/bodies/closure.h"

namespace tideline {
namespace {

constexpr std::size_t kMostPlainArguments = 16;
/// A fork does not count towards the `PendingLimit` while it waits, so its closure must be small.
constexpr std::size_t kMostBytesOfFork = 4096;

/// Null if the device takes a choice, or a check of its memory.
scheduler::Device* obvious_device(const scheduler::Scheduler& scheduler,
                                  const DeviceContext* named) {
  const bool is_only = scheduler.devices().size() == 1;
  scheduler::Device* device = nullptr;
  if (const scheduler::Op* const parent = scheduler::Op::current()) {
    if (&parent->context() != &scheduler || !parent->is_task()) return nullptr;
    device = parent->device();
    if (named == nullptr && !is_only && device->has_own_memory()) return nullptr;
  } else {
    if (!is_only) return nullptr;
    device = scheduler.devices().front().get();
    if (device->has_own_memory()) return nullptr;
  }
  return named == nullptr || named == device ? device : nullptr;
}

bool is_plain_view(const scheduler::Scheduler& scheduler, const detail::Argument& argument) {
  return is_eager(scheduler, *argument.view) && !argument.view->is_snapshot && !argument.is_bare &&
         argument.division == nullptr;
}

bool is_plain_value(const detail::Argument& argument) {
  return argument.view == nullptr && argument.param == nullptr &&
         argument.value.kind != KernelArgument::Kind::kLocal;
}

/// The task's op is not committed.
Task create_call(scheduler::Scheduler& scheduler, scheduler::Device& device, const PlainCall& call,
                 std::span<const scheduler::Use> uses, bool is_fork) {
  const std::size_t tail = scheduler::ClosureBody::tail(call.work.type);
  scheduler::Op& op =
      scheduler::Op::create<scheduler::ClosureBody>({.context = scheduler,
                                                     .device = &device,
                                                     .route = scheduler::Route::kWorker,
                                                     .is_task = true,
                                                     .name = call.name,
                                                     .location = call.location,
                                                     .is_fork = is_fork,
                                                     .uses = uses},
                                                    tail, call.work.type, call.work.closure);
  op.add_first_handle();
  return detail::Internals::make<Task>(&op);
}

[[gnu::noinline, gnu::flatten]] Task try_with_views(scheduler::Scheduler& scheduler,
                                                    scheduler::Device& device,
                                                    const PlainCall call) {
  if (call.work.arguments.size() > kMostPlainArguments) return {};
  SmallVector<scheduler::Use, kMostPlainArguments> uses;
  for (const detail::Argument& argument : call.work.arguments) {
    if (is_plain_value(argument)) continue;
    if (argument.view == nullptr || !is_plain_view(scheduler, argument)) return {};
    uses.emplace_back(argument.view->buffer.get(), argument.view->region, argument.mode);
  }
  scheduler.wait_for_room();
  Task task = create_call(scheduler, device, call, uses, /*is_fork=*/false);
  scheduler::Op& op = *detail::Internals::op(task);
  op.count_as_pending(call.work.type.size);
  const Trampoline scope;
  scheduler::commit_in_order(op, uses);
  return task;
}

}  // namespace

[[gnu::flatten]] Task try_plain_call(scheduler::Scheduler& scheduler, const PlainCall& call) {
  if (call.work.type.is_native || was_forked() || scheduler.is_closed()) return {};
  scheduler::Device* const device = obvious_device(scheduler, call.device);
  if (device == nullptr) return {};
  if (scheduler::Op::current() == nullptr) return try_with_views(scheduler, *device, call);
  if (call.work.type.size > kMostBytesOfFork ||
      !std::ranges::all_of(call.work.arguments, is_plain_value))
    return {};
  Task task = create_call(scheduler, *device, call, {}, /*is_fork=*/true);
  detail::Internals::op(task)->commit_as_fork();
  return task;
}

}  // namespace tideline
