#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include <tideline/device_context.h>

#include "devices/core/kernel_variants.h"
#include "devices/hal/portable.h"
#include "devices/submission/device_queue.h"
#include "devices/submission/recording.h"

namespace tideline::test {

using Write = std::function<void(Encoder&)>;

struct HandMadeGraph final : CommandGraph {
  struct Task {
    std::vector<std::uint32_t> waits;
    Write write;
  };

  std::size_t size() const override { return tasks.size(); }
  std::span<const std::uint32_t> waits(std::size_t task) const override {
    return tasks[task].waits;
  }
  void encode(std::size_t task, Encoder& encoder) const override { tasks[task].write(encoder); }

  std::vector<Task> tasks;
};

template <class... Arguments>
Write launch(DeviceContext& device, const Kernel& kernel, Grid grid, const Arguments&... values) {
  const auto& function = detail::Internals::variants(kernel).on(detail::Internals::core(device));
  const std::array<KernelArgument, sizeof...(values)> arguments = {
      KernelArgument{.bytes = static_cast<const void*>(&values), .size = sizeof(values)}...};
  ArgumentBlock block(function->info().argument_bytes);
  grid = check_grid(function->info(), device.properties(), grid);
  pack_arguments(function->info(), arguments, grid.local_bytes, block.data());
  if (const auto& portable = function->info().portable)
    pack_geometry(*portable, geometry_of(grid), block.data());
  return [=](Encoder& encoder) { encoder.launch(*function, grid, block); };
}

/// Gives work to two queues of a device, each piece after the one before.
class Player {
 public:
  explicit Player(DeviceContext& device, const QueueOptions& options = {})
      : queues_{DeviceQueue(detail::Internals::core(device), options),
                DeviceQueue(detail::Internals::core(device), options)} {}
  ~Player() {
    for (DeviceQueue& queue : queues_) queue.drain();
  }

  /// Rethrows any exception of `write`.
  void submit(const Write& write, std::size_t queue = 0) {
    const Trampoline scope;
    std::exception_ptr error;
    const std::span waits(&last_, last_.queue != nullptr ? 1 : 0);
    DeviceQueue& target = queues_.at(queue);
    last_ = {&target, target.submit(*new Submission(target.device(), write, error), waits)};
    if (error) std::rethrow_exception(error);
  }

  void replay(Recording& recording, const CommandGraph& graph,
              const std::vector<std::uint32_t>& changed = {}, std::size_t queue = 0) {
    submit(
        [&](Encoder& encoder) {
          if (recording.update(encoder, graph, changed)) recording.instantiate();
          recording.replay(encoder, graph);
        },
        queue);
  }

  void synchronize() {
    for (DeviceQueue& queue : queues_) queue.synchronize();
  }

  std::size_t load() const { return queues_[0].load(); }

 private:
  class Submission final : public Work {
   public:
    Submission(DeviceCore& device, const Write& write, std::exception_ptr& error)
        : device_(device), write_(write), error_(error) {}

    void encode(Encoder& encoder) noexcept override {
      try {
        write_(encoder);
      } catch (...) {
        error_ = std::current_exception();
      }
    }
    void on_enqueued(QueuePoint) noexcept override {}
    bool is_watched() const noexcept override { return false; }
    void on_end(const std::exception_ptr&) noexcept override {
      device_.timeline().end(*this);
      delete this;
    }

   private:
    DeviceCore& device_;
    const Write& write_;
    std::exception_ptr& error_;
  };

  std::array<DeviceQueue, 2> queues_;
  QueuePoint last_;
};

}  // namespace tideline::test
