#include "scheduler/memory/reclaimer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/memory/memory_space.h"

namespace tideline::scheduler {

Reclaimer::Reclaimer(MemorySpace& space)
    : space_(space),
      memory_(*space.memory_),
      thread_("tideline-memory", space.mutex_, [this] { keep_serving(); }) {}

[[gnu::noinline]] void Reclaimer::enqueue(Op& op) {
  thread_.start();
  waiting_.emplace(space_.lookahead_.turn_of(op), &op);
  if (request_ || waiting_.size() != 1) return;
  thread_.wake();
  memory_.announce();
}

void Reclaimer::note_release() {
  ++releases_;
  memory_.announce();
}

void Reclaimer::stop_waiting_for_time_points() {
  const std::lock_guard lock(space_.mutex_);
  waits_for_time_points_ = false;
  note_release();
}

void Reclaimer::stop() {
  thread_.stop([this] { memory_.announce(); });
}

/// A thorough round takes a step for each instance and each parked op, so such rounds are rationed.
/// They also find the instances that have become idle, which nothing announces.
void Reclaimer::keep_serving() {
  using namespace std::chrono_literals;
  constexpr Deadline::duration kShortestPause = 2ms;
  constexpr Deadline::duration kLongestPause = 250ms;
  Deadline::duration pause = kShortestPause;
  for (Deadline next_thorough = {};;) {
    std::optional<Trampoline> scope(std::in_place);
    std::unique_lock lock(space_.mutex_);
    if (!thread_.wait(lock, [&] { return request_ || !waiting_.empty() || !parked_.empty(); }))
      return;
    const std::uint64_t seen = memory_.changes();
    const Deadline start = Deadline::clock::now();
    const Outcome outcome = serve(/*is_thorough=*/start >= next_thorough);
    if (start >= next_thorough) {
      next_thorough = start + std::max(pause, 10 * (Deadline::clock::now() - start));
      pause = std::min(2 * pause, kLongestPause);
    }
    const bool has_hope = request_ || all_tried_at_ != release_epoch();
    const bool is_done = !request_ && parked_.empty();
    lock.unlock();
    scope.reset();

    // An evicted instance is freed when the end of its last user is noticed, which could be late.
    if (outcome == Outcome::kWaits) space_.device_.queues().request_completion_events();
    if (outcome == Outcome::kNeedsTrim) {
      try {
        memory_.trim(MemoryKind::kDevice);
      } catch (...) {
        log(LogLevel::kError, "trimming {}: {}", space_.device_.name(),
            describe(std::current_exception()));
      }
    } else if (is_done || memory_.wait_for_change(seen, has_hope ? next_thorough : kNoDeadline)) {
      pause = kShortestPause;
    }
  }
}

/// Serves ops until one has to wait, a piece of a plan is served, or none is left but the parked.
Reclaimer::Outcome Reclaimer::serve(bool is_thorough) {
  const std::uint64_t now = release_epoch();
  if (is_thorough && all_tried_at_ != now) waiting_.merge(parked_);
  if (parked_.empty()) first_tried_at_ = all_tried_at_ = now;
  for (;; request_.reset()) {
    if (!request_) {
      WaitQueue& queue = first_tried_at_ != now && !parked_.empty() ? parked_ : waiting_;
      if (queue.empty()) return Outcome::kServed;
      Footprint footprint(queue.begin()->second->uses());
      request_.emplace(Request{queue.extract(queue.begin()), std::move(footprint)});
    }
    Request& request = *request_;
    Op& op = request.op();
    try {
      const Outcome outcome = advance(request, is_thorough);
      if (outcome == Outcome::kWaits || outcome == Outcome::kNeedsTrim) return outcome;
      if (outcome == Outcome::kParked) {
        const auto place = parked_.insert(std::move(request.entry)).position;
        if (place == parked_.begin()) first_tried_at_ = now;
        continue;
      }
    } catch (...) {
      op.fail(std::current_exception());
    }
    // A piece's scratch is dead once the piece is enqueued, which it cannot be during this call.
    const bool must_go_on_first = op.asks_admission() && parked_.empty();
    op.commit();
    if (must_go_on_first) return request_.reset(), Outcome::kServed;
  }
}

/// Takes the mildest step that may give the op room, again and again, until a step needs time.
Reclaimer::Outcome Reclaimer::advance(Request& request, bool is_thorough) {
  const Footprint& footprint = request.footprint;
  if (request.stage == Stage::kOthers && space_.is_blocked_by_pins(request.op().uses()))
    give_up(request);
  for (;;) {
    const std::uint64_t seen = memory_.changes();
    // Wait until all that a stage has evicted is free, or the new blocks would land in the gaps.
    if (request.stage != Stage::kOthers && space_.evictor_.leaving() != 0) return Outcome::kWaits;
    if (std::exchange(request.needs_trim, false)) return Outcome::kNeedsTrim;
    // Memory that a failed attempt itself gives back must not cause a trim, or this would never
    // end.
    const bool was_trimmed = memory_.is_trimmed(MemoryKind::kDevice);
    Instances instances;
    if (attempt(request, instances)) return Outcome::kServed;

    std::size_t missing = 0;
    std::size_t with_leases = space_.evictor_.leased_bytes();
    for (std::size_t index = 0; index < instances.size(); ++index) {
      const std::size_t bytes = footprint.parts[index].region.bytes();
      if (!instances[index]) missing += bytes;
      if (!instances[index] || instances[index]->books.leases == 0) with_leases += bytes;
    }
    const Shortage shortage = memory_.shortage(missing, MemoryKind::kDevice);
    if (with_leases > space_.capacity()) return park_or_give_up(request, shortage);
    if (shortage.wants_trim && (!was_trimmed || memory_.changes() != seen))
      return Outcome::kNeedsTrim;
    if (shortage.may_end_with(space_.evictor_.abandoned() + shortage.queued))
      return Outcome::kWaits;
    if (evict_for(request, missing, instances, is_thorough)) continue;
    if (space_.evictor_.leaving() != 0 || shortage.is_trimming || memory_.changes() != seen)
      return Outcome::kWaits;
    instances.reset();
    if (!clear_more(request)) return park_or_give_up(request, shortage);
  }
}

/// Returns whether the op got its data. If not, `instances` are those that it has so far.
bool Reclaimer::attempt(Request& request, Instances& instances) {
  Op& op = request.op();
  const bool is_afresh = request.stage != Stage::kOthers;
  const std::vector<Use> displaced = is_afresh ? space_.displaced_pins() : std::vector<Use>();
  const bool has_room =
      !is_afresh || space_.make_afresh(op.uses(), displaced, request.stage == Stage::kOneBlock);
  if (!space_.find_or_make(op, request.footprint, instances, has_room) || !has_room) return false;
  // The op claims its outputs at once, since it might be evicted before it could come back.
  op.set_step(Op::Step::kDispatch);
  space_.bring_data(op, op.uses(), request.footprint, instances);
  space_.restore(displaced);  // Last, so that bytes which the op overwrites do not move.
  return true;
}

/// Returns whether it evicted anything.
bool Reclaimer::evict_for(const Request& request, std::size_t missing, const Instances& spared,
                          bool is_thorough) {
  constexpr std::chrono::milliseconds kPatience{100};
  // With data far beyond the capacity, most is fetched anyway, and overlapping the transfers gains
  // more than the slack costs. Three ops keep both directions of a link busy, and the device too.
  const bool is_streaming = space_.buffers_.total_bytes() / 2 > space_.capacity();
  const std::size_t bytes =
      request.stage == Stage::kOthers && missing != 0 ? missing : request.footprint.bytes();
  // Small ops need more of them ahead. With less data, only this little is spared, and only if that
  // is enough for the next op.
  const std::size_t spare = bytes <= space_.capacity() / 32 ? space_.capacity() / 32 : 0;
  return space_.evictor_.make_room(
      {.bytes = bytes,
       .slack = is_streaming ? std::max(2 * bytes, spare) : std::min(2 * bytes, spare),
       .spared = spared,
       .is_thorough = is_thorough,
       .is_patient = Deadline::clock::now() < request.since + kPatience});
}

/// Goes on to the next stage that clears anything, and returns whether there is one.
bool Reclaimer::clear_more(Request& request) {
  const auto is_in_the_way = [&](const Instance& instance, std::span<const Use> pins) {
    constexpr std::size_t kPadding = 512;
    return request.stage == Stage::kAllPins ||
           instance.region().bytes() > bytes_of(pins) + kPadding ||
           std::ranges::count(request.footprint.parts, pins.front().buffer,
                              &Footprint::Part::buffer) != 0;
  };
  space_.evictor_.evict_all();
  if (request.stage == Stage::kOthers) {
    request.stage = Stage::kOwn;
    return request.needs_trim = true;
  }
  // Do not move pins while the end of a lease may still make room.
  while (request.stage < Stage::kAllPins && space_.evictor_.leased_bytes() == 0) {
    request.stage = request.stage == Stage::kOwn ? Stage::kLoosePins : Stage::kAllPins;
    if (space_.evictor_.displace(is_in_the_way)) return request.needs_trim = true;
  }
  if (request.stage != Stage::kAllPins || space_.displaced_pins().empty()) return false;
  request.stage = Stage::kOneBlock;
  return request.needs_trim = true;
}

Reclaimer::Outcome Reclaimer::park_or_give_up(const Request& request, const Shortage& shortage) {
  put_pins_back(request);
  const bool is_promised = waits_for_time_points_ && shortage.promised != 0 &&
                           shortage.may_end_with(shortage.queued + shortage.promised);
  if (space_.evictor_.leased_bytes() == 0 && !is_promised) give_up(request);
  return Outcome::kParked;
}

/// If something else has taken the pins' room meanwhile, their bytes return with their next use.
void Reclaimer::put_pins_back(const Request& request) {
  if (request.stage <= Stage::kOwn) return;
  const std::vector<Use> displaced = space_.displaced_pins();
  if (space_.make_afresh({}, displaced)) space_.restore(displaced);
}

void Reclaimer::give_up(const Request& request) const {
  const std::string cause = space_.is_blocked_by_pins(request.op().uses()) || !space_.last_refusal_
                                ? str_format("the device can hold {} bytes", space_.capacity())
                                : describe(space_.last_refusal_);
  raise(ErrorCode::kOutOfMemory,
        "its data takes {} bytes, which do not fit with all else evicted but {} pinned bytes: {}{}",
        request.footprint.bytes(), space_.bytes_needed(space_.pins_.in_force()), cause,
        mention_of_buffers(request.op().uses()));
}

bool Reclaimer::make_room(std::size_t bytes, const Shortage& shortage) {
  const Trampoline scope;
  const std::lock_guard lock(space_.mutex_);
  if (thread_.is_stopped()) return false;
  return shortage.may_end_with(space_.evictor_.abandoned() + shortage.queued) ||
         space_.evictor_.make_room({.bytes = bytes, .slack = bytes}) ||
         space_.evictor_.leaving() != 0;
}

Reclaimer::Waiters Reclaimer::waiters() {
  Waiters result;
  const std::lock_guard lock(space_.mutex_);
  const auto add = [&](Op& op, bool needs_a_holder) {
    result.ops.push_back({OpRef(op), bytes_of(op.uses()), needs_a_holder});
  };
  const Shortage shortage = memory_.shortage(0, MemoryKind::kDevice);
  const bool is_settled =
      all_tried_at_ == release_epoch() && shortage.queued + shortage.promised == 0;
  for (const auto& [turn, op] : parked_) add(*op, is_settled);
  if (request_) add(request_->op(), false);
  for (const auto& [turn, op] : waiting_) add(*op, false);
  if (parked_.empty()) return result;
  for (Op* holder : space_.lease_holders_) result.holders.emplace_back(*holder);
  return result;
}

}  // namespace tideline::scheduler
