#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/small_vector.h"
#include "scheduler/regions/box_tree.h"
#include "scheduler/regions/region.h"

namespace tideline::scheduler {

/// A buffer seen as a matrix, and covered with rectangular entries that each have a value.
///
/// A slice, or a tile of the matrix's pitch, costs one search of a `BoxTree` plus the entries that
/// it touches. A cut ends at the edges of the entry that it divides, so it affects no other entry.
/// A tile of another pitch is handled row by row. Not thread-safe.
class BoxMap {
 public:
  /// A subclass holds the value.
  class Entry : public BoxTree::Leaf {
   public:
    virtual ~Entry() = default;
    virtual std::unique_ptr<Entry> copy() const = 0;
    virtual bool equals(const Entry& other) const = 0;

   private:
    friend BoxMap;
    bool is_reused_ = false;  // Within `replace`: a patch has taken this entry.
  };

  /// A box, and the entry whose value the box is to have.
  struct Patch {
    Box box;
    Entry* entry;
  };
  using Patches = SmallVector<Patch, 16>;

  /// The map is empty until `add` covers it.
  explicit BoxMap(std::size_t pitch) : pitch_(pitch) {}
  ~BoxMap();

  std::size_t pitch() const { return pitch_; }
  std::size_t entries() const { return tree_.size(); }
  /// Whether the bytes of some entry are not contiguous.
  bool has_tiles() const { return tiles_ != 0; }

  /// Covers `region` with copies of `value`. No entry may overlap the region yet.
  void add(const Region& region, const Entry& value);

  /// See the members of `RegionMap` with these names.
  void update(const Region& region, const std::function<void(Entry&, const Region&)>& visit);
  bool any_of(const Region& region,
              const std::function<bool(const Entry&, const Region&)>& predicate) const;

 private:
  Region region_of(const Box& box) const;
  void insert(Entry& entry, const Box& box) noexcept;
  void erase(Entry& entry) noexcept;

  /// Cuts the entries that stick out of `box`, and returns the entries inside it.
  Patches isolate(const Box& box);

  /// Replaces the entries of `old` with `patches`, which cover the same area. Each old entry is
  /// reused by the first patch that names it, or is destroyed. If this throws, nothing has changed.
  void replace(const Patches& old, Patches& patches);

  const std::size_t pitch_;
  BoxTree tree_;
  std::size_t tiles_ = 0;
};

}  // namespace tideline::scheduler
