#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include <tideline/runtime.h>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/thread.h"
#include "devices/core/kernel_variants.h"
#include "devices/discovery.h"
#include "runtime/graph/recorder.h"
#include "runtime/submission/checks.h"
#include "runtime/submission/data_movement.h"
#include "scheduler/diagnostics/wait_for_graph.h"

namespace tideline {
namespace {

scheduler::Devices open_devices(const RuntimeOptions& options) {
  const DeviceOptions device_options{.allocator = options.allocator,
                                     .threads = options.threads,
                                     .memory_limit = options.memory_limit,
                                     .sim = options.sim,
                                     .level_zero_context = options.level_zero_context,
                                     .check_bounds = options.check_bounds};
  scheduler::Devices devices;
  const bool are_named = !options.devices.empty();
  for (const DeviceSpec& spec : are_named ? select_devices(options.devices) : default_devices()) {
    try {
      devices.push_back(std::make_unique<scheduler::Device>(spec, device_options, devices.size()));
    } catch (const Error& error) {
      if (are_named || spec.backend == Backend::kCpu) throw;
      log(LogLevel::kWarning, "the runtime goes on without {}: {}", spec.name(), error.what());
    }
  }
  return devices;
}

void check_within_block(const void* data, std::size_t count, std::size_t element_size) {
  const std::optional<PointerInfo> block = query_pointer(data);
  if (!block) return;
  const auto left = static_cast<std::size_t>(static_cast<const std::byte*>(block->base) +
                                             block->size - static_cast<const std::byte*>(data));
  if (count <= left / element_size) return;
  throw_invalid("cannot wrap {} elements of {} bytes at {}: its block of {} ends after {} bytes",
                count, element_size, data, block->device.name(), left);
}

/// Throws if the thread cannot start.
void shut_down_on_new_thread(const std::shared_ptr<scheduler::Scheduler>& scheduler) {
  Thread("tideline-close", [scheduler] { scheduler->shut_down(); }).detach();
}

/// Retries `shut_down_on_new_thread` from the watchdog, and keeps itself alive until that succeeds.
class PostponedShutdown final : public scheduler::Watched {
 public:
  static void start(const std::shared_ptr<scheduler::Scheduler>& scheduler) {
    const auto shutdown = std::make_shared<PostponedShutdown>();
    shutdown->scheduler_ = scheduler;
    shutdown->self_ = shutdown;
    scheduler->watchdog().watch(shutdown);
  }

 private:
  bool look(Deadline) override {
    try {
      if (self_) shut_down_on_new_thread(scheduler_);
    } catch (const Error&) {
      return true;
    }
    // The new thread joins the watchdog before it drops its reference, so this one is not the last.
    scheduler_.reset();
    self_.reset();
    return false;
  }

  std::shared_ptr<scheduler::Scheduler> scheduler_;
  std::shared_ptr<PostponedShutdown> self_;
};

}  // namespace

Runtime::Runtime(const RuntimeOptions& options)
    : scheduler_(std::make_shared<scheduler::Scheduler>(
          open_devices(options),
          scheduler::SchedulerOptions{options.max_pending, options.stall_warning,
                                      options.synchronous, options.learn})) {
  for (const auto& device : scheduler_->devices()) devices_.push_back(device.get());
}

Runtime::~Runtime() {
  const scheduler::Op* task = scheduler::Op::current();
  if (was_forked()) {
    abandon(std::move(scheduler_));
  } else if (Trampoline::entered() || (task != nullptr && &task->context() == scheduler_.get())) {
    // A shutdown on this thread would wait for the code that is destroying the runtime.
    try {
      shut_down_on_new_thread(scheduler_);
    } catch (const Error& error) {
      log(LogLevel::kWarning, "a runtime that a task dropped stays open for now: {}", error.what());
      PostponedShutdown::start(scheduler_);
    }
  } else {
    const SleepScope sleep(std::nothrow);  // The caller may be a task of another runtime.
    scheduler_->shut_down();
  }
}

const std::vector<DeviceContext*>& Runtime::devices() const { return devices_; }

DeviceContext& Runtime::device(std::string_view name) const {
  const auto found = std::ranges::find(devices_, name, &DeviceContext::name);
  if (found != devices_.end()) return **found;
  std::string names;
  for (const DeviceContext* device : devices_)
    names += (names.empty() ? "" : ", ") + device->name();
  throw_invalid("the runtime has no device \"{}\"; it has {}", name, names);
}

Program Runtime::compile(std::string source, CompileOptions options) const {
  return load(portable(std::move(source), std::move(options)));
}

Program Runtime::load(const std::vector<Image>& images) const {
  check_process();
  std::vector<DeviceCore*> cores;
  cores.reserve(devices_.size());
  for (const DeviceContext* device : devices_) cores.push_back(&detail::Internals::core(*device));
  return build_program(cores, images);
}

detail::View Runtime::create_buffer(std::size_t count, std::size_t element_size,
                                    std::size_t alignment, bool is_zeroed) {
  return create_view(*scheduler_, count, element_size,
                     {.alignment = alignment, .is_zeroed = is_zeroed});
}

detail::View Runtime::wrap_bytes(DeviceContext* device, void* data, std::size_t count,
                                 std::size_t element_size, std::size_t alignment,
                                 bool is_exclusive) {
  scheduler::Device* home = device != nullptr ? &device_of(*scheduler_, *device) : nullptr;
  if (data == nullptr && count != 0)
    throw_invalid("cannot wrap {} elements at a null pointer", count);
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    throw_invalid("cannot wrap {}: its elements need an alignment of {} bytes", data, alignment);
  }
  check_process();
  check_within_block(data, count, element_size);
  return create_view(*scheduler_, count, element_size,
                     {.alignment = alignment,
                      .external_data = static_cast<std::byte*>(data),
                      .external_owner = home != nullptr ? scheduler_->memory_space(*home) : nullptr,
                      .is_exclusive = is_exclusive});
}

Task Runtime::bring(const detail::View& view, DeviceContext* device,
                    std::source_location location) {
  return submit_prefetch(*scheduler_, view, device, location);
}

Task Runtime::pin_bytes(const detail::View& view, DeviceContext& device,
                        std::source_location location) {
  return submit_pin(*scheduler_, view, device, location);
}

void Runtime::unpin_bytes(const detail::View& view, DeviceContext& device) {
  end_pins(*scheduler_, view, device);
}

void Runtime::upload_bytes(const detail::View& view, std::span<const std::byte> bytes,
                           std::source_location location) {
  submit_upload(*scheduler_, view, bytes, location);
}

void Runtime::download_bytes(const detail::View& view, std::span<std::byte> bytes,
                             std::source_location location) {
  run_download(*scheduler_, view, bytes, location);
}

Graph Runtime::graph() { return Graph(std::make_shared<detail::Recorder>(scheduler_)); }

void Runtime::wait_all() { scheduler_->wait_all(); }

void Runtime::start_trace(const TraceOptions& options) {
  check_process();
  scheduler_->tracer().start(options);
}

Trace Runtime::stop_trace() {
  check_process();
  return scheduler_->tracer().stop();
}

std::string Runtime::explain() const {
  check_process();
  return scheduler::WaitForGraph(*scheduler_).text();
}

}  // namespace tideline
