// Three more ways to exchange data between the parts: a pipeline, all to all, and strided halos.

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "benchmarks/measure.h"
#include "benchmarks/multi_gpu/cases.h"

namespace tideline::benchmarks {
namespace {

constexpr std::size_t kRacedSteps = 20;
constexpr std::size_t kFloat = sizeof(float);

std::vector<float> some_numbers(std::size_t count) {
  std::vector<float> numbers(count);
  for (std::size_t i = 0; i < count; ++i)
    numbers[i] = (static_cast<float>(i * 2654435761 % 2001) - 1000) / 2e4f;
  return numbers;
}

CUdeviceptr plain_copy_of(const float* values, std::size_t count) {
  const CUdeviceptr memory = PlainParts::allocate(count * kFloat);
  PLAIN_CUDA(cuMemcpyHtoD, memory, values, count * kFloat);
  PLAIN_CUDA(cuStreamSynchronize, nullptr);
  return memory;
}

std::vector<float> plain_values(CUdeviceptr memory, std::size_t count) {
  std::vector<float> values(count);
  PLAIN_CUDA(cuMemcpyDtoH, values.data(), memory, count * kFloat);
  return values;
}

/// Times `kRacedSteps` steps of both sides, eager and replayed. Each side makes as many as the
/// other.
template <class Submit>
void race(const Parts& parts, const std::string& title,
          const std::function<void(std::size_t step)>& enqueue, Submit submit) {
  const auto enqueue_all = [&] {
    for (std::size_t step = 0; step < kRacedSteps; ++step) enqueue(step);
  };
  const auto submit_all = [&](auto& target) {
    for (std::size_t step = 0; step < kRacedSteps; ++step) submit(target, step);
  };
  CUstream stream = parts.plain.first_stream();
  const auto race_one_way = [&](const char* way, const std::function<void()>& plain,
                                const std::function<void()>& tideline) {
    const auto timed = [&](const std::function<void()>& start) {
      return [&] {
        return seconds_of([&] {
          start();
          PLAIN_CUDA(cuStreamSynchronize, stream);
          parts.runtime.wait_all();
        });
      };
    };
    compare({.title = title + ", " + way, .unit = "us a step", .scale = 1e6 / kRacedSteps},
            {{"by hand", timed(plain)}, {"Tideline", timed(tideline)}});
  };
  race_one_way(
      "eager", [&] { parts.plain.fork_and_join(enqueue_all); }, [&] { submit_all(parts.runtime); });

  CUgraphExec captured = parts.plain.capture(enqueue_all);
  const Graph graph = parts.runtime.graph();
  submit_all(graph);
  const Plan plan = graph.compile();
  race_one_way(
      "replayed", [&] { PLAIN_CUDA(cuGraphLaunch, captured, stream); }, [&] { plan.run(); });
}

}  // namespace

void measure_decoder(const Parts& parts, std::size_t width) {
  constexpr std::size_t kBatches = PlainParts::kEvents, kOwnLayers = 4;
  constexpr std::size_t kLayers = kParts * kOwnLayers;
  const std::size_t matrix = width * width;
  const auto n = static_cast<std::uint32_t>(width);
  const Grid grid{{width / 8}, {256}};
  const std::vector<float> numbers = some_numbers(kLayers * matrix);

  // A stage has the input of each of its layers, and its output.
  const PlainParts& plain = parts.plain;
  CUkernel plain_layer = plain.kernel("layer");
  const CUdeviceptr plain_weights = plain_copy_of(numbers.data(), numbers.size());
  const CUdeviceptr plain_states =
      PlainParts::allocate(kBatches * kParts * (kOwnLayers + 1) * width * kFloat);
  const auto plain_state = [&](std::size_t batch, std::size_t part, std::size_t index) {
    return plain_states + ((batch * kParts + part) * (kOwnLayers + 1) + index) * width * kFloat;
  };
  const auto enqueue = [&](std::size_t token) {
    for (std::size_t batch = 0; batch < kBatches; ++batch) {
      for (std::size_t part = 0; part < kParts; ++part) {
        const std::size_t before = (part + kParts - 1) % kParts;
        if (token != 0 || part != 0) plain.wait(part, before, batch);
        plain.copy(part, plain_state(batch, part, 0), plain_state(batch, before, kOwnLayers),
                   width * kFloat);
        for (std::size_t i = 0; i < kOwnLayers; ++i) {
          plain.launch(part, plain_layer, grid,
                       plain_weights + (part * kOwnLayers + i) * matrix * kFloat,
                       plain_state(batch, part, i), plain_state(batch, part, i + 1), n);
        }
        plain.record(part, batch);
      }
    }
  };

  const Kernel layer = parts.program.kernel("layer");
  const Buffer<float> weights = parts.runtime.buffer(numbers);
  const auto states = parts.runtime.buffer<float>(kBatches * kLayers * width);
  const auto state = [&](std::size_t batch, std::size_t index) {
    return states.slice((batch * kLayers + index % kLayers) * width, width);
  };
  race(parts, "a decoder of width " + std::to_string(width), enqueue,
       [&](auto& target, std::size_t) {
         for (std::size_t batch = 0; batch < kBatches; ++batch) {
           for (std::size_t i = 0; i < kLayers; ++i) {
             target.task()
                 .on(parts.device(i / kOwnLayers))
                 .launch(layer, grid, read(weights.slice(i * matrix, matrix)),
                         read(state(batch, i)), write(state(batch, i + 1), discard), n);
           }
         }
       });
  require(parts.runtime.download(state(kBatches - 1, 0)) ==
              plain_values(plain_state(kBatches - 1, kParts - 1, kOwnLayers), width),
          "the last token");
}

void measure_transpose(const Parts& parts, std::size_t side) {
  const std::size_t block = side / kParts, band = block * side;
  const Grid grid{{block / 16, block / 16}, {16, 16}};
  const std::vector<float> numbers = some_numbers(side * side);
  const auto corner = [&](std::size_t row, std::size_t column) {
    return row * band + column * block;
  };

  const PlainParts& plain = parts.plain;
  CUkernel plain_transpose = plain.kernel("transpose");
  const CUdeviceptr plain_matrices[] = {plain_copy_of(numbers.data(), numbers.size()),
                                        PlainParts::allocate(numbers.size() * kFloat)};
  const CUdeviceptr received = PlainParts::allocate(numbers.size() * kFloat);
  const auto enqueue = [&](std::size_t step) {
    for (std::size_t part = 0; part < kParts; ++part) {
      for (std::size_t turn = 0; turn < kParts; ++turn) {
        const std::size_t other = (part + turn) % kParts;
        CUdeviceptr from = plain_matrices[step % 2] + corner(other, part) * kFloat;
        if (other != part) {
          if (step != 0) plain.wait(part, other, (step + 1) % 2);
          const CUdeviceptr copy = received + corner(part, other) * kFloat;
          plain.copy_rows(part, copy, from, side * kFloat, block * kFloat, block);
          from = copy;
        }
        plain.launch(part, plain_transpose, grid, from, side,
                     plain_matrices[1 - step % 2] + corner(part, other) * kFloat, side);
      }
      plain.record(part, step % 2);
    }
  };

  const Kernel transpose = parts.program.kernel("transpose");
  const Buffer<float> matrices[] = {parts.runtime.buffer(numbers),
                                    parts.runtime.buffer<float>(numbers.size())};
  const auto tile = [&](std::size_t step, std::size_t row, std::size_t column) {
    return matrices[step % 2].tile(corner(row, column), block, block, side);
  };
  race(parts, "a transpose of " + std::to_string(side) + " squared", enqueue,
       [&](auto& target, std::size_t step) {
         for (std::size_t part = 0; part < kParts; ++part) {
           for (std::size_t turn = 0; turn < kParts; ++turn) {
             const std::size_t other = (part + turn) % kParts;
             target.task()
                 .on(parts.device(part))
                 .launch(transpose, grid, read(tile(step, other, part)),
                         write(tile(step + 1, part, other), discard));
           }
         }
       });
  require(parts.runtime.download(matrices[1]) == plain_values(plain_matrices[1], numbers.size()),
          "the transposed matrix");
}

void measure_cube(const Parts& parts, std::size_t side) {
  // A plane has a fixed row at each end, and the cube has a fixed plane at each end.
  const std::size_t plane = (side + 2) * side, size = (side + 2) * plane;
  const std::size_t own = side / kParts * side, with_halos = own + 2 * side;
  const auto n = static_cast<int>(side);
  const Grid grid{{own / 256, side}, {256, 1}};
  const std::vector<float> numbers = some_numbers(size);

  // Each part has its own packed copy of its share.
  const PlainParts& plain = parts.plain;
  CUkernel plain_smooth = plain.kernel("smooth");
  std::array<std::array<CUdeviceptr, kParts>, 2> shares = {};
  for (std::size_t part = 0; part < kParts; ++part) {
    std::vector<float> share;
    for (std::size_t z = 0; z < side + 2; ++z) {
      const float* const first = &numbers[z * plane + part * own];
      share.insert(share.end(), first, first + with_halos);
    }
    for (auto& of_step : shares) of_step[part] = plain_copy_of(share.data(), share.size());
  }
  const auto enqueue = [&](std::size_t step) {
    for (std::size_t part = 0; part < kParts; ++part) {
      const auto at = [&](std::size_t when, std::size_t owner, std::size_t column) {
        return shares[when % 2][owner] + (with_halos + column) * kFloat;
      };
      const auto pull = [&](std::size_t other, std::size_t to, std::size_t from) {
        if (step != 0) plain.wait(part, other, (step + 1) % 2);
        plain.copy_rows(part, at(step, part, to), at(step, other, from), with_halos * kFloat,
                        side * kFloat, side);
      };
      if (part != 0) pull(part - 1, 0, own);
      if (part + 1 != kParts) pull(part + 1, side + own, side);
      plain.launch(part, plain_smooth, grid, shares[step % 2][part], with_halos,
                   at(step + 1, part, side), with_halos, n);
      plain.record(part, step % 2);
    }
  };

  const Kernel smooth = parts.program.kernel("smooth");
  const Buffer<float> cubes[] = {parts.runtime.buffer(numbers), parts.runtime.buffer(numbers)};
  const auto with_border = [&](std::size_t step, std::size_t part) {
    return cubes[step % 2].tile(part * own, side + 2, with_halos, plane);
  };
  race(parts, "a stencil on " + std::to_string(side) + " cubed", enqueue,
       [&](auto& target, std::size_t step) {
         for (std::size_t part = 0; part < kParts; ++part) {
           const auto inner = cubes[1 - step % 2].tile(plane + side + part * own, side, own, plane);
           target.task()
               .on(parts.device(part))
               .launch(smooth, grid, read(with_border(step, part)), write(inner, discard), n);
         }
       });
  require(parts.runtime.download(with_border(1, 0)) ==
              plain_values(shares[1][0], (side + 2) * with_halos),
          "the first part of the cube");
}

}  // namespace tideline::benchmarks
