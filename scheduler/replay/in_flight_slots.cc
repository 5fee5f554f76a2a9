#include "scheduler/replay/in_flight_slots.h"

#include <algorithm>

namespace tideline::scheduler {

InFlightSlots::InFlightSlots(std::size_t limit, Scheduler& scheduler,
                             std::function<std::unique_ptr<InFlightSlot>()> make_slot)
    : limit_(std::min<std::size_t>(limit, UINT32_MAX)),
      scheduler_(scheduler),
      make_slot_(std::move(make_slot)),
      first_(*entries_.emplace_back(Entry{make_slot_()}).slot) {}

std::shared_ptr<SlotLease> InFlightSlots::lease(int priority, std::shared_ptr<Lease> predecessor,
                                                bool follows_all) {
  auto lease = share_in_op_memory<Lease>(*this, priority);
  const std::lock_guard lock(mutex_);
  lease->number_ = ++clock_;
  if (follows_all) predecessor = std::exchange(last_lease_, lease).lock();
  if (!predecessor || predecessor->is_released_) return lease;
  lease->chain_length_ = predecessor->chain_length_ + 1;
  Lease* blocker = lease->chain_length_ >= limit_ ? predecessor.get() : nullptr;
  for (std::size_t place = 1; place < limit_ && blocker != nullptr; ++place)
    blocker = blocker->predecessor_.get();
  lease->predecessor_ = std::move(predecessor);
  lease->is_eligible_ = blocker == nullptr || blocker->is_released_;
  if (!lease->is_eligible_) blocker->dependants_.push_back(lease);
  return lease;
}

void InFlightSlots::request(Lease& lease) {
  if (holders_ < limit_ && requests_.empty()) return grant(lease);
  if (requests_.empty()) {
    for (const Entry& entry : entries_) {
      if (entry.holder != nullptr && entry.holder->counts_as_holder()) entry.holder->watch_locked();
    }
  }
  requests_.emplace(lease.rank(), &lease);
  requested_.insert(lease.number_);
  note_inversions();
}

void InFlightSlots::serve_requests() {
  if (requests_.empty()) return;
  while (holders_ < limit_ && !requests_.empty()) {
    Lease& lease = *requests_.extract(requests_.begin()).mapped();
    requested_.erase(lease.number_);
    grant(lease);
    lease.watch_locked();
  }
  note_inversions();
}

bool InFlightSlots::is_inverted(const Lease* holder) const {
  return holder != nullptr && holder->counts_as_holder() && !requested_.empty() &&
         *requested_.begin() < holder->number_;
}

/// A holder that was submitted after a waiting run may depend on that run. Then no op is active
/// until the holder yields, and the runtime must not look idle meanwhile.
void InFlightSlots::note_inversions() {
  bool has_any = false;
  for (const Entry& entry : entries_) {
    if (!is_inverted(entry.holder)) continue;
    entry.holder->watch_locked();
    has_any = true;
  }
  if (!has_any) return inversion_.reset();
  if (!inversion_) inversion_.emplace(scheduler_.quiescence());
}

void InFlightSlots::exempt(Lease& holder) {
  holder.is_exempt_ = true;
  ++exempt_holders_;
  --holders_;
  serve_requests();
}

void InFlightSlots::grant(Lease& lease) {
  if (std::exchange(lease.is_exempt_, false)) {
    --exempt_holders_;
  } else {
    Entry& entry = entries_[lease.entry_ = choose_entry(lease.priority_)];
    entry.holder = &lease;
    lease.tail_ = std::move(entry.tail);
    lease.slot_ = entry.slot.get();
    lease.slot_->idle_scratch.wake();
  }
  ++holders_;
  lease.is_granted_.store(true, std::memory_order_release);
  for (const OpRef& op : std::exchange(lease.waiting_ops_, {})) op->release_hold();
}

/// An idle slot if there is one, or else a new one, or else the slot that was released first.
std::size_t InFlightSlots::choose_entry(int priority) {
  const Entry* oldest = nullptr;
  for (std::size_t index = 0;; ++index) {
    const bool is_extra = index >= limit_ + exempt_holders_ && oldest != nullptr;
    if (is_extra && (index > limit_ + exempt_holders_ || priority <= oldest->tail_priority))
      return oldest - entries_.data();
    if (index == entries_.size()) {
      entries_.push_back({make_slot_()});
      return index;
    }
    const Entry& entry = entries_[index];
    if (entry.holder != nullptr) continue;
    if (is_extra ||
        std::ranges::all_of(entry.tail, [](const OpRef& op) { return op->is_retired(); }))
      return index;
    if (oldest == nullptr || entry.released_at < oldest->released_at) oldest = &entry;
  }
}

void SlotLease::set_owner(OpRef handle, std::weak_ptr<Watched> watched) {
  const std::lock_guard lock(slots_.mutex_);
  handle_ = std::move(handle);
  watched_ = std::move(watched);
}

void SlotLease::watch() {
  const std::lock_guard lock(slots_.mutex_);
  is_eligible_ ? watch_locked() : slots_.scheduler_.watchdog().wake();
}

void SlotLease::watch_locked() {
  if (watched_.expired()) return;
  Watchdog& watchdog = slots_.scheduler_.watchdog();
  std::exchange(is_watched_, true) ? watchdog.wake() : watchdog.watch(watched_);
}

bool SlotLease::admit(Op& op, bool follows_tail) {
  if (!is_granted_.load(std::memory_order_acquire)) {
    const std::lock_guard lock(slots_.mutex_);
    if (!is_granted_.load() && is_eligible_ && waiting_ops_.empty()) slots_.request(*this);
    if (!is_granted_.load()) {
      op.suspend();
      waiting_ops_.emplace_back(op);
      return false;
    }
  }
  const auto precedes = [&](const OpRef& piece) { return op.is_ordered_after(*piece); };
  if (!follows_tail || std::ranges::all_of(tail_, precedes)) return true;
  op.reopen();
  for (const OpRef& piece : tail_) op.add_dependency(*piece, EdgeKind::kOrderOnly);
  op.commit();
  return false;
}

void SlotLease::release(OpVector<OpRef> tail) {
  const std::lock_guard lock(slots_.mutex_);
  if (std::exchange(is_released_, true)) return;
  if (slot_ != nullptr) {
    Entry& entry = slots_.entries_[entry_];
    if (is_abandoned_) tail = tail_;
    entry = {std::move(entry.slot), nullptr, std::move(tail), priority_, ++slots_.clock_};
    slot_->idle_scratch.rest(slots_.scheduler_.idle_scratch(), slot_->scratch);
    --(is_exempt_ ? slots_.exempt_holders_ : slots_.holders_);
    slots_.serve_requests();
  }
  handle_ = {};
  predecessor_.reset();
  for (const std::shared_ptr<Lease>& dependant : std::exchange(dependants_, {}))
    dependant->become_eligible();
}

void SlotLease::abandon() {
  const std::lock_guard lock(slots_.mutex_);
  is_abandoned_ = true;
  slots_.requests_.erase(rank());
  slots_.requested_.erase(number_);
  slots_.note_inversions();
  for (const OpRef& op : std::exchange(waiting_ops_, {})) op->release_hold();
}

void SlotLease::become_eligible() {
  if (std::exchange(is_eligible_, true) || is_released_) return;
  if (!waiting_ops_.empty()) slots_.request(*this);
  watch_locked();
}

bool SlotLease::make_eligible() {
  const std::lock_guard lock(slots_.mutex_);
  const bool was_eligible = is_eligible_;
  become_eligible();
  return !was_eligible;
}

bool SlotLease::exempt() {
  const std::lock_guard lock(slots_.mutex_);
  if (!counts_as_holder() || slots_.requests_.empty()) return false;
  slots_.exempt(*this);
  return true;
}

bool SlotLease::is_waiting() {
  const std::lock_guard lock(slots_.mutex_);
  return !is_eligible_ || !waiting_ops_.empty();
}

std::optional<Deadline::duration> SlotLease::idle_limit() {
  constexpr std::chrono::milliseconds kShortest{20};
  const std::lock_guard lock(slots_.mutex_);
  if (!counts_as_holder() || slots_.requests_.empty()) return std::nullopt;
  if (slots_.is_inverted(this) || slots_.requests_.begin()->second->priority_ > priority_)
    return kShortest;
  // A run that waits for the slot's previous holder is only in the queue that the limit asks for.
  if (!std::ranges::all_of(tail_, [](const OpRef& piece) { return piece->is_retired(); }))
    return Deadline::duration::max();
  // Each yield costs another slot. The more memory those have taken, the slower they multiply.
  std::size_t scratch_bytes = 0;
  for (const auto& block : slot_->scratch) scratch_bytes += block->size();
  return kShortest * (1 + slots_.exempt_holders_ * (1 + (scratch_bytes >> 20)));
}

void SlotLease::yield() {
  const std::lock_guard lock(slots_.mutex_);
  if (!counts_as_holder() || slots_.requests_.empty()) return;
  is_granted_.store(false);
  slots_.exempt(*this);
}

void SlotLease::add_waits(std::vector<std::pair<OpRef, OpRef>>& waits) {
  const std::lock_guard lock(slots_.mutex_);
  const auto add = [&](const Lease& other) {
    for (const OpRef& op : other.waiting_ops_) waits.emplace_back(op, handle_);
  };
  for (const std::shared_ptr<Lease>& dependant : dependants_) {
    if (!dependant->is_eligible_) add(*dependant);
  }
  if (!counts_as_holder()) return;
  for (const auto& [rank, lease] : slots_.requests_) add(*lease);
}

}  // namespace tideline::scheduler
