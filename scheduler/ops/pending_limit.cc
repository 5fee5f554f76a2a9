#include "scheduler/ops/pending_limit.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include <tideline/interruption.h>

#include "base/small_vector.h"
#include "base/threading/cache_line.h"

namespace tideline::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostTaskBytes = std::size_t{64} << 20;
constexpr std::size_t kMostDataBytes = std::size_t{96} << 20;
/// After pending tasks have held this much memory, it is worth trimming what they leave behind.
constexpr std::size_t kBurstBytes = std::size_t{32} << 20;
/// The mean size of a batch of tasks.
constexpr std::int64_t kSampleBytes = 64 << 10;

constexpr Deadline::duration kReviewInterval = 25ms;
constexpr Deadline::duration kLeastPatience = 100ms;

}  // namespace

PendingLimit::PendingLimit(const QuiescenceCounter& quiescence, std::size_t max_tasks, Hooks hooks)
    : quiescence_(quiescence), hooks_(std::move(hooks)), counts_tasks_(max_tasks != 0) {
  constexpr std::size_t kNoLimit = std::numeric_limits<std::size_t>::max();
  meters_[kTasks].limit = counts_tasks_ ? max_tasks : kNoLimit;
  meters_[kTaskBytes].limit = counts_tasks_ ? kNoLimit : kMostTaskBytes;
  meters_[kDataBytes].limit = kMostDataBytes;
  for (Meter& meter : meters_) meter.ceiling = meter.limit;
}

/// Batches have random sizes, so that the samples cannot fall in step with a program's pattern.
PendingLimit::Charge PendingLimit::sample() {
  thread_local std::minstd_rand random(thread_number() + 1);
  std::uniform_int_distribution<std::int64_t> batch(kSampleBytes / 2, 3 * kSampleBytes / 2);
  const std::int64_t bytes = batch(random) - bytes_to_sample;
  bytes_to_sample += bytes;
  return charge(kTaskBytes, bytes);
}

PendingLimit::Charge PendingLimit::charge_data(std::size_t bytes, bool is_allocated) {
  return charge(kDataBytes, std::min(bytes, kMostDataBytes / (is_allocated ? 3 : 8)));
}

PendingLimit::Charge PendingLimit::charge(Quantity quantity, std::size_t amount) {
  add(quantity, amount);
  return {this, [quantity, amount](PendingLimit* self) { self->remove(quantity, amount); }};
}

void PendingLimit::add(Quantity quantity, std::size_t amount) noexcept {
  Meter& meter = meters_[quantity];
  const std::size_t used = meter.used += amount;
  if (used >= meter.limit && !is_tight_.load(std::memory_order_relaxed)) is_tight_.store(true);
  if (quantity == kTaskBytes && used >= kBurstBytes) has_burst_.store(true);
}

void PendingLimit::remove(Quantity quantity, std::size_t amount) noexcept {
  Meter& meter = meters_[quantity];
  meter.used -= amount;
  if (meter.has_ample_room()) QuiescenceCounter::notify();
  if (quantity == kTaskBytes && has_few_tasks() && has_burst_.load() && has_burst_.exchange(false))
    hooks_.on_burst_over();
}

bool PendingLimit::has_room() const { return std::ranges::all_of(meters_, &Meter::has_room); }

/// Lowers each raised ceiling back to its limit, once the work is within that limit again.
void PendingLimit::relax() {
  const auto is_raised = [](const Meter& meter) {
    return meter.ceiling.load() != meter.limit && meter.used.load() < meter.limit;
  };
  const bool is_slack = std::ranges::all_of(
      meters_, [](const Meter& meter) { return meter.used.load() <= meter.limit / 2; });
  if (!is_slack && std::ranges::none_of(meters_, is_raised)) return;
  const std::lock_guard lock(mutex_);
  for (Meter& meter : meters_) {
    if (is_raised(meter)) meter.ceiling = meter.limit;
  }
  if (!is_slack) return;
  is_tight_.store(false);
  pace_.reset();
}

void PendingLimit::pause() {
  relax();
  // One full meter is enough to pause, and all of the full ones must have emptied a little to go
  // on.
  SmallVector<const Meter*, kQuantities> full;
  for (const Meter& meter : meters_) {
    if (!meter.has_room()) full.push_back(&meter);
  }
  if (full.empty()) return;
  const auto may_go_on = [&] {
    return quiescence_.is_quiet() || std::ranges::all_of(full, &Meter::has_ample_room);
  };
  for (review(/*has_waited=*/false); !has_room(); review(/*has_waited=*/true)) {
    if (!QuiescenceCounter::wait(may_go_on, deadline_after(kReviewInterval)))
      detail::check_interruption();
  }
}

/// Records how fast tasks end, and raises the ceilings if the tasks seem to be stuck.
void PendingLimit::review(bool has_waited) {
  const std::lock_guard lock(mutex_);
  const std::int64_t net_ends = net_ends_.load();
  Pace& pace = pace_ ? *pace_ : pace_.emplace(Pace{net_ends});
  const Deadline now = Deadline::clock::now();
  if (net_ends > pace.most_net_ends) {
    constexpr double kDecayPerEnd = 0.98;
    const auto decayed = std::chrono::duration_cast<Deadline::duration>(
        pace.recent_gap *
        std::pow(kDecayPerEnd, static_cast<double>(net_ends - pace.most_net_ends)));
    // A submitter that was away has not seen when the tasks ended.
    pace.recent_gap = has_waited ? std::max(decayed, now - pace.last_end) : decayed;
    pace.last_end = now;
  } else if (is_stuck(pace, now)) {
    // Far beyond the limit the steps grow, so that a submitter with gigabytes to go gets there in
    // seconds.
    for (Meter& meter : meters_) {
      const std::size_t used = meter.used.load();
      if (!meter.has_room()) meter.ceiling = used + std::max(meter.limit / 8, used / 32) + 1;
    }
  } else {
    return;
  }
  pace.most_net_ends = net_ends;
  pace.last_change = now;
}

bool PendingLimit::is_stuck(Pace& pace, Deadline now) const {
  if (quiescence_.is_quiet()) return true;
  const Deadline::duration waited = now - pace.last_change;
  if (pace.all_tasks_waited || (waited >= kLeastPatience && now >= pace.next_scan)) {
    pace.all_tasks_waited = hooks_.all_tasks_wait();
    // The scan costs a step for each task that is ready.
    pace.next_scan = now + 100 * (Deadline::clock::now() - now);
  }
  return pace.all_tasks_waited || waited >= std::max(kLeastPatience, 4 * pace.recent_gap);
}

}  // namespace tideline::scheduler
