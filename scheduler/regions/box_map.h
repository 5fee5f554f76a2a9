#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/small_vector.h"
#include "scheduler/regions/box_tree.h"
#include "scheduler/regions/region.h"

namespace tideline::scheduler {

/// A buffer seen as a matrix, and covered with rectangles that each have a value.
///
/// A slice, or a tile of the matrix's pitch, costs a search of a `BoxTree` and the pieces that it
/// touches. Cuts end at the edges of the piece that they divide, so no other piece pays for them. A
/// tile of another pitch is taken row by row. Not thread-safe.
class BoxMap {
 public:
  /// A class derived from it holds the value.
  class Entry : public BoxTree::Leaf {
   public:
    virtual ~Entry() = default;
    virtual std::unique_ptr<Entry> copy() const = 0;
    virtual bool equals(const Entry& other) const = 0;

   private:
    friend BoxMap;
    bool is_reused_ = false;  // Within `replace`: some patch has taken it.
  };

  /// A box, and a piece whose value it is to have.
  struct Patch {
    Box box;
    Entry* entry;
  };
  using Patches = SmallVector<Patch, 16>;

  /// It has no pieces until they are added.
  explicit BoxMap(std::size_t pitch) : pitch_(pitch) {}
  ~BoxMap();

  std::size_t pitch() const { return pitch_; }
  std::size_t entries() const { return tree_.size(); }
  /// Whether the bytes of some piece are not contiguous.
  bool has_tiles() const { return tiles_ != 0; }

  /// Covers `region`, which nothing does yet, with copies of `value`.
  void add(const Region& region, const Entry& value);

  /// These two are as in `RegionMap`.
  void update(const Region& region, const std::function<void(Entry&, const Region&)>& visit);
  bool any_of(const Region& region,
              const std::function<bool(const Entry&, const Region&)>& predicate) const;

 private:
  Region region_of(const Box& box) const;
  void insert(Entry& entry, const Box& box) noexcept;
  void erase(Entry& entry) noexcept;

  /// Cuts the pieces that stick out of `box`, and returns those within.
  Patches isolate(const Box& box);

  /// Lays `patches` over the area of the pieces in `old`. Each of those becomes the first patch
  /// that names it, or is destroyed. If it throws, nothing has changed.
  void replace(const Patches& old, Patches& patches);

  const std::size_t pitch_;
  BoxTree tree_;
  std::size_t tiles_ = 0;
};

}  // namespace tideline::scheduler
