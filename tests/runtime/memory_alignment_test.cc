// A view is as aligned on a device as it is within its buffer, whatever views came before it.

#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

namespace tideline {
namespace {

constexpr std::size_t kRows = 24;

void expect_aligned(TileSpan<const int> tile) {
  for (std::size_t row = 0; row < tile.rows(); ++row)
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&tile(row, 0)) % 16, 0) << "row " << row;
}

TEST(Alignment, AnInteriorKeepsItsOwnWithinATileThatHasAHalo) {
  Runtime rt({.devices = "sim:0"});
  const auto x = rt.buffer(std::vector(kRows * 64, 1));
  const auto halo = x.tile(3, 10, 18, 64), interior = x.tile(64 + 4, 8, 16, 64);
  const int* corner = nullptr;
  rt.task().call([&](TileSpan<const int> tile) { corner = &tile(1, 1); }, read(halo)).wait();
  const auto check = [&](TileSpan<const int> tile) {
    expect_aligned(tile);
    EXPECT_EQ(&tile(0, 0), corner) << "the two share their memory";
  };
  rt.task().call(check, read(interior)).wait();
}

TEST(Alignment, ViewsThatAreNotAlignedMayFillTheLimit) {
  Runtime rt({.devices = "sim:0", .memory_limit = 1024});
  const auto x = rt.buffer<int>(1000), y = rt.buffer<int>(1000);
  rt.task().fill(x.slice(1, 256), 1);
  rt.task()
      .call(
          [](std::span<const int> inner) {
            EXPECT_EQ(reinterpret_cast<std::uintptr_t>(inner.data()) % 16, 0);
          },
          read(x.slice(4, 8)))
      .wait();
  rt.task().copy(x.slice(1, 128), y.slice(3, 128));
  EXPECT_THAT(rt.download(y.slice(3, 128)), testing::Each(1));
}

TEST(Alignment, APanelOfAnOddMatrixFitsWithAnyOfItsRows) {
  constexpr std::size_t kOrder = 1001, kColumns = 32;
  Runtime rt({.devices = "sim:0", .memory_limit = 160 << 10});
  const auto x = rt.buffer<int>(kOrder * kOrder);
  for (const std::size_t left : {std::size_t{0}, std::size_t{33}, kOrder - kColumns}) {
    for (std::size_t row = 0; row < 5; ++row) {
      const std::size_t offset = row * kOrder + left;
      const auto check = [&](TileSpan<const int>, TileSpan<const int> pivot) {
        if (offset % 4 == 0 && left + kColumns != kOrder) expect_aligned(pivot);
      };
      rt.task()
          .call(check, read(x.tile(left, kOrder, kColumns, kOrder)),
                read(x.tile(offset, 1, kColumns, kOrder)))
          .wait();
    }
  }
}

TEST(Alignment, RandomViewsKeepTheirsAndTheirContents) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const std::size_t pitch = seed % 4 == 3 ? 42 : 48;
    std::vector<int> values(kRows * pitch - seed % 3);
    std::iota(values.begin(), values.end(), 0);
    Runtime rt({.devices = "sim:0", .memory_limit = seed % 2 == 0 ? std::size_t{0} : 5120});
    const auto x = rt.buffer(values);
    struct Drawn {
      std::size_t offset, rows, columns;
    };
    const auto draw = [&] {
      const std::size_t unit = random() % 2 == 0 ? 1 : 4, rows = 1 + random() % 8;
      const std::size_t column = random() % 20 / unit * unit, columns = 4 + random() % 16;
      return Drawn{random() % (kRows - rows + 1) * pitch + column, rows, columns / unit * unit};
    };
    const auto check = [&](const Drawn& view, TileSpan<const int> tile) {
      const std::size_t rows = pitch % 4 == 0 && view.columns % 4 == 0 ? view.rows : 1;
      if (view.offset % 4 == 0) expect_aligned({tile.data(), rows, tile.columns(), tile.stride()});
      EXPECT_EQ(tile(view.rows - 1, 1), view.offset + (view.rows - 1) * pitch + 1);
    };
    for (int step = 0; step < 30; ++step) {
      const Drawn a = draw(), b = draw();
      const auto check_both = [&](TileSpan<const int> first, TileSpan<const int> second) {
        check(a, first);
        check(b, second);
      };
      rt.task()
          .call(check_both, read(x.tile(a.offset, a.rows, a.columns, pitch)),
                read(x.tile(b.offset, b.rows, b.columns, pitch)))
          .wait();
    }
  }
}

}  // namespace
}  // namespace tideline
