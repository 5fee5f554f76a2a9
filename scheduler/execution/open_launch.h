#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "scheduler/execution/bodies/launch.h"

namespace tideline::scheduler {

/// The body of an eager launch whose device is open: it owns a launch for each candidate.
class OpenLaunch final : public Body {
 public:
  /// Adds the launch for `device`. The other arguments are as for `Op::create<LaunchBody>`.
  template <class... Arguments>
  void add(const Device& device, std::size_t tail, Arguments&&... arguments) {
    std::unique_ptr<void, Free> memory(operator new(sizeof(LaunchBody) + tail));
    Launch launch(new (memory.get()) LaunchBody(std::forward<Arguments>(arguments)...));
    launches_.push_back({&device.core(), std::move(memory), std::move(launch)});
  }

  void execute(Device* device, const Binding* bindings) override {
    on(device->core()).execute(device, bindings);
  }
  void encode(Encoder& encoder, const Binding* bindings) override {
    on(encoder.device()).encode(encoder, bindings);
  }

 private:
  struct Free {
    void operator()(void* memory) const { operator delete(memory); }
  };
  struct Destroy {
    void operator()(LaunchBody* launch) const { std::destroy_at(launch); }
  };
  using Launch = std::unique_ptr<LaunchBody, Destroy>;
  struct Entry {
    const DeviceCore* device;
    std::unique_ptr<void, Free> memory;
    Launch launch;
  };

  LaunchBody& on(const DeviceCore& device) const {
    return *std::ranges::find(launches_, &device, &Entry::device)->launch;
  }

  std::vector<Entry> launches_;
};

}  // namespace tideline::scheduler
