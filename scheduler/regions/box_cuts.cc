#include "scheduler/regions/box_cuts.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

namespace tideline::scheduler {
namespace {

using Patch = BoxMap::Patch;
using Patches = BoxMap::Patches;

void sort_down_columns(Patches& patches) {
  std::ranges::sort(patches, {}, [](const Patch& a) { return std::pair(a.box.left, a.box.top); });
}

/// Whether `b` continues `a` to the right, so that one patch would do for both.
bool extends_right(const Patch& a, const Patch& b) {
  return a.box.right == b.box.left && a.box.top == b.box.top && a.box.bottom == b.box.bottom &&
         a.entry->equals(*b.entry);
}

bool extends_down(const Patch& a, const Patch& b) {
  return a.box.bottom == b.box.top && a.box.left == b.box.left && a.box.right == b.box.right &&
         a.entry->equals(*b.entry);
}

/// Merges each vertical run of patches for which `extends_down` holds.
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
             strip.entry->equals(*patch.entry);
    };
    auto right = open_.upper_bound(patch.box.left);
    if (right != open_.begin() && can_join(std::prev(right)->second))
      patch.box.left = close(std::prev(right), patch.box.top).box.left;
    if (right != open_.end() && can_join(right->second))
      patch.box.right = close(right++, patch.box.top).box.right;
    open_.emplace_hint(right, patch.box.left, patch);
  }

  void leave(const Box& box) {
    const auto [strip, entry] = close(std::prev(open_.upper_bound(box.left)), box.bottom);
    for (const auto& [left, right] : {std::pair(strip.left, box.left), {box.right, strip.right}}) {
      if (left < right) open_.emplace(left, Patch{{box.bottom, 0, left, right}, entry});
    }
  }

  Patch close(Open::iterator position, std::size_t row) {
    Patch strip = position->second;
    open_.erase(position);
    strip.box.bottom = row;
    if (strip.box.top < row) strips_.push_back(strip);
    return strip;
  }

  Open open_;  // The strips that have no bottom yet, by left edge.
  Patches strips_;
};

/// What a cut leaves of some entries on one side of a box: rectangles that all touch that edge of
/// the box, like the bars of a histogram.
///
/// Neighbours with equal values are cut anew, so that a later box meets few of them, whether it is
/// wide or tall. Otherwise each later box would pay for every earlier cut that crosses it.
class EdgeRemnants {
 public:
  /// `[begin, end)` is along the edge, and `depth` away from it.
  void add(std::size_t begin, std::size_t end, std::size_t depth, BoxMap::Entry* entry) {
    if (depth != 0) remnants_.push_back({begin, end, depth, entry});
  }

  /// Appends at most one patch for each remnant, with the box from `place(begin, end, near, far)`.
  template <class Place>
  void cut(Patches& patches, Place place) {
    std::ranges::sort(remnants_, {}, &Remnant::begin);
    const auto emit = [&](const Remnant* first, const Remnant* last, std::size_t near,
                          std::size_t far) {
      patches.push_back({place(first->begin, last[-1].end, near, far), first->entry});
    };
    for (const Remnant* first = remnants_.begin(); first != remnants_.end();) {
      const Remnant* last = first + 1;
      while (last != remnants_.end() && last[-1].end == last->begin &&
             last->entry->equals(*first->entry))
        ++last;
      cut_beyond(0, std::exchange(first, last), last, emit);
    }
  }

 private:
  struct Remnant {
    std::size_t begin, end, depth;
    BoxMap::Entry* entry;
  };

  /// For each run of remnants deeper than `base`, emits the strip that all of them share, and then
  /// the widest box that completes the middle remnant. The rest lies to one side of that remnant,
  /// and is cut recursively.
  template <class Emit>
  static void cut_beyond(std::size_t base, const Remnant* begin, const Remnant* end, Emit& emit) {
    const auto reaches_beyond = [&](const Remnant& remnant) { return remnant.depth > base; };
    while ((begin = std::find_if(begin, end, reaches_beyond)) != end) {
      const Remnant* const first = begin;
      const Remnant* const last = begin = std::find_if_not(first, end, reaches_beyond);
      const std::size_t shared = std::ranges::min_element(first, last, {}, &Remnant::depth)->depth;
      emit(first, last, base, shared);

      const Remnant* const middle = first + (last - first) / 2;
      const Remnant* low = middle;
      const Remnant* high = middle + 1;
      if (middle->depth > shared) {
        while (low != first && low[-1].depth >= middle->depth) --low;
        while (high != last && high->depth >= middle->depth) ++high;
        emit(low, high, shared, middle->depth);
        cut_beyond(middle->depth, low, high, emit);
      }
      cut_beyond(shared, first, low, emit);
      cut_beyond(shared, high, last, emit);
    }
  }

  SmallVector<Remnant, 8> remnants_;
};

}  // namespace

Patches with_remnants(const Patches& cut, const Box& box) {
  EdgeRemnants above, below, before, after;
  for (const auto& [in, entry] : cut) {
    const Box& all = entry->box();
    above.add(all.left, all.right, in.top - all.top, entry);
    below.add(all.left, all.right, all.bottom - in.bottom, entry);
    before.add(in.top, in.bottom, in.left - all.left, entry);
    after.add(in.top, in.bottom, all.right - in.right, entry);
  }
  Patches patches = cut;
  above.cut(patches, [&](auto left, auto right, auto near, auto far) {
    return Box{box.top - far, box.top - near, left, right};
  });
  below.cut(patches, [&](auto left, auto right, auto near, auto far) {
    return Box{box.bottom + near, box.bottom + far, left, right};
  });
  before.cut(patches, [&](auto top, auto bottom, auto near, auto far) {
    return Box{top, bottom, box.left - far, box.left - near};
  });
  after.cut(patches, [&](auto top, auto bottom, auto near, auto far) {
    return Box{top, bottom, box.right + near, box.right + far};
  });
  return patches;
}

Patches merged(const Patches& within, const Box& box) {
  Patches patches;
  const auto is_like_first = [&](const Patch& patch) {
    return patch.entry->equals(*within[0].entry);
  };
  if (std::all_of(within.begin() + 1, within.end(), is_like_first)) {
    patches.push_back({box, within[0].entry});
    return patches;
  }
  // A sweep is worth its cost only if two patches share a whole edge.
  patches = within;
  if (std::ranges::adjacent_find(patches, extends_right) == patches.end()) {
    sort_down_columns(patches);
    if (std::ranges::adjacent_find(patches, extends_down) == patches.end()) return patches;
  }
  StripCutter::recut(patches);
  return patches;
}

}  // namespace tideline::scheduler
