#include "runtime/graph/recorder.h"

#include <atomic>
#include <utility>
#include <vector>

#include "base/label.h"

namespace tideline::detail {
namespace {

std::atomic<std::uint64_t> graphs_made{0};

std::size_t size_of(const scheduler::Recorded& interface) {
  return interface.buffers.size() + interface.params.size();
}

}  // namespace

Recorder::Recorder(std::shared_ptr<scheduler::Scheduler> scheduler)
    : scheduler_(std::move(scheduler)), id_(++graphs_made) {}

std::shared_ptr<const scheduler::Recorded> Recorder::snapshot() {
  is_shared_ = true;
  return recorded_;
}

scheduler::Recorded& Recorder::recorded() {
  if (is_shared_) recorded_ = std::make_shared<scheduler::Recorded>(recorded_->branch());
  is_shared_ = false;
  return *recorded_;
}

ParamRef Recorder::round() {
  constexpr std::uint32_t kFirst = 0;
  if (!recorded_->round) recorded().round = make_param(&kFirst, sizeof(kFirst), std::nullopt);
  return recorded_->round;
}

void Recorder::check(std::span<const Node> nodes) const {
  for (const Node& node : nodes) {
    if (node.graph_ != id_) throw_invalid("an edge cannot lead to or from a node of another graph");
  }
}

Node Recorder::close(std::span<const Node> after) {
  Node node;
  node.graph_ = id_;
  node.first_ = node.last_ = static_cast<std::uint32_t>(recorded_->graph.size() - 1);
  for (const Node& earlier : after) precede(earlier, node);
  return node;
}

Node Recorder::span(Node first, Node last) {
  first.last_ = last.last_;
  return first;
}

void Recorder::precede(Node earlier, Node later) {
  for (std::uint32_t from = earlier.first_; from <= earlier.last_; ++from) {
    for (std::uint32_t to = later.first_; to <= later.last_; ++to)
      recorded().graph.edges.emplace_back(from, to);
  }
}

Recorder::Inner Recorder::as_inner() {
  constexpr std::size_t kCheapToCopy = 64;
  auto& nested = nested_ ? *nested_ : nested_.emplace(interface_of(*recorded_));
  const bool gives_away = !std::exchange(was_included_, true) && size_of(nested) > kCheapToCopy;
  Inner inner{snapshot(), gives_away ? std::move(nested) : nested};
  if (gives_away) nested_.reset();
  inner.interface.add_uses_of(*recorded_);
  return inner;
}

void Recorder::include(Inner& inner, std::span<const Substitution> substitutions,
                       const TaskSpec& spec, const scheduler::Control& control) {
  std::vector<Substitution> all(substitutions.begin(), substitutions.end());
  inner.interface.round = inner.recorded->round;
  for (const Substitution& substitution : all) {
    if (substitution.param && substitution.param == inner.interface.round)
      scheduler::refuse_to_bind_round();
  }
  // Unless the inner graph is a loop, its rounds are those of this graph.
  if (!control.rounds && inner.interface.round_id() != planning::kNone)
    all.push_back({.param = inner.interface.round, .value = round()});
  if (!control.is_needed()) return inline_later(inner, all, spec);
  scheduler::Block::record(
      recorded(),
      {.location = spec.location, .priority = spec.priority, .ignores_failures = spec.always_runs},
      spec.name, scheduler::task_label(spec.name, spec.location), inner.recorded, all, control);
}

void Recorder::inline_later(Inner& inner, std::span<const Substitution> substitutions,
                            const TaskSpec& spec) {
  try {
    inner.interface.retarget(substitutions);
  } catch (const Error&) {
    flatten(inner.recorded)->retarget(substitutions);  // Throws the same error, with task names.
    throw;
  }
  recorded().include(inner.recorded, substitutions, spec.name, spec.location);
  if (!nested_) return;
  inner.interface.substitute(*inner.recorded, substitutions);
  if (size_of(inner.interface) > size_of(*nested_)) std::swap(inner.interface, *nested_);
  nested_->add_uses_of(inner.interface);
}

}  // namespace tideline::detail
