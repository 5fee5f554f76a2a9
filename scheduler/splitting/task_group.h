#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/ops/cancellation.h"
#include "scheduler/ops/composite_op.h"
#include "scheduler/ops/op.h"
#include "scheduler/ops/withdrawal.h"

namespace tideline::scheduler {

/// The ops behind the one handle of a task: the chunks of a split launch, and any folds that the
/// handle waits for. Each is in the hazards itself, so the group needs no summary op.
class TaskGroup final : public CompositeOp {
 public:
  explicit TaskGroup(std::vector<OpRef> members) : members_(std::move(members)) {}

  const std::vector<OpRef>& members() const { return members_; }

  void order(Op& op, BufferState&, const Region&, AccessMode) override { order_after_all(op); }
  void order_after_all(Op& op) override {
    for (const OpRef& member : members_) op.add_late_dependency(*member, EdgeKind::kData);
  }

  bool cancel() override {
    bool has_skipped = false;
    for (const OpRef& member : members_) has_skipped |= Cancellation::cancel(*member);
    return has_skipped;
  }

  bool withdraw(Op& handle) override {
    std::vector<Op*> parts;
    parts.reserve(members_.size());
    for (const OpRef& member : members_) parts.push_back(member.get());
    return Withdrawal::withdraw(handle, parts);
  }

  // Most handles are dropped at once, and a report costs a GPU as much as a small chunk does.
  bool is_awaited_lazily() const override { return true; }
  void on_awaited() override {
    for (const OpRef& member : members_) member->ask_for_report();
  }

  HiddenWaits hidden_waits() override { return {}; }
  std::vector<std::string> describe_tasks(std::size_t) override { return {}; }
  bool relax(bool) override { return false; }

 private:
  const std::vector<OpRef> members_;
};

}  // namespace tideline::scheduler
