#include "scheduler/replay/host/lanes.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "base/threading/job.h"
#include "base/threading/waiting.h"

namespace tideline::scheduler {
namespace {

/// How many times a worker polls its next node before it steals one. That takes a microsecond or
/// two, about what a steal costs both workers in cache misses.
constexpr int kPolls = 64;

/// How many nodes a search examines at a lane's head, and again at its probe further on.
constexpr std::uint32_t kSearchLength = 48;

}  // namespace

std::uint32_t NodeTimelines::begin_run(std::size_t nodes) {
  if (values_.empty() || claimed_ > std::numeric_limits<std::uint32_t>::max() - 4) {
    values_ = std::vector<std::atomic<std::uint32_t>>(nodes);
    claimed_ = 0;
  }
  return claimed_ += 2;
}

/// The job of an additional worker. It does nothing if it starts after the piece has ended.
class Lanes::Helper final : public Job {
 public:
  explicit Helper(std::shared_ptr<Lanes> lanes) : Job(lanes->priority_), lanes_(std::move(lanes)) {}

 private:
  void run() noexcept override {
    const std::shared_ptr<Lanes> lanes = std::move(lanes_);
    delete this;
    // A resting helper still counts as called, so that no replacement is called. It is not active,
    // so the piece can end without it.
    for (std::optional<ConcurrencyThrottle> throttle; lanes->join(); nap()) {
      const std::size_t left = lanes->unclaimed();
      const Deadline now = Deadline::clock::now();
      throttle ? throttle->review(left, now) : void(throttle.emplace(left, now));
      lanes->serve(*throttle);
      if (!throttle->rests()) break;
    }
    --lanes->called_;
  }

  std::shared_ptr<Lanes> lanes_;
};

/// The last worker, once it has yielded its thread. It still counts as active and as called.
class Lanes::Resumption final : public Job {
 public:
  Resumption(std::shared_ptr<Lanes> lanes, int priority)
      : Job(priority), lanes_(std::move(lanes)) {}

 private:
  void run() noexcept override {
    const std::shared_ptr<Lanes> lanes = std::move(lanes_);
    delete this;
    lanes->start();
  }

  std::shared_ptr<Lanes> lanes_;
};

Lanes::Lanes(const planning::Layout& layout, const planning::Piece& piece, NodeTimelines& timelines,
             Client& client, backend::HostExecutor& executor, int priority)
    : bounds_(piece.lanes),
      wait_offsets_(layout.waits.offsets.data() + piece.begin),
      waits_(layout.waits.items.data()),
      claimed_(timelines.begin_run(piece.size())),
      timelines_(timelines.data()),
      heads_(bounds_.size() - 1),
      is_owned_(heads_.size()),
      client_(client),
      executor_(executor),
      priority_(priority),
      top_priority_(executor.top_priority()) {
  for (std::size_t lane = 0; lane < heads_.size(); ++lane)
    heads_[lane].index.store(bounds_[lane], std::memory_order_relaxed);
}

void Lanes::start() {
  ConcurrencyThrottle unthrottled;  // Never rests: the op cannot end until this returns.
  serve(unthrottled);
  --called_;
}

/// Counts one more active worker. Returns false if the last worker has left, because then the piece
/// has ended or that worker is about to come back.
bool Lanes::join() {
  std::size_t active = active_.load();
  while (active != 0 && !active_.compare_exchange_weak(active, active + 1)) {
  }
  return active != 0;
}

/// The last worker stays until no node is left. It cannot get stuck: with no other worker running,
/// the earliest remaining node in the plan's order is ready, and is the head of its lane.
void Lanes::serve(ConcurrencyThrottle& throttle) {
  for (;; active_.store(1)) {
    std::optional<int> yielded_at;
    if (!throttle.rests()) {
      Worker worker(*this, throttle);
      client_.serve(worker);
      yielded_at = worker.yielded_at();
    }
    if (active_.fetch_sub(1) != 1) return;
    const std::size_t left = unclaimed();
    throttle.resume(left, Deadline::clock::now());
    if (left == 0) return client_.on_finished();
    if (!yielded_at) continue;
    active_.store(1);
    ++called_;
    return executor_.submit(*new Resumption(shared_from_this(), *yielded_at));
  }
}

void Lanes::call_helper() {
  ++called_;
  executor_.submit(*new Helper(shared_from_this()));
}

void Lanes::call_extra_worker() {
  if (called_.load() <= active_.load() && unclaimed() != 0) call_helper();
}

void Lanes::watch(std::uint32_t index) {
  if (!is_watched_) is_watched_ = std::make_unique<std::atomic<bool>[]>(bounds_.back());
  is_watched_[index].store(true);
  has_watches_.store(true);
}

std::size_t Lanes::unclaimed() {
  std::size_t count = 0;
  for (std::size_t lane = 0; lane < heads_.size(); ++lane) {
    std::uint32_t index = heads_[lane].index.load(std::memory_order_relaxed);
    while (index != bounds_[lane + 1] && is_claimed(index)) ++index;
    heads_[lane].index.store(index, std::memory_order_relaxed);
    count += bounds_[lane + 1] - index;
  }
  return count;
}

std::vector<bool> Lanes::withdraw() {
  std::vector<bool> withdrawn(bounds_.back());
  for (std::uint32_t index = 0; index < withdrawn.size(); ++index) {
    std::uint32_t value = timelines_[index].load();
    withdrawn[index] =
        value < claimed_ && timelines_[index].compare_exchange_strong(value, claimed_);
  }
  return withdrawn;
}

Lanes::Worker::Worker(Lanes& lanes, ConcurrencyThrottle& throttle)
    : lanes_(lanes), throttle_(throttle) {
  for (std::size_t lane = 0; lane < lanes.heads_.size(); ++lane) {
    const std::uint32_t head = lanes.heads_[lane].index.load(std::memory_order_relaxed);
    cursors_.push_back({head, head, lanes.bounds_[lane + 1]});
  }
  while (own_lane_ + 1 < cursors_.size() && lanes.is_owned_[own_lane_].exchange(true)) ++own_lane_;
  lane_ = own_lane_;
}

Lanes::Worker::~Worker() {
  for (std::size_t lane = 0; lane < cursors_.size(); ++lane) {
    std::atomic<std::uint32_t>& head = lanes_.heads_[lane].index;
    if (head.load(std::memory_order_relaxed) < cursors_[lane].head)
      head.store(cursors_[lane].head, std::memory_order_relaxed);
  }
  lanes_.is_owned_[own_lane_].store(false);
}

bool Lanes::Worker::wants_rest() {
  throttle_.review(lanes_.unclaimed(), Deadline::clock::now());
  return throttle_.rests();
}

/// `last` is the node that the worker has just run.
bool Lanes::Worker::yields(std::uint32_t last) {
  const int priority =
      lanes_.client_.priority_of(skip_claimed(lane_) ? cursors_[lane_].head : last);
  if (lanes_.executor_.has_job_above(priority)) yielded_at_ = priority;
  return yielded_at_.has_value();
}

/// Advances the lane's head past claimed nodes, and returns whether any node is left.
bool Lanes::Worker::skip_claimed(std::size_t lane) {
  Cursor& cursor = cursors_[lane];
  while (cursor.head != cursor.end && lanes_.is_claimed(cursor.head)) ++cursor.head;
  return cursor.head != cursor.end;
}

bool Lanes::Worker::is_exhausted() {
  return std::ranges::all_of(cursors_,
                             [](const Cursor& cursor) { return cursor.head == cursor.end; });
}

bool Lanes::Worker::claim_head(std::size_t lane, std::uint32_t& index) {
  if (!skip_claimed(lane) || !lanes_.try_claim(cursors_[lane].head)) return false;
  index = cursors_[lane].head++;
  return true;
}

bool Lanes::Worker::claim_any(std::uint32_t& index) {
  const bool is_short_handed = lanes_.active_.load(std::memory_order_relaxed) < cursors_.size();
  for (std::size_t step = 0; step < cursors_.size(); ++step) {
    const std::size_t lane = (own_lane_ + step) % cursors_.size();
    if (!claim_head(lane, index)) continue;
    has_stolen_ = lane != own_lane_;
    lane_ = is_short_handed ? lane : own_lane_;
    return true;
  }
  for (std::size_t step = 0; step < cursors_.size(); ++step) {
    Cursor& cursor = cursors_[(own_lane_ + step) % cursors_.size()];
    const std::uint32_t near_end = std::min(cursor.end, cursor.head + kSearchLength);
    for (index = cursor.head; index < near_end; ++index) {
      if (lanes_.try_claim(index)) return has_stolen_ = true;
    }
    if (cursor.probe < near_end || cursor.probe == cursor.end) cursor.probe = near_end;
    for (const std::uint32_t end = std::min(cursor.end, cursor.probe + kSearchLength);
         cursor.probe < end;) {
      index = cursor.probe++;
      if (lanes_.try_claim(index)) return has_stolen_ = true;
    }
  }
  return false;
}

bool Lanes::Worker::search(std::uint32_t& index) {
  const bool is_short_handed = lanes_.active_.load(std::memory_order_relaxed) < cursors_.size();
  // Visit lanes without a worker in rotation, because each tends to wait for the one before.
  if (is_short_handed) {
    lane_ = lane_ + 1 == cursors_.size() ? 0 : lane_ + 1;
    if (claim_head(lane_, index)) return true;
  }
  lane_ = own_lane_;
  if (!has_stolen_ && !is_short_handed) {
    for (int poll = 0; poll < kPolls && cursors_[own_lane_].head != cursors_[own_lane_].end;
         ++poll) {
      if (claim_head(own_lane_, index)) return true;
      cpu_relax();
    }
  }
  bool has_claimed = false;
  spin_until([&] { return (has_claimed = claim_any(index)) || is_exhausted(); });
  return has_claimed;
}

/// Calls another worker if some node is ready for it.
void Lanes::Worker::offer_work() {
  for (std::size_t lane = 0; lane < cursors_.size(); ++lane) {
    if (skip_claimed(lane) && lanes_.is_ready(cursors_[lane].head)) return lanes_.call_helper();
  }
}

}  // namespace tideline::scheduler
