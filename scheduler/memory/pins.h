#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "scheduler/ops/op.h"
#include "scheduler/regions/region_index.h"

namespace tideline::scheduler {

class CoherenceDirectory;

/// Bytes that a device is to keep. It says nothing of which instance has them.
struct Pin {
  Use use;
  const Op* op = nullptr;  ///< The one that brings them, until that has its memory.
  bool has_arrived = false;
};

using PinRef = std::shared_ptr<Pin>;

/// The pins of one device. Placement counts a pin from its submission, but it is in force only from
/// when its op has memory, so that it keeps none from the tasks before it. Not thread-safe.
class Pins {
 public:
  /// The sum of all. Any thread may read it, as a hint.
  std::size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

  void add(const PinRef& pin, const Op& op);
  /// Puts the pin of `op` in force, if it has one.
  void enforce(const Op& op);
  /// Its op is ending. It stays if its bytes have arrived, and it is not there already.
  void settle(const PinRef& pin, bool has_arrived);
  /// Ends those that overlap `region`, and returns them.
  std::vector<Use> remove(const CoherenceDirectory& directory, const Region& region);

  std::vector<Use> overlapping(std::span<const Use> uses) const;
  std::vector<Use> in_force() const;
  std::vector<Use> in_force(const CoherenceDirectory& directory, const Region& region) const;

 private:
  struct OfBuffer {
    explicit OfBuffer(std::size_t size) : index(size) {}
    RegionIndex<PinRef> index;
    std::size_t count = 0;
  };

  std::vector<PinRef> find(const CoherenceDirectory& directory, const Region& region) const;
  void erase(const PinRef& pin);

  std::map<const CoherenceDirectory*, OfBuffer> buffers_;
  std::map<const Op*, Pin*> pending_;
  std::atomic<std::size_t> bytes_{0};
};

}  // namespace tideline::scheduler
