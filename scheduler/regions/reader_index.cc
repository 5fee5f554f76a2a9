#include "scheduler/regions/reader_index.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace tideline::scheduler {
namespace {

constexpr int kRangeBits = 4;
constexpr int kTileBits = 2;

/// Special values of `Scale::first`, which is otherwise the scale of a split tile's rows.
constexpr int kOfRange = -1;
constexpr int kOfWholeTile = -2;

/// Calls `visit(begin, end, scale)` for runs of aligned units of `1 << bits * scale`.
template <class Visit>
void for_each_run(std::size_t begin, std::size_t end, int bits, Visit visit) {
  for (int scale = 0; begin < end; ++scale) {
    const std::size_t next_unit = std::size_t{1} << bits * (scale + 1);
    const std::size_t inner_begin = std::min(round_up(begin, next_unit), end);
    const std::size_t inner_end = std::max(end / next_unit * next_unit, inner_begin);
    if (begin < inner_begin) visit(begin, inner_begin, scale);
    if (inner_end < end) visit(inner_end, end, scale);
    begin = inner_begin;
    end = inner_end;
  }
}

}  // namespace

SmallVector<ScaledPart, 8> split_by_scale(const Region& region, std::size_t size) {
  SmallVector<ScaledPart, 8> parts;
  if (is_contiguous(region)) {
    // A range that reaches the buffer's end is rounded up, so that its end needs no small units.
    const std::size_t last = end_of(region) == size ? std::bit_ceil(size) : end_of(region);
    for_each_run(
        region.offset, last, kRangeBits, [&](std::size_t begin, std::size_t end, int scale) {
          if (begin < size)
            parts.push_back({{kOfRange, scale}, linear(begin, std::min(end, size) - begin)});
        });
    return parts;
  }
  const std::size_t row = region.offset / region.pitch;
  const std::size_t column = region.offset % region.pitch;
  for_each_run(
      row, row + region.rows, kTileBits, [&](std::size_t top, std::size_t bottom, int down) {
        for_each_run(column, column + region.width, kTileBits,
                     [&](std::size_t left, std::size_t right, int across) {
                       parts.push_back(
                           {{down, across},
                            {top * region.pitch + left, right - left, bottom - top, region.pitch}});
                     });
      });
  return parts;
}

ScaledPart::Scale scale_of_whole(const Region& tile) {
  return {kOfWholeTile, static_cast<int>(std::bit_width(tile.bytes())) / kRangeBits};
}

}  // namespace tideline::scheduler
