// Eager launches of small kernels, with their handles dropped, against plain launches on one
// stream.

#include <string>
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

void measure(const PlainCuda& cuda, Runtime& runtime, const GpuStencil& stencil, unsigned groups) {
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
        PLAIN_CUDA(cuLaunchKernel, function, groups, 1, 1, 32, 1, 1, 0, cuda.stream(), arguments,
                   nullptr);
      }
    }
    cuda.synchronize();
  };

  const Kernel portable = runtime.compile(kAdvanceSource).kernel("advance");
  const Kernel native = runtime.load(ptx(kAdvancePtx)).kernel("advance");
  const Buffer<std::uint32_t> rows[2] = {runtime.buffer<std::uint32_t>(stencil.width),
                                         runtime.buffer<std::uint32_t>(stencil.width)};
  std::size_t runs = 0;
  const auto eager = [&](const Kernel& kernel) {
    for (std::size_t step = 0; step < stencil.steps(); ++step) {
      for (std::size_t i = 0; i < stencil.width; ++i) {
        runtime.task().launch(kernel, {.groups = {groups}, .group_size = {32}},
                              read(rows[step % 2].slice(stencil.first(i), stencil.count(i))),
                              stencil.count(i), write(rows[1 - step % 2].slice(i, 1), discard));
      }
    }
    runtime.wait_all();
    ++runs;
  };

  std::vector<Contender> contenders = {
      {"plain launches on one stream", [&] { return seconds_of(plain); }},
      {"Tideline, a portable kernel", [&] { return seconds_of([&] { eager(portable); }); }},
      {"Tideline, a native kernel", [&] { return seconds_of([&] { eager(native); }); }},
  };
#ifdef WITH_CUDASTF
  if (groups == 1) contenders.push_back({"CUDASTF", cudastf_stencil(stencil)});
#endif
  compare({.title = "stencil of width " + std::to_string(stencil.width) + ", " +
                    (groups == 1 ? "one group" : std::to_string(groups) + " groups") + " a task",
           .unit = "us a task",
           .scale = 1e6 / static_cast<double>(stencil.tasks()),
           .rounds = 11},
          contenders);
  stencil.check(runtime.download(rows[0]), runs);
  std::vector<std::uint32_t> row(stencil.width);
  PLAIN_CUDA(cuMemcpyDtoH, row.data(), memory, stencil.width * 4);
  stencil.check(row, runs / 2);
  PLAIN_CUDA(cuMemFree, memory);
}

void run() {
  const PlainCuda cuda;
  Runtime runtime({.devices = "cuda:0"});
  for (const unsigned groups : {1, 16}) {
    for (const std::size_t width : {1, 3, 8, 32}) measure(cuda, runtime, {width}, groups);
  }
}

}  // namespace
}  // namespace tideline::benchmarks

int main() { return tideline::benchmarks::run_main(tideline::benchmarks::run); }
