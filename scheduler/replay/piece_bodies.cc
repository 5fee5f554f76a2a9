#include "scheduler/replay/piece_bodies.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "base/logging.h"
#include "scheduler/execution/access_check.h"
#include "scheduler/replay/bindings.h"
#include "scheduler/replay/control/host_block.h"
#include "scheduler/replay/piece_commands.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {
namespace {

using planning::kNone;
using planning::NodeId;
using planning::Operand;
using planning::PieceId;
using Phase = PieceState::Phase;

/// The task that this thread is running in a lane.
/// It points to a local of the worker, because each access to a thread-local costs a call.
constinit thread_local const NodeId* running_node = nullptr;

/// What the bodies of a run's ops share. `piece` is `kNone` for a task of the fallback.
class RunBody : public Body {
 public:
  RunBody(std::shared_ptr<Run> run, PieceId piece) : run_(std::move(run)), piece_(piece) {}
  ~RunBody() override {
    if (piece_ == kNone || is_handed_over_) return;
    const Trampoline scope;
    hand_over();
  }

  Admission admit(Op& op) override {
    return piece_ != kNone ? run_->admit_piece(piece_, op) : run_->admit_task(op);
  }
  void on_skipped() override { run_->on_skipped(/*is_recorded_task=*/false); }

 protected:
  /// The piece has no further use for its slot on the host.
  void hand_over() {
    is_handed_over_ = true;
    run_->on_piece_enqueued_or_ended(piece_);
  }

  const std::shared_ptr<Run> run_;
  const PieceId piece_;

 private:
  bool is_handed_over_ = false;
};

/// One task as an op: a piece of its own, or a task of the fallback.
class TaskBody final : public RunBody {
 public:
  TaskBody(std::shared_ptr<Run> run, PieceId piece, NodeId node)
      : RunBody(std::move(run), piece), node_(node) {}

  ~TaskBody() override {
    if (!end_) return;
    try {
      note_time(end_->since(*start_));
    } catch (const Error&) {
      return;  // The device has failed, and so has the run.
    }
  }

  void on_skipped() override { run_->on_skipped(piece_ == kNone && !run_->plan().is_added(node_)); }

  void execute(Device* device, const Binding* of_uses) override {
    const Deadline start = run_->measurements() != nullptr ? Deadline::clock::now() : Deadline();
    recorded_body().execute(device, bindings(of_uses).data());
    if (run_->measurements() != nullptr) note_time(Deadline::clock::now() - start);
  }

  void encode(Encoder& encoder, const Binding* of_uses) override {
    if (run_->measurements() != nullptr) start_ = encoder.timestamp();
    recorded_body().encode(encoder, bindings(of_uses).data());
    if (start_) end_ = encoder.timestamp();
    if (piece_ != kNone) hand_over();
  }

 private:
  Body& recorded_body() {
    Body& original = *run_->plan().graph().nodes[node_].body;
    copy_ = original.copy_for_run();
    return copy_ ? *copy_ : original;
  }

  Bindings bindings(const Binding* of_uses) const {
    Bindings result;
    const planning::Graph& graph = run_->plan().graph();
    for (const std::uint32_t id : graph.operands_of[node_]) {
      const std::uint32_t param = graph.operands[id].param;
      result.push_back(param != kNone ? run_->table()->binding_of(param) : *of_uses++);
    }
    return result;
  }

  void note_time(std::chrono::duration<double> time) const {
    const Plan& plan = run_->plan();
    if (plan.is_added(node_)) return;
    (*run_->measurements())[plan.compiled().recorded_id(node_)] = {time.count(),
                                                                   plan.layout().device_of(node_)};
  }

  const NodeId node_;
  std::shared_ptr<Body> copy_;
  std::unique_ptr<backend::Timestamp> start_;
  std::unique_ptr<backend::Timestamp> end_;
};

/// A block for which the host decides: a piece of its own, or a task of the fallback.
class BlockBody final : public RunBody {
 public:
  BlockBody(std::shared_ptr<Run> run, PieceId piece, NodeId node)
      : RunBody(std::move(run), piece), node_(node) {}

  ~BlockBody() override {
    if (!block_ || run_->measurements() == nullptr) return;
    const Plan& plan = run_->plan();
    (*run_->measurements())[plan.compiled().recorded_id(node_)] = {
        std::chrono::duration<double>(Deadline::clock::now() - start_).count(),
        plan.layout().device_of(node_)};
  }

  void on_skipped() override { run_->on_skipped(piece_ == kNone); }

  Admission admit(Op& op) override {
    op_ = &op;
    return RunBody::admit(op);
  }

  void execute(Device*, const Binding*) override {
    start_ = Deadline::clock::now();
    block_.emplace(run_->plan(), node_, *run_->table(), *op_).start();
  }

 private:
  const NodeId node_;
  Op* op_ = nullptr;
  Deadline start_;
  std::optional<HostBlock> block_;
};

/// A piece that its device replays. If the piece cannot be recorded, or one of its tasks is
/// refused, the run falls back, so that only the tasks concerned fail.
class QueuedPiece final : public RunBody {
 public:
  using RunBody::RunBody;

  std::span<Device* const> devices_of_uses() const override {
    return run_->plan().devices_of_uses(piece_);
  }

  std::function<void()> prepare(DeviceQueue& queue, const Binding* places) override {
    if (run_->piece(piece_).phase == Phase::kWithdrawn) return nullptr;
    if (!cache().recording)
      return [this] { or_fall_back([&] { run_->plan().record(run_->in_flight_slot(), piece_); }); };
    bool would_stall = false;
    or_fall_back([&] {
      queue.with_encoder(
          [&](Encoder& encoder) { would_stall = commands(places).update(encoder, cache()); });
    });
    if (!would_stall) return nullptr;
    return [this] { or_fall_back([&] { cache().recording->instantiate(); }); };
  }

  void encode(Encoder& encoder, const Binding* places) override {
    PieceState& state = run_->piece(piece_);
    if (!state.advance(Phase::kAdmitted, Phase::kEncoding)) return;
    try {
      RoundBudget* const budget = run_->budget();
      const bool may_repeat = budget != nullptr && run_->plan().layout().pieces.size() == 1;
      commands(places).replay(encoder, cache(), may_repeat ? budget : nullptr);
    } catch (const TaskRefusal& refusal) {
      // Only if the tasks go into the queue one by one is it known which of them will run.
      // And the rest of a joint piece would not find its data where the piece has left it.
      if (refusal.encoder != &encoder || !devices_of_uses().empty()) throw;
      state.refused_task = refusal.task;
      state.refusal = refusal.cause();
      if (!state.advance(Phase::kEncoding, Phase::kRefused)) throw;
    }
    hand_over();
  }

 private:
  template <class Step>
  void or_fall_back(Step step) const {
    try {
      step();
    } catch (...) {
      log(LogLevel::kInfo, "a piece cannot be recorded: {}", describe(std::current_exception()));
      const Trampoline scope;
      run_->fall_back(Run::Cause::kFailure);
    }
  }

  PieceCommands commands(const Binding* places) const {
    const Plan& plan = run_->plan();
    return {plan, piece_, run_->table(), {places, plan.layout().pieces[piece_].places.size()}};
  }
  PieceCache& cache() const { return run_->in_flight_slot().pieces[piece_]; }
};

/// A piece that workers run in lanes: on the host's memory, or on a `sim` device that checks
/// accesses.
class LanesPiece final : public RunBody, private Lanes::Client {
 public:
  using RunBody::RunBody;

  void execute(Device*, const Binding* bindings) override {
    const planning::Piece& piece = run_->plan().layout().pieces[piece_];
    op_ = run_->piece(piece_).op.get();
    places_.assign(bindings, bindings + piece.places.size());
    for (std::size_t index = 0; index < piece.accesses.size() && places_.empty(); ++index) {
      const Use use = op_->use(index);
      const planning::ResourceId resource = piece.accesses[index].resource;
      if (use.region.empty()) continue;
      // The shift may wrap around, which only integers may do.
      const auto address = reinterpret_cast<std::uintptr_t>(use.buffer->directory().host_data());
      run_->in_flight_slot().host_addresses[resource].store(
          address + run_->table()->targets()[resource].shift, std::memory_order_relaxed);
    }
    if (const std::shared_ptr<Lanes> lanes = run_->start_lanes(piece_, *this)) {
      op_->defer_end();
      lanes->start();
    }
  }

  Op& acting_op(Op& op, bool exactly) override {
    const Trampoline scope;
    if (exactly) run_->fall_back(Run::Cause::kTaskWaits);
    Op* const proxy = running_node != nullptr ? run_->proxy_of(*running_node) : nullptr;
    return proxy != nullptr ? *proxy : op;
  }

 private:
  void serve(Lanes::Worker& worker) noexcept override {
    const Op::Running running(*op_);
    const planning::Graph& graph = run_->plan().graph();
    const planning::Layout& layout = run_->plan().layout();
    const NodeId* const nodes = &layout.order[layout.pieces[piece_].begin];
    const BindingTable& table = *run_->table();
    const std::atomic<std::uintptr_t>* const addresses =
        run_->in_flight_slot().host_addresses.data();
    Device* const device = op_->device();
    const bool is_plain = !device->checks_accesses();
    const trace::Id traced = op_->trace_id();
    NodeId node = kNone;
    const NodeId* const outer_node = std::exchange(running_node, &node);
    Bindings bindings;
    worker.work([&](std::uint32_t index) __attribute__((always_inline)) {
      node = nodes[index];
      const trace::Ticks began = traced != 0 ? trace::now() : 0;
      trace::Outcome outcome = trace::Outcome::kSucceeded;
      try {
        const planning::Node& task = graph.nodes[node];
        if (is_plain) [[likely]] {
          bind(graph, table, node, bindings, [&](const Operand& operand, const Region& region) {
            const std::uintptr_t start =
                addresses[operand.resource].load(std::memory_order_relaxed);
            return Binding{reinterpret_cast<std::byte*>(start + region.offset), region.pitch,
                           region.width, region.rows};
          });
          task.is_stateful ? execute_copy(*task.body, bindings)
                           : task.body->execute(device, bindings.data());
        } else {
          execute_checked(node);
        }
      } catch (...) {
        fail_running_task();
        outcome = trace::Outcome::kFailed;
      }
      if (traced != 0) note_in_trace(index, began, outcome);
    });
    running_node = outer_node;
    run_->end_returned_proxies();
  }

  [[gnu::noinline]] void execute_copy(Body& original, const Bindings& bindings) const {
    const std::shared_ptr<Body> copy = original.copy_for_run();
    if (!copy) return original.execute(op_->device(), bindings.data());
    try {
      copy->execute(op_->device(), bindings.data());
    } catch (...) {
      run_->keep_for_proxy(*running_node, copy);
      throw;
    }
    run_->keep_for_proxy(*running_node, copy);
  }

  [[gnu::noinline]] void execute_checked(NodeId node) const {
    const Plan& plan = run_->plan();
    Bindings bindings;
    bind_in_places(plan.graph(), *run_->table(), node, plan.layout().pieces[piece_].places, places_,
                   bindings);
    Bindings of_uses;
    for (std::size_t index = 0; index < bindings.size(); ++index) {
      if (plan.graph().operands[plan.graph().operands_of[node][index]].param == kNone)
        of_uses.push_back(bindings[index]);
    }
    const AccessCheck check(plan.uses_of_task(node, *run_->table()), of_uses);
    plan.graph().nodes[node].body->execute(op_->device(), bindings.data());
    check.verify();
  }

  [[gnu::noinline]] void fail_running_task() const {
    const Trampoline scope;
    run_->fall_back(Run::Cause::kFailure);
    run_->proxy_of(*running_node)->fail(ErrorCode::kTaskFailed, std::current_exception());
  }

  void note_in_trace(std::uint32_t index, trace::Ticks began, trace::Outcome outcome) const {
    const planning::Graph& graph = run_->plan().graph();
    const planning::Layout& layout = run_->plan().layout();
    const std::uint32_t position = layout.pieces[piece_].begin + index;
    const NodeId node = layout.order[position];
    op_->context().tracer().on_ran(
        op_->trace_id(), began, outcome,
        {index, graph.name(node), graph.nodes[node].location, layout.waits[position]});
  }

  int priority_of(std::uint32_t index) const noexcept override {
    const planning::Layout& layout = run_->plan().layout();
    return run_->priority_of(layout.order[layout.pieces[piece_].begin + index]);
  }
  void on_watched_node_done(std::uint32_t index) noexcept override {
    run_->on_task_done(piece_, index);
  }
  void on_finished() noexcept override { op_->release_end(); }

  Op* op_ = nullptr;
  std::vector<Binding> places_;  // Empty on the host's memory.
};

Op& create_task(std::shared_ptr<Run> run, PieceId piece, NodeId node, int run_priority,
                bool ignores_failures, bool follows) {
  const SmallVector<Use, 8> uses = run->plan().uses_of_task(node, *run->table());
  OpSpec spec = run->plan().spec_of_task(node, run_priority);
  spec.uses = uses;
  spec.ignores_failures = ignores_failures;
  spec.follows = follows;
  if (run->plan().graph().nodes[node].is_block)
    return Op::create<BlockBody>(spec, 0, std::move(run), piece, node);
  const Workload* const workload = run->plan().graph().nodes[node].workload;
  std::shared_ptr<Sample> sample =
      workload != nullptr ? workload->sample_on(*spec.device) : nullptr;
  Op& op = Op::create<TaskBody>(spec, 0, std::move(run), piece, node);
  if (sample) op.device_state().sample = std::move(sample);
  return op;
}

}  // namespace

Op& create_piece_op(std::shared_ptr<Run> run, PieceId id, int run_priority, bool follows) {
  const Plan& plan = run->plan();
  const planning::Piece& piece = plan.layout().pieces[id];
  // A piece never ignores failures, since it must make the run fall back for the pieces after it.
  if (plan.is_single_task(id))
    return create_task(std::move(run), id, plan.layout().order[piece.begin], run_priority, false,
                       follows);
  const SmallVector<Use, 8> uses = plan.uses_of_piece(id, *run->table());
  OpSpec spec = plan.spec_of_piece(id, run_priority);
  spec.uses = uses;
  spec.follows = follows;
  return plan.is_replayed(id) ? Op::create<QueuedPiece>(spec, 0, std::move(run), id)
                              : Op::create<LanesPiece>(spec, 0, std::move(run), id);
}

Op& create_task_op(std::shared_ptr<Run> run, NodeId node, int run_priority, bool ignores_failures) {
  return create_task(std::move(run), kNone, node, run_priority, ignores_failures,
                     /*follows=*/false);
}

}  // namespace tideline::scheduler
