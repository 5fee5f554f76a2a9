#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "benchmarks/measure.h"
#include "benchmarks/multi_gpu/cases.h"

namespace tideline::benchmarks {
namespace {

constexpr std::size_t kSteps = 100;

Grid grid_of_band(std::size_t side) { return {{side / 128, side / kParts / 2}, {128, 2}}; }

/// The whole matrix at the start, with a row of zeros above and below.
std::vector<float> first_values(std::size_t side) {
  std::vector<float> values((side + 2) * side);
  for (std::size_t i = side; i < (side + 1) * side; ++i)
    values[i] = static_cast<float>(i * 2654435761 % 1021);
  return values;
}

/// Each part has two copies of its band, with a halo row at each end.
class PlainJacobi {
 public:
  PlainJacobi(const PlainParts& parts, std::size_t side) : parts_(parts), side_(side) {
    const std::vector<float> values = first_values(side);
    for (std::size_t part = 0; part < kParts; ++part) {
      for (auto& bands : bands_) bands[part] = PlainParts::allocate((rows() + 2) * row_bytes());
      PLAIN_CUDA(cuMemcpyHtoD, row(0, part, 1), &values[(part * rows() + 1) * side],
                 rows() * row_bytes());
    }
    PLAIN_CUDA(cuStreamSynchronize, nullptr);
  }

  /// Halos go by copies, or else by one small kernel for both.
  void enqueue(bool by_copies) const {
    for (std::size_t step = 0; step < kSteps; ++step) {
      for (std::size_t part = 0; part < kParts; ++part) enqueue(step, part, by_copies);
    }
  }

  /// The rows of the last band, which the steps of all others have reached by then.
  std::vector<float> last_band() const {
    std::vector<float> values(rows() * side_);
    PLAIN_CUDA(cuMemcpyDtoH, values.data(), row(0, kParts - 1, 1), rows() * row_bytes());
    return values;
  }

 private:
  std::size_t rows() const { return side_ / kParts; }
  std::size_t row_bytes() const { return side_ * sizeof(float); }
  CUdeviceptr row(std::size_t step, std::size_t part, std::size_t index) const {
    return bands_[step % 2][part] + index * row_bytes();
  }

  void enqueue(std::size_t step, std::size_t part, bool by_copies) const {
    const CUdeviceptr above = part != 0 ? row(step, part - 1, rows()) : 0;
    const CUdeviceptr below = part + 1 != kParts ? row(step, part + 1, 1) : 0;
    const CUdeviceptr first = row(step, part, 0), last = row(step, part, rows() + 1);
    if (step != 0 && above != 0) parts_.wait(part, part - 1, (step + 1) % 2);
    if (step != 0 && below != 0) parts_.wait(part, part + 1, (step + 1) % 2);
    if (by_copies) {
      if (above != 0) parts_.copy(part, first, above, row_bytes());
      if (below != 0) parts_.copy(part, last, below, row_bytes());
    } else {
      parts_.launch(part, copy_halos_, {{side_ / 256}, {256}}, above, first, below, last);
    }
    parts_.launch(part, jacobi_, grid_of_band(side_), first, row(step + 1, part, 1),
                  static_cast<int>(side_));
    parts_.record(part, step % 2);
  }

  const PlainParts& parts_;
  const std::size_t side_;
  CUkernel jacobi_ = parts_.kernel("jacobi");
  CUkernel copy_halos_ = parts_.kernel("copy_halos");
  std::array<std::array<CUdeviceptr, kParts>, 2> bands_ = {};
};

}  // namespace

void measure_jacobi(const Parts& parts, std::size_t side) {
  Runtime& runtime = parts.runtime;
  const std::size_t band = side / kParts * side;
  const Kernel kernel = parts.program.kernel("jacobi");
  const Buffer<float> matrices[2] = {runtime.buffer(first_values(side)),
                                     runtime.buffer<float>((side + 2) * side)};
  const auto submit = [&](auto& target, std::size_t steps) {
    for (std::size_t step = 0; step < steps; ++step) {
      for (std::size_t part = 0; part < kParts; ++part) {
        target.task()
            .on(parts.device(part))
            .launch(kernel, grid_of_band(side),
                    read(matrices[step % 2].slice(part * band, band + 2 * side)),
                    write(matrices[1 - step % 2].slice(part * band + side, band), discard),
                    static_cast<int>(side));
      }
    }
  };
  const auto compile = [&](std::size_t steps) {
    const Graph graph = runtime.graph();
    submit(graph, steps);
    return graph.compile();
  };
  const Plan all_steps = compile(kSteps);
  const Plan repeated = compile(2).repeat(kSteps / 2);

  const PlainJacobi plain(parts.plain, side);
  CUstream stream = parts.plain.first_stream();
  const auto timed = [&](const std::function<void()>& enqueue) {
    return [&, enqueue] {
      return seconds_of([&] {
        enqueue();
        PLAIN_CUDA(cuStreamSynchronize, stream);
        runtime.wait_all();
      });
    };
  };
  const auto as_graph = [&](bool by_copies) {
    return timed([&, graph = parts.plain.capture([&] { plain.enqueue(by_copies); })] {
      PLAIN_CUDA(cuGraphLaunch, graph, stream);
    });
  };

  const std::string title = "Jacobi on " + std::to_string(side) + " squared, ";
  const std::size_t rounds = side > 4096 ? 5 : 21;
  compare(
      {.title = title + "replayed", .unit = "us a step", .scale = 1e6 / kSteps, .rounds = rounds},
      {{"a graph with copy nodes", as_graph(true)},
       {"a graph with a halo kernel", as_graph(false)},
       {"Tideline", timed([&] { all_steps.run(); })},
       {"Tideline, two steps repeated", timed([&] { repeated.run(); })}});
  compare({.title = title + "eager", .unit = "us a step", .scale = 1e6 / kSteps, .rounds = rounds},
          {{"streams with a halo kernel",
            timed([&] { parts.plain.fork_and_join([&] { plain.enqueue(false); }); })},
           {"Tideline", timed([&] { submit(runtime, kSteps); })}});
  // Both sides have made the same number of steps, with the same arithmetic.
  require(
      runtime.download(matrices[0].slice((kParts - 1) * band + side, band)) == plain.last_band(),
      "the last band");

  const auto inner = [&](std::size_t index) { return matrices[index].slice(side, side * side); };
  const Buffer<float> copies[2] = {runtime.buffer(runtime.download(inner(0))),
                                   runtime.buffer<float>(side * side)};
  const Kernel whole = parts.program.kernel("whole_jacobi");
  const auto split = [&](auto& target) {
    for (std::size_t step = 0; step < kSteps; ++step) {
      target.task()
          .split(runtime.devices())
          .launch(whole, Grid{{side / 128, side / 2}, {128, 2}}, read(copies[step % 2], halo(1)),
                  write(copies[1 - step % 2], part), static_cast<int>(side));
    }
  };
  compare({.title = title + "eager", .unit = "us a step", .scale = 1e6 / kSteps, .rounds = rounds},
          {{"Tideline in bands", timed([&] { submit(runtime, kSteps); })},
           {"Tideline, split", timed([&] { split(runtime); })}});
  const Graph graph = runtime.graph();
  split(graph);
  const Plan split_steps = graph.compile();
  compare(
      {.title = title + "replayed", .unit = "us a step", .scale = 1e6 / kSteps, .rounds = rounds},
      {{"Tideline in bands", timed([&] { all_steps.run(); })},
       {"Tideline, split", timed([&] { split_steps.run(); })}});
  require(runtime.download(copies[0]) == runtime.download(inner(0)), "the split launches");
}

}  // namespace tideline::benchmarks
