#include "runtime/graph/recorder.h"

#include <atomic>
#include <utility>

namespace tideline::detail {
namespace {

std::atomic<std::uint64_t> graphs_made{0};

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
  interface_.reset();
  return *recorded_;
}

void Recorder::check(std::span<const Node> nodes) const {
  for (const Node& node : nodes) {
    if (node.graph_ != id_) throw_invalid("an edge cannot lead to or from a node of another graph");
  }
}

Node Recorder::close(std::span<const Node> after) {
  Node node;
  node.graph_ = id_;
  node.index_ = static_cast<std::uint32_t>(recorded_->graph.size() - 1);
  for (const Node& earlier : after) precede(earlier, node);
  return node;
}

void Recorder::precede(Node earlier, Node later) {
  recorded().graph.edges.emplace_back(earlier.index_, later.index_);
}

Recorder::Inner Recorder::as_inner(bool with_interface) {
  // The outer graph cannot see `inner_interfaces_`, so pass on an interface that includes them.
  if (!interface_ && (with_interface || !inner_interfaces_.empty()))
    interface_ = interface_of(snapshot(), inner_interfaces_);
  return {snapshot(), interface_};
}

void Recorder::include(const Inner& inner, std::span<const Substitution> substitutions,
                       const TaskSpec& spec) {
  try {
    if (!substitutions.empty()) inner.interface->retarget(substitutions);
  } catch (const Error&) {
    flatten(inner.recorded)->retarget(substitutions);  // Throws the same error, with task names.
    throw;
  }
  recorded().include(inner.recorded, substitutions, spec.name, spec.location);
  if (inner.interface) inner_interfaces_.emplace(inner.recorded.get(), inner.interface);
}

}  // namespace tideline::detail
