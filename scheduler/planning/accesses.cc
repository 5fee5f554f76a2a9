#include "scheduler/planning/accesses.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/arithmetic.h"
#include "scheduler/regions/region_map.h"

namespace tideline::planning {

std::vector<Access> combine(std::span<const Access> accesses, std::span<const Resource> resources) {
  using Cell = std::optional<AccessMode>;
  std::map<ResourceId, scheduler::RegionMap<Cell>> maps;
  // Written cells are all `kDiscard` at first, so that they merge. These get their modes at the
  // end.
  std::vector<Access> written_inputs;
  for (const Access& access : accesses) {
    auto& map = maps.try_emplace(access.resource, resources[access.resource].size).first->second;
    map.update(access.region, [&](Cell& cell, const Region& part) {
      if (cell == AccessMode::kDiscard) return;
      if (is_writing(access.mode) && (cell || needs_contents(access.mode)))
        written_inputs.push_back(
            {access.resource, part, cell ? AccessMode::kReadWrite : access.mode});
      cell = is_writing(access.mode) ? AccessMode::kDiscard : AccessMode::kRead;
    });
    map.tidy([](Cell&) {});
  }
  for (const Access& input : written_inputs)
    maps.at(input.resource).update(input.region, [&](Cell& cell, const Region&) {
      cell = input.mode;
    });
  std::vector<Access> combined;
  for (auto& [resource, map] : maps) {
    map.for_each_merged([&, id = resource](const Cell& cell, const Region& part) {
      if (cell) combined.push_back({id, part, *cell});
    });
  }
  return combined;
}

std::vector<Operand> with_fixed_views_combined(std::span<const Operand> operands,
                                               std::span<const Resource> resources) {
  std::vector<Access> fixed;
  for (const Operand& operand : operands) {
    if (operand.window == kNone) fixed.push_back({operand.resource, operand.region, operand.mode});
  }
  std::vector<Operand> result;
  for (const auto& [resource, region, mode] : combine(fixed, resources))
    result.push_back({.region = region, .resource = resource, .mode = mode});
  for (const Operand& operand : operands) {
    if (operand.window != kNone) result.push_back(operand);
  }
  return result;
}

std::vector<Access> cover(std::vector<Access> accesses, std::span<const Resource> resources) {
  for (Access& access : accesses) access.region = scheduler::normalized(access.region);
  // The hull of two regions may overlap a third that neither did, so repeat until none merge.
  for (std::size_t before = 0; std::exchange(before, accesses.size()) != accesses.size();) {
    std::ranges::sort(accesses, {},
                      [](const Access& a) { return std::pair(a.resource, a.region.offset); });
    std::vector<Access> hulls;
    std::optional<scheduler::RegionMap<std::size_t>> owners;  // One more than a hull's index.
    for (const Access& access : accesses) {
      const std::size_t size = resources[access.resource].size;
      if (!owners || hulls.back().resource != access.resource) owners.emplace(size);
      std::size_t met = 0;
      owners->update(access.region,
                     [&](std::size_t& owner, const Region&) { met = std::max(met, owner); });
      if (met == 0) {
        hulls.push_back(access);
        met = hulls.size();
      } else {
        hulls[met - 1].region = scheduler::hull(hulls[met - 1].region, access.region, size);
      }
      owners->update(access.region, [&](std::size_t& owner, const Region&) { owner = met; });
    }
    accesses = std::move(hulls);
  }
  return accesses;
}

std::vector<Access> places_for(std::span<const Operand> operands,
                               std::span<const Resource> resources) {
  std::vector<Access> accesses;
  for (const Operand& operand : operands) accesses.push_back({operand.resource, operand.region});
  const std::vector<Access> combined = combine(accesses, resources);
  accesses.insert(accesses.end(), combined.begin(), combined.end());
  return cover(std::move(accesses), resources);
}

std::size_t bytes_of(std::span<const Access> places) {
  std::size_t bytes = 0;
  for (const Access& place : places) bytes += round_up(place.region.bytes(), 256);
  return bytes;
}

std::size_t find_place(std::span<const Access> places, ResourceId resource, const Region& region) {
  auto place = std::ranges::upper_bound(
      places, std::pair(resource, region.offset), {},
      [](const Access& a) { return std::pair(a.resource, a.region.offset); });
  while (!scheduler::holds((--place)->region, region)) {
  }
  return place - places.begin();
}

}  // namespace tideline::planning
