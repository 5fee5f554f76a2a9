// Finds the distance of each cell of a maze from one corner. Each level's frontier sizes the launch
// for the next level, and the whole search is one run of a plan.
//
// usage: breadth_first [DEVICES]

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <queue>
#include <random>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

constexpr std::uint32_t kSide = 200, kCells = kSide * kSide;
constexpr int kUnseen = -1, kWall = -2;

constexpr const char* kSource = R"(
  kernel void expand(uint side, global const uint* frontier, global int* distances,
                     global uint* next, global uint* next_size, global int* is_done) {
    const uint cell = frontier[get_global_id(0)];
    const uint neighbours[] = {cell - 1, cell + 1, cell - side, cell + side};
    for (int i = 0; i < 4; ++i) {
      if (atomic_cmpxchg(&distances[neighbours[i]], -1, distances[cell] + 1) != -1) continue;
      next[atomic_inc(next_size)] = neighbours[i];
      *is_done = 0;
    }
  })";

/// Walls all around, and on one cell in five. The search starts at `kSide + 1`.
std::vector<int> make_maze() {
  std::mt19937 random(3);
  std::vector<int> cells(kCells, kWall);
  for (std::uint32_t y = 1; y + 1 < kSide; ++y) {
    for (std::uint32_t x = 1; x + 1 < kSide; ++x)
      cells[y * kSide + x] = random() % 5 == 0 && x + y > 6 ? kWall : kUnseen;
  }
  cells[kSide + 1] = 0;
  return cells;
}

std::vector<int> search_serially(std::vector<int> cells) {
  for (std::queue<std::uint32_t> open({kSide + 1}); !open.empty(); open.pop()) {
    const std::uint32_t cell = open.front();
    for (const std::uint32_t neighbour : {cell - 1, cell + 1, cell - kSide, cell + kSide}) {
      if (cells[neighbour] != kUnseen) continue;
      cells[neighbour] = cells[cell] + 1;
      open.push(neighbour);
    }
  }
  return cells;
}

struct Frontier {
  tl::Buffer<std::uint32_t> cells, size;
};

}  // namespace

int main(int argc, char** argv) {
  tl::Runtime rt({.devices = argc > 1 ? argv[1] : ""});
  tl::DeviceContext& device = *rt.devices().back();
  const tl::Kernel expand = rt.compile(kSource).kernel("expand");
  const tl::Buffer<int> distances = rt.buffer(make_maze()), is_done = rt.buffer<int>(1);

  const tl::Graph search = rt.graph(), levels = rt.graph();
  const Frontier even{search.scratch<std::uint32_t>(kCells), search.scratch<std::uint32_t>(1)};
  const Frontier odd{search.scratch<std::uint32_t>(kCells), search.scratch<std::uint32_t>(1)};
  const auto add_level = [&](const Frontier& from, const Frontier& to) {
    levels.task().on(device).fill(to.size, 0);
    levels.task().on(device).fill(is_done, 1);
    levels.task("expand").on(device).launch(expand, tl::Range::from(from.size, kCells), kSide,
                                            from.cells, distances, to.cells, to.size, is_done);
  };
  add_level(even, odd);
  add_level(odd, even);
  search.task().on(device).fill(even.cells.slice(0, 1), kSide + 1);
  search.task().on(device).fill(even.size, 1);
  search.task("levels").repeat_until(is_done, kCells).run(levels);
  search.compile().run();

  const std::vector<int> found = rt.download(distances);
  const bool agrees = found == search_serially(make_maze());
  std::printf("the farthest cell is %d steps away on %s, and the host %s\n",
              std::ranges::max(found), device.name().c_str(), agrees ? "agrees" : "disagrees");
  return agrees ? 0 : 1;
}
