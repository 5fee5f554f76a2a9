#include "tests/intel_driver/mock/family.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <span>

#include <xe_drm.h>

namespace tideline::xe_mock {
namespace {

constexpr std::uint32_t kTicksPerSecond = 19'200'000;
constexpr std::uint32_t kClockBits = 36;
constexpr std::uint16_t kSystemRegion = 0;
constexpr std::uint16_t kLocalRegion = 1;

// clang-format off
constexpr Family kFamilies[] = {
    // name, PCI id and revision, IP version, address bits, GiB, subslices and EUs, engines
    {"tgl", 0x9a49, 0x08, {},          48,  0,  6, 16, 1, 0, 1},
    {"dg2", 0x56a0, 0x08, {},          48, 16, 32, 16, 1, 4, 1},
    {"pvc", 0x0bda, 0x2f, {},          57, 48, 56,  8, 0, 4, 9},
    {"mtl", 0x7d55, 0x08, {12, 71, 4}, 48,  0,  8, 16, 1, 1, 1},
    {"lnl", 0x64a0, 0x08, {20, 4, 4},  48,  0,  8,  8, 1, 1, 2},
    {"bmg", 0xe20b, 0x08, {20, 1, 0},  48, 12, 20,  8, 1, 1, 2},
    {"ptl", 0xb080, 0x08, {30, 0, 4},  48,  0, 12,  8, 1, 1, 2},
};
// clang-format on

std::uint64_t host_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class T>
void append(std::vector<std::byte>& answer, const T& value) {
  for (const std::byte byte : std::as_bytes(std::span(&value, 1))) answer.push_back(byte);
}

/// Most answers are a 32-bit count, padding, and that many items.
template <class T>
std::vector<std::byte> counted(const std::vector<T>& items) {
  std::vector<std::byte> answer;
  append(answer, std::uint64_t{items.size()});
  for (const T& item : items) append(answer, item);
  return answer;
}

std::vector<drm_xe_engine> engines(const Family& family) {
  std::vector<drm_xe_engine> all;
  const auto add = [&](std::uint16_t engine_class, unsigned count) {
    for (std::uint16_t instance = 0; instance < count; ++instance) {
      drm_xe_engine& engine = all.emplace_back();
      engine.instance.engine_class = engine_class;
      engine.instance.engine_instance = instance;
    }
  };
  add(DRM_XE_ENGINE_CLASS_RENDER, family.render_engines);
  add(DRM_XE_ENGINE_CLASS_COPY, family.copy_engines);
  add(DRM_XE_ENGINE_CLASS_COMPUTE, family.compute_engines);
  return all;
}

std::vector<drm_xe_mem_region> memory_regions(const Family& family) {
  std::vector<drm_xe_mem_region> regions(family.memory_gib != 0 ? 2 : 1);
  drm_xe_mem_region& system = regions[kSystemRegion];
  system.mem_class = DRM_XE_MEM_REGION_CLASS_SYSMEM;
  system.min_page_size = 4 << 10;
  system.total_size = std::uint64_t{16} << 30;
  if (family.memory_gib == 0) return regions;
  drm_xe_mem_region& local = regions[kLocalRegion];
  local.mem_class = DRM_XE_MEM_REGION_CLASS_VRAM;
  local.instance = kLocalRegion;
  local.min_page_size = 64 << 10;
  local.total_size = local.cpu_visible_size = std::uint64_t{family.memory_gib} << 30;
  return regions;
}

std::vector<std::uint64_t> configuration(const Family& family) {
  std::vector<std::uint64_t> values(DRM_XE_QUERY_CONFIG_MAX_EXEC_QUEUE_PRIORITY + 1);
  values[DRM_XE_QUERY_CONFIG_REV_AND_DEVICE_ID] = family.pci_revision << 16 | family.pci_id;
  if (family.memory_gib != 0) values[DRM_XE_QUERY_CONFIG_FLAGS] = DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM;
  values[DRM_XE_QUERY_CONFIG_MIN_ALIGNMENT] = 4 << 10;
  values[DRM_XE_QUERY_CONFIG_VA_BITS] = family.address_bits;
  values[DRM_XE_QUERY_CONFIG_MAX_EXEC_QUEUE_PRIORITY] = 2;
  return values;
}

std::vector<drm_xe_gt> tiles(const Family& family) {
  drm_xe_gt tile = {};
  tile.type = DRM_XE_QUERY_GT_TYPE_MAIN;
  tile.reference_clock = kTicksPerSecond;
  tile.near_mem_regions = 1U << (family.memory_gib != 0 ? kLocalRegion : kSystemRegion);
  tile.ip_ver_major = family.ip.major;
  tile.ip_ver_minor = family.ip.minor;
  tile.ip_ver_rev = family.ip.revision;
  return {tile};
}

std::vector<std::byte> topology(const Family& family) {
  struct Mask {
    std::uint16_t tile;
    std::uint16_t type;
    std::uint32_t bytes;
    std::uint64_t bits;
  };
  std::vector<std::byte> answer;
  const auto add = [&](std::uint16_t type, unsigned count) {
    append(answer, Mask{0, type, sizeof(Mask::bits), (std::uint64_t{1} << count) - 1});
  };
  add(DRM_XE_TOPO_DSS_GEOMETRY, family.subslices);
  add(DRM_XE_TOPO_DSS_COMPUTE, family.subslices);
  add(DRM_XE_TOPO_EU_PER_DSS, family.eus_per_subslice);
  return answer;
}

std::vector<std::byte> engine_cycles() {
  drm_xe_query_engine_cycles cycles = {};
  cycles.width = kClockBits;
  cycles.engine_cycles = read_clock();
  cycles.cpu_timestamp = host_nanoseconds();
  std::vector<std::byte> answer;
  append(answer, cycles);
  return answer;
}

}  // namespace

const Family& chosen_family() {
  const char* variable = std::getenv("TIDELINE_TEST_INTEL_FAMILY");
  const char* name = variable != nullptr ? variable : "";
  const Family* found = std::ranges::find(kFamilies, name, &Family::name);
  if (found != std::end(kFamilies)) return *found;
  std::fprintf(stderr, "xe mock: there is no family \"%s\"\n", name);
  std::abort();
}

std::optional<std::vector<std::byte>> answer_query(const Family& family, std::uint32_t query) {
  switch (query) {
    case DRM_XE_DEVICE_QUERY_ENGINES:
      return counted(engines(family));
    case DRM_XE_DEVICE_QUERY_MEM_REGIONS:
      return counted(memory_regions(family));
    case DRM_XE_DEVICE_QUERY_CONFIG:
      return counted(configuration(family));
    case DRM_XE_DEVICE_QUERY_GT_LIST:
      return counted(tiles(family));
    case DRM_XE_DEVICE_QUERY_HWCONFIG:
      return std::vector<std::byte>();  // The driver then uses its own tables.
    case DRM_XE_DEVICE_QUERY_GT_TOPOLOGY:
      return topology(family);
    case DRM_XE_DEVICE_QUERY_ENGINE_CYCLES:
      return engine_cycles();
    default:
      return std::nullopt;
  }
}

std::uint64_t read_clock() {
  const auto ticks = static_cast<double>(host_nanoseconds()) * (kTicksPerSecond / 1e9);
  return static_cast<std::uint64_t>(ticks) & ((std::uint64_t{1} << kClockBits) - 1);
}

}  // namespace tideline::xe_mock
