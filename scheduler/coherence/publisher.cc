#include "scheduler/coherence/publisher.h"

#include <algorithm>
#include <utility>

#include "base/process.h"
#include "base/registry.h"
#include "scheduler/coherence/coherence_directory.h"
#include "scheduler/coherence/external_uses.h"

namespace tideline::scheduler {

/// The body of a publication's op, which waits for the write-backs. The destructor does the rest,
/// because it also runs after a failure.
class Publisher::Publication final : public Body {
 public:
  Publication(Publisher& publisher, Callback then, Publication*& self)
      : publisher_(publisher), then_(std::move(then)) {
    self = this;
    ++unpublished;
  }

  /// The publisher's lock must be held.
  void start(Op& op, std::span<const std::shared_ptr<ExternalUses>> buffers) {
    op_ = &op;
    for (const std::shared_ptr<ExternalUses>& buffer : buffers) {
      for (const Region& region : buffer->take_due()) parts_.emplace_back(buffer, region);
      for (const OpRef& transfer : buffer->take_orphaned_transfers())
        op.add_dependency(*transfer, EdgeKind::kOrderOnly);
    }
    try {
      for (const auto& [buffer, region] : parts_) {
        if (buffer->directory != nullptr) buffer->directory->write_back_idle(op, region);
      }
    } catch (...) {
      op.fail(std::current_exception());
    }
  }

  ~Publication() override {
    const FailureRef failure = op_->failure();
    {
      const std::lock_guard lock(publisher_.mutex_);
      for (const auto& [buffer, region] : parts_) {
        if (buffer->directory == nullptr) continue;
        buffer->directory->forget_idle_copies(region, failure);
        // A refused transfer may work the next time, and a loss is reported until someone sees it.
        if (failure) buffer->make_due(region);
      }
    }
    if (then_) {
      if (failure) failure->seen.store(true);
      then_(failure ? std::make_exception_ptr(
                          TaskError(op_->label() + " failed: " + failure->error.what(), failure))
                    : nullptr);
    }
    --unpublished;
  }

 private:
  Publisher& publisher_;
  const Callback then_;
  Op* op_ = nullptr;
  std::vector<std::pair<std::shared_ptr<ExternalUses>, Region>> parts_;
};

void Publisher::open() { Registry<Publisher>::add(*this); }

void Publisher::close() {
  Registry<Publisher>::remove(*this);
  const std::scoped_lock lock(mutex_);
  last_ = {};
  const std::lock_guard due_lock(due_lock_);
  unpublished -= std::exchange(due_, {}).size();
}

void Publisher::detach(ExternalUses& buffer) {
  const std::lock_guard lock(mutex_);
  buffer.directory = nullptr;
  --buffers_;
}

void Publisher::add_due(std::shared_ptr<ExternalUses> buffer) {
  const std::lock_guard lock(due_lock_);
  due_.push_back(std::move(buffer));
  ++unpublished;
}

OpRef Publisher::find_and_publish(const OpContext* context) {
  OpRef publication;
  if (was_forked()) return publication;
  const Trampoline scope;
  Registry<Publisher>::for_each([&](Publisher& publisher) {
    if (&publisher.context_ == context) publication = publisher.publish(nullptr);
  });
  return publication;
}

/// Returns null if nothing is due and the last publication has ended.
OpRef Publisher::publish(const Callback& then) {
  const std::lock_guard lock(mutex_);
  if (last_ && last_->is_retired()) last_ = {};
  std::unique_lock due_lock(due_lock_);
  if (due_.empty() && !(then && last_)) return last_;
  const std::vector<std::shared_ptr<ExternalUses>> buffers = std::exchange(due_, {});
  due_lock.unlock();

  Publication* body = nullptr;
  Op& op = Op::create<Publication>(
      {.context = context_, .name = "the write-back of wrapped memory"}, 0, *this, then, body);
  unpublished -= buffers.size();
  body->start(op, buffers);
  if (last_) op.add_dependency(*last_, EdgeKind::kData);
  last_ = OpRef(op);
  op.commit();
  return last_;
}

}  // namespace tideline::scheduler
