#include <cstdint>
#include <utility>

#include <tideline/graph.h>

#include "base/floating_point.h"
#include "runtime/graph/descriptions.h"
#include "runtime/graph/recorder.h"
#include "runtime/submission/checks.h"
#include "scheduler/replay/plan.h"

namespace tideline {
namespace {

std::shared_ptr<const scheduler::Recorded> flat_snapshot(detail::Recorder& recorder) {
  std::unique_lock lock = recorder.lock();
  std::shared_ptr<const scheduler::Recorded> recorded = recorder.snapshot();
  lock.unlock();
  return flatten(std::move(recorded));
}

}  // namespace

detail::Recorder& Graph::recorder() const {
  if (!recorder_) throw_invalid("the graph is an empty handle: make one with Runtime::graph");
  check_process();
  if (recorder_->scheduler().is_closed()) throw_invalid("the graph's runtime was destroyed");
  return *recorder_;
}

void Graph::check_bound(std::size_t value, std::size_t max) {
  if (value > max)
    throw_invalid("a parameter that is bounded by {} cannot be {}", max,
                  static_cast<std::int64_t>(value));
}

detail::View Graph::make_scratch(std::size_t count, std::size_t element_size,
                                 std::size_t alignment) const {
  detail::Recorder& target = recorder();
  detail::View view =
      create_view(target.scheduler(), count, element_size,
                  {.alignment = alignment, .is_zeroed = false, .is_placeholder = true});
  const auto lock = target.lock();
  target.recorded().own(view.buffer);
  return view;
}

Param<std::uint32_t> Graph::round() const {
  detail::Recorder& target = recorder();
  const auto lock = target.lock();
  return detail::Internals::make<Param<std::uint32_t>>(target.round());
}

void Graph::precede(Node earlier, Node later) const {
  detail::Recorder& target = recorder();
  if (!earlier || !later) return;
  const Node both[] = {earlier, later};
  target.check(both);
  const auto lock = target.lock();
  target.precede(earlier, later);
}

std::string Graph::dot() const { return to_dot(flat_snapshot(recorder())->graph); }

Plan Graph::compile(const PlanOptions& options) const {
  scheduler::Scheduler& scheduler = recorder().scheduler();
  const DefaultFloatingPointScope mode;  // Planning computes with infinities, which must not trap.
  if (options.max_in_flight == 0) throw_invalid("max_in_flight is 0, so the plan could never run");
  if (options.replay.wait_limit.count() <= 0) {
    throw_invalid("wait_limit is {} ms, so no task could wait", options.replay.wait_limit.count());
  }
  std::shared_ptr<const scheduler::Recorded> recorded = flat_snapshot(*recorder_);

  planning::Options planned{.policy = options.policy, .check = options.check};
  if (!options.profile.empty() && options.profile.size() != recorded->graph.size()) {
    throw_invalid("the profile has {} tasks, and the graph has {}", options.profile.size(),
                  recorded->graph.size());
  }
  for (const auto& [time, device] : options.profile) {
    if (device == nullptr) throw_invalid("a task of the profile has no device");
    planned.measurements.push_back(
        {detail::checked_cost(time.count()),
         static_cast<planning::DeviceId>(device_of(scheduler, *device).index())});
  }
  return Plan({new scheduler::Plan(scheduler.share(), std::move(recorded), planned, options.replay,
                                   options.max_in_flight),
               [](scheduler::Plan* plan) {
                 if (!was_forked()) delete plan;
               }});
}

}  // namespace tideline
