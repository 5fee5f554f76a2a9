// How the cost of a task grows with their number, in programs that are hard on the scheduler.

#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <functional>
#include <optional>
#include <random>
#include <ranges>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include <tideline/tideline.h>

#include "benchmarks/measure.h"

namespace tideline::benchmarks {
namespace {

using enum AccessMode;

/// The modes of the even steps and of the odd ones.
using Modes = std::array<AccessMode, 2>;

/// What a program of `count` steps works with. None of them runs before it has returned.
struct Bench {
  Runtime& runtime;
  DeviceContext& device;
  TimePoint gate;
  std::size_t count;
  std::optional<Graph> graph;  ///< If its tasks are to be recorded.

  Buffer<char> held_buffer(std::size_t size) const {
    Buffer<char> buffer = runtime.buffer<char>(size);
    runtime.task().on(device).after(gate).uses(write(buffer, discard)).call([] {});
    return buffer;
  }

  template <class View>
  void touch(const View& view, AccessMode mode) const {
    const auto submit = [&](auto task) {
      task.on(device);
      if (mode == kRead) task.uses(read(view));
      if (mode == kDiscard) task.uses(write(view, discard));
      if (mode == kReadWrite) task.uses(read_write(view));
      task.call([] {});
    };
    graph ? submit(graph->task()) : submit(runtime.task());
  }
};

struct Program {
  std::string name;
  std::function<void(const Bench&)> submit;
  bool can_be_recorded = true;
};

/// The steps of a decoder. Each appends to a cache, and reads all of it.
std::vector<Task> queue_runs(const Bench& bench, bool first_fails = false) {
  const Buffer<char> cache = bench.held_buffer(bench.count);
  const Buffer<char> state = bench.runtime.buffer<char>(1);
  const Graph graph = bench.runtime.graph();
  const auto at = graph.param(std::size_t{0}, bench.count);
  const auto length = graph.param(std::size_t{1}, bench.count);
  const auto append = [=](std::size_t step) {
    if (first_fails && step == 0) throw std::runtime_error("the first step");
  };
  graph.task().on(bench.device).uses(read(state)).uses(write(cache.window(at, 1))).call(append, at);
  graph.task().on(bench.device).uses(read(cache.window(0, length))).uses(write(state)).call([] {});
  const Plan plan = graph.compile();
  std::vector<Task> runs;
  while (runs.size() < bench.count)
    runs.push_back(plan.run(bind(at, runs.size()), bind(length, runs.size() + 1)));
  return runs;
}

void cancel(auto&& runs) {
  for (const Task& run : runs) run.cancel();
}

void slide_slice(const Bench& bench, Modes modes) {
  const Buffer<char> row = bench.held_buffer(2 * bench.count);
  for (std::size_t step = 0; step < bench.count; ++step)
    bench.touch(row.slice(step, bench.count / 4), modes[step % 2]);
}

void slide_tile(const Bench& bench, std::size_t side, std::size_t down, Modes modes) {
  const std::size_t stride = side + bench.count;
  const Buffer<char> matrix = bench.held_buffer(stride * (side + bench.count * down));
  for (std::size_t step = 0; step < bench.count; ++step)
    bench.touch(matrix.tile(step * (down * stride + 1), side, side, stride), modes[step % 2]);
}

void cut_columns(const Bench& bench) {
  const std::size_t n = bench.count / 2;
  const Buffer<char> matrix = bench.held_buffer(2 * n * n);
  for (std::size_t i = 0; i < n; ++i) bench.touch(matrix.tile(i, 2 * n, 1, n), kReadWrite);
  for (std::size_t i = 0; i < n; ++i) bench.touch(matrix.tile(2 * i * n + i, 2, 1, n), kReadWrite);
}

/// The stairs leave the rest of the matrix with a ragged edge, which each column then crosses.
void cross_stairs(const Bench& bench) {
  const std::size_t n = bench.count / 2;
  const Buffer<char> matrix = bench.held_buffer(2 * n * 2 * n);
  for (std::size_t i = 0; i < n; ++i)
    bench.touch(matrix.tile(i * (2 * n + 1), 1, 1, 2 * n), kReadWrite);
  for (std::size_t i = n; i < 2 * n; ++i) bench.touch(matrix.tile(i, 2 * n, 1, 2 * n), kReadWrite);
}

/// Rows and columns by turns eat into the triangle above the stairs.
void peel_stairs(const Bench& bench) {
  const std::size_t n = bench.count / 2;
  const Buffer<char> matrix = bench.held_buffer(n * n);
  for (std::size_t i = 0; i < n; ++i) bench.touch(matrix.tile(i * (n + 1), 1, 1, n), kReadWrite);
  for (std::size_t i = 0; i < n / 2; ++i) {
    const std::size_t length = n - 2 * i - 1;
    bench.touch(matrix.tile(i * (n + 1) + 1, 1, length, n), kReadWrite);
    bench.touch(matrix.tile((i + 1) * n + n - 1 - i, length, 1, n), kReadWrite);
  }
}

/// Each tile overlaps a few others, however many there are.
void scatter_tiles(const Bench& bench) {
  constexpr std::size_t kMost = 64;
  const auto side = kMost / 2 * static_cast<std::size_t>(std::sqrt(bench.count) + 2);
  const Buffer<char> matrix = bench.held_buffer(side * side);
  std::minstd_rand random(bench.count);
  for (std::size_t step = 0; step < bench.count; ++step) {
    const std::size_t top = random() % (side - kMost);
    const std::size_t left = random() % (side - kMost);
    const std::size_t rows = 1 + random() % kMost;
    bench.touch(matrix.tile(top * side + left, rows, 1 + random() % kMost, side),
                step % 2 == 0 ? kReadWrite : kRead);
  }
}

/// Sweeps over 8 x 8 tiles. A step writes one, or reads one with a border of `halo`.
void sweep_grid(const Bench& bench, std::size_t halo) {
  constexpr std::size_t kTile = 16;
  constexpr std::size_t kSide = 10 * kTile;
  const Buffer<char> matrix = bench.held_buffer(kSide * kSide);
  for (std::size_t step = 0; step < bench.count; ++step) {
    const bool writes = step / 64 % 2 == 0;
    const std::size_t border = writes ? 0 : halo;
    const std::size_t top = (1 + step / 8 % 8) * kTile - border;
    const std::size_t left = (1 + step % 8) * kTile - border;
    const std::size_t extent = kTile + 2 * border;
    bench.touch(matrix.tile(top * kSide + left, extent, extent, kSide),
                writes ? kReadWrite : kRead);
  }
}

/// Half of the steps each write an element, and the others each read all, or all but a moving
/// start.
void write_and_read_all(const Bench& bench, bool slides, bool reads_first) {
  const std::size_t n = bench.count / 2;
  const Buffer<char> row = bench.held_buffer(n);
  for (const bool reads : {reads_first, !reads_first}) {
    for (std::size_t i = 0; i < n; ++i) {
      const std::size_t start = slides ? i / 2 : 0;
      reads ? bench.touch(row.slice(start, n - start), kRead)
            : bench.touch(row.slice(i, 1), kDiscard);
    }
  }
}

void write_alternate_elements(const Bench& bench, const Buffer<char>& row) {
  for (std::size_t i = 0; i < row.size(); i += 2)
    bench.runtime.task().on(bench.device).fill(row.slice(i, 1), 1);
  bench.runtime.wait_all();
}

void read_after_alternate_writes(const Bench& bench) {
  const Buffer<char> row = bench.runtime.buffer<char>(bench.count);
  write_alternate_elements(bench, row);
  for (std::size_t i = 0; i < bench.count / 2; ++i) bench.touch(row, kRead);
}

void clean_up_after_alternate_writes(const Bench& bench) {
  std::vector<char> memory(bench.count);
  const Buffer<char> row = bench.runtime.wrap(memory);
  write_alternate_elements(bench, row);
  for (std::size_t i = 0; i < bench.count / 2; ++i)
    bench.runtime.task().on(bench.device).always().uses(read(row)).call([] {});
  bench.runtime.wait_all();
}

void wait_among_wrapped_buffers(const Bench& bench) {
  std::vector<char> memory(bench.count);
  std::vector<Buffer<char>> buffers;
  buffers.reserve(bench.count);
  for (char& byte : memory) buffers.push_back(bench.runtime.wrap(std::span(&byte, 1)));
  for (const Buffer<char>& buffer : buffers) {
    bench.touch(buffer, kReadWrite);
    bench.runtime.wait_all();
  }
}

void bind_to_slices(const Bench& bench) {
  const Graph graph = bench.runtime.graph();
  const Buffer<char> pool = bench.runtime.buffer<char>(bench.count);
  std::vector<Substitution> bindings;
  for (std::size_t i = 0; i < bench.count; ++i) {
    const Buffer<char> own = bench.runtime.buffer<char>(1);
    graph.task().on(bench.device).fill(own, 1);
    bindings.push_back(bind(own, pool.slice(i, 1)));
  }
  graph.compile().run(bindings);
}

void nest_graphs(const Bench& bench) {
  const Buffer<char> x = bench.runtime.buffer<char>(1);
  Graph graph = bench.runtime.graph();
  for (std::size_t level = 0; level < bench.count; ++level) {
    const Graph inner = std::exchange(graph, bench.runtime.graph());
    graph.task().on(bench.device).after(graph.task().run(inner)).fill(x, 1);
  }
  graph.compile().run();
}

/// Each level adds a buffer and a parameter, and binds those of the level below.
void nest_graphs_with_bindings(const Bench& bench) {
  Graph graph = bench.runtime.graph();
  std::vector<Substitution> bindings;
  for (std::size_t level = 0; level < bench.count; ++level) {
    const Graph inner = std::exchange(graph, bench.runtime.graph());
    graph.task().run(inner, bindings);
    const Buffer<char> own = bench.runtime.buffer<char>(1);
    const Param<int> value = graph.param(0);
    graph.task().on(bench.device).uses(write(own)).call([](int) {}, value);
    bindings = {bind(own, bench.runtime.buffer<char>(1)), bind(value, 1)};
  }
  graph.compile().run();
}

std::vector<Program> programs() {
  std::vector<Program> all = {
      {"runs", [](const Bench& bench) { queue_runs(bench); }},
      {"runs, the first fails", [](const Bench& bench) { queue_runs(bench, true); }},
      {"runs, the first cancelled", [](const Bench& bench) { queue_runs(bench).front().cancel(); }},
      {"runs, all cancelled", [](const Bench& bench) { cancel(queue_runs(bench)); }},
      {"runs, all cancelled backwards",
       [](const Bench& bench) { cancel(std::views::reverse(queue_runs(bench))); }},
      {"wait_all among wrapped buffers", wait_among_wrapped_buffers},
      {"bind buffers to slices of one", bind_to_slices},
      {"nest graphs", nest_graphs},
      {"nest graphs, with bindings", nest_graphs_with_bindings}};
  for (Program& program : all) program.can_be_recorded = false;
  for (const auto& kind : {std::pair<std::string, Modes>{"read ", {kRead, kRead}},
                           {"write ", {kReadWrite, kReadWrite}},
                           {"read and overwrite ", {kRead, kDiscard}}}) {
    const std::string& verb = kind.first;
    const Modes modes = kind.second;
    all.insert(all.end(),
               {{verb + "a sliding slice", [=](const Bench& bench) { slide_slice(bench, modes); }},
                {verb + "a tile that slides right",
                 [=](const Bench& bench) { slide_tile(bench, bench.count / 4, 0, modes); }},
                {verb + "a small tile that slides diagonally",
                 [=](const Bench& bench) { slide_tile(bench, 16, 1, modes); }},
                {verb + "a tile that slides diagonally",
                 [=](const Bench& bench) { slide_tile(bench, bench.count / 4, 1, modes); }}});
  }
  all.insert(all.end(),
             {{"write columns, then a tile in each", cut_columns},
              {"write stairs, then columns", cross_stairs},
              {"write stairs, then rows and columns", peel_stairs},
              {"write slices, then read all",
               [](const Bench& bench) { write_and_read_all(bench, false, false); }},
              {"write slices, then read shrinking ranges",
               [](const Bench& bench) { write_and_read_all(bench, true, false); }},
              {"read all, then write slices",
               [](const Bench& bench) { write_and_read_all(bench, false, true); }},
              {"write alternate elements, wait, then read all", read_after_alternate_writes},
              {"the same in wrapped memory, with always()", clean_up_after_alternate_writes, false},
              {"tiles at random", scatter_tiles},
              {"tiles on a grid", [](const Bench& bench) { sweep_grid(bench, 0); }},
              {"tiles on a grid, with halos", [](const Bench& bench) { sweep_grid(bench, 1); }}});
  return all;
}

/// The CPU time of all threads for each step, with the compilation of what is recorded.
double microseconds(const Program& program, const char* device, bool is_recorded,
                    std::size_t count) {
  Runtime runtime({.devices = "cpu,sim:0"});
  const auto gate = make_host_signal();
  const std::clock_t start = std::clock();
  Bench bench{runtime, runtime.device(device), gate->at(1), count, std::nullopt};
  if (is_recorded) bench.graph = runtime.graph();
  program.submit(bench);
  if (bench.graph) bench.graph->compile().run();
  gate->signal(1);
  try {
    runtime.wait_all();
  } catch (const Error& error) {
    require(program.name.ends_with("fails"), error.what());
  }
  return 1e6 * static_cast<double>(std::clock() - start) /
         static_cast<double>(CLOCKS_PER_SEC * count);
}

void measure(std::size_t count, const std::string& filter) {
  std::printf("us a step, with %zu and %zu steps\n%-56s%18s%18s%18s\n", count, 10 * count, "",
              "eager on cpu", "eager on sim", "recorded on cpu");
  for (const Program& program : programs()) {
    if (program.name.find(filter) == std::string::npos) continue;
    std::printf("%-56s", program.name.c_str());
    for (const auto& [device, is_recorded] :
         {std::tuple{"cpu", false}, {"sim:0", false}, {"cpu", true}}) {
      if (is_recorded && !program.can_be_recorded) continue;
      for (const std::size_t steps : {count, 10 * count})
        std::printf("%9.1f", microseconds(program, device, is_recorded, steps));
    }
    std::printf("\n");
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace tideline::benchmarks

/// Its arguments are the smaller number of steps, and a part of the names of the programs to run.
int main(int argc, char** argv) {
  using namespace tideline::benchmarks;
  return run_main([&] { measure(argc > 1 ? std::stoul(argv[1]) : 1000, argc > 2 ? argv[2] : ""); });
}
