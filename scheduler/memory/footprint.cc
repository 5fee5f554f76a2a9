#include "scheduler/memory/footprint.h"

#include <algorithm>
#include <utility>

#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {
namespace {

/// The usual case, which needs no sorting: each use has bytes, and a buffer of its own.
bool are_few_and_apart(std::span<const Use> uses) {
  constexpr std::size_t kFew = 8;
  return uses.size() <= kFew && std::ranges::all_of(uses, [&](const Use& use) {
           return !use.region.empty() &&
                  &*std::ranges::find(uses, use.buffer, &Use::buffer) == &use;
         });
}

/// A small region that holds two which may overlap, and keeps their alignment, in a buffer of
/// `size`.
Region aligned_hull(const Region& a, const Region& b, std::size_t size) {
  const Region least = hull(a, b, size);
  return serves(least, a) && serves(least, b) ? least : aligned_outwards(least, size);
}

}  // namespace

Footprint::Footprint(std::span<const Use> uses) {
  if (are_few_and_apart(uses)) {
    for (const Use& use : uses) {
      part_of_use.push_back(static_cast<std::uint32_t>(parts.size()));
      parts.emplace_back(use.buffer, normalized(use.region));
    }
    return;
  }
  SmallVector<std::uint32_t, 8> order;
  for (std::uint32_t use = 0; use < uses.size(); ++use) {
    part_of_use.push_back(kNoPart);
    if (!uses[use].region.empty()) order.push_back(use);
  }
  std::ranges::sort(order, {}, [&](std::uint32_t use) {
    return std::pair(uses[use].buffer, uses[use].region.offset);
  });

  // A sweep along each buffer. Parts before `open` end before the present use begins.
  std::size_t open = 0;
  for (const std::uint32_t use : order) {
    Part part{uses[use].buffer, normalized(uses[use].region)};
    while (open < parts.size() && (parts[open].buffer != part.buffer ||
                                   end_of(parts[open].region) <= part.region.offset)) {
      ++open;
    }
    // The new part is numbered `parts.size()`. Each part that it overlaps is merged into it, and
    // the last part moves into the gap.
    bool joined = false;
    for (std::size_t other = parts.size(); other-- > open;) {
      if (!may_overlap(parts[other].region, uses[use].region)) continue;
      part.region = aligned_hull(part.region, parts[other].region, part.buffer->size());
      const auto last = static_cast<std::uint32_t>(parts.size() - 1);
      parts[other] = parts[last];
      parts.truncate(last);
      // In the usual case, the uses of the merged part have the right number already.
      if (!std::exchange(joined, true) && other == last) continue;
      for (std::uint32_t& index : part_of_use) {
        if (index == other || index == last + 1) {
          index = last;
        } else if (index == last) {
          index = static_cast<std::uint32_t>(other);
        }
      }
    }
    part_of_use[use] = static_cast<std::uint32_t>(parts.size());
    parts.push_back(part);
  }
}

std::size_t Footprint::Part::alignment() const {
  return std::max(buffer->directory().alignment(), alignment_of(region));
}

std::size_t Footprint::alignment() const {
  std::size_t most = 1;
  for (const Part& part : parts) most = std::max(most, part.alignment());
  return most;
}

std::size_t bytes_of(std::span<const Use> uses) {
  std::size_t bytes = 0;
  for (const Use& use : uses) bytes += use.region.bytes();
  return bytes;
}

}  // namespace tideline::scheduler
