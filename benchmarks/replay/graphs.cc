// Graphs that are run a given number of times.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <span>
#include <utility>
#include <vector>

#include "benchmarks/gpu_stencil.h"
#include "benchmarks/measure.h"
#include "benchmarks/replay/cases.h"
#include "benchmarks/replay/hand_built.h"
#include "benchmarks/replay/replay_kernels.h"
#include "tools/graphs/read.h"

namespace tideline::benchmarks {
namespace {

using Word = std::uint32_t;

struct Variant {
  std::string name;
  Plan plan;
};

/// Each begins from idle.
constexpr struct Pattern {
  const char* name;
  std::size_t runs;
  std::size_t runs_per_wait;
} kPatterns[] = {{"ten runs and a wait", 10, 10},
                 {"ten runs, each with a wait", 10, 1},
                 {"one run and a wait", 1, 1}};

/// The same tasks as a hand-built graph with each kind of edges that the GPU has.
class Rivals {
 public:
  explicit Rivals(const char* kernel) {
    const std::vector<Image> images = replay_kernels();
    entries_.push_back(load_entry(images[kPtx], kernel));
    if (Gpu::has_programmatic_edges())
      entries_.push_back(load_entry(images[kPtxWithEarlyEntries], kernel, Edges::kProgrammatic));
  }

  template <class Arguments>
  void add(const Grid& grid, const std::vector<std::size_t>& after, const Arguments& arguments) {
    for (std::size_t i = 0; i < entries_.size(); ++i)
      graphs_[i].add(entries_[i], grid, after, arguments);
  }

  std::span<HandBuilt> graphs() { return {graphs_, entries_.size()}; }

 private:
  std::vector<Entry> entries_;
  HandBuilt graphs_[2] = {HandBuilt(Edges::kPlain), HandBuilt(Edges::kProgrammatic)};
};

/// Each variant works on the same buffers. Returns how often each contender has run.
std::size_t race(Gpu& gpu, const std::string& title, std::size_t tasks, std::span<HandBuilt> rivals,
                 const std::vector<Variant>& variants) {
  for (const auto& [name, plan] : variants) {
    std::printf("%s: %s\n", name.c_str(), plan.layout().pieces.front().method.c_str());
  }
  std::size_t total = 0;
  for (const Pattern& pattern : kPatterns) {
    const auto timed = [&pattern](auto run, auto wait) {
      return [=] {
        return seconds_of([&] {
          for (std::size_t i = 1; i <= pattern.runs; ++i) {
            run();
            if (i % pattern.runs_per_wait == 0) wait();
          }
        });
      };
    };
    std::vector<Contender> contenders;
    contenders.reserve(rivals.size() + variants.size());
    for (HandBuilt& rival : rivals) {
      contenders.push_back(
          {contenders.empty() ? "hand-built CUDA Graph" : "the same with programmatic edges",
           timed([&] { rival.launch(gpu.cuda.stream()); }, [&] { gpu.cuda.synchronize(); })});
    }
    for (const Variant& variant : variants) {
      contenders.push_back(
          {variant.name, timed([&] { variant.plan.run(); }, [&] { gpu.runtime.wait_all(); })});
    }
    const Comparison comparison{.title = title + ", " + pattern.name,
                                .unit = "us a task",
                                .scale = 1e6 / static_cast<double>(tasks * pattern.runs)};
    compare(comparison, contenders);
    total += (comparison.rounds + 1) * pattern.runs;
  }
  return total;
}

std::vector<Variant> both_ways(const Graph& graph) {
  return {{"Tideline", graph.compile()},
          {"Tideline, kDriver", graph.compile({.replay = {ReplayMethod::kDriver}})}};
}

/// Steps alternate between two rows. Task `i` of a step reads its three neighbours in the other.
void measure_stencil(Gpu& gpu, std::size_t width) {
  const GpuStencil stencil{width};
  const std::vector<Image> images = replay_kernels();
  const Kernel kernels[] = {gpu.runtime.load(images[kSource]).kernel("advance"),
                            gpu.runtime.load(images[kPtx]).kernel("advance")};
  const Graph graphs[] = {gpu.runtime.graph(), gpu.runtime.graph()};
  const auto rows = gpu.runtime.buffer<Word>(2 * width);
  const PlainArray<Word> plain_rows(2 * width);
  Rivals rivals("advance");

  for (std::size_t task = 0; task < stencil.tasks(); ++task) {
    const std::size_t step = task / width, i = task % width, first = stencil.first(i);
    const Word count = stencil.count(i);
    const std::size_t from = step % 2 * width + first, to = (1 - step % 2) * width + i;
    for (const int way : {0, 1}) {
      graphs[way].task().launch(kernels[way], kOneWarp, read(rows.slice(from, count)), count,
                                write(rows.slice(to, 1), discard));
    }
    std::vector<std::size_t> after;
    while (step != 0 && after.size() < count)
      after.push_back(task - width - i + first + after.size());
    const struct {
      CUdeviceptr inputs;
      Word count;
      CUdeviceptr output;
    } arguments{plain_rows.at(from), count, plain_rows.at(to)};
    rivals.add(kOneWarp, after, arguments);
  }

  std::vector<Variant> variants = both_ways(graphs[0]);
  variants.push_back({"Tideline, the same PTX", graphs[1].compile()});
  const std::size_t runs = race(gpu, "stencil of width " + std::to_string(width), stencil.tasks(),
                                rivals.graphs(), variants);
  stencil.check(gpu.runtime.download(rows.slice(0, width)), runs * variants.size());
  stencil.check(std::span<const Word>(plain_rows.get()).first(width),
                runs * rivals.graphs().size());
}

/// Runs the hand-built graph until it has caught up with the plans, and compares them.
void require_equal(Gpu& gpu, HandBuilt& hand_built, std::size_t runs_behind,
                   const PlainArray<Word>& plain, const Buffer<Word>& values) {
  for (std::size_t run = 0; run < runs_behind; ++run) hand_built.launch(gpu.cuda.stream());
  gpu.cuda.synchronize();
  require(plain.get() == gpu.runtime.download(values), "the plans against the hand-built graph");
}

struct Gather {
  std::array<CUdeviceptr, 16> inputs = {};
  CUdeviceptr output = 0;
  Word steps = 0;
};

/// How many steps of `gather` take that long.
Word steps_for(Gpu& gpu, const Entry& gather, double seconds) {
  constexpr Word kSteps = 1'000'000;
  const PlainArray<Word> output(1);
  HandBuilt probe;
  probe.add(gather, kOneWarp, {}, Gather{.output = output.at(), .steps = kSteps});
  const auto run = [&] {
    probe.launch(gpu.cuda.stream());
    gpu.cuda.synchronize();
  };
  run();
  return static_cast<Word>(kSteps * seconds / seconds_of(run));
}

/// Chains that never meet.
struct Sweeps {
  Grid grid;
  Word steps = 1;
  std::size_t chains = 4;
  std::size_t tasks = 64;
  std::size_t period = 0;  ///< If not 0, the last of so many tasks has 1,024 groups.
};

void measure_sweeps(Gpu& gpu, const std::string& title, const Sweeps& sweeps) {
  const auto& [usual, steps, chains, tasks, period] = sweeps;
  const Grid large = period != 0 ? Grid{{1024}, usual.group_size} : usual;
  const std::size_t size = large.groups.x * large.group_size.x;
  const std::vector<Image> images = replay_kernels();
  const Kernel kernel = gpu.runtime.load(images[kSource]).kernel("sweep");
  const Graph graph = gpu.runtime.graph();
  const auto values = gpu.runtime.buffer<Word>(chains * size);
  const Entry function = load_entry(images[kPtx], "sweep");
  const PlainArray<Word> plain(chains * size);
  HandBuilt hand_built;
  for (std::size_t task = 0; task < tasks; ++task) {
    const Grid& grid = period != 0 && (task + 1) % period == 0 ? large : usual;
    const std::size_t offset = task % chains * size;
    graph.task().launch(kernel, grid, read_write(values.slice(offset, size)), steps);
    const struct {
      CUdeviceptr values;
      Word steps;
    } arguments{plain.at(offset), steps};
    hand_built.add(function, grid, std::vector(task < chains ? 0 : 1, task - chains), arguments);
  }
  require_equal(gpu, hand_built, race(gpu, title, tasks, {&hand_built, 1}, both_ways(graph)), plain,
                values);
}

}  // namespace

void measure_stencils(Gpu& gpu) {
  for (const std::size_t width : {1, 3, 8, 32}) measure_stencil(gpu, width);
}

void measure_products(Gpu& gpu) {
  constexpr Word kWidth = 768;
  constexpr std::size_t kLayers = 48, kMatrix = std::size_t{kWidth} * kWidth;
  constexpr Grid kGrid{{kWidth / 8}, {256}};
  std::vector<float> numbers(kLayers * kMatrix);
  for (std::size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = (static_cast<float>(i * 2654435761 % 2001) - 1000) / 2e4f;
  const std::vector<float> first(numbers.begin(), numbers.begin() + (kLayers + 1) * kWidth);

  const Kernel kernel = gpu.runtime.load(replay_kernels()[kSource]).kernel("product");
  const Graph graph = gpu.runtime.graph();
  const auto matrices = gpu.runtime.buffer(numbers), vectors = gpu.runtime.buffer(first);
  const PlainArray<float> plain_matrices(numbers.size()), plain_vectors(first.size());
  plain_matrices.set(numbers);
  plain_vectors.set(first);
  Rivals rivals("product");
  for (std::size_t layer = 0; layer < kLayers; ++layer) {
    const std::size_t from = layer * kWidth, to = from + kWidth;
    graph.task().launch(kernel, kGrid, read(matrices.slice(layer * kMatrix, kMatrix)),
                        read(vectors.slice(from, kWidth)),
                        write(vectors.slice(to, kWidth), discard), kWidth);
    const struct {
      CUdeviceptr matrix, x, y;
      Word n;
    } arguments{plain_matrices.at(layer * kMatrix), plain_vectors.at(from), plain_vectors.at(to),
                kWidth};
    rivals.add(kGrid, std::vector(layer == 0 ? 0 : 1, layer - 1), arguments);
  }
  race(gpu, "48 matrix-vector products of width 768", kLayers, rivals.graphs(),
       {{"Tideline", graph.compile()}});
  require(plain_vectors.get() == gpu.runtime.download(vectors), "the products");
}

void measure_file(Gpu& gpu, const std::string& path) {
  const graphs::TaskGraph file = graphs::read_graph(path);
  const std::vector<Image> images = replay_kernels();
  const Kernel kernel = gpu.runtime.load(images[kSource]).kernel("gather");
  const Graph graph = gpu.runtime.graph();
  const auto values = gpu.runtime.buffer<Word>(file.tasks.size());
  const Entry function = load_entry(images[kPtx], "gather");
  const PlainArray<Word> plain(file.tasks.size());
  HandBuilt hand_built;
  const Word steps = steps_for(gpu, function, 2e-6);

  for (graphs::TaskIndex task = 0; task < file.tasks.size(); ++task) {
    Gather gather{.output = plain.at(task), .steps = steps};
    if (file.edges_into(task).size() > gather.inputs.size()) {
      throw graphs::FileError(path + " has a task with over 16 predecessors");
    }
    Args args;
    std::vector<std::size_t> after;
    for (const graphs::Edge& edge : file.edges_into(task)) {
      args.add(read(values.slice(edge.source, 1)));
      gather.inputs[after.size()] = plain.at(edge.source);
      after.push_back(edge.source);
    }
    for (std::size_t i = after.size(); i < gather.inputs.size(); ++i) {
      args.add(read(values.slice(0, 0)));
    }
    graph.task().launch(kernel, kOneWarp, args.add(read_write(values.slice(task, 1))).add(steps));
    hand_built.add(function, kOneWarp, after, gather);
  }
  require_equal(gpu, hand_built,
                race(gpu, path, file.tasks.size(), {&hand_built, 1}, both_ways(graph)), plain,
                values);
}

void measure_small_kernels(Gpu& gpu) {
  for (const std::size_t chains : {1, 2, 4}) {
    measure_sweeps(gpu, "short kernels of 32 groups, width " + std::to_string(chains),
                   {.grid = {{32}, {256}}, .chains = chains, .tasks = 1024});
  }
}

void measure_mixtures(Gpu& gpu) {
  for (const std::size_t period : {16, 48, 512}) {
    measure_sweeps(gpu, "a chain with one large kernel in " + std::to_string(period),
                   {.grid = kOneWarp, .chains = 1, .tasks = 8 * period, .period = period});
  }
}

void measure_large_kernels(Gpu& gpu) {
  measure_sweeps(gpu, "32,768 groups, bound by memory", {{{32'768}, {256}}, 1});
  measure_sweeps(gpu, "1,024 groups, bound by arithmetic", {{{1024}, {256}}, 1000});
  measure_sweeps(gpu, "100 groups, bound by arithmetic", {{{100}, {256}}, 5000});
  measure_sweeps(gpu, "32 groups, bound by arithmetic", {{{32}, {256}}, 5000});
}

}  // namespace tideline::benchmarks
