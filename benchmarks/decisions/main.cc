// How well Tideline places tasks and manages memory with no hints.
//
//     decisions [mixed] [parts] [speeds] [eviction] [submission] [--device NAME]
//
// With no case named, it runs them all. The device is `cuda:0` unless another is named.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "benchmarks/decisions/kernels.h"
#include "benchmarks/decisions/programs.h"
#include "benchmarks/measure.h"

namespace tideline::benchmarks {
namespace {

using Names = std::vector<std::string>;

struct Times {
  double first = 0;
  double warm = 0;            ///< The median of the later rounds.
  double bytes = 0;           ///< Moved in the last round.
  std::string launches = {};  ///< On each device, in the last round.
};

/// Runs an application in a new runtime that has learned nothing. With no `places`, it gives no
/// hints.
Times time_of(const Application& application, RuntimeOptions options, const Names& places,
              bool is_recorded, std::size_t warm_rounds = 15) {
  options.learn = false;
  Runtime runtime(options);
  std::vector<DeviceContext*> devices;
  devices.reserve(places.size());
  for (const std::string& name : places) devices.push_back(&runtime.device(name));
  const Steps steps = application.set_up(runtime, runtime.load(decisions_kernels()));
  Launcher launcher(runtime, devices, is_recorded);
  Plan plan;
  if (const std::optional<Graph>& graph = launcher.graph()) {
    steps(launcher);
    plan = graph->compile();
  }
  const auto round = [&] {
    return seconds_of([&] {
      is_recorded ? void(plan.run()) : steps(launcher);
      runtime.wait_all();
    });
  };
  Times times{.first = round()};
  std::vector<double> seconds(warm_rounds);
  std::vector<DeviceStatistics> before(runtime.devices().size());
  for (double& one : seconds) {
    std::ranges::transform(runtime.devices(), before.begin(), &DeviceContext::statistics);
    one = round();
  }
  std::ranges::sort(seconds);
  times.warm = seconds[seconds.size() / 2];
  for (std::size_t i = 0; i < before.size(); ++i) {
    const DeviceStatistics after = runtime.devices()[i]->statistics();
    times.bytes += static_cast<double>(after.transfer_bytes - before[i].transfer_bytes);
    times.launches += (i == 0 ? "" : "+") + std::to_string(after.launches - before[i].launches);
  }
  return times;
}

void print_row(const std::string& name, bool is_recorded, const Times& own, double first,
               double warm) {
  std::printf(
      "  %-46s %-8s first %8.2f ms, %5.2fx; warm %8.2f ms, %5.2fx; launches %s, %.0f MiB moved\n",
      name.c_str(), is_recorded ? "recorded" : "eager", own.first * 1e3, own.first / first,
      own.warm * 1e3, own.warm / warm, own.launches.c_str(), own.bytes / (1 << 20));
  std::fflush(stdout);
}

void compare_with_single_devices(const std::string& gpu) {
  std::printf("No .on() on cpu,%s, over the better of the two alone\n", gpu.c_str());
  const RuntimeOptions options{.devices = "cpu," + gpu};
  for (const Application& application :
       {tiled_products(), long_loops(), conjugate_gradient(), mixed_kernels(), jacobi_bands(),
        single_passes(), round_trips()}) {
    for (const bool is_recorded : {false, true}) {
      if (is_recorded && !application.can_be_recorded) continue;
      // Where the CPU is far behind, one warm round of it is enough.
      const Times on_gpu = time_of(application, options, {gpu}, is_recorded);
      const Times on_cpu =
          time_of(application, options, {"cpu"}, is_recorded, application.can_be_recorded ? 1 : 15);
      print_row(application.name, is_recorded, time_of(application, options, {}, is_recorded),
                std::min(on_cpu.first, on_gpu.first), std::min(on_cpu.warm, on_gpu.warm));
    }
  }
}

void compare_with_placement_by_hand(const std::string& gpu) {
  std::printf("No .on() on %s/4, over placement by hand\n", gpu.c_str());
  const RuntimeOptions options{.devices = gpu + "/4"};
  Names parts;
  for (const Runtime runtime(options); const DeviceContext* part : runtime.devices())
    parts.push_back(part->name());
  for (const Application& application : {cholesky(16, 512, 512), jacobi_bands()}) {
    for (const bool is_recorded : {false, true}) {
      const Times by_hand = time_of(application, options, parts, is_recorded, 7);
      print_row(application.name, is_recorded, time_of(application, options, {}, is_recorded, 7),
                by_hand.first, by_hand.warm);
    }
  }
}

void compare_with_bound_of_speeds() {
  std::puts("No .on() on sim devices with speeds of 1:2:4, over the work divided by their speeds");
  static constexpr std::chrono::microseconds kOnSlowest{8000};
  const auto duration = [](const SimCommand& command) {
    return command.kernel.empty() ? kOnSlowest * 0
                                  : kOnSlowest / (1 << (command.device.back() - '0'));
  };
  constexpr std::size_t kTiles = 12;
  constexpr std::size_t kTasks = kTiles * (kTiles + 1) * (kTiles + 2) / 6;
  const double bound = kTasks * std::chrono::duration<double>(kOnSlowest).count() / 7;
  for (const Application& application : {independent_updates(kTasks, 16), cholesky(kTiles, 16, 0)})
    print_row(
        application.name, false,
        time_of(application, {.devices = "sim:0-2", .sim = {.duration = duration}}, {}, false, 3),
        bound, bound);
}

void measure_eviction(const std::string& gpu) {
  constexpr std::size_t kTiles = 24;
  constexpr int kSide = 256;
  constexpr std::size_t kBytes = kTiles * (kTiles + 1) / 2 * kSide * kSide * sizeof(float);
  const Times times = time_of(cholesky(kTiles, kSide, gpu.starts_with("sim") ? 0 : kSide),
                              {.devices = gpu, .memory_limit = kBytes / 4}, {}, false, 1);
  std::printf(
      "Cholesky of %zu MiB on %s, with a quarter of that as the limit: %.0f MiB moved, in %.1f "
      "ms\n",
      kBytes >> 20, gpu.c_str(), times.bytes / (1 << 20), times.warm * 1e3);
}

void measure_submission(const std::string& gpu) {
  constexpr std::size_t kTasks = 4000;
  Runtime runtime({.devices = "cpu," + gpu, .learn = false});
  const Kernel scale = runtime.load(decisions_kernels()).kernel("scale");
  const Buffer<float> x = runtime.buffer<float>(1 << 16);
  const auto gate = make_host_signal();
  for (const bool is_held : {true, false}) {
    const auto submit = [&](std::vector<DeviceContext*> devices) {
      Launcher launch(runtime, std::move(devices), /*is_recorded=*/false);
      const std::uint64_t next = gate->value() + 1;
      if (is_held) runtime.task().on(runtime.device(gpu)).after(gate->at(next)).fill(x, 0.0F);
      const double seconds = seconds_of([&] {
        for (std::size_t task = 0; task < kTasks; ++task)
          launch(0, scale, Range{x.size()}, read_write(x), 1.0F);
      });
      gate->signal(next);
      runtime.wait_all();
      return seconds;
    };
    compare({.title =
                 is_held ? "Submitting a launch that is held" : "Submitting a launch that is ready",
             .scale = 1e9 / kTasks},
            {{"with .on()", [&] { return submit({&runtime.device(gpu)}); }},
             {"with none", [&] { return submit({}); }}});
    std::fflush(stdout);
  }
}

void run_cases(Names cases) {
  std::string gpu = "cuda:0";
  if (const auto flag = std::ranges::find(cases, "--device"); flag != cases.end()) {
    if (flag + 1 == cases.end()) throw std::invalid_argument("--device needs a name");
    gpu = flag[1];
    cases.erase(flag, flag + 2);
  }
  if (cases.empty()) cases = {"mixed", "parts", "speeds", "eviction", "submission"};
  for (const std::string& name : cases) {
    if (name == "speeds") {
      compare_with_bound_of_speeds();
      continue;
    }
    const DeviceContext open(gpu);  // So that the driver does not start anew for each runtime.
    if (name == "mixed") {
      compare_with_single_devices(gpu);
    } else if (name == "parts") {
      compare_with_placement_by_hand(gpu);
    } else if (name == "eviction") {
      measure_eviction(gpu);
    } else if (name == "submission") {
      measure_submission(gpu);
    } else {
      throw std::invalid_argument("there is no case \"" + name + "\"");
    }
  }
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  return tideline::benchmarks::run_main(
      [&] { tideline::benchmarks::run_cases({argv + 1, argv + argc}); });
}
