#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <tideline/tideline.h>

/// Programs that are written once, and run eagerly or as a plan, with or without `.on()`.
namespace tideline::benchmarks {

/// Submits or records a program's launches.
class Launcher {
 public:
  /// Launches go to `devices` in turn, by their `place`. With no devices, Tideline places them.
  Launcher(Runtime& runtime, std::vector<DeviceContext*> devices, bool is_recorded)
      : runtime_(runtime),
        devices_(std::move(devices)),
        graph_(is_recorded ? std::optional(runtime.graph()) : std::nullopt) {}

  template <class... Arguments>
  void operator()(std::size_t place, const Arguments&... arguments) {
    const auto launch = [&](auto builder) {
      if (!devices_.empty()) builder.on(*devices_[place % devices_.size()]);
      builder.launch(arguments...);
    };
    graph_ ? launch(graph_->task()) : launch(runtime_.task());
  }

  const std::optional<Graph>& graph() const { return graph_; }

 private:
  Runtime& runtime_;
  const std::vector<DeviceContext*> devices_;
  std::optional<Graph> graph_;
};

/// One round of a program, which owns its buffers.
using Steps = std::function<void(Launcher&)>;

struct Application {
  std::string name;
  /// Makes the buffers, with their first contents on the host.
  std::function<Steps(Runtime&, const Program& kernels)> set_up;
  bool can_be_recorded = true;
};

Application tiled_products();
Application long_loops();
Application conjugate_gradient();
/// Products, and serial kernels that are full of branches.
Application mixed_kernels();
Application jacobi_bands();
/// Uploads, one pass over the data, and downloads.
Application single_passes();
/// Tiny kernels, whose results the host reads at each step.
Application round_trips();

/// The tasks of a tiled Cholesky factorisation, with a buffer for each tile. Their places are
/// block-cyclic over 2 x 2 devices. A launch does `depth` multiplications for each element.
Application cholesky(std::size_t tiles, int side, int depth);
/// `count` launches of `update`, on buffers of their own.
Application independent_updates(std::size_t count, int side);

}  // namespace tideline::benchmarks
