#include "devices/backends/cuda/resident/executor.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/logging.h"
#include "devices/backends/cuda/kernels/functions.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/compiler/compiler.h"
#include "devices/compiler/format/protocol.h"
#include "devices/compiler/seal.h"

namespace tideline::cuda::resident {
namespace {

constexpr std::size_t kKeptExecutors = 32;
constexpr const char* kName = "a resident kernel";

/// Up to this size of a block, each thread may have all the registers that it can name.
constexpr std::size_t kLeastThreadBound = 256;

/// The first to have acquire and release, and barriers that a warp may reach in parts.
constexpr int kLeastArchitecture = 70;

}  // namespace

Executor::Executor(const std::shared_ptr<Context>& context, const std::string& ptx)
    : multiprocessors_(context->multiprocessors()),
      module_(context, ptx, kName),
      function_(module_.function(std::string(compiler::kResidentEntry))) {
  make_ready(function_, context->device());
  log(LogLevel::kDebug, "loaded a resident kernel with {} registers and {} private bytes",
      function_attribute(function_, CU_FUNC_ATTRIBUTE_NUM_REGS), private_bytes());
}

std::size_t Executor::most_lanes(const Block& block) const {
  const auto limit = [&](CUfunction_attribute which) {
    return function_attribute(function_, which);
  };
  if (block.threads > limit(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) ||
      block.local_bytes > limit(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)) {
    return 0;
  }
  int blocks = 0;
  TIDELINE_CUDA(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, function_,
                static_cast<int>(block.threads), block.local_bytes);
  return std::min(blocks * multiprocessors_, kMostLanes);
}

std::size_t Executor::private_bytes() const {
  return function_attribute(function_, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
}

void Executor::launch(CUstream stream, std::size_t lanes, const Block& block,
                      tideline_resident::Order order) const {
  void* parameters[] = {&order};
  if (lanes == 1) {  // It waits for no other block, and an ordinary launch starts sooner.
    return TIDELINE_CUDA(cuLaunchKernel, function_, 1, 1, 1, narrow(block.threads), 1, 1,
                         narrow(block.local_bytes), stream, parameters, nullptr);
  }
  TIDELINE_CUDA(cuLaunchCooperativeKernel, function_, narrow(lanes), 1, 1, narrow(block.threads), 1,
                1, narrow(block.local_bytes), stream, parameters);
}

std::shared_ptr<const Executor> Executors::get(const Launches& launches) {
  CUdevice device = context_->device();
  if (architecture_of(device) < kLeastArchitecture ||
      device_attribute(device, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) == 0) {
    raise(ErrorCode::kUnavailable, "the device cannot run a resident kernel");
  }
  const std::vector<compiler::EmbeddedKernel> kernels = launches.kernels();
  const std::size_t threads = std::max(std::bit_ceil(launches.most_threads()), kLeastThreadBound);
  std::string key = std::to_string(threads);
  for (const auto& [module, name] : kernels)
    key += str_format(" {} {}", compiler::digest(module), name);

  const std::lock_guard lock(mutex_);
  if (!idle_stream_) idle_stream_ = context_->create_stream();
  const auto found = std::ranges::find(recent_, key, &Entry::key);
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.push_front(build(std::move(key), kernels, threads));
    std::size_t unused = 0;
    recent_.remove_if([&](const Entry& entry) {
      return entry.executor.use_count() <= 1 && ++unused > kKeptExecutors;
    });
  }
  if (recent_.front().error) std::rethrow_exception(recent_.front().error);
  return recent_.front().executor;
}

Executors::Entry Executors::build(std::string key,
                                  std::span<const compiler::EmbeddedKernel> kernels,
                                  std::size_t threads) const {
  Entry entry{std::move(key)};
  try {
    entry.executor = std::make_shared<const Executor>(
        context_,
        compiler::compile_resident(kernels, threads, architecture_of(context_->device())));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCompilation) throw;
    entry.error = std::make_exception_ptr(
        Error(error.code(), str_format("{} did not compile: {}", kName, error.what())));
  }
  return entry;
}

void Executors::free(CUdeviceptr table) const noexcept {
  const CurrentContext current(context_->handle());
  TIDELINE_CUDA_RELEASE(cuMemFreeAsync, table, idle_stream_.get());
}

}  // namespace tideline::cuda::resident
