#pragma once

#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline::test {

using testing::Each;
using testing::ElementsAre;

inline constexpr char kSplitKernels[] = R"(
  kernel void number(global int* out) { out[get_global_linear_id()] = get_global_linear_id(); }
  kernel void increment(global int* x) { x[get_global_linear_id()] += 1; }
  kernel void blur(global const int* in, global int* out, int reach) {
    const int x = get_global_id(0), y = get_global_id(1);
    const int width = get_global_size(0), height = get_global_size(1);
    out[y * width + x] =
        in[max(y - reach, 0) * width + x] + in[min(y + reach, height - 1) * width + x];
  }
  kernel void sum(global const int* in, global int* total) {
    const int own = work_group_reduce_add(in[get_global_id(0)]);
    if (get_local_id(0) == 0) atomic_add(total, own);
  })";

inline std::vector<int> numbers_below(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// A runtime and the kernels above.
struct Machine {
  explicit Machine(RuntimeOptions options) : rt((options.learn = false, options)) {}

  /// A builder that gives each device a chunk.
  TaskBuilder split() { return rt.task("split").split(rt.devices()); }
  Kernel compile(const std::string& source) { return rt.compile(source).kernel("f"); }
  std::uint64_t total(std::uint64_t DeviceStatistics::* counter) const {
    std::uint64_t sum = 0;
    for (const DeviceContext* device : rt.devices()) sum += device->statistics().*counter;
    return sum;
  }

  Runtime rt;
  Program program = rt.compile(kSplitKernels);
  Kernel number = program.kernel("number");
  Kernel increment = program.kernel("increment");
  Kernel blur = program.kernel("blur");
  Kernel sum = program.kernel("sum");
};

/// A machine with the devices that are the test's parameter.
class OnDevices : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    machine = std::make_unique<Machine>(RuntimeOptions{.devices = GetParam()});
    rt = &machine->rt;
  }

  std::unique_ptr<Machine> machine;
  Runtime* rt = nullptr;
};

#define ON_EACH_MACHINE(Suite)                                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                                       \
                           testing::Values("cpu", "sim:0-3", "cpu,sim:0-1", "ze:0-1",     \
                                           "cpu,sim:0,ze:0", "cuda:0/4", "cpu,cuda:0/4"), \
                           name_of_devices)

}  // namespace tideline::test
