#include "tools/workloads/heat.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include <fmt/format.h>

#include "tools/workloads/heat_kernels.h"

namespace tideline::workloads {
namespace {

/// Temperatures from 1 to 2. They stay in that range, far from denormals, which devices round
/// differently.
std::vector<float> make_plate(std::size_t side) {
  std::mt19937 random(side);
  std::uniform_real_distribution<float> temperature(1, 2);
  std::vector<float> plate(side * side);
  for (float& cell : plate) cell = temperature(random);
  return plate;
}

std::vector<float> reference_plate(std::vector<float> from, std::size_t side, std::size_t steps) {
  std::vector<float> to = from;
  for (std::size_t step = 0; step < steps; ++step) {
    for (std::size_t y = 1; y + 1 < side; ++y) {
      for (std::size_t at = y * side + 1; at + 1 < (y + 1) * side; ++at) {
        const float around = (from[at - 1] + from[at + 1]) + (from[at - side] + from[at + side]);
        to[at] = 0.5f * from[at] + 0.125f * around;
      }
    }
    from.swap(to);
  }
  return from;
}

class Heat final : public Workload {
 public:
  Heat(Runtime& runtime, const HeatOptions& options)
      : runtime_(runtime),
        size_(options.size),
        side_(size_ + 2),
        tile_(std::min(options.tile, size_)),
        blocks_(divide_up(size_, tile_)),
        steps_(options.steps),
        input_(make_plate(side_)),
        expected_(reference_plate(input_, side_, steps_)),
        plates_{runtime.buffer<float>(input_.size()), runtime.buffer<float>(input_.size())},
        diffuse_(runtime.load(heat_kernels()).kernel("diffuse")) {}

  Description describe() const override {
    return {fmt::format("{0} x {0} floats, in blocks of {1} x {1}, for {2} steps", size_, tile_,
                        steps_),
            {{"size", size_}, {"tile", tile_}, {"steps", steps_}}};
  }

  void reset() override {
    for (const Buffer<float>& plate : plates_) runtime_.upload(plate, input_);
  }

  void submit(Dispatcher& dispatcher) override {
    for (std::size_t step = 0; step < steps_; ++step) {
      for (std::size_t i = 0; i < blocks_; ++i) {
        for (std::size_t j = 0; j < blocks_; ++j) submit_block(dispatcher, step, i, j);
      }
    }
  }

  /// Compares bit for bit, because a halo that is one step late is wrong by very little.
  std::optional<std::string> check() override {
    const std::vector<float> result = runtime_.download(plates_[steps_ % 2]);
    const auto [found, expected] = std::ranges::mismatch(result, expected_);
    if (found == result.end()) return std::nullopt;
    const std::size_t at = found - result.begin();
    return fmt::format("cell ({}, {}) is {}, and should be {}", at / side_, at % side_, *found,
                       *expected);
  }

 private:
  void submit_block(Dispatcher& dispatcher, std::size_t step, std::size_t i, std::size_t j) const {
    const std::uint32_t rows = extent(i);
    const std::uint32_t columns = extent(j);
    // The tile that a task reads overlaps the neighbouring blocks. That overlap alone orders the
    // tasks and moves the halos.
    const std::size_t corner = (i * side_ + j) * tile_;
    const Tile<float> from = plates_[step % 2].tile(corner, rows + 2, columns + 2, side_);
    const Tile<float> to = plates_[1 - step % 2].tile(corner + side_ + 1, rows, columns, side_);
    dispatcher.launch(
        {fmt::format("diffuse({},{}) at step {}", i, j, step), &owner(i, j)}, diffuse_,
        {.groups = {divide_up(columns, 64), divide_up(rows, 4)}, .group_size = {64, 4}}, read(from),
        write(to, discard), rows, columns);
  }

  std::uint32_t extent(std::size_t block) const {
    return static_cast<std::uint32_t>(std::min(tile_, size_ - block * tile_));
  }

  /// Each device has a band of blocks, so that few halos cross between devices.
  DeviceContext& owner(std::size_t i, std::size_t j) const {
    const std::vector<DeviceContext*>& devices = runtime_.devices();
    return *devices[(i * blocks_ + j) * devices.size() / (blocks_ * blocks_)];
  }

  Runtime& runtime_;
  std::size_t size_;
  std::size_t side_;  // With the border.
  std::size_t tile_;
  std::size_t blocks_;  // Along one side.
  std::size_t steps_;
  std::vector<float> input_;
  std::vector<float> expected_;
  std::array<Buffer<float>, 2> plates_;  // Each step reads one and writes the other.
  Kernel diffuse_;
};

}  // namespace

Demand demand_of(const HeatOptions& options) {
  const auto size = static_cast<double>(options.size);
  const auto blocks = static_cast<double>(divide_up(options.size, options.tile));
  const auto steps = static_cast<double>(options.steps);
  // The host holds the input, the reference, two buffers and a download.
  return {.host_bytes = 5 * size * size * sizeof(float),
          .tasks = blocks * blocks * steps,
          .operations = size * size * steps};
}

std::unique_ptr<Workload> make_heat(Runtime& runtime, const HeatOptions& options) {
  return std::make_unique<Heat>(runtime, options);
}

}  // namespace tideline::workloads
