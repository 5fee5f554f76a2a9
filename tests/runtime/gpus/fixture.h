#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>

#include <gtest/gtest.h>

#include <tideline/tideline.h>

#include "tests/support/devices.h"

namespace tideline::test {

inline constexpr std::size_t kMiB = 1 << 20;

/// Longer than anything takes that is not stuck.
inline constexpr std::chrono::seconds kPatience{30};

inline constexpr Grid kSingle = {.group_size = {1}};

/// Words that are given by their address are hidden from the runtime, and so order nothing.
inline constexpr const char* kKernels = R"(
  kernel void increment(global int* x) { x[get_global_id(0)] += 1; }
  kernel void store(ulong address, int value) { *(global int*)address = value; }
  kernel void load(ulong address, global int* x) { *x = *(global int*)address; }
  kernel void spin(ulong address) { while (*(volatile global int*)address == 0) {} })";

inline std::uint64_t address_of(const Allocation<int>& word) {
  return reinterpret_cast<std::uint64_t>(word.data());
}

/// Its parameter is a list of devices.
class OnDevices : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { SKIP_WITHOUT(GetParam()); }
};

/// One GPU, and two that are to exchange data.
class Gpu : public OnDevices {};
class GpuPair : public OnDevices {};

/// A kernel that runs until it is released. If the test gets stuck behind it, that fails the test
/// and releases it.
class Spinner {
 public:
  Spinner(Runtime& rt, DeviceContext& device)
      : rt_(rt),
        device_(device),
        kernel_(rt.compile(kKernels).kernel("spin")),
        flag_(device.alloc_host<int>(1)) {
    *flag_.data() = 0;
    releaser_ = std::thread([this] {
      EXPECT_TRUE(released_->wait(1, kPatience)) << "the test waited for the kernel that it holds";
      std::atomic_ref(*flag_.data()).store(1);
    });
  }
  ~Spinner() {
    release();
    releaser_.join();
    EXPECT_NO_THROW(rt_.wait_all());  // The kernel still reads the flag.
  }
  Spinner(const Spinner&) = delete;
  Spinner& operator=(const Spinner&) = delete;

  /// Keeps later work on `buffer` in the device's queues.
  Task hold(const Buffer<int>& buffer) {
    return rt_.task()
        .on(device_)
        .uses(read_write(buffer))
        .launch(kernel_, kSingle, address_of(flag_));
  }
  void release() { released_->signal(1); }

 private:
  Runtime& rt_;
  DeviceContext& device_;
  const Kernel kernel_;
  const Allocation<int> flag_;
  const std::shared_ptr<TimelineSignal> released_ = make_host_signal();
  std::thread releaser_;
};

}  // namespace tideline::test
