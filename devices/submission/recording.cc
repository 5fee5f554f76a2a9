#include "devices/submission/recording.h"

#include <utility>

namespace tideline {

/// A script as a back end reads it. It counts the launches of the tasks that are read.
class Recording::Translation final : public backend::Script {
 public:
  Translation(Recording& recording, DeviceCore& device, QueueLocals& locals,
              const tideline::Script& script)
      : recording_(recording), device_(device), locals_(locals), script_(script) {}

  std::size_t size() const override { return script_.size(); }
  std::span<const std::uint32_t> waits(std::size_t task) const override {
    return script_.waits(task);
  }

  void write(std::size_t task, backend::CommandSink& sink) const override {
    Encoder encoder(sink, device_, locals_);
    script_.encode(task, encoder);
    recording_.all_launches_ -= std::exchange(recording_.launches_[task], encoder.launches());
    recording_.all_launches_ += encoder.launches();
  }

 private:
  Recording& recording_;
  DeviceCore& device_;
  QueueLocals& locals_;
  const tideline::Script& script_;
};

/// Null if there is nothing to record, or no way to.
backend::Recording* Recording::recorded_on(DeviceCore& device, const Script& script) {
  if (!recorded_ && script.size() != 0) recorded_ = device.backend().create_recording(options_);
  if (recorded_) launches_.resize(script.size());
  return recorded_.get();
}

void Recording::prepare(DeviceCore& device, const Script& script) {
  const std::lock_guard lock(mutex_);
  QueueLocals unused;
  if (backend::Recording* recorded = recorded_on(device, script)) {
    recorded->prepare(Translation(*this, device, unused, script));
  }
}

bool Recording::update(Encoder& encoder, const Script& script,
                       std::span<const std::uint32_t> changed) {
  const std::lock_guard lock(mutex_);
  backend::Recording* recorded = recorded_on(encoder.device_, script);
  if (recorded == nullptr) return false;
  std::vector<std::uint32_t> all;
  if (!std::exchange(is_sound_, false)) {
    for (std::uint32_t task = 0; task < script.size(); ++task) all.push_back(task);
    changed = all;
  }
  const Translation translation(*this, encoder.device_, encoder.locals_, script);
  const bool would_stall = recorded->update(*encoder.queue_, translation, changed);
  is_sound_ = true;
  return would_stall;
}

void Recording::instantiate() {
  const std::lock_guard lock(mutex_);
  is_sound_ = false;
  recorded_->instantiate();
  is_sound_ = true;
}

std::size_t Recording::replay(Encoder& encoder, const Script& script, const Rounds& rounds) {
  const std::lock_guard lock(mutex_);
  if (recorded_) {
    const Translation translation(*this, encoder.device_, encoder.locals_, script);
    is_sound_ = false;
    const auto replayed = recorded_->replay(*encoder.queue_, translation, rounds);
    is_sound_ = true;
    if (replayed) {
      encoder.commands_ += replayed->commands;
      encoder.launches_ += all_launches_ * (rounds.flag.empty() ? replayed->rounds : 1);
      return replayed->rounds;
    }
  }
  for (std::size_t task = 0; task < script.size(); ++task) script.encode(task, encoder);
  return 1;
}

std::string Recording::method() const {
  const std::lock_guard lock(mutex_);
  return recorded_ ? recorded_->method() : "commands one by one";
}

}  // namespace tideline
