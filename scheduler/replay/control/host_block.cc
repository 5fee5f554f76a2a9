#include "scheduler/replay/control/host_block.h"

#include <cstdint>
#include <cstring>
#include <string>

#include "base/threading/later.h"
#include "scheduler/execution/prelude.h"

namespace tideline::scheduler {

/// The body of an op that reads the flags and the count. Its destructor acts on them.
class HostBlock::Reader final : public Body {
 public:
  explicit Reader(HostBlock& host) : host_(host), block_(host.inner_.block()) {}

  ~Reader() override {
    const Trampoline scope;
    Op& op = host_.op_;
    try {
      if (const FailureRef failure = self_->failure()) {
        op.take_failure(failure);
      } else if (holds_ && block_.count_param == planning::kNone) {
        host_.repeater_.start();
      } else if (holds_) {
        check_count(count_, block_.most_count);
        host_.repeater_.start(host_.table_->with_value(*block_.inner, block_.count_param, count_));
      }
    } catch (...) {
      op.fail(std::current_exception());
    }
    op.release_end();
  }

  Admission admit(Op& op) override {
    self_ = &op;
    return Admission::kRun;
  }

  void execute(Device*, const Binding* views) override {
    for (const bool runs_if_set : block_.runs_if_set)
      holds_ &= has_set_byte(*views++) == runs_if_set;
    if (block_.count_param != planning::kNone) std::memcpy(&count_, views->data, sizeof(count_));
  }

 private:
  HostBlock& host_;
  const Block& block_;
  Op* self_ = nullptr;
  bool holds_ = true;
  std::uint32_t count_ = 0;
};

HostBlock::HostBlock(const Plan& outer, planning::NodeId node, const BindingTable& table, Op& op)
    : inner_(outer.inner_plan(node)),
      op_(op),
      table_(inner_.table_for(outer.graph(), node, table, &op)),
      repeater_({inner_.plan(), table_, outer.graph().name(node),
                 outer.graph().nodes[node].location, op.priority()},
                inner_.repetition(),
                inner_.plan()->in_flight_slots().lease(op.priority(), nullptr, false)) {
  repeater_.attach(op);
}

void HostBlock::start() {
  const Block& block = inner_.block();
  // The op has no use for a parameter.
  SmallVector<Use, 4> uses;
  for (std::size_t index = block.first_flag(); index < block.first_access(); ++index) {
    uses.push_back(op_.use(index - block.params.size()));
    uses.back().role = Use::Role::kTask;
  }
  if (uses.empty()) return repeater_.start();
  const std::string name =
      str_format("the {} of {}", block.runs_if_set.empty() ? "count" : "condition", block.label);
  Op& reader = Op::create<Reader>(
      {.context = op_.context(),
       .is_task = op_.ignores_failures(),  // So that a flag which cannot be fetched still fails.
       .name = name,
       .priority = op_.priority(),
       .ignores_failures = op_.ignores_failures(),
       .asks_admission = true,
       .uses = uses},
      0, *this);
  op_.defer_end();
  reader.commit();
}

}  // namespace tideline::scheduler
