#include "scheduler/replay/control/loop.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "scheduler/execution/family.h"
#include "scheduler/planning/accesses.h"
#include "scheduler/replay/control/repeater.h"

namespace tideline::scheduler {
namespace {

/// The body of a repetition's op.
class Loop final : public Body {
 public:
  Loop(const RunSpec& spec, const Repetition& repetition, const std::shared_ptr<SlotLease>& lease)
      : lease_(*lease), repeater_(spec, repetition, lease) {}

  ~Loop() override {
    if (op_ != nullptr)
      op_->set_round_count({{repeater_.budget()->taken(), repeater_.has_converged()}});
  }

  Admission admit(Op& op) override {
    if (!lease_.admit(op, /*follows_tail=*/true)) return Admission::kWait;
    op_ = &op;
    repeater_.attach(op);
    if (!op.number()) op.on_withdraw([budget = repeater_.budget()] { return budget->close(); });
    return Admission::kRun;
  }

  void execute(Device*, const Binding*) override { repeater_.start(); }

 private:
  SlotLease& lease_;
  Repeater repeater_;
  Op* op_ = nullptr;
};

/// The accesses of all rounds to buffers other than scratch, as the uses of one task.
SmallVector<Use, 8> uses_of_loop(const Plan& plan, const BindingTable& table,
                                 const Repetition& repetition) {
  const std::shared_ptr<const BindingTable> last_round =
      repetition.round_param != planning::kNone
          ? table.with_value(plan.recorded(), repetition.round_param, repetition.most - 1)
          : nullptr;
  SmallVector<Use, 8> uses;
  for (const auto& [access, memory] : plan.layout().boundary) {
    if (!plan.has_windows(access.resource)) uses.push_back(table.use_of(access));
  }
  // Whether a round reads a window's old contents depends on where the other windows are in this
  // run, so combine the accesses to those resources again.
  std::vector<planning::Access> window_accesses;
  for (planning::NodeId node = 0; node < plan.graph().size() && !plan.recorded().windows.empty();
       ++node) {
    for (const AccessMode mode : kAnalysisOrder) {
      plan.graph().for_each_access(node, [&](const planning::Operand& operand) {
        if (operand.mode != mode || !plan.has_windows(operand.resource) ||
            plan.graph().resources[operand.resource].is_scratch)
          return;
        planning::Access access{operand.resource, table.region_of(operand), mode};
        if (last_round && last_round->region_of(operand) != access.region) {
          // The window moves from round to round, and the loop may stop at any point of its way.
          const std::size_t end = end_of(last_round->region_of(operand));
          access.region = linear(access.region.offset, end - access.region.offset);
          if (mode == AccessMode::kDiscard) access.mode = AccessMode::kWrite;
        }
        if (!access.region.empty()) window_accesses.push_back(access);
      });
    }
  }
  for (const planning::Access& access : combine(window_accesses, plan.graph().resources))
    uses.push_back(table.use_of(access));
  for (Use& use : uses) use.role = Use::Role::kNoData;  // Each round's pieces move the data.
  return uses;
}

}  // namespace

bool check_run_as_child(const RunSpec& spec, const Repetition& repetition) {
  if (Op::current() == nullptr || repetition.most == 0) return false;
  SmallVector<Use, 8> uses = uses_of_loop(*spec.plan, *spec.table, repetition);
  if (spec.edges.prelude != nullptr) {
    for (const Use& use : spec.edges.prelude->uses()) uses.push_back(use);
  }
  return check_child(spec.plan->scheduler(), uses, spec.edges.after, spec.edges.time_points);
}

OpRef submit_loop(const RunSpec& spec, const Repetition& repetition) {
  const SmallVector<Use, 8> uses = repetition.most != 0
                                       ? uses_of_loop(*spec.plan, *spec.table, repetition)
                                       : SmallVector<Use, 8>();
  Scheduler& scheduler = spec.plan->scheduler();
  const std::shared_ptr<SlotLease> lease = spec.plan->in_flight_slots().lease(
      spec.priority, nullptr, /*follows_all=*/spec.numbers != nullptr);
  OpRef op(Op::create<Loop>({.context = scheduler,
                             .is_task = true,
                             .name = spec.name,
                             .location = spec.location,
                             .asks_admission = true,
                             .follows = !spec.edges.after.empty(),
                             .uses = uses},
                            0, spec, repetition, lease));
  lease->set_owner(op);
  op->count_as_pending(spec.edges.bytes());
  op->set_round_count({{0, false}});
  if (spec.numbers) {
    op->set_number(0);  // Others wait for its numbers, so it cannot be withdrawn.
    spec.numbers->lose_rest_after(*op);
  }
  scheduler.submit(*op, uses, spec.edges);
  return op;
}

}  // namespace tideline::scheduler
