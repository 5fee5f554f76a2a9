#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include <tideline/tideline.h>

#include "tools/bench/task_graph.h"

namespace tideline::bench {

enum class Mode { kEager, kReplay };

inline const char* to_string(Mode mode) { return mode == Mode::kEager ? "eager" : "replay"; }

/// Submits or records the tasks of benchmark graphs: a `call` on the CPU, and a launch on any other
/// device.
class Submitter {
 public:
  /// The runtime must outlive the submitter.
  explicit Submitter(Runtime& runtime);

  Runtime& runtime() const { return runtime_; }

  /// `target` is the runtime, or one of its graphs. `task` must live until it has run.
  template <class Target>
  auto submit(Target& target, DeviceContext& device, const TaskInfo& task,
              const Buffer<Cell>& cells) const {
    auto builder = target.task();
    builder.on(device);
    return with_inputs(task, [&](auto... inputs) {
      if (device.spec().backend != Backend::kCpu) {
        return builder.launch(kernels_[sizeof...(inputs)], Grid{.group_size = {1}}, task.step,
                              task.iterations, task.output, read_write(cells.slice(task.output, 1)),
                              read(cells.slice(inputs.first, inputs.count))..., inputs.first...,
                              inputs.count...);
      }
      return builder.call([&task](auto output, auto... in) { perform(task, output[0], in...); },
                          read_write(cells.slice(task.output, 1)),
                          read(cells.slice(inputs.first, inputs.count))...);
    });
  }

 private:
  Runtime& runtime_;
  std::array<Kernel, 4> kernels_;  // By the number of inputs.
};

/// Runs one graph again and again. Its points are shared among the devices in equal blocks.
class Runner {
 public:
  /// `submitter` and `graph` must outlive it.
  Runner(const Submitter& submitter, const TaskGraph& graph, Mode mode,
         const std::vector<DeviceContext*>& devices);

  /// Returns the seconds from the first submission to the end of the last task.
  double run();

  /// Throws unless every run so far was right.
  void check() const;

 private:
  template <class Target>
  void submit_all(Target& target) const;

  const Submitter& submitter_;
  const TaskGraph& graph_;
  const Mode mode_;
  const Buffer<Cell> cells_;
  std::vector<DeviceContext*> device_of_cell_;
  Plan plan_;
  std::size_t runs_ = 0;
};

}  // namespace tideline::bench
