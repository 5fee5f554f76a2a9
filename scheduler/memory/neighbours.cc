#include "scheduler/memory/neighbours.h"

#include <cstddef>
#include <unordered_set>
#include <vector>

#include "scheduler/coherence/coherence_directory.h"

namespace tideline::scheduler {

std::optional<Region> region_with_neighbours(const Instance& instance) {
  // A device copies about this much in the time that any transfer takes to start.
  constexpr std::size_t kBytesPerTransfer = 2 << 20;
  CoherenceDirectory& directory = *instance.books.directory;
  Region region = instance.region();
  std::size_t bytes = 0;
  std::size_t transfers = 0;
  std::unordered_set<const Instance*> seen = {&instance};
  for (std::vector<const Instance*> open = {&instance}; !open.empty();) {
    const Instance& next = *open.back();
    open.pop_back();
    if (next.books.leases != 0) return std::nullopt;
    region = hull(region, next.region(), directory.size());
    bytes += next.region().bytes();
    transfers += next.local_transfers();
    for (const InstanceRef& other :
         directory.instances().overlapping(*instance.owner(), next.region())) {
      if (seen.insert(other.get()).second) open.push_back(other.get());
    }
  }
  region = aligned_outwards(region, directory.size());
  const bool pays = region.bytes() < bytes && region.bytes() <= transfers * kBytesPerTransfer;
  return pays ? std::optional(region) : std::nullopt;
}

}  // namespace tideline::scheduler
