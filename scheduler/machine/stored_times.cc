#include "scheduler/machine/stored_times.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "devices/compiler/cache.h"
#include "devices/compiler/format/archive.h"

namespace tideline::scheduler {
namespace {

std::vector<std::string> cache_key_of(const Device& device) {
  const DeviceProperties& properties = device.properties();
  return {StoredTimes::kFormat, device.name(), properties.name, properties.driver_version,
          str_format("{} units, {} lanes, checks {}", properties.compute_units, device.lanes(),
                     device.core().checks_bounds())};
}

/// Appends those of `older` whose key is not in `newer`, up to a limit.
template <class Entry, class Key>
void append_others(std::vector<Entry>& newer, std::vector<Entry>& older, Key Entry::* key) {
  constexpr std::size_t kMostEntries = 512;
  for (Entry& entry : older) {
    if (std::ranges::find(newer, entry.*key, key) == newer.end()) newer.push_back(std::move(entry));
  }
  newer.resize(std::min(newer.size(), kMostEntries));
}

}  // namespace

StoredTimes StoredTimes::load(const Device& device) {
  const std::string bytes = compiler::Cache::of_user().find(cache_key_of(device)).value_or("");
  return compiler::deserialize<StoredTimes>(bytes).value_or(StoredTimes());
}

void StoredTimes::save(const Device& device) && {
  StoredTimes older = load(device);
  append_others(kernels, older.kernels, &Kernel::fingerprint);
  append_others(links, older.links, &Link::source);
  compiler::Cache::of_user().put(cache_key_of(device), compiler::serialize(*this));
}

}  // namespace tideline::scheduler
