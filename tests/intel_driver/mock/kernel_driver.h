#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include <xe_drm.h>

#include "tests/intel_driver/control.h"
#include "tests/intel_driver/mock/address_space.h"
#include "tests/intel_driver/mock/batch.h"
#include "tests/intel_driver/mock/buffers.h"
#include "tests/intel_driver/mock/family.h"

namespace tideline::xe_mock {

/// Linux's `xe` driver, as far as Intel's user-mode driver needs it. Each execution queue runs its
/// batches in order, within the call that submits them if it can. Thread-safe.
class KernelDriver final : public Control {
 public:
  /// The only instance. It is never destroyed, as the user-mode driver calls it at exit.
  static KernelDriver& instance();

  /// Returns the descriptor of a GPU's device file.
  int open();

  /// Returns 0 or an `errno`, or nothing if `file` is not one of this driver's.
  std::optional<int> ioctl(int file, std::uint32_t request, void* argument);

  void set_paused(bool paused) override;
  Statistics statistics() override;

 private:
  using Clock = std::chrono::steady_clock;

  struct Job {
    Batch batch;
    std::vector<drm_xe_sync> fences;  ///< Written when the batch has ended.
  };
  struct ExecutionQueue {
    const AddressSpace& space;
    std::deque<Job> jobs = {};
  };

  KernelDriver() = default;

  int query(drm_xe_device_query& request) const;
  int create_space(drm_xe_vm_create& request);
  int bind(const drm_xe_vm_bind& request);
  int execute(const drm_xe_exec& request);
  int wait(const drm_xe_wait_user_fence& request, std::unique_lock<std::mutex>& lock);

  /// Runs jobs until none can go on.
  void run_jobs();
  /// Returns whether the queue got any further.
  bool run_jobs_of(ExecutionQueue& queue);
  /// The thread for jobs that wait for a store by the host. It also reports a deadlock.
  [[noreturn]] void poll_semaphores();

  const Family& family_ = chosen_family();
  std::mutex mutex_;
  std::condition_variable job_ended_;
  std::condition_variable job_blocked_;
  std::once_flag poller_started_;
  std::set<int> files_;
  Buffers buffers_;
  // The GPUs share one set of ids, so a request's file does not matter.
  std::uint32_t next_id_ = 1;
  std::map<std::uint32_t, AddressSpace> spaces_;
  std::map<std::uint32_t, ExecutionQueue> queues_;
  std::set<std::uint32_t> busy_queues_;
  bool is_paused_ = false;
  Clock::time_point last_progress_;
  std::uint64_t batches_ = 0;
  std::uint64_t kernels_ = 0;
};

}  // namespace tideline::xe_mock
