#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <functional>
#include <string>

#include <tideline/tideline.h>

#include "benchmarks/cuda_driver.h"

namespace tideline::benchmarks {

inline constexpr std::size_t kParts = 4;

/// The first GPU as four green contexts with a stream each, with no Tideline in between. All that
/// it makes lasts as long as the process.
class PlainParts {
 public:
  static constexpr std::size_t kEvents = 4;

  /// `ptx` has portable kernels.
  explicit PlainParts(const Image& ptx);

  /// Zero-filled memory.
  static CUdeviceptr allocate(std::size_t bytes);
  CUkernel kernel(const char* name) const;

  /// The arguments go to the kernel's entry point as one block, in order and with no padding.
  template <class... Arguments>
  void launch(std::size_t part, CUkernel kernel, const Grid& grid, Arguments... arguments) const {
    std::array<std::byte, 256> block = {};
    std::byte* next = block.data();
    ((std::memcpy(next, &arguments, sizeof(arguments)), next += sizeof(arguments)), ...);
    launch_block(part, kernel, grid, block.data());
  }
  void copy(std::size_t part, CUdeviceptr to, CUdeviceptr from, std::size_t bytes) const;
  /// The rows are `pitch` bytes apart on both sides.
  void copy_rows(std::size_t part, CUdeviceptr to, CUdeviceptr from, std::size_t pitch,
                 std::size_t bytes, std::size_t rows) const;

  /// Each part has `kEvents`, so that it can record one while others still wait for another.
  void record(std::size_t part, std::size_t event) const;
  void wait(std::size_t part, std::size_t other, std::size_t event) const;

  /// Enqueues `work` on the parts' streams, between a fork from the first and a join into it.
  void fork_and_join(const std::function<void()>& work) const;
  /// The same as a CUDA Graph.
  CUgraphExec capture(const std::function<void()>& work) const;
  CUstream first_stream() const { return streams_[0]; }

 private:
  void launch_block(std::size_t part, CUkernel kernel, const Grid& grid, void* block) const;

  const std::string ptx_;
  CUlibrary library_ = nullptr;
  std::array<CUstream, kParts> streams_ = {};
  std::array<std::array<CUevent, kEvents>, kParts> events_ = {};
};

}  // namespace tideline::benchmarks
