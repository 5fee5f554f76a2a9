#include "runtime/submission/plain_call.h"

#include "base/process.h"
#include "base/small_vector.h"
#include "runtime/submission/checks.h"
#include "scheduler/execution/bodies/closure.h"

namespace tideline {
namespace {

constexpr std::size_t kMostPlainArguments = 16;

bool has_options(const detail::TaskSpec& spec) {
  return spec.priority != 0 || spec.always_runs || spec.is_split || spec.seconds >= 0 ||
         spec.sequence || !spec.uses.empty() || !spec.conditions.empty() ||
         !spec.delegated.empty() || !spec.devices.empty();
}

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

}  // namespace

[[gnu::flatten]] Task try_plain_call(scheduler::Scheduler& scheduler, const detail::TaskSpec& spec,
                                     const detail::ClosureWork& work) {
  using scheduler::Op;
  if (work.type.is_native || work.arguments.size() > kMostPlainArguments || has_options(spec) ||
      was_forked() || scheduler.is_closed())
    return {};
  scheduler::Device* const device = obvious_device(scheduler, spec.device);
  if (device == nullptr) return {};
  const bool is_fork = Op::current() != nullptr;
  SmallVector<scheduler::Use, kMostPlainArguments> uses;
  for (const detail::Argument& argument : work.arguments) {
    if (argument.view == nullptr) {
      if (argument.param != nullptr || argument.value.kind == KernelArgument::Kind::kLocal)
        return {};
      continue;
    }
    if (is_fork || !is_plain_view(scheduler, argument)) return {};
    uses.emplace_back(argument.view->buffer.get(), argument.view->region, argument.mode);
  }

  scheduler.wait_for_room();
  const std::size_t tail = scheduler::ClosureBody::tail(work.type);
  Op& op = Op::create<scheduler::ClosureBody>({.context = scheduler,
                                               .device = device,
                                               .route = scheduler::Route::kWorker,
                                               .is_task = true,
                                               .name = spec.name,
                                               .location = spec.location,
                                               .uses = uses},
                                              tail, work.type, work.closure);
  op.add_first_handle();
  auto task = detail::Internals::make<Task>(&op);
  op.count_as_pending(tail);
  if (is_fork) {
    op.commit_as_fork();
  } else {
    const Trampoline scope;
    scheduler::commit_in_order(op, uses);
  }
  return task;
}

}  // namespace tideline
