#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <string>

#include <gtest/gtest.h>

#include <tideline/tideline.h>

#include "tests/intel_driver/control.h"

namespace tideline::test {

using xe_mock::control;

/// The mock carries out the copies of these families' copy engines.
inline bool has_working_copy_engine() {
  const char* family = std::getenv("TIDELINE_TEST_INTEL_FAMILY");
  return std::ranges::count(std::array<std::string, 4>{"pvc", "lnl", "bmg", "ptl"}, family) != 0;
}

/// A runtime on all of the mock's GPUs.
class IntelGpus : public testing::Test {
 protected:
  static constexpr Grid kOneGroup = {.groups = {1}, .group_size = {64}};
  static constexpr std::size_t kRelaySteps = 4;

  /// A plan that passes `x` from each GPU to the next, and adds `amount` each time.
  struct Relay {
    Param<int> amount;
    Plan plan;
  };
  Relay relay(const Buffer<int>& x) {
    const Graph graph = rt.graph();
    const Param<int> amount = graph.param(0);
    for (std::size_t step = 0; step < kRelaySteps; ++step) {
      graph.task()
          .on(*rt.devices()[step % rt.devices().size()])
          .launch(add, kOneGroup, read_write(x), amount);
    }
    return {amount, graph.compile()};
  }

  /// Calls `submit` twice, and the second time while nothing can start. The first time
  /// lets the driver load its own kernels, for which it waits on an engine that the mock pauses
  /// too.
  template <class Submit>
  void expect_no_wait(Submit submit) {
    submit();
    finish();
    control().set_paused(true);
    const std::uint64_t batches = control().statistics().batches;
    std::future<void> returned = std::async(std::launch::async, submit);
    EXPECT_EQ(returned.wait_for(std::chrono::seconds(30)), std::future_status::ready);
    EXPECT_EQ(control().statistics().batches, batches);
    control().set_paused(false);
    returned.get();
    finish();
    EXPECT_GT(control().statistics().batches, batches);
  }

  void finish() {
    rt.wait_all();
    gpu.synchronize();
  }

  Runtime rt{{.devices = "ze"}};
  DeviceContext& gpu = *rt.devices().front();
  const Kernel add =
      rt.compile("kernel void main(global int* x, int n) { x[get_global_id(0)] += n; }").kernel();
};

}  // namespace tideline::test
