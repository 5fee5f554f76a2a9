#include <optional>
#include <utility>

#include <tideline/this_task.h>

#include "base/errors.h"
#include "base/process.h"
#include "scheduler/ops/op.h"

namespace tideline {

using scheduler::Op;

Completion::~Completion() {
  if (op_ == nullptr || was_forked()) return;
  op_->fail(std::make_exception_ptr(
      Error(ErrorCode::kTaskFailed, "its completion was dropped unfinished")));
  op_->release_end();
}

Op& Completion::checked() const {
  if (op_ == nullptr) throw_invalid("the completion is empty: it was finished, or moved from");
  check_process();
  return *op_;
}

void Completion::finish() {
  Op& op = checked();
  op_ = nullptr;
  op.release_end();
}

void Completion::fail(const std::exception_ptr& error) {
  if (!error) throw_invalid("a task cannot be failed with a null exception");
  checked().fail(ErrorCode::kTaskFailed, error);
  finish();
}

void Completion::cancel() {
  checked().fail_as_stopped();
  finish();
}

bool Completion::cancel_requested() const { return checked().stop_request().acknowledge(); }

void Completion::waits_for(std::string what) {
  checked().deferral().set_waits_for(std::move(what));
}

void Completion::waits_for_peer() { checked().deferral().set_waits_for_peer(); }

bool this_task::cancel_requested() {
  if (Op::current() == nullptr) return false;
  scheduler::StopRequest* const request =
      scheduler::current_task(/*exactly=*/false).made_stop_request();
  return request != nullptr && request->acknowledge();
}

std::uint64_t this_task::number() {
  const std::optional<std::uint64_t> number =
      Op::current() != nullptr ? Op::current()->number() : std::nullopt;
  if (!number) throw_invalid("only the body of a call() that is numbered() has a number");
  return *number;
}

Completion this_task::defer(std::string what) {
  if (Op::current() == nullptr) throw_invalid("only the body of a call() can defer its task's end");
  Op& op = scheduler::current_task(/*exactly=*/true);
  op.deferral().set_waits_for(std::move(what));
  op.defer_end();
  return detail::Internals::make<Completion>(&op);
}

}  // namespace tideline
