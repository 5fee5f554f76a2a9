#include <map>
#include <random>
#include <set>
#include <vector>

#include <gtest/gtest.h>

#include "scheduler/crowd.h"
#include "scheduler/region.h"
#include "scheduler/region_index.h"
#include "scheduler/region_map.h"

namespace tideline::scheduler {
namespace {

constexpr std::size_t kSize = 500;

std::set<std::size_t> bytes_of(const Region& region) {
  std::set<std::size_t> bytes;
  for (std::size_t row = 0; row < region.rows; ++row) {
    for (std::size_t column = 0; column < region.width; ++column) {
      bytes.insert(region.offset + row * region.pitch + column);
    }
  }
  return bytes;
}

class Regions : public testing::Test {
 protected:
  Region any() {
    const std::size_t pitch = random_() % 4 == 0 ? 17 : 20;
    Region region = random_() % 3 == 0 ? linear(0, 1 + random_() % 90)
                                       : Region{0, 1 + random_() % pitch, 1 + random_() % 8, pitch};
    region.offset = random_() % (kSize - end_of(region) + 1);
    return region;
  }

  Region any_slice() { return linear(random_() % 90 * 5, 5 * (1 + random_() % 4)); }

 private:
  std::mt19937 random_{1};
};

TEST_F(Regions, OverlapIsExactAndAHullHoldsBoth) {
  for (int round = 0; round < 5000; ++round) {
    const Region a = any();
    const Region b = any();
    const std::set<std::size_t> in_a = bytes_of(a);
    const bool overlap =
        std::ranges::any_of(bytes_of(b), [&](std::size_t i) { return in_a.contains(i); });
    ASSERT_EQ(may_overlap(a, b), overlap) << round;
    ASSERT_TRUE(!holds(normalized(a), b) || std::ranges::includes(in_a, bytes_of(b))) << round;
    if (!overlap) continue;
    const Region both = hull(a, b, kSize);
    ASSERT_LE(end_of(both), kSize);
    ASSERT_TRUE(holds(both, a) && holds(both, b)) << round;
  }
}

TEST_F(Regions, ACrowdGivesEachReaderOfEachByteOnce) {
  Crowd<int> crowd(kSize);
  std::vector<std::multiset<int>> readers(kSize);
  for (int task = 1; task <= 3000; ++task) {
    const Region region = any();
    if (task % 20 != 0) {
      crowd.add(task, region);
      for (const std::size_t byte : bytes_of(region)) readers[byte].insert(task);
      continue;
    }
    std::map<std::size_t, std::multiset<int>> found;
    crowd.take(region, [&](const HazardCell<int>& cell, const Region& part) {
      for (const std::size_t byte : bytes_of(part))
        found[byte].insert(cell.readers.begin(), cell.readers.end());
    });
    for (const std::size_t byte : bytes_of(region))
      ASSERT_EQ(found[byte], std::exchange(readers[byte], {})) << task;
    ASSERT_EQ(found.size(), region.bytes());
  }
}

TEST(SlidingTiles, TakeFewCellsOfACrowd) {
  constexpr std::size_t kSide = 100;
  constexpr std::size_t kPitch = 5 * kSide;
  Crowd<std::size_t> crowd(kPitch * kPitch);
  for (std::size_t step = 1; step <= 3 * kSide; ++step)
    crowd.add(step, {step * (kPitch + 1), kSide, kSide, kPitch});
  std::size_t entries = 0;
  crowd.inspect([&](const auto& cell, std::size_t) { entries += cell.readers.size(); });
  EXPECT_LT(entries / (3 * kSide), 2 * kSide) << "in one map, each would be in kSide * kSide";
}

TEST_F(Regions, AMapEqualsAnArray) {
  for (int trial = 0; trial < 30; ++trial) {
    RegionMap<int> map(kSize);
    std::vector<int> array(kSize);
    // Until its first tile, a map remembers where it found the offsets that come again.
    const int slices = trial % 2 * 300;
    for (int round = 0; round < slices + 40; ++round) {
      const Region region = round < slices ? any_slice() : any();
      std::set<std::size_t> visited;
      map.update(region, [&](int& cell, const Region& part) {
        for (const std::size_t byte : bytes_of(part)) {
          ASSERT_EQ(cell, array[byte]);
          ASSERT_TRUE(visited.insert(byte).second);
          array[byte] = (cell + round) % 3;
        }
        cell = (cell + round) % 3;
      });
      ASSERT_EQ(visited, bytes_of(region));
    }
  }
}

TEST_F(Regions, AnIndexFindsJustWhatOverlaps) {
  RegionIndex<int> index(kSize);
  std::map<int, Region> all;
  for (int round = 0; round < 1000; ++round) {
    index.insert(all[round] = any(), round);
    if (const auto old = all.extract(round - 10)) index.erase(old.mapped(), old.key());
    const Region region = any();
    std::vector<int> expected;
    for (const auto& [id, other] : all) {
      if (may_overlap(other, region)) expected.push_back(id);
    }
    ASSERT_EQ(index.overlapping(region), expected) << round;
  }
}

TEST_F(Regions, ALookupMeetsOnlyWhatHasItsByte) {
  RegionIndex<std::size_t> index(kSize * kSize);
  for (std::size_t column = 0; column < kSize; ++column)
    index.insert({column, 1, kSize, kSize}, column);
  std::vector<std::size_t> met;
  index.find_at(3 * kSize + 7, [&](std::size_t column) {
    met.push_back(column);
    return false;
  });
  EXPECT_EQ(met, std::vector<std::size_t>{7});
}

TEST_F(Regions, ATileCostsNoCellForEachRow) {
  RegionMap<int> map(std::size_t{1} << 30);
  map.update({100, 100, 10'000, 1 << 15}, [](int& cell, const Region&) { cell = 1; });
  EXPECT_LE(map.cells(), 4);
}

}  // namespace
}  // namespace tideline::scheduler
