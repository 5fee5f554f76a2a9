#include "tools/workloads/cholesky.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <type_traits>
#include <vector>

#include <fmt/format.h>

#include "tools/workloads/cholesky_double_kernels.h"
#include "tools/workloads/cholesky_float_kernels.h"

namespace tideline::workloads {
namespace {

/// Symmetric, and with a diagonal that outweighs the rest of its row.
template <class Real>
std::vector<Real> make_matrix(std::size_t n) {
  std::mt19937_64 random(n);
  std::uniform_real_distribution<double> element(-1, 1);
  std::vector<Real> a(n * n);
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < i; ++j)
      a[i * n + j] = a[j * n + i] = static_cast<Real>(element(random));
    a[i * n + i] = static_cast<Real>(n + 1);
  }
  return a;
}

/// The textbook's algorithm, a row at a time. It leaves the upper triangle alone.
std::vector<double> reference_factor(std::vector<double> a, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) {
    double* row = &a[i * n];
    for (std::size_t j = 0; j <= i; ++j) {
      const double rest = row[j] - std::transform_reduce(row, row + j, &a[j * n], 0.0);
      row[j] = j == i ? std::sqrt(rest) : rest / a[j * n + j];
    }
  }
  return a;
}

template <class Real>
class Cholesky final : public Workload {
 public:
  Cholesky(Runtime& runtime, const CholeskyOptions& options)
      : runtime_(runtime),
        size_(options.size),
        tile_(std::min(options.tile, size_)),
        tiles_(divide_up(size_, tile_)),
        input_(make_matrix<Real>(size_)),
        expected_(reference_factor({input_.begin(), input_.end()}, size_)),
        matrix_(runtime.buffer<Real>(size_ * size_)) {
    const Program program =
        runtime.load(kIsDouble ? cholesky_double_kernels() : cholesky_float_kernels());
    factor_ = program.kernel("factor");
    solve_ = program.kernel("solve");
    update_ = program.kernel("update");
  }

  Description describe() const override {
    return {fmt::format("{0} x {0} {2}, in tiles of {1} x {1}", size_, tile_,
                        kIsDouble ? "doubles" : "floats"),
            {{"size", size_}, {"tile", tile_}}};
  }

  void reset() override { runtime_.upload(matrix_, input_); }

  void submit(Dispatcher& dispatcher) override {
    for (std::size_t k = 0; k < tiles_; ++k) {
      dispatcher.launch(task("factor", k, k), factor_, {.groups = {1}, .group_size = {64}},
                        read_write(tile(k, k)), extent(k));
      for (std::size_t i = k + 1; i < tiles_; ++i) {
        dispatcher.launch(task("solve", i, k), solve_,
                          {.groups = {divide_up(extent(i), 32)}, .group_size = {32}},
                          read(tile(k, k)), read_write(tile(i, k)), extent(i), extent(k));
      }
      for (std::size_t j = k + 1; j < tiles_; ++j) {
        for (std::size_t i = j; i < tiles_; ++i) {
          // A group of 8 x 8 work-items covers 32 x 32 elements.
          const Grid grid{.groups = {divide_up(extent(j), 32), divide_up(extent(i), 32)},
                          .group_size = {8, 8}};
          dispatcher.launch(task("update", i, j), update_, grid, read(tile(i, k)), read(tile(j, k)),
                            read_write(tile(i, j)), extent(i), extent(j), extent(k),
                            std::uint32_t{i == j});
        }
      }
    }
  }

  std::optional<std::string> check() override {
    // The elements below the diagonal are up to `scale`, and one lost update is worth about
    // sqrt(tile) / size of that. Rounding stays near 1e-15 of it with doubles, and 1e-6 with
    // floats.
    constexpr double kTolerance = kIsDouble ? 1e-12 : 3e-5;
    const double scale = 1 / std::sqrt(static_cast<double>(size_));
    const std::vector<Real> result = runtime_.download(matrix_);
    for (std::size_t i = 0; i < result.size(); ++i) {
      if (std::abs(result[i] - expected_[i]) <= kTolerance * (scale + std::abs(expected_[i])))
        continue;
      return fmt::format("element ({}, {}) is {}, and should be {}", i / size_, i % size_,
                         result[i], expected_[i]);
    }
    return std::nullopt;
  }

 private:
  static constexpr bool kIsDouble = std::is_same_v<Real, double>;

  /// The rows in tile row `i`, and the columns in tile column `i`.
  std::uint32_t extent(std::size_t i) const {
    return static_cast<std::uint32_t>(std::min(tile_, size_ - i * tile_));
  }

  Tile<Real> tile(std::size_t i, std::size_t j) const {
    return matrix_.tile((i * size_ + j) * tile_, extent(i), extent(j), size_);
  }

  /// A task that writes tile (i, j). Tiles are dealt to the devices in turn and stay there, so only
  /// finished ones travel. Columns further left go first, as all the rest waits for them.
  TaskOptions task(const char* step, std::size_t i, std::size_t j) const {
    const std::vector<DeviceContext*>& devices = runtime_.devices();
    return {.name = fmt::format("{}({},{})", step, i, j),
            .device = devices[(i * (i + 1) / 2 + j) % devices.size()],
            .priority = -static_cast<int>(j)};
  }

  Runtime& runtime_;
  std::size_t size_;
  std::size_t tile_;
  std::size_t tiles_;  // Along one side.
  std::vector<Real> input_;
  std::vector<double> expected_;
  Buffer<Real> matrix_;
  Kernel factor_;
  Kernel solve_;
  Kernel update_;
};

}  // namespace

Demand demand_of(const CholeskyOptions& options) {
  const auto size = static_cast<double>(options.size);
  const auto tiles = static_cast<double>(divide_up(options.size, options.tile));
  // The host holds the input, the reference, the buffer and its download.
  return {.host_bytes = 4 * size * size * sizeof(double),
          .tasks = tiles * (tiles + 1) * (tiles + 2) / 6,
          .operations = size * size * size / 6};
}

std::unique_ptr<Workload> make_cholesky(Runtime& runtime, const CholeskyOptions& options) {
  const auto has_doubles = [](const DeviceContext* device) { return device->properties().fp64; };
  if (std::ranges::all_of(runtime.devices(), has_doubles))
    return std::make_unique<Cholesky<double>>(runtime, options);
  return std::make_unique<Cholesky<float>>(runtime, options);
}

}  // namespace tideline::workloads
