#include <tideline/task.h>

#include "base/process.h"
#include "scheduler/diagnostics/waits.h"
#include "scheduler/execution/placement.h"
#include "scheduler/ops/op.h"
#include "scheduler/ops/withdrawal.h"

namespace tideline {

using scheduler::Op;
using scheduler::Withdrawal;

Task::Task(const Task& other) : op_(other.op_) {
  if (op_ != nullptr) op_->retain(Op::kHandle);
}

Task::~Task() {
  if (op_ != nullptr && !was_forked()) op_->release(Op::kHandle);
}

bool Task::wait_until(Deadline deadline) const {
  return op_ == nullptr || wait_for_task(*op_, deadline);
}

bool Task::done() const { return op_ == nullptr || is_task_done(*op_); }

bool Task::cancel() const { return op_ != nullptr && op_->cancel(""); }

bool Task::withdraw() const { return op_ != nullptr && Withdrawal::withdraw(*op_); }

DeviceContext* Task::device() const { return op_ != nullptr ? final_device(*op_) : nullptr; }

}  // namespace tideline
