// Sorts by recursion. Each task splits its part among children, which take its place in the order.
// So no task waits, and whoever reads the numbers next finds them sorted.
//
// usage: merge_sort [DEVICES]

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <random>
#include <span>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

namespace {

constexpr std::size_t kCount = 200'000;
constexpr std::size_t kLeaf = 4096;

/// Leaves the sorted numbers in `to`. Both views start with the same numbers.
void sort(tl::Runtime& rt, const tl::Buffer<int>& from, const tl::Buffer<int>& to) {
  if (to.size() <= kLeaf) {
    rt.task("leaf").call([](std::span<int> part) { std::ranges::sort(part); }, tl::read_write(to));
    return;
  }
  rt.task("split").delegates(tl::read_write(from)).delegates(tl::read_write(to)).call([=, &rt] {
    const std::size_t half = to.size() / 2, rest = to.size() - half;
    sort(rt, to.slice(0, half), from.slice(0, half));
    sort(rt, to.slice(half, rest), from.slice(half, rest));
    rt.task("merge").call(
        [half](std::span<const int> in, std::span<int> out) {
          std::ranges::merge(in.first(half), in.subspan(half), out.begin());
        },
        tl::read(from), tl::write(to, tl::discard));
  });
}

}  // namespace

int main(int argc, char** argv) {
  tl::Runtime rt({.devices = argc > 1 ? argv[1] : "cpu"});
  std::vector<int> expected(kCount);
  std::ranges::generate(expected, std::minstd_rand());
  const auto numbers = rt.buffer(expected), spare = rt.buffer(expected);

  sort(rt, spare, numbers);
  const tl::Future<int> median = rt.task("median").async(
      [](std::span<const int> sorted) { return sorted[sorted.size() / 2]; }, tl::read(numbers));

  std::ranges::sort(expected);
  const bool agrees = median.get() == expected[kCount / 2] && rt.download(numbers) == expected;
  std::printf("the median is %d, and std::sort %s\n", median.get(),
              agrees ? "agrees" : "DISAGREES");
  return agrees ? 0 : 1;
}
