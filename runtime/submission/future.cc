#include <memory>

#include <tideline/future.h>

#include "base/errors.h"
#include "base/process.h"
#include "scheduler/execution/bodies/closure.h"
#include "scheduler/ops/op.h"
#include "scheduler/splitting/task_group.h"

namespace tideline::detail {
namespace {

/// The `cpu` device, or else a `sim` device.
scheduler::Device& device_for_coroutines(const scheduler::OpContext& context) {
  scheduler::Device* found = nullptr;
  for (const std::unique_ptr<scheduler::Device>& device : context.devices()) {
    if (device->executor() != nullptr && (found == nullptr || !device->has_own_memory()))
      found = device.get();
  }
  if (found == nullptr)
    throw_invalid("co_await resumes on a cpu or sim device; add one to the runtime's devices");
  return *found;
}

}  // namespace

void* result_of(const Task& task) {
  scheduler::Op* op = Internals::op(task);
  if (op == nullptr) return nullptr;
  if (const scheduler::CompositeOp* const group = op->composite())
    op = static_cast<const scheduler::TaskGroup*>(group)->members().front().get();
  return scheduler::ClosureBody::result_at(op->body_memory());
}

void* own_result() {
  return scheduler::ClosureBody::result_at(scheduler::Op::current()->body_memory());
}

void throw_no_value(const Task& task) {
  if (!task) throw_invalid("the future is empty");
  raise(ErrorCode::kCancelled,
        "the future has no value: its task was withdrawn or had a false condition, or an earlier "
        "get() has moved the value out");
}

bool resume_after(const Task& task, void (*resume)(void*), void* coroutine) {
  using scheduler::Op;
  check_process();
  // Once the coroutine resumes, `task` may be gone.
  const scheduler::OpRef awaited(*Internals::op(task));
  const std::shared_ptr<scheduler::OpContext> context = awaited->context_if_pending();
  if (!context) return false;
  // If the op is still pending once the hold exists, the context cannot close its devices.
  const scheduler::QuiescenceCounter::Hold hold(context->quiescence());
  if (awaited->is_done()) return false;

  Closure<false, true, void (*)(void*), void*> closure{resume, {Captured<void*>{coroutine}}};
  const ClosureType& type = kClosureType<decltype(closure)>;
  const Trampoline scope;
  Op& op = Op::create<scheduler::ClosureBody>({.context = *context,
                                               .device = &device_for_coroutines(*context),
                                               .route = scheduler::Route::kWorker,
                                               .is_task = true,
                                               .name = "co_await",
                                               .ignores_failures = true},
                                              scheduler::ClosureBody::tail(type), type, &closure);
  op.count_as_pending();
  op.add_dependency(*awaited, scheduler::EdgeKind::kStatusOnly);
  op.commit();
  return true;
}

}  // namespace tideline::detail
