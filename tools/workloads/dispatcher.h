#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include <tideline/tideline.h>

#include "tools/workloads/progress_meter.h"

namespace tideline::workloads {

struct TaskOptions {
  std::string name = {};
  DeviceContext* device = nullptr;
  int priority = 0;
  std::optional<std::chrono::duration<double>> cost = std::nullopt;
  bool is_counted = true;  ///< False for a helper of the workload's own tasks.
  std::source_location location = std::source_location::current();
};

/// Submits or records the tasks of one run, and counts where they go.
///
/// The first tasks go one to each device, whatever their options say. A run is also a check of the
/// devices, and placement alone would leave some devices unused by a small graph.
class Dispatcher {
 public:
  /// Submits tasks as they come, and adds them to `meter` unless it is null.
  Dispatcher(Runtime& runtime, ProgressMeter* meter)
      : runtime_(runtime), meter_(meter), counts_(runtime.devices().size()) {}

  /// Records tasks in `graph`.
  Dispatcher(Runtime& runtime, Graph graph)
      : runtime_(runtime), graph_(std::move(graph)), counts_(runtime.devices().size()) {}

  template <class... Arguments>
  void launch(TaskOptions options, const Kernel& kernel, const Grid& grid,
              const Arguments&... arguments) {
    if (options.is_counted && launched_ < counts_.size())
      options.device = runtime_.devices()[launched_];
    const auto add = [&](auto& target) {
      auto task = target.task(std::move(options.name), options.location);
      if (options.device != nullptr) task.on(*options.device);
      if (options.cost) task.cost(*options.cost);
      note(task.priority(options.priority).launch(kernel, grid, arguments...), options.is_counted);
    };
    graph_ ? add(*graph_) : add(runtime_);
  }

  /// Splits a 2-D launch among all devices. The share of each counts as a task.
  template <class... Arguments>
  void split(TaskOptions options, const Kernel& kernel, const Dim3& items,
             const Arguments&... arguments) {
    for (std::size_t device = 0; device < std::min(items.y, counts_.size()); ++device)
      ++counts_[device];
    const auto add = [&](auto& target) {
      return target.task(std::move(options.name), options.location)
          .split(runtime_.devices())
          .launch(kernel, Range{items.x, items.y}, arguments...);
    };
    graph_ ? void(add(*graph_)) : follow(add(runtime_));
  }

  /// Copies a result to the host as soon as it is computed.
  void write_back(const Buffer<std::uint32_t>& result);

  /// Compiles the recorded tasks.
  Plan compile();
  /// Submits one run of that plan.
  void replay(const Plan& plan) const;

  /// The number of tasks on each of `Runtime::devices`.
  const std::vector<std::size_t>& counts() const { return counts_; }

 private:
  void note(Task task, bool is_counted);
  void follow(Task task);
  void note(Node node, bool is_counted);
  void count(const DeviceContext* device);

  Runtime& runtime_;
  ProgressMeter* meter_ = nullptr;
  std::optional<Graph> graph_;
  std::vector<std::size_t> counts_;
  std::size_t launched_ = 0;
  Task last_window_;              // The task that ended the previous window.
  std::vector<bool> is_counted_;  // By node, for those of `launch`.
  std::vector<Buffer<std::uint32_t>> results_;
};

}  // namespace tideline::workloads
