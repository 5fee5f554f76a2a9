#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace tideline {

/// Remembers a word for each of some recent keys, which are good hashes. Thread-safe, with no lock:
/// an entry that two threads have torn matches no key.
class VerdictCache {
 public:
  std::optional<std::uint64_t> find(std::uint64_t key) const {
    const Entry& entry = entries_[key % entries_.size()];
    const std::uint64_t verdict = entry.verdict.load(std::memory_order_relaxed);
    if ((entry.check.load(std::memory_order_relaxed) ^ verdict) != key) return std::nullopt;
    return verdict;
  }

  void keep(std::uint64_t key, std::uint64_t verdict) {
    Entry& entry = entries_[key % entries_.size()];
    entry.verdict.store(verdict, std::memory_order_relaxed);
    entry.check.store(key ^ verdict, std::memory_order_relaxed);
  }

 private:
  struct Entry {
    std::atomic<std::uint64_t> verdict{0};
    std::atomic<std::uint64_t> check{0};
  };

  std::array<Entry, 128> entries_;
};

}  // namespace tideline
