#include "scheduler/crowd.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "base/arithmetic.h"

namespace tideline::scheduler {

void Crowd::add(const HazardRef& reader, const Region& region) {
  constexpr int kScaleBits = 4;
  if (!is_contiguous(region))
    return note(reader, region, -1 - static_cast<int>(std::bit_width(region.bytes())) / kScaleBits);

  const auto note_run = [&](std::size_t begin, std::size_t end, int scale) {
    end = std::min(end, size_);
    if (begin < end) note(reader, linear(begin, end - begin), scale);
  };
  std::size_t begin = region.offset;
  // The buffer's own end is as good as aligned.
  std::size_t end = end_of(region) == size_ ? std::bit_ceil(size_) : end_of(region);
  for (int scale = 0; begin < end; ++scale) {
    const std::size_t next_unit = std::size_t{1} << kScaleBits * (scale + 1);
    const std::size_t inner_begin = std::min(round_up(begin, next_unit), end);
    const std::size_t inner_end = std::max(end / next_unit * next_unit, inner_begin);
    note_run(begin, inner_begin, scale);
    note_run(inner_end, end, scale);
    begin = inner_begin;
    end = inner_end;
  }
}

void Crowd::note(const HazardRef& reader, const Region& region, int scale) {
  layers_.try_emplace(scale, size_).first->second.update(region, [&](Cell& cell, const Region&) {
    cell.note(reader, AccessMode::kRead);
  });
}

bool Crowd::has_dispersed() {
  if (--changes_to_sweep_ != 0) return false;
  changes_to_sweep_ = kFewChanges;
  for (auto layer = layers_.begin(); layer != layers_.end();) {
    std::size_t left = 0;
    layer->second.update(linear(0, size_), [&](Cell& cell, const Region&) {
      cell.readers.erase_if([](const HazardRef& op) { return op->is_over(); });
      left += cell.readers.size();
    });
    changes_to_sweep_ += left;
    layer = left == 0 ? layers_.erase(layer) : std::next(layer);
  }
  return layers_.empty();
}

}  // namespace tideline::scheduler
