#include "scheduler/machine/estimator.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/logging.h"

namespace tideline::scheduler {

KernelTimes& Estimator::find_or_add(std::uint64_t fingerprint) {
  const std::lock_guard lock(mutex_);
  auto entry = kernels_.find(fingerprint);
  if (entry == kernels_.end()) {
    if (uses_cache_ && stored_.empty()) load();
    std::vector<TimeModel> models;
    models.reserve(stored_.size());
    for (const auto& [kernels, links] : stored_) {
      const auto found = std::ranges::find(kernels, fingerprint, &StoredTimes::Kernel::fingerprint);
      models.push_back(found != kernels.end() ? found->model : TimeModel());
    }
    entry = kernels_.try_emplace(fingerprint, fingerprint, devices_, std::move(models)).first;
  }
  recent_[fingerprint % recent_.size()].store(&entry->second, std::memory_order_release);
  return entry->second;
}

void Estimator::load() {
  for (const std::unique_ptr<Device>& device : devices_) {
    for (const auto& [name, bandwidth] : stored_.emplace_back(StoredTimes::load(*device)).links) {
      const auto source = std::ranges::find(devices_, name, &Device::name);
      if (source != devices_.end()) device->link_times(**source).assume(bandwidth);
    }
  }
}

void Estimator::save() noexcept {
  if (!uses_cache_) return;
  try {
    const std::lock_guard lock(mutex_);
    for (const std::unique_ptr<Device>& device : devices_) {
      StoredTimes news;
      for (auto& [fingerprint, times] : kernels_) {
        if (std::optional<TimeModel> model = times.news_of(*device))
          news.kernels.push_back({fingerprint, std::move(*model)});
      }
      for (const std::unique_ptr<Device>& source : devices_) {
        if (const double bandwidth = device->link_times(*source).bandwidth(); bandwidth != 0)
          news.links.push_back({source->name(), bandwidth});
      }
      if (!news.kernels.empty() || !news.links.empty()) std::move(news).save(*device);
    }
  } catch (const std::exception& error) {
    log(LogLevel::kInfo, "cannot save the measured times: {}", error.what());
  }
}

}  // namespace tideline::scheduler
