#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include <tideline/device_info.h>

namespace tideline {

/// Ordinals and numbers of parts are below this.
inline constexpr std::size_t kMaxDevices = 1024;

/// One entry of a device list: `KIND[:FIRST[-LAST]][/PARTS]`.
struct DeviceRange {
  struct Ordinals {
    std::size_t first;
    std::size_t last;
  };
  Backend backend = Backend::kCpu;
  std::optional<Ordinals> ordinals = {};  ///< If absent, all devices of the kind.
  std::size_t parts = 0;
};

/// Parses a list with commas between its entries. It does not check that the devices exist.
std::vector<DeviceRange> parse_device_list(std::string_view list);

}  // namespace tideline
