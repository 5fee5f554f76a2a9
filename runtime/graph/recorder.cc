#include "runtime/graph/recorder.h"

#include <atomic>
#include <utility>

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
  if (!nested_) nested_ = interface_of(*recorded_);
  const bool gives_away = !std::exchange(was_included_, true) && size_of(*nested_) > kCheapToCopy;
  Inner inner{snapshot(), gives_away ? std::move(*nested_) : *nested_};
  if (gives_away) nested_.reset();
  inner.interface.add_uses_of(*recorded_);
  return inner;
}

void Recorder::include(Inner& inner, std::span<const Substitution> substitutions,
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
