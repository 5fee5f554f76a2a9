// A simulation with a checkpoint every ten steps, whose writing takes as long as five.
//
// usage: checkpoints [DEVICE [ELEMENTS]]

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "benchmarks/measure.h"

namespace tideline::benchmarks {
namespace {

constexpr int kSteps = 200;
constexpr int kStepsPerCheckpoint = 10;
constexpr int kStepsPerWrite = 5;

// `x` counts the steps, so that a checkpoint shows when it was taken.
constexpr const char* kSource = R"(
  kernel void advance(global float2* state) {
    float2 own = state[get_global_id(0)];
    for (int i = 0; i < 2000; ++i) own.y = own.y * 0.999f + 0.5f;
    state[get_global_id(0)] = (float2)(own.x + 1, own.y);
  })";

enum class Saving { kNone, kSnapshot, kPlainRead };

void compare_checkpoints(const std::string& name, std::size_t elements) {
  Runtime rt({.devices = "cpu," + name});
  DeviceContext& device = rt.device(name);
  const Kernel advance = rt.compile(kSource).kernel("advance");
  const auto state = rt.buffer<float>(2 * elements);
  std::chrono::duration<double> write_time{};

  const auto simulate = [&](Saving saving) {
    rt.task().on(device).fill(state, 0.0F).wait();
    std::vector<float> saved(kSteps / kStepsPerCheckpoint);
    const double seconds = seconds_of([&] {
      for (int step = 0; step < kSteps; ++step) {
        if (saving != Saving::kNone && step % kStepsPerCheckpoint == 0) {
          rt.task("save").call(
              [&, step](std::span<const float> all) {
                saved[step / kStepsPerCheckpoint] = all[all.size() - 2];
                std::this_thread::sleep_for(write_time);
              },
              saving == Saving::kSnapshot ? read(state, snapshot) : read(state));
        }
        rt.task("step").on(device).launch(advance, Range{elements}, state);
      }
      rt.wait_all();
    });
    for (std::size_t index = 0; saving != Saving::kNone && index < saved.size(); ++index)
      require(saved[index] == static_cast<float>(index * kStepsPerCheckpoint), "a checkpoint");
    return seconds;
  };
  simulate(Saving::kNone);
  write_time = std::chrono::duration<double>(simulate(Saving::kNone) / kSteps * kStepsPerWrite);
  compare({std::to_string(state.size() * sizeof(float) >> 20) + " MiB of state", "ms a step",
           1e3 / kSteps, 5},
          {{"no checkpoints", [&] { return simulate(Saving::kNone); }},
           {"read(state, snapshot)", [&] { return simulate(Saving::kSnapshot); }},
           {"read(state)", [&] { return simulate(Saving::kPlainRead); }}});
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  return tideline::benchmarks::run_main([&] {
    tideline::benchmarks::compare_checkpoints(argc > 1 ? argv[1] : "cuda:0",
                                              argc > 2 ? std::stoul(argv[2]) : 8 << 20);
  });
}
