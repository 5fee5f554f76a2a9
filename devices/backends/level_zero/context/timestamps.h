#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// A pool of words in host memory, to which a device writes its clock. Thread-safe.
class TimestampStore : public std::enable_shared_from_this<TimestampStore> {
 public:
  TimestampStore(std::shared_ptr<Context> context, const Clock& clock);

  std::unique_ptr<backend::Timestamp> append_to(ze_command_list_handle_t list);

 private:
  class Timestamp;
  struct Free {
    ze_context_handle_t context;
    void operator()(void* block) const { api().zeMemFree(context, block); }
  };

  std::uint64_t* take();
  void give_back(std::uint64_t* word) noexcept;

  const std::shared_ptr<Context> context_;
  const Clock clock_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<void, Free>> blocks_;
  std::vector<std::uint64_t*> spare_;
};

}  // namespace tideline::level_zero
