#include "scheduler/memory/evictor.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <limits>
#include <optional>
#include <tuple>
#include <vector>

#include "base/logging.h"
#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {
namespace {

constexpr std::size_t kNoBound = std::numeric_limits<std::size_t>::max();

}  // namespace

void Evictor::move(Instance& instance, List& list, List::iterator place) {
  list.splice(place, *instance.books.list, instance.books.place);
  instance.books.list = &list;
}

void Evictor::add(Instance& instance) {
  instance.books.list = &by_age_;
  instance.books.place = by_age_.insert(by_age_.end(), &instance);
}

void Evictor::touch(Instance& instance) {
  if (instance.books.list == &by_age_) move(instance, by_age_, by_age_.end());
}

void Evictor::lease(Instance& instance) {
  if (instance.books.leases++ != 0) return;
  leased_bytes_ += instance.region().bytes();
  move(instance, leased_, leased_.end());
}

void Evictor::end_lease(Instance& instance) {
  if (--instance.books.leases != 0) return;
  leased_bytes_ -= instance.region().bytes();
  if (instance.books.list != nullptr) move(instance, by_age_, by_age_.end());
}

void Evictor::keep_for_good(Instance& instance) {
  lease(instance);
  leased_bytes_ -= instance.region().bytes();
}

void Evictor::reconsider_pinned() {
  while (!pinned_.empty()) move(*pinned_.back(), by_age_, by_age_.begin());
}

/// Whether only its directory holds the instance. This is a hint: a transfer may take it at any
/// time.
bool Evictor::is_idle(const Instance& instance) {
  return instance.weak_from_this().use_count() == 1;
}

bool Evictor::set_aside_if_pinned(Instance& instance) {
  if (pins_.in_force(*instance.books.directory, instance.region()).empty()) return false;
  move(instance, pinned_, pinned_.end());
  return true;
}

bool Evictor::is_expected(const Instance& instance) const {
  return lookahead_.next_use(instance) ||
         (instance.books.directory->buffer().may_get_users() && history_.is_expected(instance));
}

/// Returns how many bytes it evicted.
template <class Predicate>
std::size_t Evictor::evict_oldest(std::size_t bytes, std::size_t most_passed, Predicate may_go) {
  std::size_t evicted = 0;
  for (auto next = by_age_.begin(); next != by_age_.end() && evicted < bytes && most_passed != 0;) {
    Instance& instance = **next++;
    if (!may_go(instance)) {
      --most_passed;
    } else if (!set_aside_if_pinned(instance)) {
      evicted += instance.region().bytes();
      evict(instance);
    }
  }
  return evicted;
}

/// Looks only at both ends of the order of use, where stale data and the data of a loop lie.
/// Returns how many bytes it evicted.
std::size_t Evictor::evict_furthest(std::size_t bytes, std::span<const InstanceRef> spared) {
  constexpr std::size_t kCandidatesAtEachEnd = 48;
  // The greater, the later the next use. An instance that is overdue is taken to be as far off.
  using Distance = std::tuple<bool, bool, std::int64_t, std::optional<Lookahead::Turn>>;
  std::vector<std::pair<Distance, Instance*>> candidates;
  const auto consider = [&](Instance* instance) {
    if (std::ranges::count(spared, instance, &InstanceRef::get) != 0) return;
    const std::optional<Lookahead::Turn> turn = lookahead_.next_use(*instance);
    const bool is_finished = !turn && !instance->books.directory->buffer().may_get_users();
    candidates.emplace_back(
        Distance{is_finished, !turn, turn ? 0 : std::abs(history_.due_in(*instance)), turn},
        instance);
  };
  std::size_t evicted = 0;
  while (evicted < bytes) {
    candidates.clear();
    auto oldest = by_age_.begin();
    auto newest = by_age_.end();
    while (oldest != newest && candidates.size() < 2 * kCandidatesAtEachEnd)
      consider(candidates.size() < kCandidatesAtEachEnd ? *oldest++ : *--newest);
    if (candidates.empty()) break;
    std::ranges::stable_sort(candidates,
                             [](const auto& a, const auto& b) { return a.first > b.first; });
    for (const auto& [distance, instance] : candidates) {
      if (evicted >= bytes || set_aside_if_pinned(*instance)) continue;
      evicted += instance->region().bytes();
      evict(*instance);
    }
  }
  return evicted;
}

bool Evictor::make_room(const Need& need) {
  constexpr std::size_t kMostPassed = 256;
  const auto short_of = [](std::size_t wanted, std::size_t coming) {
    return wanted - std::min(wanted, coming);
  };
  const std::size_t coming_soon = leaving_[Instance::kIdle].load();
  const std::size_t coming = leaving();
  // Twice what is needed, so that the next op's write-back overlaps with this one's fetch.
  const std::size_t idle =
      evict_oldest(short_of(2 * need.bytes, coming_soon), need.is_thorough ? kNoBound : kMostPassed,
                   [&](const Instance& instance) {
                     return is_idle(instance) && !(need.is_patient && is_expected(instance));
                   });
  if (coming_soon + idle >= need.bytes) return idle != 0;
  return idle + evict_furthest(short_of(need.bytes + need.slack, coming + idle), need.spared) != 0;
}

void Evictor::evict_all() {
  evict_oldest(kNoBound, kNoBound, [](const Instance&) { return true; });
}

bool Evictor::displace(const std::function<bool(const Instance&, std::span<const Use>)>& chosen) {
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

void Evictor::evict(Instance& instance) {
  log(LogLevel::kDebug, "{} evicts {} bytes", instance.device()->name(), instance.region().bytes());
  const Instance::EvictionState eviction_state =
      is_idle(instance) ? Instance::kIdle : Instance::kBusy;
  const InstanceRef kept = instance.shared_from_this();
  history_.note_eviction(instance);
  instance.books.directory->remove(instance, nullptr,
                                   instance.books.directory->buffer().is_dead(instance.region()));
  mark_leaving(instance, eviction_state);
  evictions_.fetch_add(1, std::memory_order_relaxed);
}

void Evictor::retire(Instance& instance, Instance& merge_target) {
  instance.books.directory->remove(instance, &merge_target);
  mark_leaving(instance, Instance::kBusy);
}

void Evictor::discard(Instance& instance) {
  instance.books.directory->remove(instance, nullptr, /*is_dead=*/true);
  abandon(instance);
}

void Evictor::mark_leaving(Instance& instance, Instance::EvictionState eviction_state) {
  instance.books.list->erase(instance.books.place);
  instance.books.list = nullptr;
  instance.books.directory = nullptr;
  instance.books.eviction_state = eviction_state;
  leaving_[eviction_state] += instance.region().bytes();
}

std::size_t Evictor::leaving() const {
  std::size_t bytes = 0;
  for (const std::atomic<std::size_t>& some : leaving_) bytes += some.load();
  return bytes;
}

void Evictor::on_freed(const Instance& instance, DeviceMemory& memory) {
  memory.settle(leaving_[instance.books.eviction_state], instance.region().bytes());
}

}  // namespace tideline::scheduler
