#pragma once

#include <cstddef>
#include <cstdint>

#include <gtest/gtest.h>

#include <tideline/tideline.h>

#include "tests/intel_driver/control.h"

namespace tideline::test {

using xe_mock::control;

/// A runtime on all of the mock's GPUs.
class IntelGpus : public testing::Test {
 protected:
  static constexpr Grid kOneGroup = {.groups = {1}, .group_size = {64}};

  /// A plan that passes `x` from each GPU to the next, and adds `amount` each time.
  struct Relay {
    Param<int> amount;
    Plan plan;
  };
  Relay relay(const Buffer<int>& x) {
    const Graph graph = rt.graph();
    const Param<int> amount = graph.param(0);
    for (std::size_t step = 0; step < 4; ++step) {
      graph.task()
          .on(*rt.devices()[step % rt.devices().size()])
          .launch(add, kOneGroup, read_write(x), amount);
    }
    return {amount, graph.compile()};
  }

  Runtime rt{{.devices = "ze"}};
  DeviceContext& gpu = *rt.devices().front();
  const Kernel add =
      rt.compile("kernel void main(global int* x, int n) { x[get_global_id(0)] += n; }").kernel();
};

}  // namespace tideline::test
