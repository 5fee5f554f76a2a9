#include "tools/workloads/dispatcher.h"

#include <algorithm>
#include <utility>

namespace tideline::workloads {

void Dispatcher::count(const DeviceContext* device) {
  ++counts_.at(std::ranges::find(runtime_.devices(), device) - runtime_.devices().begin());
}

void Dispatcher::note(Task task, bool is_counted) {
  if (!is_counted) return;
  count(task.device());
  follow(std::move(task));
}

void Dispatcher::follow(Task task) {
  if (meter_ != nullptr) meter_->add(task);
  // Pending tasks take memory, so submission stays within two windows of what has ended.
  constexpr std::size_t kWindow = 1 << 16;
  if (++launched_ % kWindow == 0) std::exchange(last_window_, std::move(task)).wait();
}

void Dispatcher::note(Node, bool is_counted) {
  is_counted_.push_back(is_counted);
  launched_ += is_counted ? 1 : 0;
}

void Dispatcher::write_back(const Buffer<std::uint32_t>& result) {
  graph_ ? results_.push_back(result) : void(runtime_.write_back(result));
}

Plan Dispatcher::compile() {
  if (!graph_) throw Error(ErrorCode::kInvalidArgument, "the dispatcher has recorded nothing");
  Plan plan = graph_->compile();
  const PlanLayout layout = plan.layout();
  for (const PlanLayout::Piece& piece : layout.pieces) {
    for (const std::size_t task : piece.tasks) {
      if (task < is_counted_.size() && is_counted_[task]) count(piece.device);
    }
  }
  return plan;
}

void Dispatcher::replay(const Plan& plan) const {
  plan.run();
  for (const Buffer<std::uint32_t>& result : results_) runtime_.write_back(result);
}

}  // namespace tideline::workloads
