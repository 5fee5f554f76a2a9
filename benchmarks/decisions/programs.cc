#include "benchmarks/decisions/programs.h"

namespace tideline::benchmarks {
namespace {

template <class T>
std::vector<Buffer<T>> buffers_of(Runtime& runtime, std::size_t count, std::size_t size, T value) {
  const std::vector<T> values(size, value);
  std::vector<Buffer<T>> buffers(count);
  for (Buffer<T>& buffer : buffers) buffer = runtime.buffer(values);
  return buffers;
}

Steps products_of(Runtime& runtime, const Program& kernels, std::size_t count, std::size_t side,
                  std::size_t repeats) {
  return [=, m = buffers_of(runtime, 3 * count, side * side, 1.0F),
          product = kernels.kernel("product")](Launcher& launch) {
    for (std::size_t task = 0; task < count * repeats; ++task) {
      const std::size_t i = 3 * (task % count);
      launch(task, product, Grid{{side / 16, side / 16}, {16, 16}}, read(m[i]), read(m[i + 1]),
             write(m[i + 2]));
    }
  };
}

}  // namespace

Application tiled_products() {
  return {"64 products of 512", [](Runtime& runtime, const Program& kernels) {
            return products_of(runtime, kernels, 64, 512, 1);
          }};
}

Application long_loops() {
  return {"64 long loops of 4,096 work-items",
          [](Runtime& runtime, const Program& kernels) -> Steps {
            return [xs = buffers_of(runtime, 64, 4096, 1.0F),
                    loop = kernels.kernel("long_loop")](Launcher& launch) {
              for (const Buffer<float>& x : xs)
                launch(0, loop, Range{x.size()}, read_write(x), 50'000);
            };
          }};
}

Application conjugate_gradient() {
  return {"50 steps of conjugate gradients on 96^3",
          [](Runtime& runtime, const Program& kernels) -> Steps {
            constexpr std::size_t kSize = std::size_t{96} * 96 * 96;
            return [=, v = buffers_of(runtime, 4, kSize, 1.0),
                    sums = runtime.buffer<double>(kSize / 256),
                    dots = runtime.buffer(std::vector<double>(3, kSize))](Launcher& launch) {
              const Buffer<double>&x = v[0], &r = v[1], &p = v[2], &q = v[3];
              const Grid all{{kSize / 256}, {256}};
              const auto dot = [&](const Buffer<double>& a, const Buffer<double>& b,
                                   std::size_t index) {
                launch(0, kernels.kernel("partial_dots"), all, read(a), read(b), write(sums));
                launch(0, kernels.kernel("add_up"), Grid{{1}, {256}}, read(sums),
                       write(dots.slice(index, 1)));
              };
              for (int step = 0; step < 50; ++step) {
                launch(0, kernels.kernel("apply"), all, read(p), write(q));
                dot(p, q, 1);
                launch(0, kernels.kernel("advance"), all, read(dots), read(p), read(q),
                       read_write(x), read_write(r));
                dot(r, r, 2);
                launch(0, kernels.kernel("turn"), all, read(dots), read(r), read_write(p));
                launch(0, kernels.kernel("shift"), Range{1}, read_write(dots));
              }
            };
          }};
}

Application mixed_kernels() {
  return {"products and serial kernels", [](Runtime& runtime, const Program& kernels) -> Steps {
            return [products = products_of(runtime, kernels, 8, 512, 1),
                    totals = buffers_of(runtime, 32, 1, 0U),
                    collatz = kernels.kernel("collatz")](Launcher& launch) {
              for (std::size_t i = 0; i < totals.size(); ++i) {
                launch(0, collatz, Range{1}, write(totals[i]), 3000);
                if (i % 4 == 0) products(launch);
              }
            };
          }};
}

Application jacobi_bands() {
  return {"50 Jacobi steps on 2,048^2, in 8 bands",
          [](Runtime& runtime, const Program& kernels) -> Steps {
            constexpr std::size_t kSide = 2048, kRows = kSide / 8;
            return [grids = buffers_of(runtime, 2, (kSide + 2) * kSide, 1.0F),
                    jacobi = kernels.kernel("jacobi")](Launcher& launch) {
              for (std::size_t step = 0; step < 50; ++step) {
                for (std::size_t row = 0; row < kSide; row += kRows) {
                  launch(row / kRows / 2, jacobi, Range{kSide, kRows},
                         read(grids[step % 2].slice(row * kSide, (kRows + 2) * kSide)),
                         write(grids[1 - step % 2].slice((row + 1) * kSide, kRows * kSide)));
                }
              }
            };
          }};
}

Application single_passes() {
  return {"32 single passes over 4 MiB from the host",
          [](Runtime& runtime, const Program& kernels) -> Steps {
            return [&runtime, values = std::vector<float>(1 << 20, 1),
                    x = runtime.buffer<float>(1 << 20),
                    scale = kernels.kernel("scale")](Launcher& launch) mutable {
              for (int pass = 0; pass < 32; ++pass) {
                runtime.upload(x, values);
                launch(0, scale, Range{x.size()}, read_write(x), 1.0F);
                runtime.download(x, values);
              }
            };
          },
          /*can_be_recorded=*/false};
}

Application round_trips() {
  return {"500 tiny kernels whose results the host reads",
          [](Runtime& runtime, const Program& kernels) -> Steps {
            return [&runtime, x = buffers_of(runtime, 1, 1024, 1.0F)[0],
                    scale = kernels.kernel("scale")](Launcher& launch) {
              for (int step = 0; step < 500; ++step)
                launch(0, scale, Range{x.size()}, read_write(x), runtime.download(x)[0]);
            };
          },
          /*can_be_recorded=*/false};
}

Application cholesky(std::size_t tiles, int side, int depth) {
  return {"Cholesky", [=](Runtime& runtime, const Program& kernels) -> Steps {
            const std::size_t size = static_cast<std::size_t>(side) * side;
            return [=, lower = buffers_of(runtime, tiles * (tiles + 1) / 2, size, 0.0F),
                    factor = kernels.kernel("factor"), solve = kernels.kernel("solve"),
                    update = kernels.kernel("update")](Launcher& launch) {
              const auto tile = [&](std::size_t i, std::size_t j) {
                return lower[i * (i + 1) / 2 + j];
              };
              const auto place = [](std::size_t i, std::size_t j) { return i % 2 * 2 + j % 2; };
              for (std::size_t k = 0; k < tiles; ++k) {
                launch(place(k, k), factor, Range{size}, read_write(tile(k, k)), depth / 3);
                for (std::size_t i = k + 1; i < tiles; ++i)
                  launch(place(i, k), solve, Range{size}, read(tile(k, k)), read_write(tile(i, k)),
                         side, depth / 2);
                for (std::size_t j = k + 1; j < tiles; ++j) {
                  for (std::size_t i = j; i < tiles; ++i)
                    launch(place(i, j), update, Range{size}, read(tile(i, k)), read(tile(j, k)),
                           read_write(tile(i, j)), side, depth);
                }
              }
            };
          }};
}

Application independent_updates(std::size_t count, int side) {
  return {"independent tasks", [=](Runtime& runtime, const Program& kernels) -> Steps {
            const std::size_t size = static_cast<std::size_t>(side) * side;
            return [=, tiles = buffers_of(runtime, count + 1, size, 0.0F),
                    update = kernels.kernel("update")](Launcher& launch) {
              for (std::size_t i = 0; i < count; ++i)
                launch(0, update, Range{size}, read(tiles.back()), read(tiles.back()),
                       read_write(tiles[i]), side, 0);
            };
          }};
}

}  // namespace tideline::benchmarks
