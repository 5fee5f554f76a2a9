// Clusters colours by k-means, on all devices that help. The pixels stay where they are, and only
// the sums of each cluster travel.
//
// usage: kmeans [DEVICES]

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

constexpr std::size_t kPixels = 100'000;
constexpr std::size_t kClusters = 8;
constexpr int kMostRounds = 100;

/// Red, green, blue and a 1, so that a sum of colours also counts them.
using Colour = std::array<std::int32_t, 4>;

constexpr const char* kSource = R"(
  kernel void assign(global const int4* pixels, global const int4* centres, global int* labels,
                     global int* sums, global int* moves) {
    const size_t i = get_global_id(0);
    int label = 0, least = INT_MAX;
    for (int cluster = 0; cluster < CLUSTERS; ++cluster) {
      const int4 d = pixels[i] - centres[cluster];
      const int distance = d.x * d.x + d.y * d.y + d.z * d.z;
      if (distance < least) least = distance, label = cluster;
    }
    for (int channel = 0; channel < 4; ++channel)
      atomic_add(&sums[4 * label + channel], pixels[i][channel]);
    if (labels[i] != label) atomic_inc(moves);
    labels[i] = label;
  }

  kernel void recentre(global const int4* sums, global const int* moves, global int4* centres,
                       global int* is_settled) {
    const size_t cluster = get_global_id(0);
    if (sums[cluster].w != 0) centres[cluster] = sums[cluster] / sums[cluster].w;
    if (cluster == 0) *is_settled = *moves == 0;
  })";

std::vector<Colour> make_pixels() {
  std::mt19937 random(1);
  const auto channel = [&](std::size_t is_bright) {
    return static_cast<std::int32_t>(150 * (is_bright & 1) + random() % 100);
  };
  std::vector<Colour> pixels(kPixels);
  for (std::size_t i = 0; i < kPixels; ++i)
    pixels[i] = {channel(i), channel(i / 2), channel(i / 4), 1};
  return pixels;
}

std::vector<Colour> cluster_on_host(const std::vector<Colour>& pixels,
                                    std::vector<Colour> centres) {
  for (std::vector<Colour> before; before != centres;) {
    before = centres;
    std::vector<Colour> sums(kClusters);
    for (const Colour& pixel : pixels) {
      const auto nearest = std::ranges::min_element(centres, {}, [&](const Colour& centre) {
        std::int32_t distance = 0;
        for (std::size_t c = 0; c < 3; ++c)
          distance += (pixel[c] - centre[c]) * (pixel[c] - centre[c]);
        return distance;
      });
      for (std::size_t c = 0; c < 4; ++c) sums[nearest - centres.begin()][c] += pixel[c];
    }
    for (std::size_t cluster = 0; cluster < kClusters; ++cluster) {
      for (std::size_t c = 0; c < 4 && sums[cluster][3] != 0; ++c)
        centres[cluster][c] = sums[cluster][c] / sums[cluster][3];
    }
  }
  return centres;
}

}  // namespace

int main(int argc, char** argv) {
  tl::Runtime rt({.devices = argc > 1 ? argv[1] : ""});
  const tl::Program program =
      rt.compile(kSource, {.defines = {{"CLUSTERS", std::to_string(kClusters)}}});
  const std::vector<Colour> colours = make_pixels();
  const std::vector<Colour> seeds(colours.begin(), colours.begin() + kClusters);
  const auto pixels = rt.buffer(colours), centres = rt.buffer(seeds);
  const auto labels = rt.buffer<int>(kPixels), is_settled = rt.buffer<int>(1);

  const tl::Graph round = rt.graph();
  const auto sums = round.scratch<int>(4 * kClusters), moves = round.scratch<int>(1);
  round.task("assign").split().launch(
      program.kernel("assign"), tl::Range{kPixels}, tl::read(pixels, tl::part), centres,
      tl::read_write(labels, tl::part), tl::reduce(sums), tl::reduce(moves));
  round.task("recentre")
      .launch(program.kernel("recentre"), tl::Range{kClusters}, sums, moves, centres,
              tl::write(is_settled));
  round.compile().repeat_until(is_settled, kMostRounds).run();

  const std::vector<Colour> result = rt.download(centres);
  for (const auto& [red, green, blue, one] : result)
    std::printf("#%02x%02x%02x ", red, green, blue);
  const bool agrees = result == cluster_on_host(colours, seeds);
  std::printf("\nthe host %s\n", agrees ? "agrees" : "DISAGREES");
  return agrees ? 0 : 1;
}
