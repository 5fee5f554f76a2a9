#include "devices/backends/cpu/driver.h"

#include "base/errors.h"
#include "base/threading/cpus.h"
#include "devices/backends/cpu/device.h"

namespace tideline::cpu {
namespace {

constexpr std::size_t kMaxThreads = 4096;

std::vector<DeviceProperties> discover() { return {host_properties(available_cpus())}; }

std::shared_ptr<backend::Device> open(const DeviceSpec& spec, const backend::OpenOptions& options) {
  std::size_t threads = options.threads != 0 ? options.threads : available_cpus();
  if (threads > kMaxThreads)
    throw_invalid("{} threads are more than the limit of {}", threads, kMaxThreads);
  if (spec.parts > threads) {
    throw_invalid("cpu cannot be split into {} parts with {} threads; each part needs one",
                  spec.parts, threads);
  }
  if (spec.parts != 0) threads = threads / spec.parts + (spec.part < threads % spec.parts ? 1 : 0);
  return std::make_shared<Device>(host_properties(threads));
}

}  // namespace

const backend::Driver kDriver = {discover, open};

}  // namespace tideline::cpu
