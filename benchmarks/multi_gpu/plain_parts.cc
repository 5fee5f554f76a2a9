#include "benchmarks/multi_gpu/plain_parts.h"

#include <string>

namespace tideline::benchmarks {

PlainParts::PlainParts(const Image& ptx) : ptx_(ptx.bytes) {
  PLAIN_CUDA(cuLibraryLoadData, &library_, ptx_.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  CUdevResource whole{};
  PLAIN_CUDA(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
  // The largest parts of which there are four, as those of "cuda:0/4" are.
  unsigned size = whole.sm.smCount / unsigned{kParts} + 1;
  for (unsigned fitting = 0; fitting < kParts;)
    PLAIN_CUDA(cuDevSmResourceSplitByCount, nullptr, &fitting, &whole, nullptr, 0, size = size - 1);
  std::array<CUdevResource, kParts> parts{};
  unsigned count = kParts;
  PLAIN_CUDA(cuDevSmResourceSplitByCount, parts.data(), &count, &whole, nullptr, 0, size);
  for (std::size_t part = 0; part < kParts; ++part) {
    CUdevResourceDesc description = nullptr;
    PLAIN_CUDA(cuDevResourceGenerateDesc, &description, &parts[part], 1);
    CUgreenCtx context = nullptr;
    PLAIN_CUDA(cuGreenCtxCreate, &context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    PLAIN_CUDA(cuGreenCtxStreamCreate, &streams_[part], context, CU_STREAM_NON_BLOCKING, 0);
    for (CUevent& event : events_[part]) PLAIN_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  }
}

CUdeviceptr PlainParts::allocate(std::size_t bytes) {
  CUdeviceptr memory = 0;
  PLAIN_CUDA(cuMemAlloc, &memory, bytes);
  PLAIN_CUDA(cuMemsetD8, memory, 0, bytes);
  PLAIN_CUDA(cuStreamSynchronize, nullptr);
  return memory;
}

CUkernel PlainParts::kernel(const char* name) const {
  CUkernel found = nullptr;
  PLAIN_CUDA(cuLibraryGetKernel, &found, library_, entry_name(ptx_, name).c_str());
  return found;
}

void PlainParts::launch_block(std::size_t part, CUkernel kernel, const Grid& grid,
                              void* block) const {
  const auto narrow = [](std::size_t count) { return static_cast<unsigned>(count); };
  PLAIN_CUDA(cuLaunchKernel, reinterpret_cast<CUfunction>(kernel), narrow(grid.groups.x),
             narrow(grid.groups.y), 1, narrow(grid.group_size.x), narrow(grid.group_size.y), 1, 0,
             streams_[part], &block, nullptr);
}

void PlainParts::copy(std::size_t part, CUdeviceptr to, CUdeviceptr from, std::size_t bytes) const {
  PLAIN_CUDA(cuMemcpyAsync, to, from, bytes, streams_[part]);
}

void PlainParts::copy_rows(std::size_t part, CUdeviceptr to, CUdeviceptr from, std::size_t pitch,
                           std::size_t bytes, std::size_t rows) const {
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = from;
  copy.dstDevice = to;
  copy.srcPitch = copy.dstPitch = pitch;
  copy.WidthInBytes = bytes;
  copy.Height = rows;
  PLAIN_CUDA(cuMemcpy2DAsync, &copy, streams_[part]);
}

void PlainParts::record(std::size_t part, std::size_t event) const {
  PLAIN_CUDA(cuEventRecord, events_[part][event], streams_[part]);
}

void PlainParts::wait(std::size_t part, std::size_t other, std::size_t event) const {
  PLAIN_CUDA(cuStreamWaitEvent, streams_[part], events_[other][event], 0);
}

void PlainParts::fork_and_join(const std::function<void()>& work) const {
  record(0, 0);
  for (std::size_t part = 1; part < kParts; ++part) wait(part, 0, 0);
  work();
  for (std::size_t part = 1; part < kParts; ++part) {
    record(part, 0);
    wait(0, part, 0);
  }
}

CUgraphExec PlainParts::capture(const std::function<void()>& work) const {
  PLAIN_CUDA(cuStreamBeginCapture, streams_[0], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  fork_and_join(work);
  CUgraph graph = nullptr;
  PLAIN_CUDA(cuStreamEndCapture, streams_[0], &graph);
  CUgraphExec executable = nullptr;
  PLAIN_CUDA(cuGraphInstantiate, &executable, graph, 0);
  PLAIN_CUDA(cuGraphDestroy, graph);
  return executable;
}

}  // namespace tideline::benchmarks
