#include "devices/submission/recording.h"

#include <utility>

namespace tideline {

/// Adapts a command graph for a back end, and counts the launches of each task that the back end
/// reads.
class Recording::BackendView final : public backend::CommandGraph {
 public:
  BackendView(Recording& recording, DeviceCore& device, QueueLocals& locals,
              const tideline::CommandGraph& graph)
      : recording_(recording), device_(device), locals_(locals), graph_(graph) {}

  std::size_t size() const override { return graph_.size(); }
  std::span<const std::uint32_t> waits(std::size_t task) const override {
    return graph_.waits(task);
  }

  backend::Device* peer(std::size_t task) const override {
    DeviceCore* const core = graph_.peer(task);
    return core != nullptr ? &core->backend() : nullptr;
  }

  void write(std::size_t task, backend::CommandSink& sink) const override {
    DeviceCore* const core = graph_.peer(task);
    Encoder encoder(sink, core != nullptr ? *core : device_, locals_);
    graph_.encode(task, encoder);
    std::size_t& sum = core != nullptr ? recording_.peer_launches_[core] : recording_.own_launches_;
    sum -= std::exchange(recording_.launches_[task], encoder.launches());
    sum += encoder.launches();
  }

 private:
  Recording& recording_;
  DeviceCore& device_;
  QueueLocals& locals_;
  const tideline::CommandGraph& graph_;
};

/// The back end's recording. Null if the graph is empty, or if the device has no recordings.
backend::Recording* Recording::recorded_on(DeviceCore& device, const CommandGraph& graph) {
  if (!recorded_ && graph.size() != 0) recorded_ = device.backend().create_recording(options_);
  if (recorded_) launches_.resize(graph.size());
  return recorded_.get();
}

void Recording::prepare(DeviceCore& device, const CommandGraph& graph) {
  const std::lock_guard lock(mutex_);
  QueueLocals unused;
  if (backend::Recording* recorded = recorded_on(device, graph)) {
    recorded->prepare(BackendView(*this, device, unused, graph));
  }
}

bool Recording::update(Encoder& encoder, const CommandGraph& graph,
                       std::span<const std::uint32_t> changed) {
  const std::lock_guard lock(mutex_);
  backend::Recording* recorded = recorded_on(encoder.device_, graph);
  if (recorded == nullptr) return false;
  std::vector<std::uint32_t> all;
  if (!std::exchange(is_up_to_date_, false)) {
    for (std::uint32_t task = 0; task < graph.size(); ++task) all.push_back(task);
    changed = all;
  }
  const BackendView view(*this, encoder.device_, encoder.locals_, graph);
  const bool would_stall = recorded->update(*encoder.queue_, view, changed);
  is_up_to_date_ = true;
  return would_stall;
}

void Recording::instantiate() {
  const std::lock_guard lock(mutex_);
  is_up_to_date_ = false;
  recorded_->instantiate();
  is_up_to_date_ = true;
}

std::size_t Recording::replay(Encoder& encoder, const CommandGraph& graph, const Rounds& rounds) {
  const std::lock_guard lock(mutex_);
  if (recorded_) {
    const BackendView view(*this, encoder.device_, encoder.locals_, graph);
    is_up_to_date_ = false;
    const auto replayed = recorded_->replay(*encoder.queue_, view, rounds);
    is_up_to_date_ = true;
    if (replayed) {
      encoder.commands_ += replayed->commands;
      const std::size_t counted = rounds.flag.empty() ? replayed->rounds : 1;
      encoder.launches_ += own_launches_ * counted;
      for (const auto& [peer, launches] : peer_launches_)
        peer->counters().launches.fetch_add(launches * counted, std::memory_order_relaxed);
      return replayed->rounds;
    }
  }
  for (std::size_t task = 0; task < graph.size(); ++task)
    graph.peer(task) != nullptr ? encode_for_peer(encoder, graph, task)
                                : graph.encode(task, encoder);
  return 1;
}

void Recording::encode_for_peer(Encoder& encoder, const CommandGraph& graph, std::size_t task) {
  DeviceCore& peer = *graph.peer(task);
  Encoder of_peer(*encoder.queue_, peer, encoder.locals_);
  of_peer.faults_ = encoder.faults_;
  graph.encode(task, of_peer);
  encoder.commands_ += of_peer.commands();
  peer.counters().launches.fetch_add(of_peer.launches(), std::memory_order_relaxed);
}

std::string Recording::method() const {
  const std::lock_guard lock(mutex_);
  return recorded_ ? recorded_->method() : "commands one by one";
}

}  // namespace tideline
