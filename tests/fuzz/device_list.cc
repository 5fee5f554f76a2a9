#include "devices/hal/device_list.h"

#include <algorithm>
#include <string>

#include <tideline/error.h>

#include "tests/fuzz/targets.h"

namespace tideline::fuzz {
namespace {

std::string spell(const std::vector<DeviceRange>& ranges) {
  std::string list;
  for (const auto& [backend, ordinals, parts] : ranges) {
    if (!list.empty()) list += ',';
    list += to_string(backend);
    if (ordinals) {
      require(ordinals->first <= ordinals->last && ordinals->last < kMaxDevices);
      list += ':' + std::to_string(ordinals->first) + '-' + std::to_string(ordinals->last);
    }
    require(parts < kMaxDevices);
    if (parts != 0) list += '/' + std::to_string(parts);
  }
  return list;
}

}  // namespace

bool device_list(std::string_view bytes) {
  std::vector<DeviceRange> ranges;
  try {
    ranges = parse_device_list(bytes);
  } catch (const Error& error) {
    require(error.code() == ErrorCode::kInvalidArgument);
    return false;
  }
  require(std::ssize(ranges) == std::ranges::count(bytes, ',') + 1);
  const std::string list = spell(ranges);
  require(spell(parse_device_list(list)) == list);
  return true;
}

}  // namespace tideline::fuzz
