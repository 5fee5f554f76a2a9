#include "scheduler/coherence/storage.h"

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
  Owner(std::unique_ptr<Storage> storage, std::shared_ptr<Scheduler> scheduler)
      : storage_(std::move(storage)), keeper_(new Keeper(std::move(scheduler))) {}
  // The storage may be the last to keep the scheduler, in which this op has yet to end.
  ~Owner() override { Trampoline::defer(*keeper_); }

 private:
  std::unique_ptr<Storage> storage_;
  Keeper* keeper_;
};

}  // namespace

Storage::Storage(std::shared_ptr<Scheduler> scheduler, const BufferSpec& spec)
    : scheduler_(std::move(scheduler)),
      hazards_(spec.size),
      residence_(*scheduler_, spec),
      registration_(scheduler_->housekeeper().add(*this)) {}

Storage::~Storage() {
  scheduler_->housekeeper().remove(registration_);
  residence_.abandon(hazards_.pending());
}

void Storage::forget_ended_ops() {
  const std::lock_guard lock(lock_);
  hazards_.forget_ended();
  residence_.forget_ended();
}

std::shared_ptr<Storage> Storage::create(std::shared_ptr<Scheduler> scheduler,
                                         const BufferSpec& spec) {
  std::shared_ptr<Storage> storage(new Storage(std::move(scheduler), spec), delete_after_users);
  if (spec.lent_data != nullptr && spec.size != 0)
    storage->scheduler().external_buffers().add(storage);
  return storage;
}

void Storage::delete_after_users(Storage* last) {
  if (was_forked()) return;  // Its locks and its memory are the parent's.
  std::unique_ptr<Storage> storage(last);
  const bool is_lent = last->residence_.lent_data() != nullptr;
  const auto pending = [last] {
    const std::lock_guard lock(
        last->lock_);  // `ExternalBuffers` and the housekeeper need no handle.
    return last->hazards_.pending();
  };
  const bool was_idle = pending().empty();
  // A handle may be dropped under a queue's lock, by a native function, where freeing must wait.
  const bool may_block = was_idle && !Trampoline::active();
  if (may_block && !is_lent) return;

  OpRef write_back;
  {
    const Trampoline scope;
    if (is_lent) {
      write_back = last->scheduler_->external_buffers().give_back(*last);
    } else if (!was_idle) {
      last->residence_.count_as_pending();
    }
    Op& op = Op::create<Owner>({.scheduler = *last->scheduler_, .name = "the freeing of a buffer"},
                               0, std::move(storage), last->scheduler_);
    for (const OpRef& user : pending()) op.follow(*user, Link::kOutlasts);
    op.arm();
  }
  // A caller who has waited for every task is likely to free the memory next.
  if (write_back && may_block) write_back->await(kNoDeadline);
}

HazardLock::HazardLock(std::span<const Use> uses) {
  bool is_sorted = true;
  for (const Use& use : uses) {
    if (use.region.empty() || (!storages_.empty() && storages_.back() == use.storage)) continue;
    is_sorted &= storages_.empty() || std::less()(storages_.back(), use.storage);
    storages_.push_back(use.storage);
  }
  if (!is_sorted) {
    std::ranges::sort(storages_);
    storages_.truncate(std::unique(storages_.begin(), storages_.end()) - storages_.begin());
  }
  for (Storage* storage : storages_) storage->lock().lock();
}

HazardLock::~HazardLock() {
  for (Storage* storage : storages_) storage->lock().unlock();
}

}  // namespace tideline::scheduler
