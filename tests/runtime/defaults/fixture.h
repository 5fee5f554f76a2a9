#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline::test {

/// A runtime on the list of devices that is the test's parameter. `far` is the last of them.
class OnDevices : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    rt = std::make_unique<Runtime>(RuntimeOptions{.devices = GetParam()});
    far = rt->devices().back();
    program = rt->compile(R"(
      kernel void set(global int* x, int value) { x[get_global_id(0)] = value; }
      kernel void add(global int* x, int value) { x[get_global_id(0)] += value; }
      kernel void move(global const int* from, global int* to) {
        to[get_global_id(0)] = from[get_global_id(0)];
      })");
  }

  /// Launches `items` work-items on `far`, eagerly or in a graph.
  template <class Target, class... Arguments>
  auto launch(Target& target, const char* kernel, std::size_t items,
              const Arguments&... arguments) {
    return target.task(kernel).on(*far).launch(program.kernel(kernel), Grid{.group_size = {items}},
                                               arguments...);
  }

  /// Calls `submit` with the runtime, or with a graph that then runs. Returns once that has ended.
  template <class Submit>
  void run(bool is_recorded, Submit submit) {
    if (!is_recorded) return submit(*rt).wait();
    Graph graph = rt->graph();
    submit(graph);
    graph.compile({.check = true}).run().wait();
  }

  std::uint64_t bytes_moved() const {
    std::uint64_t bytes = 0;
    for (const DeviceContext* device : rt->devices()) bytes += device->statistics().transfer_bytes;
    return bytes;
  }

  std::unique_ptr<Runtime> rt;
  DeviceContext* far = nullptr;
  Program program;
};

/// Collects Tideline's warnings and errors while it lives.
class CapturedLog {
 public:
  CapturedLog() {
    set_log_level(LogLevel::kWarning);  // Whatever TIDELINE_LOG says.
    set_log_sink([this](LogLevel, std::string_view message) {
      const std::lock_guard lock(mutex_);
      messages_.emplace_back(message);
      count_->signal(messages_.size());
    });
  }
  ~CapturedLog() { set_log_sink(nullptr); }

  /// All messages, once there are at least `least`.
  std::vector<std::string> messages(std::size_t least = 0) {
    count_->wait(least, std::chrono::seconds(20));
    const std::lock_guard lock(mutex_);
    return messages_;
  }

 private:
  const std::shared_ptr<TimelineSignal> count_ = make_host_signal();
  std::mutex mutex_;
  std::vector<std::string> messages_;
};

inline void throw_boom() { throw std::domain_error("boom"); }

}  // namespace tideline::test
