// Eager launches of one warp, with their handles dropped, against plain launches on one stream.

#include <vector>

#include <tideline/tideline.h>

#include "benchmarks/cuda_driver.h"
#include "benchmarks/gpu_stencil.h"
#include "benchmarks/measure.h"

#ifdef WITH_CUDASTF
#include "benchmarks/external/cudastf.h"
#endif

namespace tideline::benchmarks {
namespace {

void measure(const PlainCuda& cuda, Runtime& runtime, const GpuStencil& stencil) {
  CUfunction function = PlainCuda::load(kAdvancePtx, "advance");
  CUdeviceptr memory = 0;
  PLAIN_CUDA(cuMemAlloc, &memory, stencil.width * 8);
  PLAIN_CUDA(cuMemsetD32Async, memory, 0, stencil.width * 2, cuda.stream());
  const auto plain = [&] {
    for (std::size_t step = 0; step < stencil.steps(); ++step) {
      for (std::size_t i = 0; i < stencil.width; ++i) {
        CUdeviceptr inputs = memory + 4 * (step % 2 * stencil.width + stencil.first(i));
        CUdeviceptr output = memory + 4 * ((1 - step % 2) * stencil.width + i);
        std::uint32_t count = stencil.count(i);
        void* arguments[] = {&inputs, &count, &output};
        PLAIN_CUDA(cuLaunchKernel, function, 1, 1, 1, 32, 1, 1, 0, cuda.stream(), arguments,
                   nullptr);
      }
    }
    cuda.synchronize();
  };

  const Kernel kernel = runtime.load(ptx(kAdvancePtx)).kernel("advance");
  const Buffer<std::uint32_t> rows[2] = {runtime.buffer<std::uint32_t>(stencil.width),
                                         runtime.buffer<std::uint32_t>(stencil.width)};
  std::size_t runs = 0;
  const auto eager = [&] {
    for (std::size_t step = 0; step < stencil.steps(); ++step) {
      for (std::size_t i = 0; i < stencil.width; ++i) {
        runtime.task().launch(kernel, {.group_size = {32}},
                              read(rows[step % 2].slice(stencil.first(i), stencil.count(i))),
                              stencil.count(i), write(rows[1 - step % 2].slice(i, 1), discard));
      }
    }
    runtime.wait_all();
    ++runs;
  };

  const std::vector<Contender> contenders = {
      {"plain launches on one stream", [&] { return seconds_of(plain); }},
      {"Tideline", [&] { return seconds_of(eager); }},
#ifdef WITH_CUDASTF
      {"CUDASTF", cudastf_stencil(stencil)},
#endif
  };
  compare({.title = stencil.width == 1 ? "chain" : "stencil of width 16",
           .unit = "us a task",
           .scale = 1e6 / GpuStencil::kTasks,
           .rounds = 21},
          contenders);
  stencil.check(runtime.download(rows[0]), runs);
  std::vector<std::uint32_t> row(stencil.width);
  PLAIN_CUDA(cuMemcpyDtoH, row.data(), memory, stencil.width * 4);
  stencil.check(row, runs);
  PLAIN_CUDA(cuMemFree, memory);
}

void run() {
  const PlainCuda cuda;
  Runtime runtime({.devices = "cuda:0"});
  measure(cuda, runtime, {1});
  measure(cuda, runtime, {16});
}

}  // namespace
}  // namespace tideline::benchmarks

int main() { return tideline::benchmarks::run_main(tideline::benchmarks::run); }
