#include "scheduler/mosaic.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

namespace tideline::scheduler {
namespace {

using Patch = Mosaic::Patch;
using Patches = Mosaic::Patches;

/// A contiguous range is the end of a row, whole rows, and the start of a row.
template <class Visit>
void for_each_box(std::size_t begin, std::size_t end, std::size_t pitch, Visit& visit) {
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
  if (is_contiguous(region)) return for_each_box(region.offset, end_of(region), pitch, visit);
  if (region.pitch != pitch) {
    for (std::size_t begin = region.offset; begin < end_of(region); begin += region.pitch)
      for_each_box(begin, begin + region.width, pitch, visit);
    return;
  }
  const std::size_t top = region.offset / pitch;
  const std::size_t left = region.offset % pitch;
  const std::size_t right = left + region.width;
  visit(Box{top, top + region.rows, left, std::min(right, pitch)});
  if (right > pitch) visit(Box{top + 1, top + 1 + region.rows, 0, right - pitch});
}

void transpose(Patches& patches) {
  for (auto& [box, piece] : patches) box = {box.left, box.right, box.top, box.bottom};
}

void sort_along_rows(Patches& patches) {
  std::ranges::sort(patches, {}, [](const Patch& a) { return std::pair(a.box.top, a.box.left); });
}

void sort_down_columns(Patches& patches) {
  std::ranges::sort(patches, {}, [](const Patch& a) { return std::pair(a.box.left, a.box.top); });
}

/// Whether `b` continues `a` to the right, so that one patch would do for both.
bool extends_right(const Patch& a, const Patch& b) {
  return a.box.right == b.box.left && a.box.top == b.box.top && a.box.bottom == b.box.bottom &&
         a.piece->equals(*b.piece);
}

bool extends_down(const Patch& a, const Patch& b) {
  return a.box.bottom == b.box.top && a.box.left == b.box.left && a.box.right == b.box.right &&
         a.piece->equals(*b.piece);
}

/// Makes one patch of each run that extends down.
void join_stacks(Patches& patches) {
  sort_down_columns(patches);
  Patch* last = patches.begin();
  for (const Patch* next = last + 1; next != patches.end(); ++next) {
    if (extends_down(*last, *next)) {
      last->box.bottom = next->box.bottom;
    } else {
      *++last = *next;
    }
  }
  patches.truncate(last + 1 - patches.begin());
}

/// Cuts the area of some disjoint patches anew, into strips that are as wide as their values allow.
/// It sweeps down the rows, and makes at most a few strips for each patch.
class StripCutter {
 public:
  static void recut(Patches& patches) { patches = StripCutter().sweep(patches); }

 private:
  using Open = std::map<std::size_t, Patch>;

  Patches sweep(Patches& patches) {
    std::ranges::sort(patches, {}, [](const Patch& patch) { return patch.box.top; });
    Patches by_bottom = patches;
    std::ranges::sort(by_bottom, {}, [](const Patch& patch) { return patch.box.bottom; });
    const Patch* next = patches.begin();
    for (const Patch& ending : by_bottom) {
      while (next != patches.end() && next->box.top < ending.box.bottom) enter(*next++);
      leave(ending.box);
    }
    join_stacks(strips_);
    return std::move(strips_);
  }

  void enter(Patch patch) {
    const auto can_join = [&](const Patch& strip) {
      return (strip.box.left == patch.box.right || strip.box.right == patch.box.left) &&
             strip.piece->equals(*patch.piece);
    };
    auto right = open_.upper_bound(patch.box.left);
    if (right != open_.begin() && can_join(std::prev(right)->second))
      patch.box.left = close(std::prev(right), patch.box.top).box.left;
    if (right != open_.end() && can_join(right->second))
      patch.box.right = close(right++, patch.box.top).box.right;
    open_.emplace_hint(right, patch.box.left, patch);
  }

  void leave(const Box& box) {
    const auto [strip, piece] = close(std::prev(open_.upper_bound(box.left)), box.bottom);
    for (const auto& [left, right] : {std::pair(strip.left, box.left), {box.right, strip.right}}) {
      if (left < right) open_.emplace(left, Patch{{box.bottom, 0, left, right}, piece});
    }
  }

  Patch close(Open::iterator position, std::size_t row) {
    Patch strip = position->second;
    open_.erase(position);
    strip.box.bottom = row;
    if (strip.box.top < row) strips_.push_back(strip);
    return strip;
  }

  Open open_;  // The strips that have no bottom yet, under their left edges.
  Patches strips_;
};

/// Recuts patches that all lie along one horizontal line, if any neighbours among them are equal.
void recut_along_edge(Patches& patches) {
  if (patches.size() < 2) return;
  sort_down_columns(patches);
  const auto can_join = [](const Patch& a, const Patch& b) {
    return a.box.right == b.box.left && a.piece->equals(*b.piece);
  };
  if (std::ranges::adjacent_find(patches, can_join) != patches.end()) StripCutter::recut(patches);
}

}  // namespace

Mosaic::~Mosaic() {
  tree_.clear([](BoxTree::Leaf& leaf) { delete static_cast<Piece*>(&leaf); });
}

Region Mosaic::region_of(const Box& box) const {
  return {box.top * pitch_ + box.left, box.right - box.left, box.bottom - box.top, pitch_};
}

void Mosaic::add(const Region& region, const Piece& value) {
  for_each_box(region, pitch_, [&](const Box& box) { tree_.insert(*value.copy().release(), box); });
}

void Mosaic::update(const Region& region, const std::function<void(Piece&, const Region&)>& visit) {
  for_each_box(region, pitch_, [&](const Box& box) {
    Patches within = isolate(box);
    sort_along_rows(within);
    for (const auto& [part, piece] : within) visit(*piece, region_of(part));
    if (within.size() > 1) merge(within, box);
  });
}

bool Mosaic::any_of(const Region& region,
                    const std::function<bool(const Piece&, const Region&)>& is_it) const {
  bool is_found = false;
  for_each_box(region, pitch_, [&](const Box& box) {
    is_found = is_found || tree_.any_of(box, [&](const BoxTree::Leaf& leaf) {
      return is_it(static_cast<const Piece&>(leaf), region_of(intersection(leaf.box(), box)));
    });
  });
  return is_found;
}

/// Cuts the pieces that stick out of `box`, and returns those within.
Patches Mosaic::isolate(const Box& box) {
  Patches within;
  Patches cut;
  tree_.any_of(box, [&](BoxTree::Leaf& leaf) {
    within.push_back({intersection(leaf.box(), box), static_cast<Piece*>(&leaf)});
    if (within.back().box != leaf.box()) cut.push_back(within.back());
    return false;
  });
  if (cut.empty()) return within;

  // What is left over runs along the edges of the box. A box that slides on then meets a strip or
  // two at each step, and not all that were ever cut across its way.
  Patches above, below, left, right;
  for (const auto& [in, piece] : cut) {
    const Box& all = piece->box();
    if (all.top < in.top) above.push_back({{all.top, in.top, all.left, all.right}, piece});
    if (in.bottom < all.bottom)
      below.push_back({{in.bottom, all.bottom, all.left, all.right}, piece});
    if (all.left < in.left) left.push_back({{in.top, in.bottom, all.left, in.left}, piece});
    if (in.right < all.right) right.push_back({{in.top, in.bottom, in.right, all.right}, piece});
  }
  for (Patches* side : {&above, &below}) recut_along_edge(*side);
  for (Patches* side : {&left, &right}) {
    transpose(*side);
    recut_along_edge(*side);
    transpose(*side);
  }
  Patches patches = cut;
  for (const Patches* side : {&above, &below, &left, &right}) {
    for (const Patch& patch : *side) patches.push_back(patch);
  }
  replace(cut, patches);
  return within;
}

/// `within` has the pieces of `box`, sorted along the rows.
void Mosaic::merge(const Patches& within, const Box& box) {
  Patches patches;
  Piece* const first = within[0].piece;
  if (std::all_of(within.begin() + 1, within.end(),
                  [&](const Patch& patch) { return patch.piece->equals(*first); })) {
    patches.push_back({box, first});
    return replace(within, patches);
  }
  patches = within;
  if (std::ranges::adjacent_find(patches, extends_right) == patches.end()) {
    sort_down_columns(patches);
    if (std::ranges::adjacent_find(patches, extends_down) == patches.end()) return;
  }
  StripCutter::recut(patches);
  if (patches.size() < within.size()) replace(within, patches);
}

/// Lays `patches` over the area of the pieces in `old`. Each of those becomes the first patch that
/// names it, or is destroyed. If it throws, nothing has changed.
void Mosaic::replace(const Patches& old, Patches& patches) {
  SmallVector<std::unique_ptr<Piece>, 16> copies;
  for (const Patch& patch : old) patch.piece->is_reused_ = false;
  for (Patch& patch : patches) {
    if (!std::exchange(patch.piece->is_reused_, true)) continue;
    copies.push_back(patch.piece->copy());
    patch.piece = copies.back().get();
  }
  for (const Patch& patch : old) {
    tree_.erase(*patch.piece);
    if (!patch.piece->is_reused_) delete patch.piece;
  }
  for (const Patch& patch : patches) tree_.insert(*patch.piece, patch.box);
  for (std::unique_ptr<Piece>& copy : copies) std::ignore = copy.release();
}

}  // namespace tideline::scheduler
