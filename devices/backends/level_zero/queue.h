#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>

#include <tideline/level_zero.h>

#include "devices/backends/level_zero/context/context.h"
#include "devices/backends/level_zero/context/event.h"
#include "devices/backends/level_zero/context/timestamps.h"
#include "devices/backends/level_zero/copies.h"
#include "devices/backends/level_zero/loader/hardware.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// Appends a fill. `pattern` must outlive the work.
void append_fill(ze_command_list_handle_t list, void* to, std::size_t bytes,
                 std::span<const std::byte> pattern);

struct CommandQueue {
  std::shared_ptr<Context> context;
  OwnedCommandQueue handle;
};

/// The base of both kinds of queue. It appends commands to a list, which a subclass provides and
/// submits. If the driver has no in-order lists, barriers keep the order.
class Queue : public backend::Queue {
 public:
  struct Setup {
    std::shared_ptr<Context> context;
    const Hardware& hardware;
    QueueGroup group;
    QueueOptions options;

    bool list_is_in_order() const {
      return options.in_order && context->features().has_in_order_lists();
    }
    /// The descriptor of an asynchronous queue or immediate list, with no flags.
    ze_command_queue_desc_t description() const;
    OwnedCommandQueue create_command_queue() const;
    /// A regular list for the same group, which is in order if the queue's list is.
    OwnedList create_list() const;
  };

  virtual QueueHandles handles() const = 0;

  void launch(const backend::Function& function, const Grid& grid,
              std::span<const std::byte> arguments) final;
  void copy(const StridedCopy& copy) final;
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) override;
  std::size_t max_fill_pattern() const override { return setup_.group.max_fill_pattern; }
  std::unique_ptr<backend::Event> record() final;
  void wait(backend::Event& event) final;
  void barrier() final;
  std::unique_ptr<backend::Timestamp> timestamp() final;
  void quiesce() noexcept final;
  void with_native(const std::function<void(void* handle)>& function) final;

  const Setup& setup() const { return setup_; }

  /// A compute queue of the same priority on `hardware`, which is this device or a peer, for closed
  /// lists. It is made at first use.
  const std::shared_ptr<CommandQueue>& replay_queue(const Hardware& hardware);

 protected:
  explicit Queue(const Setup& setup);

 private:
  /// The list that takes commands now.
  virtual ze_command_list_handle_t list() = 0;
  virtual ze_command_list_handle_t list_for_launch() { return list(); }
  /// Submits the commands so far, followed by an event that takes over `patterns`.
  virtual std::unique_ptr<Event> submit(FillPatterns& patterns) = 0;
  /// Blocks until the device has ended all submitted commands.
  virtual void drain() = 0;

  /// Returns `open`, the list for the next command, after a barrier if the order needs one.
  ze_command_list_handle_t next(ze_command_list_handle_t open);
  ze_command_list_handle_t next() { return next(list()); }

  const Setup setup_;
  const bool barriers_keep_order_;

  CopyPolicy copy_policy_;
  bool needs_barrier_ = false;
  FillPatterns patterns_;  // The patterns of the fills since the last event.
  const std::shared_ptr<TimestampStore> timestamps_;
  std::map<const Hardware*, std::shared_ptr<CommandQueue>> replay_queues_;
};

}  // namespace tideline::level_zero
