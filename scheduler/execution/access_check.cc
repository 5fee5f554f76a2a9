#include "scheduler/execution/access_check.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {
namespace {

/// Marks bytes to be overwritten. As a float it is a signalling NaN, which no arithmetic produces.
constexpr std::array kPattern{std::byte{0xC3}, std::byte{0x5A}, std::byte{0xA7}, std::byte{0x7F}};

std::span<std::byte> row_of(const Binding& place, std::size_t row) {
  return {place.data + row * place.pitch, place.width};
}

/// As in `2`, or `2 (of buffer "x")`.
std::string name_of_view(std::size_t index, const BufferState& buffer) {
  const std::string label = buffer.label("");
  return std::to_string(index + 1) + (label.empty() ? "" : " (of " + label + ")");
}

}  // namespace

AccessCheck::AccessCheck(std::span<const Use> uses, std::span<const Binding> bindings) {
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const Use& use = uses[index];
    const auto differs = [&](const Use& other) {
      return other.mode != use.mode && other.buffer == use.buffer && !other.region.empty() &&
             may_overlap(other.region, use.region);
    };
    const bool is_checked = use.mode == AccessMode::kRead || use.mode == AccessMode::kDiscard;
    if (!is_checked || use.region.empty() || std::ranges::any_of(uses, differs)) continue;
    Watch& watch = watches_.emplace_back(
        Watch{index, use.buffer, bindings[index], use.mode == AccessMode::kRead, {}});
    for (std::size_t row = 0; row < watch.place.rows; ++row) {
      const std::span<std::byte> bytes = row_of(watch.place, row);
      if (watch.is_read) {
        watch.before.insert(watch.before.end(), bytes.begin(), bytes.end());
        continue;
      }
      for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = kPattern[at % kPattern.size()];
    }
  }
}

void AccessCheck::verify() const {
  for (const auto& [index, buffer, place, is_read, before] : watches_) {
    for (std::size_t row = 0; row < place.rows; ++row) {
      const std::span<std::byte> bytes = row_of(place, row);
      const std::size_t start = row * place.width;
      if (is_read) {
        const auto changed = std::mismatch(bytes.begin(), bytes.end(), &before[start]).first;
        if (changed == bytes.end()) continue;
        throw_invalid("it changed byte {} of its view {}, which it declared with read()",
                      start + (changed - bytes.begin()), name_of_view(index, *buffer));
      }
      for (std::size_t at = 0; at + kPattern.size() <= bytes.size(); at += kPattern.size()) {
        if (std::memcmp(&bytes[at], kPattern.data(), kPattern.size()) != 0) continue;
        throw_invalid(
            "it left byte {} of its view {} unwritten, which it declared with write(x, discard); "
            "write(x) keeps the old contents",
            start + at, name_of_view(index, *buffer));
      }
    }
  }
}

}  // namespace tideline::scheduler
