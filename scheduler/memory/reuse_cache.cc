#include "scheduler/memory/reuse_cache.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace tideline::scheduler {

void ReuseCache::add(const std::shared_ptr<std::byte>& memory, std::size_t bytes,
                     std::vector<OpRef> users) {
  constexpr std::size_t kMostKept = 32;
  std::erase_if(users, [](const OpRef& user) { return user->is_retired(); });
  if (users.empty()) return;
  if (entries_.size() == kMostKept) entries_.pop_front();
  entries_.push_back({memory, bytes, std::move(users)});
}

[[gnu::noinline]] MemoryBlock ReuseCache::take(const Op& op, std::size_t bytes,
                                               std::size_t alignment) {
  constexpr std::size_t kLargeBytes = 1 << 20;
  const auto fits = [&](const Entry& entry) {
    return entry.bytes >= bytes && entry.bytes <= bytes + bytes / 4 && !entry.memory.expired();
  };
  const auto precedes = [&](const OpRef& user) { return op.is_ordered_after(*user); };
  const bool may_wait = bytes >= kLargeBytes && is_queued(op.route()) &&
                        static_cast<std::size_t>(std::ranges::count_if(entries_, fits)) >
                            op.device()->queues().computing();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (!fits(*entry) || !(may_wait || std::ranges::all_of(entry->users, precedes))) continue;
    MemoryBlock block{entry->memory.lock()};
    const auto address = reinterpret_cast<std::uintptr_t>(block.memory.get());
    if (address == 0 || address % alignment != 0) continue;
    block.former_users = std::move(entry->users);
    entries_.erase(entry);
    return block;
  }
  return {};
}

}  // namespace tideline::scheduler
