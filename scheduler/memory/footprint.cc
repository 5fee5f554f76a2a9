#include "scheduler/memory/footprint.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "scheduler/coherence/storage.h"

namespace tideline::scheduler {

Footprint::Footprint(std::span<const Use> uses) {
  SmallVector<std::uint32_t, 8> order;
  for (std::uint32_t use = 0; use < uses.size(); ++use) {
    piece_of_use.push_back(kNoPiece);
    if (!uses[use].region.empty()) order.push_back(use);
  }
  std::ranges::sort(order, {}, [&](std::uint32_t use) {
    return std::pair(uses[use].storage, uses[use].region.offset);
  });

  // A sweep along each storage. Pieces before `open` end before the present use begins.
  std::size_t open = 0;
  for (const std::uint32_t use : order) {
    Piece piece{uses[use].storage, normalized(uses[use].region)};
    while (open < pieces.size() && (pieces[open].storage != piece.storage ||
                                    end_of(pieces[open].region) <= piece.region.offset)) {
      ++open;
    }
    // The new piece is numbered `pieces.size()`. Each that it meets joins it, and gives up its slot
    // to the last one.
    bool joined = false;
    for (std::size_t other = pieces.size(); other-- > open;) {
      if (!may_overlap(pieces[other].region, uses[use].region)) continue;
      piece.region = hull(piece.region, pieces[other].region, piece.storage->residence().size());
      const auto last = static_cast<std::uint32_t>(pieces.size() - 1);
      pieces[other] = pieces[last];
      pieces.truncate(last);
      // In the usual case, the uses of the one that joins have the right number already.
      if (!std::exchange(joined, true) && other == last) continue;
      for (std::uint32_t& index : piece_of_use) {
        if (index == other || index == last + 1) {
          index = last;
        } else if (index == last) {
          index = static_cast<std::uint32_t>(other);
        }
      }
    }
    piece_of_use[use] = static_cast<std::uint32_t>(pieces.size());
    pieces.push_back(piece);
  }
}

std::size_t Footprint::aligned(std::size_t offset, const Piece& piece) {
  return round_up(offset, piece.storage->residence().alignment());
}

std::size_t Footprint::alignment() const {
  std::size_t most = 1;
  for (const Piece& piece : pieces) most = std::max(most, piece.storage->residence().alignment());
  return most;
}

std::size_t bytes_of(std::span<const Use> uses) {
  std::size_t bytes = 0;
  for (const Use& use : uses) bytes += use.region.bytes();
  return bytes;
}

}  // namespace tideline::scheduler
