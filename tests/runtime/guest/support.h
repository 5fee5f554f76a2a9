#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <latch>

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/process.h"
#include "tests/support/sanitized.h"
#include "tests/support/warnings.h"

namespace tideline::test {

inline constexpr std::size_t kMiB = 1 << 20;
inline constexpr Grid kManyGroups = {.groups = {256}, .group_size = {64}};
inline constexpr std::size_t kManyItems = std::size_t{256} * 64;

inline void set_soft_limit(int resource, rlim_t value) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(resource, &limit), 0);
  limit.rlim_cur = value;
  ASSERT_EQ(setrlimit(resource, &limit), 0);
}

/// Calls `body` in two tasks that run side by side on `device`, and in a third task that runs while
/// the first two wait for it. So it meets every kind of thread that a pool of two has.
inline void on_each_kind_of_worker(Runtime& rt, DeviceContext& device,
                                   const std::function<void()>& body) {
  const auto third_ran = make_host_signal();
  std::latch both_run(3);
  for (int i = 0; i < 2; ++i) {
    rt.task().on(device).call([&] {
      body();
      both_run.arrive_and_wait();
      third_ran->wait(1);
    });
  }
  both_run.arrive_and_wait();
  rt.task().on(device).signals(third_ran->at(1)).call([&] { body(); });
  rt.wait_all();
}

/// Runs a kernel of many groups on each device, and a call that waits for a child. Under a memory
/// limit of 1 MiB its buffers evict each other.
inline void expect_mixed_work_to_run(Runtime& rt, const Kernel& increment) {
  const auto x = rt.buffer<int>(10 * kManyItems);
  const auto y = rt.buffer<int>(10 * kManyItems);
  for (DeviceContext* device : rt.devices()) {
    for (const auto& buffer : {x, y})
      rt.task().on(*device).launch(increment, kManyGroups, read_write(buffer));
  }
  std::atomic<bool> child_ran = false;
  rt.task().call([&] { rt.task().call([&] { child_ran = true; }).wait(); });
  rt.wait_all();
  EXPECT_TRUE(child_ran);
  for (const auto& buffer : {x, y})
    EXPECT_THAT(rt.download(buffer.slice(0, kManyItems)), testing::Each(rt.devices().size()));
}

inline Kernel compile_increment(const Runtime& rt) {
  return rt.compile("kernel void main(global int* x) { x[get_global_id(0)] += 1; }").kernel();
}

}  // namespace tideline::test
