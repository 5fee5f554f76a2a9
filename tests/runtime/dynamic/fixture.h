#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <stdexcept>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline::test {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

/// A runtime with two threads, on the list of devices that is the test's parameter. `far` is the
/// last of them, and `host` the last that can run a `call`.
class Dynamic : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    rt = std::make_unique<Runtime>(RuntimeOptions{.devices = GetParam(), .threads = 2});
    far = rt->devices().back();
    host = far->name().starts_with("sim") ? far : rt->devices().front();
    x = rt->buffer<int>(4);
    y = rt->buffer<int>(4);
    flag = rt->buffer<int>(1);
  }

  TaskBuilder split() { return rt->task("split").split(rt->devices()); }
  Kernel kernel(const char* source) { return rt->compile(source).kernel("f"); }
  TaskBuilder on_far(const char* name = "") { return rt->task(name).on(*far); }
  TaskBuilder on_host(const char* name = "") { return rt->task(name).on(*host); }

  /// Adds its second argument to each element of its first.
  Kernel add() {
    return rt
        ->compile("kernel void add(global int* x, int value) { x[get_global_id(0)] += value; }")
        .kernel("add");
  }

  /// Leaves `view` as failed bytes.
  void spoil(const Buffer<int>& view) {
    const Task task = on_host("spoiler").call(
        [](std::span<int>) { throw std::domain_error("boom"); }, write(view));
    EXPECT_ERROR(kTaskFailed, task.wait(), "boom");
  }

  std::unique_ptr<Runtime> rt;
  DeviceContext* far = nullptr;
  DeviceContext* host = nullptr;
  Buffer<int> x, y, flag;
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
};

#define ON_ALL_DEVICES(Suite)                                                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cpu,sim:0", "cpu,ze:0", "cpu,cuda:0"), \
                           name_of_devices)

}  // namespace tideline::test
