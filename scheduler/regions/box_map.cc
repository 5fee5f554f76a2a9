#include "scheduler/regions/box_map.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "scheduler/regions/box_cuts.h"

namespace tideline::scheduler {
namespace {

/// A contiguous range is the end of a row, whole rows, and the start of a row.
template <class Visit>
void for_each_box_of_range(std::size_t begin, std::size_t end, std::size_t pitch, Visit& visit) {
  std::size_t top = begin / pitch;
  const std::size_t bottom = end / pitch;
  if (top == bottom) return visit(Box{top, top + 1, begin % pitch, end % pitch});
  if (begin % pitch != 0) {
    visit(Box{top, top + 1, begin % pitch, pitch});
    ++top;
  }
  if (top < bottom) visit(Box{top, bottom, 0, pitch});
  if (end % pitch != 0) visit(Box{bottom, bottom + 1, 0, end % pitch});
}

template <class Visit>
void for_each_box(const Region& region, std::size_t pitch, Visit visit) {
  if (is_contiguous(region))
    return for_each_box_of_range(region.offset, end_of(region), pitch, visit);
  if (region.pitch != pitch) {
    for (std::size_t begin = region.offset; begin < end_of(region); begin += region.pitch)
      for_each_box_of_range(begin, begin + region.width, pitch, visit);
    return;
  }
  const std::size_t top = region.offset / pitch;
  const std::size_t left = region.offset % pitch;
  const std::size_t right = left + region.width;
  visit(Box{top, top + region.rows, left, std::min(right, pitch)});
  if (right > pitch) visit(Box{top + 1, top + 1 + region.rows, 0, right - pitch});
}

}  // namespace

BoxMap::~BoxMap() {
  tree_.clear([](BoxTree::Leaf& leaf) { delete static_cast<Entry*>(&leaf); });
}

Region BoxMap::region_of(const Box& box) const {
  return {box.top * pitch_ + box.left, box.right - box.left, box.bottom - box.top, pitch_};
}

void BoxMap::insert(Entry& entry, const Box& box) noexcept {
  tree_.insert(entry, box);
  if (!is_contiguous(region_of(box))) ++tiles_;
}

void BoxMap::erase(Entry& entry) noexcept {
  tree_.erase(entry);
  if (!is_contiguous(region_of(entry.box()))) --tiles_;
}

void BoxMap::add(const Region& region, const Entry& value) {
  for_each_box(region, pitch_, [&](const Box& box) { insert(*value.copy().release(), box); });
}

void BoxMap::update(const Region& region, const std::function<void(Entry&, const Region&)>& visit) {
  for_each_box(region, pitch_, [&](const Box& box) {
    Patches within = isolate(box);
    std::ranges::sort(within, {}, [](const Patch& a) { return std::pair(a.box.top, a.box.left); });
    for (const auto& [part, entry] : within) visit(*entry, region_of(part));
    if (within.size() == 1) return;
    Patches fewer = merged(within, box);
    if (fewer.size() < within.size()) replace(within, fewer);
  });
}

bool BoxMap::any_of(const Region& region,
                    const std::function<bool(const Entry&, const Region&)>& predicate) const {
  bool is_found = false;
  for_each_box(region, pitch_, [&](const Box& box) {
    is_found = is_found || tree_.any_of(box, [&](const BoxTree::Leaf& leaf) {
      return predicate(static_cast<const Entry&>(leaf), region_of(intersection(leaf.box(), box)));
    });
  });
  return is_found;
}

BoxMap::Patches BoxMap::isolate(const Box& box) {
  Patches within;
  Patches cut;
  tree_.any_of(box, [&](BoxTree::Leaf& leaf) {
    within.push_back({intersection(leaf.box(), box), static_cast<Entry*>(&leaf)});
    if (within.back().box != leaf.box()) cut.push_back(within.back());
    return false;
  });
  if (cut.empty()) return within;

  // The inner parts come first in `patches`, so each reuses the entry that `within` names.
  Patches patches = with_remnants(cut, box);
  replace(cut, patches);
  return within;
}

void BoxMap::replace(const Patches& old, Patches& patches) {
  SmallVector<std::unique_ptr<Entry>, 16> copies;
  for (const Patch& patch : old) patch.entry->is_reused_ = false;
  for (Patch& patch : patches) {
    if (!std::exchange(patch.entry->is_reused_, true)) continue;
    copies.push_back(patch.entry->copy());
    patch.entry = copies.back().get();
  }
  for (const Patch& patch : old) {
    erase(*patch.entry);
    if (!patch.entry->is_reused_) delete patch.entry;
  }
  for (const Patch& patch : patches) insert(*patch.entry, patch.box);
  for (std::unique_ptr<Entry>& copy : copies) std::ignore = copy.release();
}

}  // namespace tideline::scheduler
