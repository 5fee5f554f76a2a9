#include <ostream>
#include <utility>

#include <tideline/device_context.h>

#include "base/errors.h"
#include "devices/core/device_core.h"
#include "devices/core/kernel_variants.h"
#include "devices/core/peers.h"
#include "devices/discovery.h"
#include "devices/user_queues/user_queues.h"

namespace tideline {
namespace {

DeviceSpec select_one(std::string_view name) {
  const std::vector<DeviceSpec> specs = select_devices(name);
  if (specs.size() != 1) {
    throw_invalid("\"{}\" names {} devices, and a context is for one", name, specs.size());
  }
  return specs.front();
}

}  // namespace

DeviceContext::DeviceContext(std::string_view name, const DeviceOptions& options)
    : DeviceContext(select_one(name), options) {}

DeviceContext::DeviceContext(const DeviceSpec& spec, const DeviceOptions& options)
    : core_(std::make_shared<DeviceCore>(
          spec, open_device(spec, {options.threads, options.sim, options.level_zero_context}),
          options)),
      queues_(std::make_unique<UserQueues>(core_)) {}

DeviceContext::~DeviceContext() {
  if (was_forked()) abandon(std::move(core_), std::move(queues_));
}

const DeviceSpec& DeviceContext::spec() const { return core_->spec(); }

const std::string& DeviceContext::name() const { return core_->name(); }

const DeviceProperties& DeviceContext::properties() const { return core_->properties(); }

DeviceStatistics DeviceContext::statistics() const {
  const DeviceCore::Counters& counters = core_->counters();
  return {.memory = core_->memory().statistics(),
          .transfers = counters.transfers,
          .transfer_bytes = counters.transfer_bytes,
          .evictions = counters.evictions,
          .launches = counters.launches,
          .events = counters.events,
          .waits = counters.waits};
}

bool DeviceContext::can_access(const DeviceContext& other) const {
  const DeviceCore* const both[] = {core_.get(), other.core_.get()};
  return both[0] == both[1] || probe_peers(both)[0][1];
}

TimelineSignal& DeviceContext::signal() const { return core_->timeline().signal(); }

bool DeviceContext::wait_until(std::uint64_t value, Deadline deadline) const {
  if (!signal().wait_until(value, deadline)) return false;
  if (after_wait_) after_wait_();
  return true;
}

std::uint64_t DeviceContext::next_timeline() { return core_->timeline().take_for_user(); }

std::uint64_t DeviceContext::current_timeline() const { return core_->timeline().last_taken(); }

void DeviceContext::signal_completion(std::uint64_t value) {
  core_->timeline().end_user_values(value);
}

Allocator& DeviceContext::allocator() const { return core_->memory().allocator(); }

detail::OwnedBlock DeviceContext::allocate(std::size_t count, std::size_t element_size,
                                           std::size_t alignment, MemoryKind kind) {
  return core_->memory().allocate(count, element_size, alignment, kind);
}

Queue DeviceContext::create_queue(const QueueOptions& options) { return queues_->create(options); }

void DeviceContext::synchronize() { queues_->synchronize(); }

Queue& DeviceContext::blocking_queue() { return queues_->blocking(); }

Program DeviceContext::compile(std::string source, CompileOptions options) const {
  return load(portable(std::move(source), std::move(options)));
}

Program DeviceContext::load(const std::vector<Image>& images) const {
  DeviceCore* const device = core_.get();
  return build_program({&device, 1}, images);
}

std::ostream& operator<<(std::ostream& out, const DeviceContext& device) {
  const std::uint64_t reached = device.signal().value();
  return out << str_format("{} ({}) at {} of {}", device.name(), device.properties().name, reached,
                           device.current_timeline());
}

}  // namespace tideline
