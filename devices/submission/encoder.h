#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include <tideline/native_context.h>

#include "devices/core/device_core.h"
#include "devices/hal/backend.h"
#include "devices/hal/launch.h"
#include "devices/submission/fault_watch.h"
#include "devices/submission/queue_locals.h"

namespace tideline {

class CommandGraph;

/// Fills `rows` rows of `width` bytes, each `pitch` bytes after the previous row.
struct StridedFill {
  void* to = nullptr;
  std::size_t pitch = 0;
  std::size_t width = 0;
  std::size_t rows = 1;
};

/// Writes one piece of work into a back end's queue. It handles the cases that back ends need not:
/// empty commands, and fills of any shape and pattern.
class Encoder {
 public:
  Encoder(backend::Queue& queue, DeviceCore& device, QueueLocals& locals)
      : queue_(&queue), sink_(queue), device_(device), locals_(locals) {}

  /// From now on, launches with bounds checks leave their faults with `watch`.
  void watch_faults(FaultWatch& watch) { faults_ = &watch; }

  /// `task` is as in `FaultWatch::add`.
  void launch(const backend::Function& function, const Grid& grid, const ArgumentBlock& arguments,
              const std::shared_ptr<const std::string>& task = nullptr);
  void copy(StridedCopy copy);
  /// Copies from peers that this device `can_replay_for`. They are not empty, and may run in any
  /// order.
  void copy_together(std::span<const StridedCopy> copies);
  /// The size of `pattern` divides the width.
  void fill(StridedFill fill, std::span<const std::byte> pattern);
  void native(const std::function<void(NativeContext&)>& function);
  /// As `backend::CommandSink::nest`. The statistics do not count the launches of `body`.
  void nest(const CommandGraph& body, const backend::Control& control);
  /// As `FaultWatch::add`, after `watch_faults`.
  backend::Overflow* watch_overflow(void (*explain)(const backend::Overflow&)) {
    return faults_->add(device_.faults(), explain);
  }
  void barrier() { sink_.barrier(); }
  std::unique_ptr<backend::Timestamp> timestamp();
  /// Waits for all of the queue's work, and throws if it faults.
  void synchronize() { queue_->record()->wait(); }

  const DeviceCore& device() const { return device_; }

  /// How many commands the driver was given.
  std::size_t commands() const { return commands_; }
  /// How many of those commands are launches.
  std::size_t launches() const { return launches_; }

 private:
  friend class Recording;
  class NestedView;

  /// An encoder that writes into a recording, and has no queue.
  Encoder(backend::CommandSink& sink, DeviceCore& device, QueueLocals& locals)
      : sink_(sink), device_(device), locals_(locals) {}

  void fill_row(std::byte* to, std::size_t bytes, std::span<const std::byte> pattern);

  backend::Queue* queue_ = nullptr;
  backend::CommandSink& sink_;
  DeviceCore& device_;
  QueueLocals& locals_;
  FaultWatch* faults_ = nullptr;
  std::size_t commands_ = 0;
  std::size_t launches_ = 0;
};

}  // namespace tideline
