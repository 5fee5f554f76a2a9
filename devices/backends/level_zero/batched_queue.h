#pragma once

#include <memory>

#include "devices/backends/level_zero/queue.h"

namespace tideline::level_zero {

/// A queue on a Level Zero command queue. It collects commands in a regular list, and executes the
/// list at the next event. The host waits for the list's fence, and other queues wait for an
/// ordinary event at the list's end.
class BatchedQueue final : public Queue {
 public:
  explicit BatchedQueue(const Setup& setup);
  ~BatchedQueue() override;

  QueueHandles handles() const override;

 private:
  struct Batch;
  class BatchStore;
  class BatchEvent;

  ze_command_list_handle_t list() override;
  std::unique_ptr<Event> submit(FillPatterns& patterns) override;
  void drain() override;

  const std::shared_ptr<BatchStore> store_;
  std::unique_ptr<Batch> open_;  // Null until a command comes.
};

}  // namespace tideline::level_zero
