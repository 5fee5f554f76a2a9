#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/copy_kernel.h"
#include "devices/backends/cuda/kernels/module.h"
#include "devices/hal/backend.h"
#include "devices/hal/portable.h"

namespace tideline::cuda {

/// The small kernels with which a CUDA Graph steers itself, and the device memory in which
/// they keep their state. Thread-safe.
class ControlKernels {
 public:
  /// What all control kernels of a replay share. It fits a cell.
  struct Status {
    backend::Overflow* report = nullptr;
    std::uint64_t has_overflowed = 0;
    // The rest is for gates.
    std::uint64_t replay = 0;  ///< No two replays have the same.
    const std::byte* flag = nullptr;
    std::uint64_t flag_bytes = 0;
    std::uint32_t* rounds_run = nullptr;
  };

  /// The parameter of `decide`, which sets the value of a conditional node.
  struct Decision {
    struct Flag {
      const std::byte* data = nullptr;
      std::uint32_t bytes = 0;
      std::uint32_t runs_if_set = 0;
    };

    CUgraphConditionalHandle handle = 0;
    CUdeviceptr status = 0;
    CUdeviceptr round = 0;          ///< The counter of a loop, or 0.
    std::uint32_t most_rounds = 0;  ///< 0 before the first round.
    std::uint32_t flag_count = 0;
    std::array<Flag, backend::Control::kMostConditions> flags = {};
  };

  /// The parameter of `resize`, which gives the next kernel node its size.
  struct Resizing {
    CUgraphDeviceNode node = nullptr;
    CUdeviceptr status = 0;
    const std::byte* count = nullptr;
    std::uint64_t tag = 0;
    std::uint32_t most = 0;
    std::uint32_t group_size = 0;
    SizeOffsets offsets = {};
  };

  /// The parameter of `gate`, which has a thread for each of `nodes`. It disables those from the
  /// first launch of a replay that finds the flag set, unless that is the replay's very first.
  struct Gate {
    static constexpr std::size_t kMostNodes = 256;

    CUdeviceptr status = 0;
    CUdeviceptr state = 0;  ///< A cell of its own.
    std::array<CUgraphDeviceNode, kMostNodes> nodes = {};
  };

  explicit ControlKernels(std::shared_ptr<Context> context) : context_(std::move(context)) {}
  ~ControlKernels();
  ControlKernels(const ControlKernels&) = delete;
  ControlKernels& operator=(const ControlKernels&) = delete;

  /// Returns whether the device can run the kernels. The first call stalls the driver.
  bool load();
  CUfunction decide() const { return decide_; }
  CUfunction resize() const { return resize_; }
  /// Null unless `load` has succeeded.
  CUfunction gate() const { return gate_; }

  /// A *cell* is 48 bytes of device memory. Cells are recycled, since to free memory stalls.
  CUdeviceptr take_cell();
  void give_back(const std::vector<CUdeviceptr>& cells);

 private:
  const std::shared_ptr<Context> context_;
  std::once_flag loaded_;
  std::unique_ptr<Module> module_;
  CUfunction decide_ = nullptr;
  CUfunction resize_ = nullptr;
  CUfunction gate_ = nullptr;

  std::mutex mutex_;
  std::vector<CUdeviceptr> blocks_;
  std::vector<CUdeviceptr> free_cells_;
};

/// The cells of one recording. Its graphs run one after another, so they share them.
class ControlState {
 public:
  ControlState(std::shared_ptr<ControlKernels> kernels, std::shared_ptr<CopyKernel> copy_kernel)
      : kernels_(std::move(kernels)), copy_kernel_(std::move(copy_kernel)) {}
  ~ControlState() { kernels_->give_back(cells_); }
  ControlState(const ControlState&) = delete;
  ControlState& operator=(const ControlState&) = delete;

  /// Those of the recording's own device.
  ControlKernels& kernels() const { return *kernels_; }
  const CopyKernel& copy_kernel() const { return *copy_kernel_; }

  CUdeviceptr status() { return cell(0); }
  /// The state of a graph's loop or gate.
  CUdeviceptr state(std::size_t index) { return cell(1 + index); }

  /// Enqueues what must come before a graph's launch, and returns how many commands that is.
  std::size_t begin_replay(CUstream stream, const backend::Rounds& rounds, bool is_gated);

 private:
  CUdeviceptr cell(std::size_t index);

  const std::shared_ptr<ControlKernels> kernels_;
  const std::shared_ptr<CopyKernel> copy_kernel_;
  std::vector<CUdeviceptr> cells_;
  bool has_status_ = false;
};

}  // namespace tideline::cuda
