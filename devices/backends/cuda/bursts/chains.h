#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "devices/backends/cuda/bursts/commands.h"
#include "devices/backends/cuda/loader/api.h"

namespace tideline::cuda::bursts {

/// A context's *chains*: CUDA Graphs of kernel nodes in a row, which are kept and take any
/// launches. To give a node its launch costs a fifteenth of launching it by itself, or half if the
/// node had another kernel. The context must be current for `build`, `launch`, `clear` and the
/// destructor. Thread-safe.
class Chains {
 public:
  static constexpr std::array<std::size_t, 6> kLengths = {kMostLaunches, 32, 16, 8, 3, 2};

  enum class Edges {
    kPlain,
    kProgrammatic,  ///< Each kernel but the first must wait for its predecessor by itself.
  };

  /// One launch, as the driver takes it.
  struct Link {
    CUfunction function;
    const Launch* launch;
    std::span<const std::size_t> offsets;  ///< Of the function's parameters, in the arguments.
  };

  explicit Chains(CUcontext context);
  ~Chains();

  /// The length of the longest chain that `launches` fill; 0 if they are too few.
  static std::size_t length_for(std::size_t launches);

  /// Makes the chains, unless that was tried before. It may stall the driver. If it fails,
  /// launches go one by one.
  void build(bool has_programmatic_edges) noexcept;

  /// Enqueues `links`, whose number is one of `kLengths`. Returns false, and has enqueued nothing,
  /// if there is no chain for the stream or the driver refuses a node.
  bool launch(CUstream stream, std::span<const Link> links, Edges edges);

  /// Lets another stream have the chains of `stream`, which is idle.
  void release(CUstream stream) noexcept;

  /// Takes all kernels out of the nodes, so that their modules can be unloaded.
  void clear() noexcept;

 private:
  class Chain;

  /// The launches of one graph run one after another, so streams cannot share one.
  struct Set {
    CUstream stream = nullptr;
    std::vector<std::unique_ptr<Chain>> chains;
  };
  /// One for each compute queue of a runtime.
  static constexpr std::size_t kSets = 4;

  Set* set_of(CUstream stream);

  CUcontext context_;
  std::mutex mutex_;
  bool was_tried_ = false;
  CUmodule module_ = nullptr;  // Has the empty kernel of the nodes that have no launch.
  std::array<Set, kSets> sets_;
};

}  // namespace tideline::cuda::bursts
