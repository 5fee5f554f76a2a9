// Runs many tasks, with buffers, plans, signals and failures made and dropped throughout, and
// compares what the process holds at the end with what it held after a warm-up.
//
// usage: soak [TASKS [DEVICES]]

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <malloc.h>
#include <unistd.h>

#include <tideline/tideline.h>

#include "benchmarks/measure.h"

namespace tideline::benchmarks {
namespace {

struct Holding {
  const char* name;
  double amount;
};

double entries_of(const char* folder) {
  return static_cast<double>(std::ranges::distance(std::filesystem::directory_iterator(folder)));
}

std::vector<Holding> holdings(const Runtime& runtime) {
  malloc_trim(0);
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  double blocks = 0;
  double bytes = 0;
  for (const DeviceContext* device : runtime.devices()) {
    const MemoryStatistics memory = device->statistics().memory;
    blocks += static_cast<double>(memory.allocations - memory.frees);
    bytes += static_cast<double>(memory.device.live + memory.host.live);
  }
  return {{"resident KiB", pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1024},
          {"live blocks", blocks},
          {"live bytes", bytes},
          {"files", entries_of("/proc/self/fd")},
          {"threads", entries_of("/proc/self/task")}};
}

void increment(std::span<int> values) { ++values[0]; }

/// Returns how many tasks it ran. `total` lives through all rounds.
std::size_t run_round(Runtime& runtime, const Buffer<int>& total, std::mt19937& random) {
  constexpr int kWidth = 16;
  constexpr int kEagerSteps = 20;
  constexpr int kRecordedSteps = 20;
  constexpr int kRuns = 25;
  const auto any_device = [&]() -> DeviceContext& {
    return *runtime.devices()[random() % runtime.devices().size()];
  };
  const auto submit = [&](auto& target, const Buffer<int>& buffer, int steps) {
    for (int i = 0; i < steps * kWidth; ++i)
      target.task().call(increment, read_write(buffer.slice(i % kWidth, 1)));
  };
  const auto x = runtime.buffer<int>(kWidth + random() % 10'000);
  const auto y = runtime.buffer<int>(x.size());
  const auto gate = make_host_signal();
  runtime.task().on(any_device()).after(gate->at(1)).fill(x, 1);
  submit(runtime, x, kEagerSteps);

  const Graph graph = runtime.graph();
  const auto scratch = graph.scratch<int>(x.size());
  submit(graph, x, kRecordedSteps);
  const Plan plan = graph.compile();
  for (int run = 0; run < kRuns; ++run) run % 5 == 0 ? plan.run(bind(x, y)) : plan.run();
  DeviceContext& device = any_device();
  graph.task().on(device).copy(x, scratch);
  graph.task().on(device).copy(scratch, y);
  graph.compile().run();
  gate->signal(1);

  runtime.task().after(gate->at(2)).call(increment, read_write(runtime.buffer<int>(1))).cancel();
  try {
    runtime.task().call([](auto) { throw std::domain_error("on purpose"); }, write(x)).wait();
  } catch (const Error& error) {
    require(error.code() == ErrorCode::kTaskFailed, error.what());
  }
  runtime.task().call(increment, read_write(total));
  require(runtime.download(y)[0] == 1 + kEagerSteps + (kRuns - kRuns / 5 + 1) * kRecordedSteps,
          "a round's result");
  return kWidth * (kEagerSteps + (kRuns + 1) * kRecordedSteps);
}

void run(std::size_t tasks, const std::string& devices) {
  Runtime runtime({.devices = devices});
  const auto total = runtime.buffer<int>(1);
  std::mt19937 random(1);
  std::size_t done = 0;
  int rounds = 0;
  const auto run_until = [&](std::size_t goal) {
    for (; done < goal; ++rounds) done += run_round(runtime, total, random);
    runtime.wait_all();
    require(runtime.download(total)[0] == rounds, "the count of rounds");
    return holdings(runtime);
  };
  // Each of TBB's threads gets caches in two allocators, and some seldom have a turn.
  constexpr std::size_t kWarmUp = 100'000'000;
  const std::vector<Holding> warm = run_until(kWarmUp);
  const std::size_t first = done;
  const std::vector<Holding> last = run_until(first + tasks);
  std::printf("%zu tasks on %s, after %zu to warm up\n", done - first, devices.c_str(), first);
  bool is_steady = true;
  for (std::size_t i = 0; i < warm.size(); ++i) {
    std::printf("  %-14s %10.0f after warm-up, %10.0f at the end\n", warm[i].name, warm[i].amount,
                last[i].amount);
    is_steady &= last[i].amount <= 1.05 * warm[i].amount;
  }
  require(is_steady, "nothing may grow by more than 5%");
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  return tideline::benchmarks::run_main([&] {
    tideline::benchmarks::run(argc > 1 ? std::stoull(argv[1]) : 100'000'000,
                              argc > 2 ? argv[2] : "cpu,sim:0-1");
  });
}
