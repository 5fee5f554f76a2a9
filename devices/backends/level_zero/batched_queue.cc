#include "devices/backends/level_zero/batched_queue.h"

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "base/logging.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {

struct BatchedQueue::Batch {
  OwnedList list;
  OwnedFence fence;
};

/// Owns the command queue, and the finished batches for reuse. Events share the store, because they
/// may outlive the `BatchedQueue` and a fence must not outlive its command queue. Thread-safe.
class BatchedQueue::BatchStore {
 public:
  explicit BatchStore(const Setup& setup) : setup_(setup), queue_(setup.create_command_queue()) {}

  ze_command_queue_handle_t queue() const { return queue_.get(); }

  /// An empty, open list and a fence that is not signalled.
  std::unique_ptr<Batch> take() {
    std::unique_lock lock(mutex_);
    if (spare_.empty()) return make();
    std::unique_ptr<Batch> batch = std::move(spare_.back());
    spare_.pop_back();
    lock.unlock();
    TIDELINE_ZE_CALL(zeCommandListReset, batch->list.get());
    TIDELINE_ZE_CALL(zeFenceReset, batch->fence.get());
    return batch;
  }

  void give_back(std::unique_ptr<Batch> batch) {
    const std::lock_guard lock(mutex_);
    spare_.push_back(std::move(batch));
  }

 private:
  std::unique_ptr<Batch> make() const {
    const auto fence = typed<ze_fence_desc_t>(ZE_STRUCTURE_TYPE_FENCE_DESC);
    auto batch = std::make_unique<Batch>();
    batch->list = setup_.create_list();
    batch->fence = TIDELINE_ZE_CREATE(OwnedFence, zeFenceCreate, queue(), &fence);
    return batch;
  }

  const Setup setup_;
  OwnedCommandQueue queue_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Batch>> spare_;
};

/// The end of one batch.
class BatchedQueue::BatchEvent final : public Event {
 public:
  BatchEvent(std::shared_ptr<Context> context, std::shared_ptr<BatchStore> store)
      : Event(std::move(context), nullptr), store_(std::move(store)) {}

  ~BatchEvent() override {
    if (!batch_) return;
    try {
      // A later batch may have been seen to end, but only its own fence makes a list reusable.
      wait();
      store_->give_back(std::move(batch_));
    } catch (const Error& error) {
      log(LogLevel::kDebug, "a Level Zero list is not used again: {}", error.what());
    }
  }

  /// Appends this event to `batch` and executes it. Takes the batch only if that succeeds.
  void execute(std::unique_ptr<Batch>& batch) {
    ze_command_list_handle_t list = batch->list.get();
    append_to(list);
    TIDELINE_ZE_CALL(zeCommandListClose, list);
    TIDELINE_ZE_CALL(zeCommandQueueExecuteCommandLists, store_->queue(), 1, &list,
                     batch->fence.get());
    batch_ = std::move(batch);
  }

  bool query() override {
    return is_ready(api().zeFenceQueryStatus(batch_->fence.get()), "zeFenceQueryStatus");
  }

 private:
  const std::shared_ptr<BatchStore> store_;
  std::unique_ptr<Batch> batch_;
};

BatchedQueue::BatchedQueue(const Setup& setup)
    : Queue(setup), store_(std::make_shared<BatchStore>(setup)) {}

BatchedQueue::~BatchedQueue() = default;

QueueHandles BatchedQueue::handles() const {
  return {.ordinal = setup().group.ordinal, .queue = store_->queue()};
}

ze_command_list_handle_t BatchedQueue::list() {
  if (!open_) open_ = store_->take();
  return open_->list.get();
}

std::unique_ptr<Event> BatchedQueue::submit(FillPatterns& patterns) {
  if (!open_) open_ = store_->take();
  auto event = std::make_unique<BatchEvent>(setup().context, store_);
  event->execute(open_);
  event->on_submitted(patterns);
  return event;
}

void BatchedQueue::drain() {
  TIDELINE_ZE_CALL(zeCommandQueueSynchronize, store_->queue(), UINT64_MAX);
}

}  // namespace tideline::level_zero
