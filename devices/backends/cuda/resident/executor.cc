#include "devices/backends/cuda/resident/executor.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/logging.h"
#include "devices/backends/cuda/kernels/functions.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/compiler/compiler.h"

namespace tideline::cuda::resident {
namespace {

constexpr std::size_t kKeptExecutors = 32;

/// Up to this size of a block, each thread may have all the registers that it can name.
constexpr std::size_t kLeastThreadBound = 256;

/// The first to have acquire and release, and barriers that a warp may reach in parts.
constexpr int kLeastArchitecture = 70;

}  // namespace

Executor::Executor(const std::shared_ptr<Context>& context, const std::string& unit)
    : multiprocessors_(context->multiprocessors()),
      module_(context, compiler::to_resident_cubin(unit, architecture_of(context->device())),
              "a resident kernel"),
      function_(module_.function(compiler::kResidentEntry)) {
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
  TIDELINE_CUDA(cuLaunchCooperativeKernel, function_, narrow(lanes), 1, 1, narrow(block.threads), 1,
                1, narrow(block.local_bytes), stream, parameters);
}

std::shared_ptr<const Executor> Executors::get(const Launches& launches) {
  CUdevice device = context_->device();
  if (architecture_of(device) < kLeastArchitecture ||
      device_attribute(device, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) == 0) {
    raise(ErrorCode::kUnavailable, "the device cannot run a resident kernel");
  }
  std::string unit = compiler::resident_unit(
      launches.kernels(), std::max(std::bit_ceil(launches.most_threads()), kLeastThreadBound));

  const std::lock_guard lock(mutex_);
  if (!idle_stream_) idle_stream_ = context_->create_stream();
  const auto found = std::ranges::find(recent_, unit, &Entry::unit);
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.push_front(build(std::move(unit)));
    std::size_t unused = 0;
    recent_.remove_if([&](const Entry& entry) {
      return entry.executor.use_count() <= 1 && ++unused > kKeptExecutors;
    });
  }
  if (recent_.front().error) std::rethrow_exception(recent_.front().error);
  return recent_.front().executor;
}

Executors::Entry Executors::build(std::string unit) const {
  Entry entry{std::move(unit)};
  try {
    entry.executor = std::make_shared<const Executor>(context_, entry.unit);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCompilation) throw;
    entry.error = std::current_exception();
  }
  return entry;
}

void Executors::free(CUdeviceptr table) const noexcept {
  const CurrentContext current(context_->handle());
  TIDELINE_CUDA_RELEASE(cuMemFreeAsync, table, idle_stream_.get());
}

}  // namespace tideline::cuda::resident
