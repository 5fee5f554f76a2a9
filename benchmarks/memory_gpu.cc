// Allocation, transfers and a three-stage pipeline on a GPU, against the driver's own calls.

#include <algorithm>
#include <cstdio>
#include <vector>

#include <tideline/tideline.h>

#include "benchmarks/cuda_driver.h"
#include "benchmarks/measure.h"

namespace tideline::benchmarks {
namespace {

void allocation(const PlainCuda& cuda) {
  constexpr std::size_t kPairs = 20'000;
  constexpr std::size_t kBytes = 64 << 10;
  DeviceContext gpu("cuda:0");
  const Queue queue = gpu.create_queue();
  // Each keeps a block throughout, so that neither gives its pool back between rounds.
  const auto kept = gpu.alloc_device(kBytes);
  CUdeviceptr plain_kept = 0;
  PLAIN_CUDA(cuMemAllocAsync, &plain_kept, kBytes, cuda.stream());
  const auto plain = [&] {
    for (std::size_t i = 0; i < kPairs; ++i) {
      CUdeviceptr block = 0;
      PLAIN_CUDA(cuMemAllocAsync, &block, kBytes, cuda.stream());
      PLAIN_CUDA(cuMemFreeAsync, block, cuda.stream());
    }
  };
  const auto pooled = [&] {
    for (std::size_t i = 0; i < kPairs; ++i) gpu.alloc_device(kBytes).reset();
  };
  compare({.title = "an allocation and its free", .unit = "ns", .scale = 1e9 / kPairs},
          {{"cuMemAllocAsync", [&] { return seconds_of(plain); }},
           {"alloc_device", [&] { return seconds_of(pooled); }}});
  PLAIN_CUDA(cuMemFreeAsync, plain_kept, cuda.stream());
}

void transfers() {
  constexpr std::size_t kBytes = 256 << 20;
  Runtime runtime({.devices = "cuda:0"});
  DeviceContext& gpu = runtime.device("cuda:0");
  const auto host = gpu.alloc_host<char>(kBytes);
  const auto device = gpu.alloc_device<char>(kBytes);
  const auto address = reinterpret_cast<CUdeviceptr>(device.data());
  const auto buffer = runtime.wrap(std::span(host.data(), kBytes), exclusive);
  const auto up = [&] {
    runtime.write_back(buffer).wait();
    return seconds_of([&] { runtime.prefetch(buffer, gpu).wait(); });
  };
  const auto down = [&] {
    runtime.task().fill(buffer, 'x').wait();
    return seconds_of([&] { runtime.write_back(buffer).wait(); });
  };
  compare({.title = "256 MiB up from pinned memory", .unit = "ms", .scale = 1e3},
          {{"cuMemcpyHtoD",
            [&] {
              return seconds_of([&] { PLAIN_CUDA(cuMemcpyHtoD, address, host.data(), kBytes); });
            }},
           {"prefetch", up}});
  compare({.title = "256 MiB down to pinned memory", .unit = "ms", .scale = 1e3},
          {{"cuMemcpyDtoH",
            [&] {
              return seconds_of([&] { PLAIN_CUDA(cuMemcpyDtoH, host.data(), address, kBytes); });
            }},
           {"write_back", down}});
  require(host.data()[kBytes - 1] == 'x', "the transfer");
}

/// The stages alone are the best that the device does: back to back in one queue, with no
/// scheduler.
void pipeline(std::uint32_t rounds) {
  constexpr std::size_t kChunks = 64;
  constexpr std::size_t kChunk = 4 << 20;
  constexpr std::size_t kChunkBytes = kChunk * sizeof(std::uint32_t);
  Runtime runtime({.devices = "cuda:0"});
  DeviceContext& gpu = runtime.device("cuda:0");
  const Kernel stir = runtime
                          .compile(R"(
    kernel void stir(uint rounds, global uint* x) {
      uint value = x[get_global_id(0)];
      for (uint i = 0; i < rounds; ++i) value = (value ^ value >> 15) * 2654435761u + i;
      x[get_global_id(0)] = value;
    })")
                          .kernel("stir");
  const Grid grid{.groups = {kChunk / 256}, .group_size = {256}};
  const auto host = gpu.alloc_host<std::uint32_t>(kChunks * kChunk);
  const auto other_host = gpu.alloc_host<std::uint32_t>(kChunks * kChunk);
  const auto device = gpu.alloc_device<std::uint32_t>(2 * kChunk);
  Queue queue = gpu.create_queue();
  Queue other_queue = gpu.create_queue();
  const auto each_chunk = [&](auto enqueue) {
    return [&, enqueue] {
      return seconds_of([&] {
        for (std::size_t chunk = 0; chunk < kChunks; ++chunk) enqueue(chunk * kChunk);
        gpu.synchronize();
      });
    };
  };
  const auto up = [&](std::size_t offset) {
    queue.copy(host.data() + offset, device.data(), kChunkBytes);
  };
  const auto down = [&](std::size_t offset) {
    other_queue.copy(device.data() + kChunk, other_host.data() + offset, kChunkBytes);
  };

  const auto buffer = runtime.wrap(std::span(host.data(), host.size()), exclusive);
  std::uint32_t expected = host.data()[host.size() - 1] = 1;
  const auto all = [&] {
    for (std::uint32_t i = 0; i < rounds; ++i)
      expected = (expected ^ expected >> 15) * 2654435761U + i;
    return seconds_of([&] {
      for (std::size_t chunk = 0; chunk < kChunks; ++chunk) {
        const auto part = buffer.slice(chunk * kChunk, kChunk);
        runtime.task().launch(stir, grid, rounds, read_write(part));
        runtime.write_back(part);
      }
      runtime.wait_all();
    });
  };
  const std::vector<double> medians = compare(
      {.title = "64 chunks of 16 MiB, " + std::to_string(rounds) + " rounds a word",
       .unit = "ms",
       .scale = 1e3},
      {{"up alone", each_chunk(up)},
       {"computing alone",
        each_chunk([&](std::size_t) { queue.launch(stir, grid, rounds, device.data()); })},
       {"down alone", each_chunk(down)},
       {"up and down at once", each_chunk([&](std::size_t offset) { up(offset), down(offset); })},
       {"all three as tasks", all}});
  require(host.data()[host.size() - 1] == expected, "the pipeline");
  std::printf("  %.2fx the slowest stage\n",
              medians[4] / std::max({medians[0], medians[1], medians[2]}));
}

void run() {
  const PlainCuda cuda;
  allocation(cuda);
  transfers();
  for (const std::uint32_t rounds : {100, 600, 1500}) pipeline(rounds);
}

}  // namespace
}  // namespace tideline::benchmarks

int main() { return tideline::benchmarks::run_main(tideline::benchmarks::run); }
