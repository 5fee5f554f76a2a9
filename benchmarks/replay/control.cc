// Plans with loops, branches and counts, on the kernels of control.cl.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "benchmarks/measure.h"
#include "benchmarks/replay/cases.h"
#include "benchmarks/replay/control_kernels.h"
#include "benchmarks/replay/hand_built.h"
#include "devices/hal/portable.h"

namespace tideline::benchmarks {
namespace {

/// Times a run of `graph` with each method, and prints how the automatic one runs.
std::vector<Contender> with_plans(Contender peer, const Graph& graph,
                                  const std::function<void()>& reset,
                                  const std::function<void()>& check) {
  std::vector<Contender> contenders = {std::move(peer)};
  for (const ReplayMethod method : {ReplayMethod::kAutomatic, ReplayMethod::kDriver}) {
    const Plan plan = graph.compile({.replay = {method}});
    const bool is_automatic = method == ReplayMethod::kAutomatic;
    if (is_automatic) std::printf("Tideline: %s\n", plan.layout().pieces.front().method.c_str());
    contenders.push_back({is_automatic ? "Tideline" : "Tideline, kDriver", [=] {
                            reset();
                            const double seconds = seconds_of([&] { plan.run().wait(); });
                            check();
                            return seconds;
                          }});
  }
  return contenders;
}

/// From one corner of 501 x 500 cells to the other, which takes 1,000 levels.
void measure_search(Gpu& gpu) {
  constexpr std::uint32_t kSide = 503, kRows = 502, kCells = kSide * kRows, kLevels = 1000;
  std::vector<int> cells(kCells, -2);
  for (std::size_t row = 1; row + 1 < kRows; ++row)
    std::fill_n(&cells[row * kSide + 1], kSide - 2, -1);
  cells[kSide + 1] = 0;

  const Entry kernel =
      load_entry(control_kernels()[kPtx], "expand", Edges::kPlain, /*is_whole=*/false);
  const PlainArray<int> plain_distances(kCells), unused(1);
  const PlainArray<std::uint32_t> frontiers(2 * std::size_t{kCells}), sizes(kLevels + 1);
  std::uint32_t* size = nullptr;
  PLAIN_CUDA(cuMemHostAlloc, reinterpret_cast<void**>(&size), sizeof(*size), 0);
  std::vector<int> expected;
  const auto by_hand = [&] {
    plain_distances.set(cells);
    sizes.set(std::vector<std::uint32_t>(kLevels + 1));
    PLAIN_CUDA(cuMemsetD32, frontiers.at(), kSide + 1, 1);
    PLAIN_CUDA(cuStreamSynchronize, nullptr);
    std::size_t level = 0;
    // Each level has a counter of its own, so that none needs to be cleared.
    const double seconds = seconds_of([&] {
      for (*size = 1; *size != 0; ++level) {
        alignas(8) std::array<std::byte, 256> block = {};
        const struct {
          CUdeviceptr pointers[5];
          std::uint32_t side;
        } arguments{{frontiers.at(level % 2 * kCells), plain_distances.at(),
                     frontiers.at((level + 1) % 2 * kCells), sizes.at(level), unused.at()},
                    kSide};
        std::memcpy(block.data(), &arguments, sizeof(arguments));
        pack_geometry(kernel.description, {{*size}, {256}}, block.data());
        void* parameters[] = {block.data()};
        PLAIN_CUDA(cuLaunchKernel, kernel.function, (*size + 255) / 256, 1, 1, 256, 1, 1, 0,
                   gpu.cuda.stream(), parameters, nullptr);
        PLAIN_CUDA(cuMemcpyDtoHAsync, size, sizes.at(level), sizeof(*size), gpu.cuda.stream());
        gpu.cuda.synchronize();
      }
    });
    require(level == kLevels, "the number of levels");
    expected = plain_distances.get();
    return seconds;
  };

  Runtime& rt = gpu.runtime;
  const Kernel expand = rt.load(control_kernels()[kSource]).kernel("expand");
  const Buffer<int> distances = rt.buffer<int>(kCells), is_done = rt.buffer<int>(1);
  const Graph search = rt.graph(), levels = rt.graph();
  const std::array lists = {search.scratch<std::uint32_t>(kCells),
                            search.scratch<std::uint32_t>(kCells)};
  const std::array counts = {search.scratch<std::uint32_t>(1), search.scratch<std::uint32_t>(1)};
  for (std::size_t from = 0; from < 2; ++from) {
    levels.task().fill(counts[1 - from], 0);
    levels.task().fill(is_done, 1);
    levels.task().launch(expand, Range::from(counts[from], kCells), lists[from], distances,
                         lists[1 - from], counts[1 - from], is_done, kSide);
  }
  search.task().fill(lists[0].slice(0, 1), kSide + 1);
  search.task().fill(counts[0], 1);
  search.task().repeat_until(is_done, kCells).run(levels);
  const Buffer<int> first = rt.buffer(cells);
  const auto reset = [&] { rt.task().copy(first, distances).wait(); };
  const auto check = [&] { require(rt.download(distances) == expected, "the distances"); };
  compare({.title = "a search of 1,000 levels", .unit = "us a level", .scale = 1e6 / kLevels},
          with_plans({"plain CUDA, which reads each size", by_hand}, search, reset, check));
  PLAIN_CUDA(cuMemFreeHost, size);
}

void measure_nested_solver(Gpu& gpu) {
  constexpr std::size_t kPoints = 8192, kSteps = 200;
  constexpr Grid kRing{{kPoints / 256}, {256}}, kOne{{1}, {1}};
  const std::vector<float> zeros(kPoints);

  const auto entry = [](const char* name) { return load_entry(control_kernels()[kPtx], name); };
  const Entry relax = entry("relax");
  const PlainArray<float> plain_old(kPoints), plain_a(kPoints), plain_b(kPoints);
  const PlainArray<int> states(4);  // Is settled, is cold, the steps, is done.
  HandBuilt graph;
  graph.begin_loop();
  graph.begin_loop();
  graph.append(relax, kRing, std::array{plain_old.at(), plain_a.at(), plain_b.at()});
  graph.append(relax, kRing, std::array{plain_old.at(), plain_b.at(), plain_a.at()});
  graph.append(entry("settle"), kOne, std::array{plain_b.at(), plain_a.at(), states.at(0)});
  graph.end_loop(states.at(0));
  graph.append(entry("accept"), kRing,
               std::array{plain_a.at(), plain_old.at(), states.at(1), states.at(2), states.at(3)});
  graph.begin_branch(states.at(1));
  graph.append(entry("heat"), kRing, plain_old.at());
  graph.end_branch();
  graph.end_loop(states.at(3));
  std::vector<float> expected;
  const auto by_hand = [&] {
    plain_old.set(zeros);
    plain_a.set(zeros);
    states.set({0, 0, 0, 0});
    const double seconds = seconds_of([&] {
      graph.launch(gpu.cuda.stream());
      gpu.cuda.synchronize();
    });
    expected = plain_old.get();
    return seconds;
  };

  Runtime& rt = gpu.runtime;
  const Program program = rt.load(control_kernels()[kSource]);
  const auto ring = [&] { return rt.buffer<float>(kPoints); };
  const auto word = [&] { return rt.buffer<int>(1); };
  const Buffer<float> old = ring(), a = ring(), b = ring();
  const Buffer<int> is_settled = word(), is_cold = word(), steps = word(), is_done = word();
  const Graph sweeps = rt.graph(), step = rt.graph(), all = rt.graph();
  sweeps.task().launch(program.kernel("relax"), kRing, old, a, write(b));
  sweeps.task().launch(program.kernel("relax"), kRing, old, b, write(a));
  sweeps.task().launch(program.kernel("settle"), kOne, b, a, is_settled);
  step.task().repeat_until(is_settled, 1000).run(sweeps);
  step.task().launch(program.kernel("accept"), kRing, a, old, is_cold, steps, is_done);
  step.task().when(is_cold).launch(program.kernel("heat"), kRing, old);
  all.task().repeat_until(is_done, 1000).run(step);
  const auto reset = [&] {
    rt.task().fill(old, 0.0F);
    rt.task().fill(a, 0.0F);
    rt.task().fill(steps, 0);
    rt.wait_all();
  };
  const auto check = [&] { require(rt.download(old) == expected, "the temperatures"); };
  compare({.title = "a solver with an inner loop and a branch",
           .unit = "us a step",
           .scale = 1e6 / kSteps},
          with_plans({"CUDA Graph with conditional nodes", by_hand}, all, reset, check));
}

}  // namespace

void measure_control(Gpu& gpu) {
  measure_nested_solver(gpu);
  measure_search(gpu);
}

}  // namespace tideline::benchmarks
