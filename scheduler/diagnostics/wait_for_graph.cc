#include "scheduler/diagnostics/wait_for_graph.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/diagnostics/inline_wait.h"
#include "scheduler/diagnostics/nested_wait.h"
#include "scheduler/execution/dispatcher.h"

namespace tideline::scheduler {
namespace {

constexpr std::size_t kMostNamed = 3;
constexpr std::size_t kMostInCycle = 20;

/// What an op that has no unmet dependency is doing.
std::string status_of(Op& op) {
  switch (op.state()) {
    case Op::State::kPending:
      return op.route() == Route::kWorker ? "is ready, and waits for a thread" : "is ready";
    case Op::State::kStarted: {
      const Deferral* const deferral = op.find_deferral();
      const auto awaited = deferral != nullptr ? deferral->waits_for() : std::nullopt;
      const std::string doing = awaited ? "waits for " + *awaited : "is running";
      return op.made_stop_request() != nullptr ? doing + ", and was asked to stop" : doing;
    }
    case Op::State::kEnqueued:
      return str_format("is in the device's queue, with timeline value {}", op.value());
    case Op::State::kCancelled:
      return op.is_poisoned() ? "was cancelled" : "was withdrawn";
    default:
      return "is ending";
  }
}

}  // namespace

WaitForGraph::WaitForGraph(OpContext& context, bool with_nested_waits)
    : time_point_waits_(context.time_point_waits().pending()) {
  Dispatcher& dispatcher = Dispatcher::of(context);
  const auto open = context.keep_devices_open();
  for (const auto& [op, point] : time_point_waits_) index_of(*op);
  for (const std::unique_ptr<Device>& device : context.devices()) add_device(*device);
  for (const InlineWait::Snapshot& wait : InlineWait::all(context)) {
    // A fork that its waiter runs is on no timeline.
    if (!indices_.contains(wait.awaited->body_op().get()))
      add(*wait.awaited->body_op(), status_of(*wait.awaited));
  }
  for (const OpRef& op : dispatcher.deferred_submitter().ops())
    add(*op, "waits for a call of the driver, which may wait for all kernels that are running");
  for (const OpRef& op : dispatcher.open_choices().waiting())
    add(*op, "waits until an earlier launch of its kernel has been timed");
  if (with_nested_waits) {
    for (const auto& [waiter, awaited] : NestedWait::all(context)) add_wait(*waiter, *awaited);
  }
  for (const std::unique_ptr<Device>& device : context.devices()) {
    if (MemorySpace* space = dispatcher.memory_space(*device)) add_memory(space->reclaimer());
  }
  add_successors();
  add_time_point_waits();
}

std::vector<WaitForGraph::PendingWait> WaitForGraph::unsatisfiable_waits(OpContext& context) {
  if (!context.time_point_waits().oldest()) return {};
  // A snapshot can miss an op that is moving, so two must agree.
  const std::vector<PendingWait> before = WaitForGraph(context).find_unsatisfiable();
  std::vector<PendingWait> waits = WaitForGraph(context).find_unsatisfiable();
  if (!std::ranges::equal(waits, before, {}, &PendingWait::first, &PendingWait::first))
    waits.clear();
  return waits;
}

std::size_t WaitForGraph::index_of(Op& op) {
  const auto [entry, is_new] = indices_.emplace(&op, entries_.size());
  if (is_new) entries_.push_back({OpRef(op)});
  return entry->second;
}

void WaitForGraph::add(Op& op, std::string reason) {
  const std::size_t index = index_of(op);
  entries_[index].reasons.push_back(std::move(reason));
}

void WaitForGraph::add_wait(Op& op, Op& other) {
  const std::size_t earlier = index_of(other);
  const std::size_t later = index_of(op);
  std::vector<Wait>& waits = entries_[later].waits;
  if (waits.empty() || waits.back().others != std::vector{earlier}) waits.push_back({{earlier}});
}

void WaitForGraph::add_device(Device& device) {
  for (const OpRef& op : outstanding_ops(device)) add(*op->body_op(), status_of(*op));
  for (const auto& queue : device.queues().all()) {
    queue->for_each_retry(
        [&](Job& job) { add(static_cast<Op&>(job), "waits for room in the device's queue"); });
  }
}

/// The only waits in the graph so far must be the nested ones.
void WaitForGraph::add_memory(Reclaimer& reclaimer) {
  const Reclaimer::Waiters waiters = reclaimer.waiters();
  std::vector<std::size_t> holders;
  holders.reserve(waiters.holders.size());
  for (const OpRef& holder : waiters.holders) holders.push_back(index_of(*holder));
  const auto waits = [&](std::size_t holder) { return !entries_[holder].waits.empty(); };
  const bool all_hold_on = !holders.empty() && std::ranges::all_of(holders, waits);
  for (const auto& [op, bytes, needs_a_holder] : waiters.ops) {
    if (needs_a_holder && all_hold_on) {
      const std::size_t index = index_of(*op);
      entries_[index].waits.push_back({holders, str_format("{} bytes of device memory", bytes)});
    } else {
      add(*op, "waits for device memory");
    }
  }
}

void WaitForGraph::add_successors() {
  // NOLINTNEXTLINE(modernize-loop-convert): it adds entries.
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const OpRef op = entries_[index].op;
    for (const OpRef& successor : op->successors()) add_wait(*successor, *op);
    CompositeOp* const run = op->composite();
    if (run == nullptr || op->is_task()) continue;  // Each run is found by its summary op.
    runs_.push_back(run);
    const CompositeOp::HiddenWaits hidden = run->hidden_waits();
    for (const auto& [waiter, awaited] : hidden.waits) add_wait(*waiter, *awaited);
    for (const OpRef& own : hidden.own_ops) {
      if (own && !own->is_retired()) entries_[index_of(*own)].run = run;
    }
  }
}

void WaitForGraph::add_time_point_waits() {
  if (time_point_waits_.empty()) return;
  std::multimap<std::pair<const TimelineSignal*, std::uint64_t>, std::size_t> signallers;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    for (const TimePoint& point : entries_[index].op->signals()) {
      signallers.emplace(std::pair(point.signal.get(), point.value), index);
    }
  }
  for (const auto& [op, point] : time_point_waits_) {
    Wait wait{
        {}, str_format("value {} of a timeline that is at {}", point.value, point.signal->value())};
    auto signaller = signallers.lower_bound({point.signal.get(), point.value});
    // The bound keeps the time linear. Later signallers could help only by signalling out of order.
    for (; signaller != signallers.end() && signaller->first.first == point.signal.get() &&
           wait.others.size() < kMostLines;
         ++signaller) {
      wait.others.push_back(signaller->second);
    }
    entries_[indices_.at(op.get())].waits.push_back(std::move(wait));
  }
}

std::string WaitForGraph::describe(const Wait& wait, std::size_t other) const {
  const std::string label = entries_[other].op->label();
  return wait.what.empty() ? label : str_format("{}, from {}", wait.what, label);
}

std::string WaitForGraph::text(std::size_t most_lines) const {
  if (entries_.empty()) return "no task is pending\n";
  std::string text = cycle(nullptr);
  if (!text.empty()) text += '\n';
  const BufferLabels buffers(Dispatcher::of(entries_[0].op->context()).buffers());
  for (const Entry& entry : std::span(entries_).first(std::min(entries_.size(), most_lines))) {
    std::vector<std::string> parts = entry.reasons;
    for (const Wait& wait : std::span(entry.waits).last(std::min(entry.waits.size(), kMostNamed))) {
      parts.push_back("waits for " + (wait.others.empty()
                                          ? wait.what + ", which no pending task signals"
                                          : describe(wait, wait.others.front())));
    }
    if (entry.waits.size() > kMostNamed)
      parts.push_back(str_format("for {} more", entry.waits.size() - kMostNamed));
    text += entry.op->label();
    for (const std::string& part : parts) text += (&part == parts.data() ? " " : ", and ") + part;
    text += buffers.mention(*entry.op) + '\n';
  }
  std::size_t lines_left = most_lines - std::min(most_lines, entries_.size());
  for (CompositeOp* run : runs_) {
    for (const std::string& line : run->describe_tasks(lines_left)) {
      text += line + '\n';
      --lines_left;
    }
  }
  if (entries_.size() > most_lines)
    text += str_format("and {} more\n", entries_.size() - most_lines);
  return text;
}

std::vector<WaitForGraph::PendingWait> WaitForGraph::find_unsatisfiable() const {
  const std::vector<bool> stuck = find_stuck();
  std::vector<PendingWait> unsatisfiable;
  for (const PendingWait& pending : time_point_waits_) {
    const std::size_t index = indices_.at(pending.first.get());
    const auto has_no_source = [](const Wait& wait) { return wait.others.empty(); };
    if (stuck[index] || std::ranges::any_of(entries_[index].waits, has_no_source))
      unsatisfiable.push_back(pending);
  }
  return unsatisfiable;
}

/// Simulates ending each op whose waits can all be met, and returns which ops are left.
std::vector<bool> WaitForGraph::find_stuck() const {
  struct Clause {
    std::size_t entry;
    bool is_met = false;
  };
  std::vector<Clause> clauses;
  std::vector<std::vector<std::size_t>> meets(entries_.size());
  std::vector<std::size_t> unmet(entries_.size());
  std::vector<std::size_t> ending;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    for (const Wait& wait : entries_[index].waits) {
      if (wait.others.empty() || entries_[index].op->is_retired()) continue;
      for (const std::size_t other : wait.others) meets[other].push_back(clauses.size());
      clauses.push_back({index});
      ++unmet[index];
    }
    if (unmet[index] == 0) ending.push_back(index);
  }
  std::vector<bool> stuck(entries_.size(), true);
  for (std::size_t next = 0; next < ending.size(); ++next) {
    stuck[ending[next]] = false;
    for (const std::size_t id : meets[ending[next]]) {
      Clause& clause = clauses[id];
      if (!std::exchange(clause.is_met, true) && --unmet[clause.entry] == 0)
        ending.push_back(clause.entry);
    }
  }
  return stuck;
}

/// Each op of the cycle, with its wait for the next.
std::vector<std::pair<std::size_t, const WaitForGraph::Wait*>> WaitForGraph::find_cycle(
    const Op* op) const {
  const std::vector<bool> stuck = find_stuck();
  const auto known = indices_.find(op);
  std::size_t start =
      known != indices_.end() ? known->second : std::ranges::find(stuck, true) - stuck.begin();
  if (start == stuck.size() || !stuck[start] || (op != nullptr && known == indices_.end()))
    return {};

  // A stuck op has a wait that only stuck ops could meet, so this walk must reach a cycle.
  const auto unsatisfiable_wait = [&](std::size_t index) -> const Wait& {
    return *std::ranges::find_if(entries_[index].waits, [&](const Wait& wait) {
      return !wait.others.empty() &&
             std::ranges::all_of(wait.others, [&](std::size_t other) { return stuck[other]; });
    });
  };
  std::vector<bool> seen(entries_.size());
  for (; !seen[start]; start = unsatisfiable_wait(start).others.front()) seen[start] = true;

  std::vector<std::pair<std::size_t, const Wait*>> steps;
  for (std::size_t index = start; steps.empty() || index != start;
       index = steps.back().second->others.front())
    steps.emplace_back(index, &unsatisfiable_wait(index));
  return steps;
}

std::string WaitForGraph::cycle(const Op* op) const {
  const auto steps = find_cycle(op);
  if (steps.empty()) return {};
  std::string text = "there is a cycle: " + entries_[steps.front().first].op->label();
  for (std::size_t step = 0; step < std::min(steps.size(), kMostInCycle); ++step) {
    const Wait& wait = *steps[step].second;
    text +=
        (step == 0 ? " waits for " : ", which waits for ") + describe(wait, wait.others.front());
  }
  return steps.size() > kMostInCycle ? text + ", and so on" : text;
}

bool WaitForGraph::relax_cycle(const Op* op) const {
  const Trampoline scope;
  bool has_changed = false;
  for (const auto& [index, wait] : find_cycle(op)) {
    if (entries_[index].run != nullptr)
      has_changed |= entries_[index].run->relax(/*lifts_limits=*/true);
  }
  return has_changed;
}

void WaitForGraph::relax_all() const {
  const Trampoline scope;
  for (CompositeOp* run : runs_) run->relax(/*lifts_limits=*/false);
}

}  // namespace tideline::scheduler
