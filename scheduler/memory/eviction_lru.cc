#include "scheduler/memory/eviction_lru.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/logging.h"
#include "scheduler/coherence/coherence_directory.h"

namespace tideline::scheduler {
namespace {

constexpr std::size_t kNoBound = std::numeric_limits<std::size_t>::max();

}  // namespace

void EvictionLru::move(Instance& instance, List& list, List::iterator place) {
  list.splice(place, *instance.books.list, instance.books.place);
  instance.books.list = &list;
}

void EvictionLru::add(Instance& instance) {
  instance.books.list = &by_age_;
  instance.books.place = by_age_.insert(by_age_.end(), &instance);
}

void EvictionLru::touch(Instance& instance) {
  if (instance.books.list == &by_age_) move(instance, by_age_, by_age_.end());
}

void EvictionLru::lease(Instance& instance) {
  if (instance.books.leases++ != 0) return;
  leased_bytes_ += instance.region().bytes();
  move(instance, leased_, leased_.end());
}

void EvictionLru::end_lease(Instance& instance) {
  if (--instance.books.leases != 0) return;
  leased_bytes_ -= instance.region().bytes();
  if (instance.books.list != nullptr) move(instance, by_age_, by_age_.end());
}

void EvictionLru::keep_for_good(Instance& instance) {
  lease(instance);
  leased_bytes_ -= instance.region().bytes();
}

void EvictionLru::reconsider_pinned() {
  while (!pinned_.empty()) move(*pinned_.back(), by_age_, by_age_.begin());
}

/// Whether only its directory holds the instance. This is a hint: a transfer may take it at any
/// time.
bool EvictionLru::is_idle(const Instance& instance) {
  return instance.weak_from_this().use_count() == 1;
}

/// Returns how many bytes it evicted.
template <class Predicate>
std::size_t EvictionLru::evict_oldest(std::size_t bytes, std::size_t most_passed,
                                      Predicate may_go) {
  std::size_t evicted = 0;
  for (auto next = by_age_.begin(); next != by_age_.end() && evicted < bytes && most_passed != 0;) {
    Instance& instance = **next++;
    if (!may_go(instance)) {
      --most_passed;
    } else if (!pins_.in_force(*instance.books.directory, instance.region()).empty()) {
      move(instance, pinned_, pinned_.end());
    } else {
      evicted += instance.region().bytes();
      evict(instance);
    }
  }
  return evicted;
}

bool EvictionLru::make_room(std::size_t bytes, std::span<const InstanceRef> spared,
                            bool is_thorough) {
  constexpr std::size_t kMostPassed = 256;
  // Twice what is needed, so that the next op's write-back overlaps with this one's fetch.
  const auto short_by = [&](std::size_t coming) { return 2 * bytes - std::min(2 * bytes, coming); };
  const std::size_t coming_soon = leaving_[Instance::kIdle].load();
  const std::size_t coming = leaving();
  const std::size_t idle =
      evict_oldest(short_by(coming_soon), is_thorough ? kNoBound : kMostPassed, is_idle);
  if (coming_soon + idle >= bytes) return idle != 0;
  const std::size_t busy =
      evict_oldest(short_by(coming + idle), kNoBound, [&](const Instance& instance) {
        return std::ranges::count(spared, &instance, &InstanceRef::get) == 0;
      });
  return idle + busy != 0;
}

void EvictionLru::evict_all() {
  evict_oldest(kNoBound, kNoBound, [](const Instance&) { return true; });
}

bool EvictionLru::displace(
    const std::function<bool(const Instance&, std::span<const Use>)>& chosen) {
  const std::size_t before = pinned_.size();
  for (auto next = pinned_.begin(); next != pinned_.end();) {
    Instance& instance = **next++;
    const std::vector<Use> pins = pins_.in_force(*instance.books.directory, instance.region());
    if (!chosen(instance, pins)) continue;
    for (const Use& pin : pins) instance.books.directory->displace(instance, pin.region);
    evict(instance);
  }
  return pinned_.size() != before;
}

void EvictionLru::evict(Instance& instance) {
  log(LogLevel::kDebug, "{} evicts {} bytes", instance.device()->name(), instance.region().bytes());
  const Instance::EvictionState eviction_state =
      is_idle(instance) ? Instance::kIdle : Instance::kBusy;
  const InstanceRef kept = instance.shared_from_this();
  instance.books.directory->remove(instance, nullptr);
  mark_leaving(instance, eviction_state);
  evictions_.fetch_add(1, std::memory_order_relaxed);
}

void EvictionLru::retire(Instance& instance, Instance& merge_target) {
  instance.books.directory->remove(instance, &merge_target);
  mark_leaving(instance, Instance::kBusy);
}

void EvictionLru::mark_leaving(Instance& instance, Instance::EvictionState eviction_state) {
  instance.books.list->erase(instance.books.place);
  instance.books.list = nullptr;
  instance.books.directory = nullptr;
  instance.books.eviction_state = eviction_state;
  leaving_[eviction_state] += instance.region().bytes();
}

std::size_t EvictionLru::leaving() const {
  std::size_t bytes = 0;
  for (const std::atomic<std::size_t>& some : leaving_) bytes += some.load();
  return bytes;
}

void EvictionLru::on_freed(const Instance& instance, DeviceMemory& memory) {
  memory.settle(leaving_[instance.books.eviction_state], instance.region().bytes());
}

}  // namespace tideline::scheduler
