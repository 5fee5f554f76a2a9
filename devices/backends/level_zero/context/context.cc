#include "devices/backends/level_zero/context/context.h"

#include <map>
#include <utility>

#include "base/threading/thread_start_scope.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

/// The live contexts. The registry is never destroyed, so that devices can be opened while the
/// process exits.
struct ContextRegistry {
  std::recursive_mutex mutex;
  std::map<ze_driver_handle_t, std::weak_ptr<Context>> shared;
  std::map<ze_context_handle_t, std::weak_ptr<Context>> all;

  std::shared_ptr<Context> add(std::shared_ptr<Context> context) {
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
    all[context->handle()] = context;
    return context;
  }
};

ContextRegistry& registry() {
  static auto* instance = new ContextRegistry;
  return *instance;
}

}  // namespace

std::shared_ptr<Context> Context::shared(const InstalledDriver& driver) {
  const std::lock_guard lock(registry().mutex);
  std::weak_ptr<Context>& known = registry().shared[driver.handle];
  std::shared_ptr<Context> context = known.lock();
  if (!context || context->status() == ZE_RESULT_ERROR_DEVICE_LOST) {
    known = context = create(driver);
  }
  return context;
}

std::shared_ptr<Context> Context::create(const InstalledDriver& driver) {
  const ThreadStartScope scope;
  const auto description = typed<ze_context_desc_t>(ZE_STRUCTURE_TYPE_CONTEXT_DESC);
  auto owned = TIDELINE_ZE_CREATE(OwnedContext, zeContextCreate, driver.handle, &description);
  ze_context_handle_t handle = owned.get();
  const std::lock_guard lock(registry().mutex);
  return registry().add(std::make_shared<Context>(driver, handle, std::move(owned)));
}

std::shared_ptr<Context> Context::adopt(const InstalledDriver& driver, ze_context_handle_t handle) {
  const std::lock_guard lock(registry().mutex);
  if (std::shared_ptr<Context> known = registry().all[handle].lock()) return known;
  return registry().add(std::make_shared<Context>(driver, handle, nullptr));
}

Context::Context(const InstalledDriver& driver, ze_context_handle_t handle, OwnedContext owned)
    : driver_(driver), owned_(std::move(owned)), handle_(handle), events_(handle) {}

ze_result_t Context::status() {
  const std::lock_guard lock(mutex_);
  if (status_ != ZE_RESULT_ERROR_DEVICE_LOST) status_ = api().zeContextGetStatus(handle_);
  for (ze_device_handle_t device : keys_) {
    if (status_ == ZE_RESULT_SUCCESS) status_ = api().zeDeviceGetStatus(device);
  }
  return status_;
}

void Context::check_status() { check(status(), "zeContextGetStatus or zeDeviceGetStatus"); }

const void* Context::key_of(ze_device_handle_t device) {
  const std::lock_guard lock(mutex_);
  return static_cast<const void*>(&*keys_.insert(device).first);
}

}  // namespace tideline::level_zero
