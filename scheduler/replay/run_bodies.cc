// The ops that do a run's work: for one task, for a piece in a device's queue, and for one on the
// host.

#include <algorithm>
#include <chrono>
#include <utility>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/replay/bindings.h"
#include "scheduler/replay/piece_commands.h"
#include "scheduler/replay/run.h"

namespace tideline::scheduler {
namespace {

using planning::kNone;
using planning::NodeId;
using planning::Operand;
using planning::PieceId;

/// The task that this thread runs for a piece on the host.
thread_local NodeId running_node = kNone;

}  // namespace

/// One task as an op, which may be a piece too.
class Run::NodeBody final : public Body {
 public:
  NodeBody(std::shared_ptr<Run> run, NodeId node, PieceId piece)
      : run_(std::move(run)), node_(node), piece_(piece) {}

  ~NodeBody() override {
    if (!end_) return;
    try {
      note_time(end_->since(*start_));
    } catch (const Error&) {
      return;  // The device has failed, and so has the run.
    }
  }

  bool admit(Op& op) override { return run_->admit(piece_, op); }
  void on_skipped() override { run_->note_skip(piece_ != kNone); }

  void execute(Device* device, const Binding* of_uses) override {
    const Deadline start = run_->measurements_ != nullptr ? Deadline::clock::now() : Deadline();
    recorded().execute(device, bindings(of_uses).data());
    if (run_->measurements_ != nullptr) note_time(Deadline::clock::now() - start);
  }

  void encode(Encoder& encoder, const Binding* of_uses) override {
    if (run_->measurements_ != nullptr) start_ = encoder.timestamp();
    recorded().encode(encoder, bindings(of_uses).data());
    if (start_) end_ = encoder.timestamp();
  }

 private:
  Body& recorded() {
    Body& original = *run_->plan_->graph().nodes[node_].body;
    copy_ = original.copy_for_run();
    return copy_ ? *copy_ : original;
  }

  Bindings bindings(const Binding* of_uses) const {
    Bindings result;
    const planning::Graph& graph = run_->plan_->graph();
    for (const std::uint32_t id : graph.operands_of[node_]) {
      const std::uint32_t param = graph.operands[id].param;
      result.push_back(param != kNone ? run_->table_->binding_of(param) : *of_uses++);
    }
    return result;
  }

  void note_time(std::chrono::duration<double> time) const {
    const Plan& plan = *run_->plan_;
    const NodeId id = plan.compiled().recorded_id(node_);
    if (id >= run_->measurements_->size()) return;  // Planning has added it.
    (*run_->measurements_)[id] = {time.count(),
                                  plan.layout().pieces[plan.layout().piece_of[node_]].device};
  }

  const std::shared_ptr<Run> run_;
  const NodeId node_;
  const PieceId piece_;
  std::shared_ptr<Body> copy_;
  std::unique_ptr<backend::Timestamp> start_;
  std::unique_ptr<backend::Timestamp> end_;
};

/// A piece that its device replays. The first of its op's uses are its places.
class Run::QueuedPiece final : public Body {
 public:
  QueuedPiece(std::shared_ptr<Run> run, PieceId id) : run_(std::move(run)), id_(id) {}

  bool admit(Op& op) override { return run_->admit(id_, op); }
  void on_skipped() override { run_->note_skip(/*is_of_piece=*/true); }

  std::function<void()> prepare(DeviceQueue& queue, const Binding* places) override {
    if (!cache().recording) return [this] { run_->plan_->prepare(*run_->in_flight_slot_, id_); };
    bool would_stall = false;
    queue.with_encoder(
        [&](Encoder& encoder) { would_stall = script(places).update(encoder, cache()); });
    if (!would_stall) return nullptr;
    return [&recording = *cache().recording] { recording.instantiate(); };
  }

  void encode(Encoder& encoder, const Binding* places) override {
    const bool is_whole_plan = run_->plan_->layout().pieces.size() == 1;
    script(places).replay(encoder, cache(), is_whole_plan ? run_->budget_ : nullptr);
  }

 private:
  PieceCommands script(const Binding* places) const {
    const Plan& plan = *run_->plan_;
    return {plan, id_, run_->table_, {places, plan.layout().pieces[id_].places.size()}};
  }
  PieceCache& cache() const { return run_->in_flight_slot_->pieces[id_]; }

  const std::shared_ptr<Run> run_;
  const PieceId id_;
};

/// A piece that the host's workers run in lanes.
class Run::HostPiece final : public Body, private Lanes::Client {
 public:
  HostPiece(std::shared_ptr<Run> run, PieceId id) : run_(std::move(run)), id_(id) {}

  ~HostPiece() override {
    if (op_ == nullptr) return;
    const Trampoline scope;
    const std::lock_guard lock(run_->mutex_);
    if (!run_->is_apart_) run_->make_final(id_);
  }

  bool admit(Op& op) override {
    if (run_->admit(id_, op)) op_ = &op;
    return op_ != nullptr;
  }
  void on_skipped() override { run_->note_skip(/*is_of_piece=*/true); }

  void execute(Device* device, const Binding*) override {
    std::unique_lock lock(run_->mutex_);
    run_->pieces_[id_].has_started = true;
    const std::shared_ptr<Lanes> lanes = run_->pieces_[id_].lanes;
    lock.unlock();
    op_->defer_end();
    lanes->start(*this, *device->executor(), run_->priority_);
  }

  Op& acting_op(Op& op, bool exactly) override {
    const Trampoline scope;
    const std::lock_guard lock(run_->mutex_);
    if (exactly) run_->take_apart();
    const auto stand_in = run_->stand_ins_.find(running_node);
    return stand_in != run_->stand_ins_.end() ? *stand_in->second : op;
  }

 private:
  void serve(Lanes::Worker& worker) noexcept override {
    const Op::Running running(*op_);
    const planning::Graph& graph = run_->plan_->graph();
    const planning::Layout& layout = run_->plan_->layout();
    const NodeId* const nodes = &layout.order[layout.pieces[id_].begin];
    const BindingTable& table = *run_->table_;
    Device* const device = op_->device();
    NodeId& node = running_node;
    Bindings bindings;
    std::shared_ptr<Body> copy;
    const trace::Id traced = op_->trace_id();
    worker.work([&](std::uint32_t index) __attribute__((always_inline)) {
      node = nodes[index];
      const trace::Ticks began = traced != 0 ? trace::now() : 0;
      trace::Outcome outcome = trace::Outcome::kSucceeded;
      try {
        bind(graph, table, node, bindings, [&](const Operand& operand, const Region& region) {
          const auto& [buffer, shift] = table.targets()[operand.slot];
          return Binding{buffer->directory().host_data() + (region.offset + shift), region.pitch,
                         region.width, region.rows};
        });
        const planning::Node& task = graph.nodes[node];
        if (task.is_stateful) copy = task.body->copy_for_run();
        (copy ? *copy : *task.body).execute(device, bindings.data());
      } catch (...) {
        acting_op(*op_, /*exactly=*/true).fail(ErrorCode::kTaskFailed, std::current_exception());
        outcome = trace::Outcome::kFailed;
      }
      if (copy) keep_if_deferred(std::exchange(copy, nullptr));
      if (traced != 0) note_in_trace(index, began, outcome);
    });
    std::unique_lock lock(run_->mutex_);
    const std::vector<OpRef> ended = run_->take_ended_stand_ins();
    lock.unlock();
    for (const OpRef& op : ended) op->release_end();
  }

  /// A task that has deferred its end has a stand-in, and may still use what its closure captured.
  [[gnu::noinline]] void keep_if_deferred(const std::shared_ptr<Body>& copy) const {
    const std::lock_guard lock(run_->mutex_);
    if (run_->stand_ins_.contains(running_node)) run_->closure_copies_.push_back(copy);
  }

  void note_in_trace(std::uint32_t index, trace::Ticks began, trace::Outcome outcome) const {
    const planning::Graph& graph = run_->plan_->graph();
    const planning::Layout& layout = run_->plan_->layout();
    const std::uint32_t position = layout.pieces[id_].begin + index;
    const NodeId node = layout.order[position];
    run_->scheduler_.tracer().on_ran(
        op_->trace_id(), began, outcome,
        {index, graph.name(node), graph.nodes[node].location, layout.waits[position]});
  }

  void on_finished() noexcept override { op_->release_end(); }

  const std::shared_ptr<Run> run_;
  const PieceId id_;
  Op* op_ = nullptr;  // Once it is admitted.
};

SmallVector<Use, 8> Run::uses_of(NodeId node, Extent extent) const {
  SmallVector<Use, 8> uses;
  for (const std::uint32_t id : plan_->graph().operands_of[node]) {
    const Operand& operand = plan_->graph().operands[id];
    if (operand.param != kNone) continue;
    uses.push_back(extent == Extent::kPlanned
                       ? table_->use_of(operand.slot, operand.region, operand.planned_mode())
                       : table_->use_of(operand));
  }
  return uses;
}

OpSpec Run::spec_of(NodeId node) const {
  const planning::Node& recorded = plan_->graph().nodes[node];
  Device& device = plan_->device_of(plan_->layout().piece_of[node]);
  return {.context = scheduler_,
          .device = &device,
          .route = recorded.is_user_code && device.executor() != nullptr ? Route::kWorker
                                                                         : device.compute_route(),
          .is_task = true,
          .name = plan_->graph().name(node),
          .location = recorded.location,
          .priority = recorded.priority != 0 ? recorded.priority : priority_};
}

Op& Run::create_node_op(NodeId node, PieceId as_piece) {
  const SmallVector<Use, 8> uses = uses_of(node);
  OpSpec spec = spec_of(node);
  spec.uses = uses;
  spec.asks_admission = as_piece != kNone;
  // A piece must hear of every failure before it, for the sake of those after it.
  spec.ignores_failures = as_piece == kNone && plan_->graph().nodes[node].ignores_failures;
  return Op::create<NodeBody>(spec, 0, shared_from_this(), node, as_piece);
}

Op& Run::create_piece_op(PieceId id) {
  const planning::Piece& piece = plan_->layout().pieces[id];
  if (piece.size() == 1) return create_node_op(plan_->layout().order[piece.begin], id);
  SmallVector<Use, 8> uses;
  uses.reserve(piece.places.size() + piece.accesses.size());
  for (const planning::Access& place : piece.places) {
    uses.push_back(table_->use_of(place.slot, place.region, AccessMode::kRead));
    uses.back().role = Use::Role::kNoData;
  }
  for (const planning::Access& access : piece.accesses) uses.push_back(table_->use_of(access));
  Device& device = plan_->device_of(id);
  const OpSpec spec{.context = scheduler_,
                    .device = &device,
                    .route = device.compute_route(),
                    .name = plan_->name_of(id),
                    .priority = priority_,
                    .asks_admission = true,
                    .uses = uses,
                    .traffic = {.tasks = piece.size()}};
  if (!device.has_own_memory()) return Op::create<HostPiece>(spec, 0, shared_from_this(), id);
  return Op::create<QueuedPiece>(spec, 0, shared_from_this(), id);
}

}  // namespace tideline::scheduler
