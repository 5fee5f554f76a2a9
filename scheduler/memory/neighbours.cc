#include "scheduler/memory/neighbours.h"

#include <cstddef>
#include <unordered_set>

#include "scheduler/coherence/coherence_directory.h"

namespace tideline::scheduler {

std::vector<Instance*> with_neighbours(Instance& instance) {
  std::vector<Instance*> found = {&instance};
  std::unordered_set<const Instance*> seen = {&instance};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const InstanceRef& other : instance.books.directory->instances().overlapping(
             *instance.owner(), found[next]->region())) {
      if (seen.insert(other.get()).second) found.push_back(other.get());
    }
  }
  return found;
}

std::optional<Region> merged_region(const std::vector<Instance*>& neighbours) {
  // A device copies about this much in the time that any transfer takes to start.
  constexpr std::size_t kBytesPerTransfer = 2 << 20;
  const CoherenceDirectory& directory = *neighbours[0]->books.directory;
  Region region = neighbours[0]->region();
  std::size_t bytes = 0;
  std::size_t transfers = 0;
  for (const Instance* instance : neighbours) {
    if (instance->books.leases != 0) return std::nullopt;
    region = hull(region, instance->region(), directory.size());
    bytes += instance->region().bytes();
    transfers += instance->local_transfers();
  }
  region = aligned_outwards(region, directory.size());
  const bool pays = region.bytes() < bytes && region.bytes() <= transfers * kBytesPerTransfer;
  return pays ? std::optional(region) : std::nullopt;
}

}  // namespace tideline::scheduler
