#include "scheduler/coherence/buffer_state.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "base/process.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {
namespace {

/// Keeps a scheduler until the job that is running has returned.
class Keeper final : public Job {
 public:
  explicit Keeper(std::shared_ptr<Scheduler> scheduler) : scheduler_(std::move(scheduler)) {}
  void run() noexcept override { delete this; }

 private:
  std::shared_ptr<Scheduler> scheduler_;
};

/// It does nothing but own the storage until it ends.
class Owner final : public Body {
 public:
  Owner(std::unique_ptr<BufferState> buffer, std::shared_ptr<Scheduler> scheduler)
      : buffer_(std::move(buffer)), keeper_(new Keeper(std::move(scheduler))) {}
  // The storage may be the last to keep the scheduler, in which this op has yet to end.
  ~Owner() override { Trampoline::defer(*keeper_); }

 private:
  std::unique_ptr<BufferState> buffer_;
  Keeper* keeper_;
};

}  // namespace

BufferState::BufferState(std::shared_ptr<Scheduler> scheduler, const BufferSpec& spec)
    : scheduler_(std::move(scheduler)),
      hazards_(spec.size),
      directory_(*scheduler_, spec),
      registration_(scheduler_->housekeeper().add(*this)) {}

BufferState::~BufferState() {
  scheduler_->housekeeper().remove(registration_);
  directory_.abandon(hazards_.pending());
}

void BufferState::forget_ended_ops() {
  const std::lock_guard lock(lock_);
  hazards_.forget_ended();
  directory_.forget_ended();
}

std::shared_ptr<BufferState> BufferState::create(std::shared_ptr<Scheduler> scheduler,
                                                 const BufferSpec& spec) {
  std::shared_ptr<BufferState> buffer(new BufferState(std::move(scheduler), spec),
                                      delete_after_users);
  if (spec.external_data != nullptr && spec.size != 0)
    buffer->scheduler().external_buffers().add(buffer);
  return buffer;
}

void BufferState::delete_after_users(BufferState* last) {
  if (was_forked()) return;  // Its locks and its memory are the parent's.
  std::unique_ptr<BufferState> buffer(last);
  const bool is_external = last->directory_.external_data() != nullptr;
  const auto pending = [last] {
    const std::lock_guard lock(
        last->lock_);  // `ExternalBuffers` and the housekeeper need no handle.
    return last->hazards_.pending();
  };
  const bool was_idle = pending().empty();
  // A handle may be dropped under a queue's lock, by a native function, where freeing must wait.
  const bool may_block = was_idle && !Trampoline::active();
  if (may_block && !is_external) return;

  OpRef write_back;
  {
    const Trampoline scope;
    if (is_external) {
      write_back = last->scheduler_->external_buffers().give_back(*last);
    } else if (!was_idle) {
      last->directory_.count_as_pending();
    }
    Op& op = Op::create<Owner>({.scheduler = *last->scheduler_, .name = "the freeing of a buffer"},
                               0, std::move(buffer), last->scheduler_);
    for (const OpRef& user : pending()) op.add_dependency(*user, EdgeKind::kLifetime);
    op.commit();
  }
  // A caller who has waited for every task is likely to free the memory next.
  if (write_back && may_block) write_back->await(kNoDeadline);
}

HazardLock::HazardLock(std::span<const Use> uses) {
  bool is_sorted = true;
  for (const Use& use : uses) {
    if (use.region.empty() || (!buffers_.empty() && buffers_.back() == use.buffer)) continue;
    is_sorted &= buffers_.empty() || std::less()(buffers_.back(), use.buffer);
    buffers_.push_back(use.buffer);
  }
  if (!is_sorted) {
    std::ranges::sort(buffers_);
    buffers_.truncate(std::unique(buffers_.begin(), buffers_.end()) - buffers_.begin());
  }
  for (BufferState* buffer : buffers_) buffer->lock().lock();
}

HazardLock::~HazardLock() {
  for (BufferState* buffer : buffers_) buffer->lock().unlock();
}

}  // namespace tideline::scheduler
