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
        strips_(divide_up(size_, tile_)),
        steps_(options.steps),
        input_(make_plate(side_)),
        expected_(reference_plate(input_, side_, steps_)),
        plates_{runtime.buffer<float>(input_.size()), runtime.buffer<float>(input_.size())},
        diffuse_(runtime.load(heat_kernels()).kernel("diffuse")) {}

  Description describe() const override {
    return {fmt::format("{0} x {0} floats, in strips of {1} columns, for {2} steps", size_, tile_,
                        steps_),
            {{"size", size_}, {"tile", tile_}, {"steps", steps_}}};
  }

  void reset() override {
    for (const Buffer<float>& plate : plates_) runtime_.upload(plate, input_);
  }

  void submit(Dispatcher& dispatcher) override {
    for (std::size_t step = 0; step < steps_; ++step) {
      for (std::size_t strip = 0; strip < strips_; ++strip) submit_strip(dispatcher, step, strip);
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
  void submit_strip(Dispatcher& dispatcher, std::size_t step, std::size_t strip) const {
    // The first and the last strip have a column of the border too.
    const std::size_t left = strip == 0 ? 0 : 1 + strip * tile_;
    const std::size_t right = strip + 1 == strips_ ? side_ : 1 + (strip + 1) * tile_;
    const auto columns = [&](std::size_t plate, std::size_t begin, std::size_t end) {
      return plates_[plate % 2].tile(begin, side_, end - begin, side_);
    };
    const Tile<float> from = columns(step, strip * tile_, std::min(right + 1, side_));
    dispatcher.split({fmt::format("diffuse({}) at step {}", strip, step)}, diffuse_,
                     {right - left, side_}, read(from, halo(1)),
                     write(columns(step + 1, left, right), part, discard),
                     static_cast<std::uint32_t>(left));
  }

  Runtime& runtime_;
  std::size_t size_;
  std::size_t side_;  // With the border.
  std::size_t tile_;
  std::size_t strips_;
  std::size_t steps_;
  std::vector<float> input_;
  std::vector<float> expected_;
  std::array<Buffer<float>, 2> plates_;  // Each step reads one and writes the other.
  Kernel diffuse_;
};

}  // namespace

Demand demand_of(const HeatOptions& options) {
  const auto size = static_cast<double>(options.size);
  const auto strips = static_cast<double>(divide_up(options.size, options.tile));
  const auto steps = static_cast<double>(options.steps);
  // The host holds the input, the reference, two buffers and a download.
  return {.host_bytes = 5 * size * size * sizeof(float),
          .tasks = strips * steps,
          .operations = size * size * steps};
}

std::unique_ptr<Workload> make_heat(Runtime& runtime, const HeatOptions& options) {
  return std::make_unique<Heat>(runtime, options);
}

}  // namespace tideline::workloads
