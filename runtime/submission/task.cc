#include <tideline/task.h>

#include "base/process.h"
#include "scheduler/diagnostics/waits.h"
#include "scheduler/execution/placement.h"
#include "scheduler/ops/cancellation.h"
#include "scheduler/ops/op.h"
#include "scheduler/ops/withdrawal.h"

namespace tideline {

using scheduler::Op;
using scheduler::Withdrawal;

Task::Task(const Task& other) : op_(other.op_) {
  if (op_ != nullptr) op_->retain(Op::kHandle);
}

void Task::release() noexcept {
  if (!was_forked()) op_->release_handle();
}

bool Task::wait_until(Deadline deadline) const {
  return op_ == nullptr || wait_for_task(*op_, deadline);
}

bool Task::done() const { return op_ == nullptr || is_task_done(*op_); }

bool Task::cancel() const { return op_ != nullptr && scheduler::Cancellation::cancel(*op_); }

bool Task::withdraw() const { return op_ != nullptr && Withdrawal::withdraw(*op_); }

RoundCount Task::rounds() const {
  if (op_ != nullptr && op_->round_count()) wait();
  const scheduler::RoundTally count = op_ != nullptr ? op_->round_count() : std::nullopt;
  if (!count) throw_invalid("rounds() is only for a run of Plan::repeat or Plan::repeat_until");
  return {count->first, count->second};
}

DeviceContext* Task::device() const { return op_ != nullptr ? final_device(*op_) : nullptr; }

}  // namespace tideline
