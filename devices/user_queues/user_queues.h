#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <tideline/queue.h>

#include "devices/core/device_core.h"

namespace tideline {

/// The queues that one `DeviceContext` has made. Thread-safe.
class UserQueues {
 public:
  explicit UserQueues(std::shared_ptr<DeviceCore> device) : device_(std::move(device)) {}

  Queue create(const QueueOptions& options);

  /// The queue for the context's blocking calls. It is made at first use.
  Queue& blocking();

  /// Waits for all queues that still exist, and then throws the first fault among them, if any.
  void synchronize();

 private:
  const std::shared_ptr<DeviceCore> device_;

  std::mutex mutex_;
  std::vector<std::weak_ptr<QueueState>> queues_;

  std::mutex blocking_mutex_;  // Taken before `mutex_`.
  std::optional<Queue> blocking_;
};

}  // namespace tideline
