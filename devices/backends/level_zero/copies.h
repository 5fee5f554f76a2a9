#pragma once

#include <cstddef>
#include <map>

#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// How a copy is put into commands.
struct CopyMethod {
  /// Each row is a copy of its own.
  bool by_rows = false;
  /// Even a single row goes as regions, and not as a linear copy.
  bool avoids_linear = false;
  /// The driver may read the source during the call, so earlier work must have ended by then.
  bool reads_at_once = false;
  /// The driver maps pageable memory for the copy: see `Context::mapping_mutex`.
  bool maps_pages = false;
};

/// Appends a copy as for `backend::CommandSink::copy`. It may take several commands. The default
/// method suits a regular list of a compute group.
void append_copy(ze_command_list_handle_t list, const StridedCopy& copy, CopyMethod method = {});

/// Chooses the method for each copy of one queue.
class CopyPolicy {
 public:
  CopyPolicy(Context& context, ze_device_handle_t device, const QueueGroup& group,
             bool is_immediate)
      : context_(context),
        device_(device),
        computes_(group.computes),
        is_immediate_(is_immediate) {}

  /// Throws if the device cannot reach one side of the copy.
  CopyMethod choose(const StridedCopy& copy);

 private:
  enum class Memory { kPageable, kHost, kDevice };
  struct Side {
    Memory memory;
    std::size_t offset;  ///< Within its block.
  };

  Side inspect(const void* pointer);
  Side ask_driver(const void* pointer) const;
  void check_access(ze_device_handle_t owner);

  Context& context_;
  ze_device_handle_t device_;
  const bool computes_;
  const bool is_immediate_;
  std::map<ze_device_handle_t, bool> can_reach_;
};

}  // namespace tideline::level_zero
