// What a split launch and a reduction cost. //benchmarks/multi_gpu has them on several GPUs.
//
// usage: splitting chunks | sizes | one | sum | stream

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <dlfcn.h>

#include <tideline/tideline.h>

#include "benchmarks/measure.h"

namespace tideline::benchmarks {
namespace {

constexpr const char* kSource = R"(
  kernel void smooth(global const float* in, global float* out) {
    const long i = get_global_id(0), last = get_global_size(0) - 1;
    out[i] = (in[max(i - 1, 0L)] + in[min(i + 1, last)]) / 2;
  }
  kernel void sum(global const float4* x, uint count, global atomic_float* total) {
    float4 own = 0;
#pragma unroll 4
    for (uint i = get_global_id(0); i < count; i += get_global_size(0)) own += x[i];
    const float all = work_group_reduce_add(own.x + own.y + own.z + own.w);
    if (get_local_id(0) == 0) atomic_fetch_add_explicit(total, all, memory_order_relaxed);
  })";

/// Steps of a 1-D stencil between two buffers.
class Stencil {
 public:
  using Options = std::function<TaskBuilder()>;

  Stencil(Runtime& runtime, std::size_t items)
      : runtime_(runtime), u_(runtime.buffer<float>(items)), v_(runtime.buffer<float>(items)) {}

  void submit(const Options& task, std::size_t steps) {
    for (std::size_t step = 0; step < steps; ++step) {
      task().launch(kernel_, Range{u_.size()}, read(u_, halo(1)), write(v_, part));
      std::swap(u_, v_);
    }
  }

  Round timed(Options task, std::size_t steps) {
    return [this, task = std::move(task), steps] {
      return seconds_of([&] {
        submit(task, steps);
        runtime_.wait_all();
      });
    };
  }

 private:
  Runtime& runtime_;
  const Kernel kernel_ = runtime_.compile(kSource).kernel("smooth");
  Buffer<float> u_;
  Buffer<float> v_;
};

/// The submitter's time, while a gate holds the chunks back.
void measure_chunks() {
  constexpr std::size_t kChunks = 2048;
  std::vector<Contender> contenders;
  for (const std::size_t devices : {2, 4, 16, 64}) {
    const auto runtime = std::make_shared<Runtime>(
        RuntimeOptions{.devices = "sim:0-" + std::to_string(devices - 1)});
    const auto stencil = std::make_shared<Stencil>(*runtime, 64 * devices);
    const auto round = [runtime, stencil, devices] {
      const auto gate = make_host_signal();
      stencil->submit([&] { return runtime->task().after(gate->at(1)).split(runtime->devices()); },
                      1);
      const double seconds = seconds_of([&] {
        stencil->submit([&] { return runtime->task().split(runtime->devices()); },
                        kChunks / devices);
      });
      gate->signal(1);
      runtime->wait_all();
      return seconds;
    };
    contenders.insert(contenders.end(), {std::to_string(devices) + " devices", round});
  }
  compare({.title = "host time", .unit = "ns a chunk", .scale = 1e9 / kChunks}, contenders);
}

std::size_t steps_for(std::size_t items) {
  return std::clamp<std::size_t>(400'000'000 / items, 4, 400);
}

void measure_sizes() {
  Runtime runtime({.devices = "cpu,cuda:0"});
  for (std::size_t items = 1000; items <= 100'000'000; items *= 10) {
    const std::size_t steps = steps_for(items);
    Stencil on_gpu(runtime, items), on_cpu(runtime, items), split(runtime, items);
    compare({.title = std::to_string(items) + " work-items",
             .unit = "us a step",
             .scale = 1e6 / static_cast<double>(steps)},
            {{"cuda:0",
              on_gpu.timed([&] { return runtime.task().on(runtime.device("cuda:0")); }, steps)},
             {"cpu", on_cpu.timed([&] { return runtime.task().on(runtime.device("cpu")); }, steps)},
             {"split", split.timed([&] { return runtime.task().split(); }, steps)}});
  }
}

void measure_one_device() {
  for (const char* device : {"cuda:0", "cpu"}) {
    Runtime runtime({.devices = device});
    for (const std::size_t items : {1000, 100'000, 10'000'000}) {
      const std::size_t steps = steps_for(items);
      Stencil stencil(runtime, items);
      compare({.title = std::to_string(items) + " work-items on " + device,
               .unit = "us a step",
               .scale = 1e6 / static_cast<double>(steps),
               .rounds = 21},
              {{"whole", stencil.timed([&] { return runtime.task(); }, steps)},
               {"split", stencil.timed([&] { return runtime.task().split(); }, steps)}});
    }
  }
}

/// It needs libcub_sum.so, which cub_sum.cu says how to build.
void measure_sum() {
  constexpr unsigned kCount = 100'000'000;
  void* const library = dlopen("libcub_sum.so", RTLD_NOW);
  require(library != nullptr, "libcub_sum.so on the library path");
  const auto cub_sum =
      reinterpret_cast<void (*)(const float*, float*, int)>(dlsym(library, "cub_sum"));
  Runtime runtime({.devices = "cuda:0"});
  const Kernel kernel = runtime.compile(kSource).kernel("sum");
  const auto values = runtime.buffer<float>(kCount), total = runtime.buffer<float>(1);
  runtime.task().fill(values, 0.25F);
  const float* address = nullptr;
  float* result = nullptr;
  runtime.task()
      .native(
          [&](NativeContext&, std::span<const float> in, std::span<float> out) {
            address = in.data();
            result = out.data();
          },
          read(values), write(total))
      .wait();
  const auto reduce_all = [&] {
    runtime.task().launch(kernel, Range{1 << 18}, values, kCount / 4, reduce(total));
    runtime.wait_all();
  };
  const auto add_in_place = [&] {
    runtime.task().launch(kernel, Range{1 << 18}, values, kCount / 4, read_write(total));
    runtime.wait_all();
  };
  // A round begins after a sleep, which leaves the host's caches cold for its first sum.
  for (const int sums : {1, 20}) {
    const auto timed = [sums](const std::function<void()>& sum) -> Round {
      return [=] {
        return seconds_of([&] {
          for (int count = 0; count < sums; ++count) sum();
        });
      };
    };
    compare({.title = "100 million floats, " + std::to_string(sums) + " sums in a row",
             .unit = "us a sum and its wait",
             .scale = 1e6 / sums,
             .rounds = 51},
            {{"CUB", timed([&] { cub_sum(address, result, kCount); })},
             {"Tideline", timed(reduce_all)},
             {"the same kernel with read_write", timed(add_in_place)}});
  }
  runtime.task().fill(total, 0.0F);
  reduce_all();
  require(std::abs(runtime.download(total)[0] / double{kCount} - 0.25) < 1e-4, "the sum");
}

/// Each step must bring one array up and take the other down.
void measure_streaming() {
  constexpr std::size_t kBytes = std::size_t{512} << 20, kSteps = 4;
  Runtime runtime({.devices = "cuda:0", .memory_limit = 2 * kBytes / 4});
  Stencil stencil(runtime, kBytes / sizeof(float));
  DeviceContext gpu("cuda:0");
  Queue up = gpu.create_queue(), down = gpu.create_queue();
  const Allocation<std::byte> on_host = gpu.alloc_host(2 * kBytes);
  const Allocation<std::byte> on_gpu = gpu.alloc_device(2 * kBytes);
  const auto transfers = [&] {
    std::byte* const host = on_host.data();
    std::byte* const device = on_gpu.data();
    for (std::size_t step = 0; step < kSteps; ++step) {
      up.copy(host, device, kBytes);
      down.copy(device + kBytes, host + kBytes, kBytes);
    }
    up.synchronize();
    down.synchronize();
  };
  compare({.title = "a stencil on four times the limit",
           .unit = "ms a step",
           .scale = 1e3 / kSteps,
           .rounds = 5},
          {{"bare transfers", [&] { return seconds_of(transfers); }},
           {"Tideline", stencil.timed([&] { return runtime.task().split(); }, kSteps)}});
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  using namespace tideline::benchmarks;
  const std::map<std::string, void (*)()> parts = {{"chunks", measure_chunks},
                                                   {"sizes", measure_sizes},
                                                   {"one", measure_one_device},
                                                   {"sum", measure_sum},
                                                   {"stream", measure_streaming}};
  return run_main([&] {
    require(argc == 2 && parts.contains(argv[1]), "one of chunks, sizes, one, sum and stream");
    parts.at(argv[1])();
  });
}
