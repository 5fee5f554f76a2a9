#include "scheduler/regions/region_finder.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tideline::scheduler {

RegionFinder::RegionFinder(std::span<const Region> regions) : indices_(regions.size()) {
  const auto tile = std::ranges::find_if_not(regions, is_contiguous);
  if (tile != regions.end()) pitch_ = tile->pitch;

  std::vector<Box> boxes;
  boxes.reserve(regions.size());
  for (const Region& region : regions) boxes.push_back(bounds_of(region));
  const auto box_of = [&](std::uint32_t index) -> const Box& { return boxes[index]; };
  std::iota(indices_.begin(), indices_.end(), 0);
  if (!std::ranges::is_sorted(boxes)) std::ranges::stable_sort(indices_, {}, box_of);

  const auto end_of_bucket = [&](auto first) {
    return std::find_if(first, indices_.end(),
                        [&](std::uint32_t index) { return box_of(index) != box_of(*first); });
  };
  std::size_t distinct = 0;
  for (auto first = indices_.begin(); first != indices_.end(); first = end_of_bucket(first))
    ++distinct;
  buckets_ = std::vector<Bucket>(distinct);
  auto next = indices_.begin();
  for (Bucket& bucket : buckets_) {
    const auto first = std::exchange(next, end_of_bucket(next));
    bucket.indices = {first, next};
    tree_.insert(bucket, box_of(*first));
  }
}

Box RegionFinder::bounds_of(const Region& region) const {
  const std::size_t last = end_of(region) - 1;
  const std::size_t top = region.offset / pitch_;
  const std::size_t bottom = last / pitch_ + 1;
  const bool is_box = bottom - top == 1 || (region.pitch == pitch_ && bottom - top == region.rows);
  return is_box ? Box{top, bottom, region.offset % pitch_, last % pitch_ + 1}
                : Box{top, bottom, 0, pitch_};
}

}  // namespace tideline::scheduler
