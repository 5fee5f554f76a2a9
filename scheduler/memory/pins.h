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

/// Bytes that a device is to keep. A pin does not say which instance has them.
struct Pin {
  Use use;
  const Op* op = nullptr;  ///< The op that brings the bytes, until that op has its memory.
  bool has_arrived = false;
};

using PinRef = std::shared_ptr<Pin>;

/// The pins of one device. Placement counts a pin from its submission. The pin is *in force* only
/// once its op has memory, so that it takes no memory from earlier tasks. Not thread-safe.
class Pins {
 public:
  /// The total size of the pins. Any thread may read it, as a hint.
  std::size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

  void add(const PinRef& pin, const Op& op);
  /// Puts the pin of `op` in force, if it has one.
  void enforce(const Op& op);
  /// The pin's op is ending. The pin stays if its bytes have arrived and no equal pin exists.
  void settle(const PinRef& pin, bool has_arrived);
  /// Ends the pins that overlap `region`, and returns them.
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
