#include "scheduler/regions/region.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <tuple>

namespace tideline::scheduler {
namespace {

using Signed = std::ptrdiff_t;

/// The offset of one region from another, in rows and columns.
struct Shift {
  Signed rows;
  Signed columns;
};

/// The pitch by which both regions can be seen as rectangles, or 0 if there is none.
std::size_t common_pitch(const Region& a, const Region& b) {
  if (a.rows == 1) return b.rows != 1 && a.width <= b.pitch ? b.pitch : 0;
  if (b.rows == 1) return b.width <= a.pitch ? a.pitch : 0;
  return a.pitch == b.pitch ? a.pitch : 0;
}

/// The offset at which `b` overlaps `a`, if it does. Rows wrap, so there are two offsets to try.
std::optional<Shift> meeting(const Region& a, const Region& b, Signed pitch) {
  const Signed distance = Signed(b.offset) - Signed(a.offset);
  const Signed column = (distance % pitch + pitch) % pitch;
  const Signed row = (distance - column) / pitch;
  for (const Shift shift : {Shift{row, column}, Shift{row + 1, column - pitch}}) {
    if (shift.rows < Signed(a.rows) && -shift.rows < Signed(b.rows) &&
        shift.columns < Signed(a.width) && -shift.columns < Signed(b.width)) {
      return shift;
    }
  }
  return std::nullopt;
}

}  // namespace

bool may_overlap(const Region& first, const Region& second) {
  if (first.offset >= end_of(second) || second.offset >= end_of(first)) return false;
  const Region a = normalized(first);
  const Region b = normalized(second);
  const std::size_t pitch = common_pitch(a, b);
  if (pitch != 0) return meeting(a, b, Signed(pitch)).has_value();
  if (a.rows == 1 || b.rows == 1) return true;  // The row is too long to lie in a gap.
  const auto& [few, many] = a.rows < b.rows ? std::tie(a, b) : std::tie(b, a);
  for (std::size_t row = 0; row < few.rows; ++row) {
    if (may_overlap(linear(few.offset + row * few.pitch, few.width), many)) return true;
  }
  return false;
}

Region hull(const Region& first, const Region& second, std::size_t size) {
  const Region a = normalized(first);
  const Region b = normalized(second);
  const std::size_t pitch = common_pitch(a, b);
  if (const auto shift = pitch != 0 ? meeting(a, b, Signed(pitch)) : std::nullopt) {
    const Signed top = std::min<Signed>(0, shift->rows);
    const Signed left = std::min<Signed>(0, shift->columns);
    const Signed offset = Signed(a.offset) + top * Signed(pitch) + left;
    const Region box{
        std::size_t(offset),
        std::size_t(std::max(Signed(a.width), shift->columns + Signed(b.width)) - left),
        std::size_t(std::max(Signed(a.rows), shift->rows + Signed(b.rows)) - top), pitch};
    if (offset >= 0 && box.width < pitch && end_of(box) <= size) return box;
  }
  const std::size_t offset = std::min(a.offset, b.offset);
  return linear(offset, std::max(end_of(a), end_of(b)) - offset);
}

bool serves(const Region& outer, const Region& inner) {
  if (!holds(outer, inner)) return false;
  if (inner == outer) return true;
  const std::size_t needed = alignment_of(inner);
  if (alignment_of(outer) < needed) return false;
  if (outer.rows == 1) return true;
  // Packing moves each row by the gaps before it.
  const std::size_t gap = outer.pitch - outer.width;
  const std::size_t for_rows = inner.rows != 1 ? std::gcd(needed, inner.pitch) : 1;
  return (inner.offset - outer.offset) / outer.pitch * gap % needed == 0 && gap % for_rows == 0;
}

Region aligned_outwards(const Region& region, std::size_t size) {
  const std::size_t unit = alignment_of(linear(0, region.width));
  const std::size_t offset = region.offset / unit * unit;
  const std::size_t width = region.offset - offset + region.width;
  if (region.rows == 1 || width + unit > region.pitch)
    return linear(offset, end_of(region) - offset);
  const std::size_t gap = (region.pitch - width) / unit * unit;
  const Region wider = {offset, region.pitch - gap, region.rows, region.pitch};
  return end_of(wider) <= size ? wider : region;
}

bool holds(const Region& outer, const Region& inner) {
  if (inner.offset < outer.offset || end_of(inner) > end_of(outer)) return false;
  if (outer.rows == 1) return true;
  const std::size_t column = (inner.offset - outer.offset) % outer.pitch;
  return column + (inner.pitch == outer.pitch ? inner.width : end_of(inner) - inner.offset) <=
         outer.width;
}

}  // namespace tideline::scheduler
