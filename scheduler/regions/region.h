#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include <tideline/access.h>

/// Geometry of the bytes of one buffer. No region here is empty.
namespace tideline::scheduler {

using detail::Region;

constexpr Region linear(std::size_t offset, std::size_t bytes) { return {offset, bytes, 1, bytes}; }

constexpr bool is_contiguous(const Region& region) {
  return region.rows == 1 || region.width == region.pitch;
}

/// One past the last byte.
constexpr std::size_t end_of(const Region& region) {
  return region.offset + (region.rows - 1) * region.pitch + region.width;
}

/// The same bytes as one row, if they are contiguous.
constexpr Region normalized(const Region& region) {
  return is_contiguous(region) ? linear(region.offset, region.width * region.rows) : region;
}

/// Whether two regions share a byte. Tiles of different pitches cost a step for each row of the
/// tile with fewer rows.
bool may_overlap(const Region& first, const Region& second);

/// A small region that contains two regions which may overlap, within a buffer of `size` bytes.
Region hull(const Region& first, const Region& second, std::size_t size);

/// Whether `inner` lies within `outer`, and its rows stay evenly spaced when the rows of `outer`
/// are packed. `outer` must be normalized.
bool holds(const Region& outer, const Region& inner);

/// A kernel may access any view as vectors, and those need at most this alignment.
inline constexpr std::size_t kWidestAccess = 16;

/// The alignment that a region's start has within its buffer, as far as an access can need it.
constexpr std::size_t alignment_of(const Region& region) {
  const std::size_t bits = region.offset | std::bit_floor(std::min(region.width, kWidestAccess));
  return bits & -bits;
}

/// Whether `outer` `holds` `inner`, and leaves its rows as aligned as they are within the buffer.
/// The packed rows of `outer` are taken to start at an address with its own `alignment_of`.
bool serves(const Region& outer, const Region& inner);

/// Widens a normalized region by a few bytes a row, so that it `serves` all that it holds. It
/// leaves a tile as it is if that would pass the end of its buffer, which has `size` bytes.
Region aligned_outwards(const Region& region, std::size_t size);

/// The address of `part` within `outer`, which `holds` it and is stored at `base`, with rows
/// `base.pitch` apart.
inline detail::Binding locate_within(const Region& outer, const detail::Binding& base,
                                     const Region& part) {
  const std::size_t distance = part.offset - outer.offset;
  if (outer.rows == 1) return {base.data + distance, part.pitch, part.width, part.rows};
  return {base.data + distance / outer.pitch * base.pitch + distance % outer.pitch,
          part.pitch == outer.pitch ? base.pitch : part.pitch, part.width, part.rows};
}

}  // namespace tideline::scheduler
