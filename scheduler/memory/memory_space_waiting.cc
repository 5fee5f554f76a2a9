// The ops that wait for memory, and the steward that makes room for them.

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/device.h"
#include "scheduler/memory/memory_space.h"

namespace tideline::scheduler {

void MemorySpace::line_up(Op& op) {
  reclaimer_.start();
  waiting_.emplace_hint(waiting_.end(), arrivals_++, &op);
  if (turn_ || waiting_.size() != 1) return;
  reclaimer_.wake();
  memory_->announce();
}

void MemorySpace::note_relief() {
  ++reliefs_;
  memory_->announce();
}

void MemorySpace::stop_waiting_for_time_points() {
  const std::lock_guard lock(mutex_);
  waits_for_time_points_ = false;
  note_relief();
}

void MemorySpace::close() {
  reclaimer_.stop([this] { memory_->announce(); });
}

/// A thorough round costs as much as there are instances and parked ops, so those are rationed.
/// They also find the instances that have become idle, which nothing announces.
void MemorySpace::keep_serving() {
  using namespace std::chrono_literals;
  constexpr Deadline::duration kShortestPause = 2ms;
  constexpr Deadline::duration kLongestPause = 250ms;
  Deadline::duration pause = kShortestPause;
  for (Deadline next_thorough = {};;) {
    std::optional<Trampoline> scope(std::in_place);
    std::unique_lock lock(mutex_);
    if (!reclaimer_.wait(lock, [&] { return turn_ || !waiting_.empty() || !parked_.empty(); }))
      return;
    const std::uint64_t seen = memory_->changes();
    const Deadline start = Deadline::clock::now();
    const Outcome outcome = serve(/*is_thorough=*/start >= next_thorough);
    if (start >= next_thorough) {
      next_thorough = start + std::max(pause, 10 * (Deadline::clock::now() - start));
      pause = std::min(2 * pause, kLongestPause);
    }
    const bool has_hope = turn_ || all_tried_at_ != reliefs();
    const bool is_done = !turn_ && parked_.empty();
    lock.unlock();
    scope.reset();

    if (outcome == Outcome::kNeedsTrim) {
      try {
        memory_->trim(MemoryKind::kDevice);
      } catch (...) {
        log(LogLevel::kError, "trimming {}: {}", device_.name(),
            describe(std::current_exception()));
      }
    } else if (is_done || memory_->wait_for_change(seen, has_hope ? next_thorough : kNoDeadline)) {
      pause = kShortestPause;
    }
  }
}

/// Serves ops until one has to wait, or none is left but the parked.
MemorySpace::Outcome MemorySpace::serve(bool is_thorough) {
  const std::uint64_t now = reliefs();
  if (is_thorough && all_tried_at_ != now) waiting_.merge(parked_);
  if (parked_.empty()) first_tried_at_ = all_tried_at_ = now;
  for (;; turn_.reset()) {
    if (!turn_) {
      Line& line = first_tried_at_ != now && !parked_.empty() ? parked_ : waiting_;
      if (line.empty()) return Outcome::kServed;
      Footprint footprint(line.begin()->second->uses());
      turn_.emplace(Turn{line.extract(line.begin()), std::move(footprint)});
    }
    Turn& turn = *turn_;
    Op& op = turn.op();
    try {
      const Outcome outcome = advance(turn, is_thorough);
      if (outcome == Outcome::kWaits || outcome == Outcome::kNeedsTrim) return outcome;
      if (outcome == Outcome::kParked) {
        const auto place = parked_.insert(std::move(turn.entry)).position;
        if (place == parked_.begin()) first_tried_at_ = now;
        continue;
      }
    } catch (...) {
      op.fail(std::current_exception());
    }
    op.commit();
  }
}

/// Takes the mildest step that may give the op room, until one of them needs time.
MemorySpace::Outcome MemorySpace::advance(Turn& turn, bool is_thorough) {
  const Footprint& footprint = turn.footprint;
  if (turn.stage == Stage::kOthers && is_crowded_out_by_pins(turn.op().uses())) give_up(turn);
  for (;;) {
    const std::uint64_t seen = memory_->changes();
    // A fresh start must not settle in the gaps between what is still leaving.
    if (turn.stage != Stage::kOthers && lru_.leaving() != 0) return Outcome::kWaits;
    if (std::exchange(turn.needs_trim, false)) return Outcome::kNeedsTrim;
    // What a failed attempt itself gives back is no reason for a trim, or it would try for ever.
    const bool was_trimmed = memory_->is_trimmed(MemoryKind::kDevice);
    Instances instances;
    if (attempt(turn, instances)) return Outcome::kServed;

    std::size_t missing = 0;
    std::size_t with_leases = lru_.leased_bytes();
    for (std::size_t index = 0; index < instances.size(); ++index) {
      const std::size_t bytes = footprint.parts[index].region.bytes();
      if (!instances[index]) missing += bytes;
      if (!instances[index] || instances[index]->leases_ == 0) with_leases += bytes;
    }
    const Shortage shortage = memory_->shortage(missing, MemoryKind::kDevice);
    if (with_leases > capacity()) return park_or_give_up(turn, shortage);
    if (shortage.wants_trim && (!was_trimmed || memory_->changes() != seen))
      return Outcome::kNeedsTrim;
    if (shortage.may_end_with(lru_.abandoned() + shortage.queued)) return Outcome::kWaits;
    if (lru_.make_room(footprint.bytes(), instances, is_thorough)) continue;
    if (lru_.leaving() != 0 || shortage.is_trimming || memory_->changes() != seen)
      return Outcome::kWaits;
    instances.reset();
    if (!clear_more(turn)) return park_or_give_up(turn, shortage);
  }
}

/// If it fails, `instances` are those that the op has so far.
bool MemorySpace::attempt(Turn& turn, Instances& instances) {
  Op& op = turn.op();
  const bool is_afresh = turn.stage != Stage::kOthers;
  const std::vector<Use> displaced = is_afresh ? displaced_pins() : std::vector<Use>();
  const bool has_room =
      !is_afresh || make_afresh(op.uses(), displaced, turn.stage == Stage::kOneBlock);
  if (!find_or_make(op, turn.footprint, instances, has_room) || !has_room) return false;
  bring_data(op, op.uses(), turn.footprint, instances);
  restore(displaced);  // Only now, so that what the op overwrites is not moved first.
  return true;
}

/// Goes on to the next stage that clears anything, and returns whether there is one.
bool MemorySpace::clear_more(Turn& turn) {
  const auto is_in_the_way = [&](const Instance& instance, std::span<const Use> pins) {
    constexpr std::size_t kPadding = 512;
    return turn.stage == Stage::kAllPins || instance.region().bytes() > bytes_of(pins) + kPadding ||
           std::ranges::count(turn.footprint.parts, pins.front().buffer,
                              &Footprint::Part::buffer) != 0;
  };
  lru_.evict_all();
  if (turn.stage == Stage::kOthers) {
    turn.stage = Stage::kOwn;
    return turn.needs_trim = true;
  }
  // Pins do not move for what the end of a lease may solve.
  while (turn.stage < Stage::kAllPins && lru_.leased_bytes() == 0) {
    turn.stage = turn.stage == Stage::kOwn ? Stage::kLoosePins : Stage::kAllPins;
    if (lru_.displace(is_in_the_way)) return turn.needs_trim = true;
  }
  if (turn.stage != Stage::kAllPins || displaced_pins().empty()) return false;
  turn.stage = Stage::kOneBlock;
  return turn.needs_trim = true;
}

MemorySpace::Outcome MemorySpace::park_or_give_up(const Turn& turn, const Shortage& shortage) {
  put_pins_back(turn);
  const bool is_promised = waits_for_time_points_ && shortage.promised != 0 &&
                           shortage.may_end_with(shortage.queued + shortage.promised);
  if (lru_.leased_bytes() == 0 && !is_promised) give_up(turn);
  return Outcome::kParked;
}

/// If someone else has taken their room meanwhile, they return with their next use.
void MemorySpace::put_pins_back(const Turn& turn) {
  if (turn.stage <= Stage::kOwn) return;
  const std::vector<Use> displaced = displaced_pins();
  if (make_afresh({}, displaced)) restore(displaced);
}

void MemorySpace::give_up(const Turn& turn) const {
  const std::string cause = is_crowded_out_by_pins(turn.op().uses()) || !refusal_
                                ? str_format("the device can hold {} bytes", capacity())
                                : describe(refusal_);
  raise(ErrorCode::kOutOfMemory,
        "its data takes {} bytes, which do not fit with all else evicted but {} pinned bytes: {}",
        turn.footprint.bytes(), bytes_needed(pins_.in_force()), cause);
}

bool MemorySpace::make_room(std::size_t bytes, const Shortage& shortage) {
  const Trampoline scope;
  const std::lock_guard lock(mutex_);
  if (reclaimer_.is_stopped()) return false;
  return shortage.may_end_with(lru_.abandoned() + shortage.queued) ||
         lru_.make_room(bytes, {}, /*is_thorough=*/true) || lru_.leaving() != 0;
}

MemorySpace::Waiters MemorySpace::waiters() {
  Waiters result;
  const std::lock_guard lock(mutex_);
  const auto add = [&](Op& op, bool needs_a_holder) {
    result.ops.push_back({OpRef(op), bytes_of(op.uses()), needs_a_holder});
  };
  const Shortage shortage = memory_->shortage(0, MemoryKind::kDevice);
  const bool is_settled = all_tried_at_ == reliefs() && shortage.queued + shortage.promised == 0;
  for (const auto& [arrival, op] : parked_) add(*op, is_settled);
  if (turn_) add(turn_->op(), false);
  for (const auto& [arrival, op] : waiting_) add(*op, false);
  if (parked_.empty()) return result;
  for (Op* holder : holders_) result.holders.emplace_back(*holder);
  return result;
}

}  // namespace tideline::scheduler
