#pragma once

#include <cstddef>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/kernels/module.h"
#include "devices/backends/cuda/resident/launches.h"
#include "devices/backends/cuda/resident/staging.h"
#include "devices/compiler/format/resident_abi.h"

namespace tideline::cuda::resident {

/// What each block of a resident kernel has.
struct Block {
  std::size_t threads = 0;
  std::size_t local_bytes = 0;

  friend bool operator==(const Block&, const Block&) = default;
};

/// A resident kernel, loaded. It runs any table of the kernels that it was made from. Thread-safe.
/// The context must be current for every member but the destructor.
class Executor {
 public:
  /// `ptx` is a result of `compiler::compile_resident`.
  Executor(const std::shared_ptr<Context>& context, const std::string& ptx);

  /// How many such blocks the context is sure to hold at once, up to `kMostLanes`. It may be 0.
  std::size_t most_lanes(const Block& block) const;

  /// The bytes of each thread that are in memory and not in registers.
  std::size_t private_bytes() const;

  /// Throws, and has enqueued nothing, if the driver cannot promise that all lanes run at once.
  void launch(CUstream stream, std::size_t lanes, const Block& block,
              tideline_resident::Order order) const;

 private:
  const std::size_t multiprocessors_;
  const Module module_;
  CUfunction function_;
};

/// The executors of one context. It keeps those that are in use, and those that were asked for
/// last, since to load or unload one may wait for the GPU. Thread-safe.
class Executors {
 public:
  explicit Executors(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  Context& context() const { return *context_; }
  Staging& staging() { return staging_; }

  /// One for the kernels and the largest group of `launches`. Throws if the device cannot run one,
  /// or if it does not compile. The context must be current.
  std::shared_ptr<const Executor> get(const Launches& launches);

  /// Frees a table that no work uses any more, and does not wait for other work as `cuMemFree`
  /// would. It comes after a `get` that returned.
  void free(CUdeviceptr table) const noexcept;

 private:
  struct Entry {
    std::string key;  // Of its kernels and its bound on threads.
    std::shared_ptr<const Executor> executor = nullptr;
    std::exception_ptr error = nullptr;  // If it did not compile.
  };

  Entry build(std::string key, std::span<const compiler::EmbeddedKernel> kernels,
              std::size_t threads) const;

  const std::shared_ptr<Context> context_;
  Staging staging_{context_};

  std::mutex mutex_;
  std::list<Entry> recent_;
  Stream idle_stream_;  // The first `get` makes it.
};

}  // namespace tideline::cuda::resident
