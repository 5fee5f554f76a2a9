#include <map>
#include <new>
#include <random>
#include <set>
#include <vector>

#include <gtest/gtest.h>

#include "scheduler/regions/reader_index.h"
#include "scheduler/regions/region.h"
#include "scheduler/regions/region_finder.h"
#include "scheduler/regions/region_index.h"
#include "scheduler/regions/region_map.h"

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

TEST_F(Regions, AReaderIndexGivesEachReaderOfEachByteOnce) {
  ReaderIndex<int> index(kSize);
  std::vector<std::multiset<int>> readers(kSize);
  for (int task = 1; task <= 3000; ++task) {
    const Region region = any();
    if (task % 20 != 0) {
      index.add(task, region);
      for (const std::size_t byte : bytes_of(region)) readers[byte].insert(task);
      continue;
    }
    std::map<std::size_t, std::multiset<int>> found;
    index.take(region, [&](const HazardCell<int>& cell, const Region& part) {
      for (const std::size_t byte : bytes_of(part))
        found[byte].insert(cell.readers.begin(), cell.readers.end());
    });
    for (const std::size_t byte : bytes_of(region))
      ASSERT_EQ(found[byte], std::exchange(readers[byte], {})) << task;
    ASSERT_EQ(found.size(), region.bytes());
  }
}

TEST(SlidingTiles, TakeFewCellsOfAReaderIndex) {
  constexpr std::size_t kSide = 100;
  constexpr std::size_t kPitch = 5 * kSide;
  ReaderIndex<std::size_t> index(kPitch * kPitch);
  for (std::size_t step = 1; step <= 3 * kSide; ++step)
    index.add(step, {step * (kPitch + 1), kSide, kSide, kPitch});
  std::size_t entries = 0;
  index.inspect([&](const auto& cell, std::size_t) { entries += cell.readers.size(); });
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

      const Region other = any();
      visited.clear();
      map.any_of(other, [&](int cell, const Region& part) {
        for (const std::size_t byte : bytes_of(part))
          EXPECT_TRUE(cell == array[byte] && visited.insert(byte).second) << byte;
        return false;
      });
      ASSERT_EQ(visited, bytes_of(other));
    }
    std::size_t next = 0;
    map.for_each_merged([&](int, const Region& part) {
      EXPECT_LE(std::exchange(next, part.offset + 1), part.offset);
    });
  }
}

struct HardToCopy {
  int value = 0;
  int* copies_left;

  explicit HardToCopy(int& left) : copies_left(&left) {}
  HardToCopy(const HardToCopy& other) : value(other.value), copies_left(other.copies_left) {
    if (--*copies_left == 0) throw std::bad_alloc();
  }
  bool operator==(const HardToCopy&) const = default;
};

TEST_F(Regions, AMapLosesNothingWhenMemoryRunsOut) {
  int copies_left = -1;
  RegionMap<HardToCopy> map(kSize, HardToCopy(copies_left));
  std::vector<int> array(kSize);
  int failures = 0;
  for (int round = 0; round < 500; ++round) {
    copies_left = 1 + round % 13;
    try {
      map.update(any(), [&](HardToCopy& cell, const Region& part) {
        cell.value = (cell.value + round) % 3;
        for (const std::size_t byte : bytes_of(part)) array[byte] = cell.value;
      });
    } catch (const std::bad_alloc&) {
      ++failures;
    }
    std::vector<int> found(kSize, -1);
    map.any_of(linear(0, kSize), [&](const HardToCopy& cell, const Region& part) {
      for (const std::size_t byte : bytes_of(part)) found[byte] = cell.value;
      return false;
    });
    ASSERT_EQ(found, array) << round;
  }
  EXPECT_GT(failures, 50);
}

TEST_F(Regions, AFinderGivesEachThatOverlapsOnce) {
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<Region> all;
    while (std::ssize(all) < 10 * trial) all.push_back(trial % 2 == 0 ? any() : any_slice());
    const RegionFinder finder(all);
    for (int round = 0; round < 50; ++round) {
      const Region region = any();
      std::vector<int> visits(all.size());
      finder.for_each_near(region, [&](std::size_t index) { ++visits[index]; });
      for (std::size_t index = 0; index < all.size(); ++index) {
        ASSERT_LE(visits[index], 1);
        ASSERT_GE(visits[index], may_overlap(all[index], region) ? 1 : 0);
      }
    }
  }
}

TEST_F(Regions, AFinderPassesOverTheRestOfTheRows) {
  std::vector<Region> columns;
  while (columns.size() < kSize) columns.push_back({columns.size(), 1, kSize, kSize});
  std::vector<std::size_t> met;
  RegionFinder(columns).for_each_near({3 * kSize + 7, 2, 5, kSize},
                                      [&](std::size_t column) { met.push_back(column); });
  EXPECT_EQ(met, (std::vector<std::size_t>{7, 8}));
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

/// Writes to tiles of a matrix, each of which leaves its own value.
class TilesThatShareNoEdges : public testing::Test {
 protected:
  static constexpr std::size_t kSteps = 300;
  static constexpr std::size_t kPitch = 2 * kSteps;

  void write(std::size_t top, std::size_t left, std::size_t rows, std::size_t columns) {
    ++writes_;
    map_.update({top * kPitch + left, columns, rows, kPitch},
                [&](std::size_t& cell, const Region&) {
                  cell = writes_;
                  ++visits_;
                });
  }

  void expect_few_steps_for_each() const {
    EXPECT_LT(visits_, 5 * writes_);
    EXPECT_LT(map_.cells(), 5 * writes_);
  }

  RegionMap<std::size_t> map_{kPitch * kPitch};
  std::size_t writes_ = 0;
  std::size_t visits_ = 0;
};

TEST_F(TilesThatShareNoEdges, CostLittleAlongADiagonal) {
  for (std::size_t i = 0; i < kSteps; ++i) write(i, i, kSteps / 2, kSteps / 2);
  expect_few_steps_for_each();
}

TEST_F(TilesThatShareNoEdges, CostLittleWithinColumns) {
  for (std::size_t i = 0; i < kSteps; ++i) write(0, i, kPitch, 1);
  for (std::size_t i = 0; i < kSteps; ++i) write(2 * i, i, 2, 1);
  expect_few_steps_for_each();
}

TEST_F(TilesThatShareNoEdges, CostLittleAcrossWhatOthersLeft) {
  for (std::size_t i = 0; i < kSteps; ++i) write(i, i, 2, 1);
  for (std::size_t i = kSteps; i < kPitch; ++i) write(0, i, kPitch, 1);
  expect_few_steps_for_each();
}

TEST_F(TilesThatShareNoEdges, CostLittleAcrossItBothWaysByTurns) {
  for (std::size_t i = 0; i + 1 < kPitch; ++i)
    write(i + 1, i, std::min<std::size_t>(2, kPitch - 1 - i), 1);
  for (std::size_t i = 0; i + 1 < kSteps; ++i) {
    write(i, i + 1, 1, kPitch - 2 * i - 1);
    write(i + 1, kPitch - 1 - i, kPitch - 2 * i - 2, 1);
  }
  expect_few_steps_for_each();
}

TEST_F(TilesThatShareNoEdges, LeaveNoCutsOnceTheyAreEqual) {
  std::minstd_rand random(writes_);
  while (writes_ < kSteps) write(random() % kSteps, random() % kSteps, 2 + random() % 50, 30);
  ASSERT_TRUE(map_.is_untidy());
  map_.tidy([](std::size_t& cell) { cell = cell == kSteps ? cell : 0; });
  EXPECT_LE(map_.cells(), 5) << "the last tile, and the rest on its four sides";
}

}  // namespace
}  // namespace tideline::scheduler
