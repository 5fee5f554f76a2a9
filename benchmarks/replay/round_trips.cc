// Short work, and a wait for it each time.

#include <cstdint>
#include <functional>
#include <vector>

#include "benchmarks/measure.h"
#include "benchmarks/replay/cases.h"
#include "benchmarks/replay/hand_built.h"
#include "benchmarks/replay/replay_kernels.h"

namespace tideline::benchmarks {
namespace {

using Word = std::uint32_t;
using Trip = std::function<void()>;

constexpr std::size_t kTrips = 500;
constexpr std::size_t kPlanKernels = 8;

void race(const char* title, const Trip& plain, const Trip& tideline) {
  const auto timed = [](const Trip& trip) {
    return [&trip] {
      return seconds_of([&] {
        for (std::size_t i = 0; i < kTrips; ++i) trip();
      });
    };
  };
  compare({.title = title, .unit = "us", .scale = 1e6 / kTrips},
          {{"plain CUDA", timed(plain)}, {"Tideline", timed(tideline)}});
}

}  // namespace

void measure_round_trips(Gpu& gpu) {
  const std::vector<Image> images = replay_kernels();
  const Kernel kernel = gpu.runtime.load(images[kSource]).kernel("advance");
  const auto words = gpu.runtime.buffer<Word>(2);
  const Buffer<Word> word[] = {words.slice(0, 1), words.slice(1, 1)};
  const auto submit = [&](auto& target, std::size_t from) {
    return target.task().launch(kernel, kOneWarp, read(word[from]), Word{1},
                                write(word[1 - from], discard));
  };

  const Entry advance = load_entry(images[kPtx], "advance");
  const PlainArray<Word> plain_words(2);
  struct Arguments {
    CUdeviceptr inputs;
    Word count;
    CUdeviceptr output;
  };
  const auto arguments_of = [&](std::size_t from) {
    return Arguments{plain_words.at(from), 1, plain_words.at(1 - from)};
  };
  CUstream stream = gpu.cuda.stream();
  const auto launch = [&] {
    Arguments arguments = arguments_of(0);
    void* parameters[] = {&arguments};
    PLAIN_CUDA(cuLaunchKernel, advance.function, 1, 1, 1, 32, 1, 1, 0, stream, parameters, nullptr);
  };

  race(
      "a launch and its wait",
      [&] {
        launch();
        gpu.cuda.synchronize();
      },
      [&] { submit(gpu.runtime, 0).wait(); });

  // Both sides read into ordinary memory.
  Word plain_result = 0, result = 0;
  race(
      "a launch and a download of 4 bytes",
      [&] {
        launch();
        PLAIN_CUDA(cuMemcpyDtoHAsync, &plain_result, plain_words.at(1), sizeof(Word), stream);
        gpu.cuda.synchronize();
      },
      [&] {
        submit(gpu.runtime, 0);
        gpu.runtime.download(word[1], std::span(&result, 1));
      });
  require(plain_result == 1 && result == 1, "the downloads");

  const Graph graph = gpu.runtime.graph();
  HandBuilt hand_built;
  for (std::size_t i = 0; i < kPlanKernels; ++i) {
    submit(graph, i % 2);
    hand_built.add(advance, kOneWarp, std::vector(i == 0 ? 0 : 1, i - 1), arguments_of(i % 2));
  }
  const Plan plan = graph.compile();
  race(
      "a plan of 8 kernels and its wait",
      [&] {
        hand_built.launch(stream);
        gpu.cuda.synchronize();
      },
      [&] { plan.run().wait(); });
  require(plain_words.get() == gpu.runtime.download(words), "the plans");
}

}  // namespace tideline::benchmarks
