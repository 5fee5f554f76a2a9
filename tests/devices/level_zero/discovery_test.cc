// The loader starts its drivers once, so each test here has a process of its own.

#include <cstdlib>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "tests/devices/level_zero/support.h"

namespace tideline::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Runs `check` in a new process, where the driver poses as `profile`.
void in_child(const char* profile, const std::function<void()>& check) {
  const auto run = [&] {
    dup2(STDERR_FILENO, STDOUT_FILENO);  // Only standard error is shown if the child fails.
    testing::UnitTest::GetInstance()->listeners().SuppressEventForwarding(false);
    test_driver::pose_as(profile);
    check();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

BackendInfo find() {
  for (BackendInfo& backend : discover()) {
    if (backend.backend == Backend::kLevelZero) return std::move(backend);
  }
  return {};
}

TEST(LevelZeroDiscovery, TellsEveryProperty) {
  in_child("new", [] {
    const BackendInfo found = find();
    ASSERT_EQ(found.devices.size(), 2);
    const DeviceProperties& gpu = found.devices[1].properties;
    EXPECT_EQ(gpu.name, "Tideline test device");
    EXPECT_EQ(gpu.vendor, "0xffff");
    EXPECT_EQ(gpu.driver_version, "0x1 (API 1.15)");
    EXPECT_EQ(gpu.global_memory, std::size_t{8} << 30);
    EXPECT_EQ(gpu.max_allocation, gpu.global_memory);
    EXPECT_EQ(gpu.local_memory, 64 << 10);
    EXPECT_EQ(gpu.max_group_size, 1024);
    EXPECT_TRUE(gpu.max_group_extent == Dim3(1024, 1024, 1024));
    EXPECT_EQ(gpu.max_groups.z, UINT32_MAX);
    EXPECT_EQ(gpu.compute_units, 8);
    EXPECT_THAT(gpu.sub_group_sizes, ElementsAre(16, 32));
    EXPECT_EQ(gpu.copy_queues, 1);
    EXPECT_TRUE(gpu.fp16 && gpu.fp64 && gpu.atomics64 && !gpu.integrated);
    EXPECT_TRUE(gpu.device_memory && gpu.host_memory && gpu.shared_memory);
  });
}

TEST(LevelZeroDiscovery, ListsAndOpensSubDevices) {
  in_child("new", [] {
    const Runtime rt({.devices = "ze/2"});
    ASSERT_EQ(rt.devices().size(), 4);
    std::set<std::array<std::uint8_t, 16>> uuids;
    for (const DeviceContext* part : rt.devices()) {
      const DeviceProperties whole = find().devices.at(part->spec().ordinal).properties;
      EXPECT_EQ(part->properties().uuid, whole.sub_devices.at(part->spec().part).uuid);
      EXPECT_EQ(part->properties().compute_units, whole.compute_units / 2);
      uuids.insert({whole.uuid, part->properties().uuid});
    }
    EXPECT_EQ(uuids.size(), 6);
    EXPECT_ERROR(kUnavailable, Runtime({.devices = "ze:0/3"}), "it has 2 sub-devices");
  });
}

TEST(LevelZeroDiscovery, CountsThroughAllDrivers) {
  in_child("two_drivers", [] {
    const BackendInfo found = find();
    ASSERT_EQ(found.devices.size(), 2);
    EXPECT_FALSE(found.devices[0].properties.integrated);
    EXPECT_TRUE(found.devices[1].properties.integrated);
    EXPECT_EQ(DeviceContext("ze:1").properties().uuid, found.devices[1].properties.uuid);
  });
}

TEST(LevelZeroDiscovery, AFailingDriverHidesNoOtherAndMovesNoOrdinalLater) {
  in_child("two_drivers", [] {
    control().fail({.function = "zeDeviceGetComputeProperties"});
    ASSERT_EQ(find().devices.size(), 1);
    EXPECT_EQ(control().stop_failing(), 1);
    EXPECT_TRUE(DeviceContext("ze:0").properties().integrated);
  });
}

TEST(LevelZeroDiscovery, ListsEveryTypeAndSchedulesOnThoseThatCompute) {
  in_child("all_types", [] {
    using enum DeviceType;
    std::vector<DeviceType> types;
    for (const DeviceInfo& device : find().devices) types.push_back(device.properties.type);
    EXPECT_THAT(types, ElementsAre(kGpu, kVpu, kCpu, kFpga, kMca));

    const Runtime rt({.devices = "ze"});
    std::vector<std::string> names;
    for (const DeviceContext* device : rt.devices()) names.push_back(device->name());
    EXPECT_THAT(names, ElementsAre("ze:0", "ze:2", "ze:3"));
    EXPECT_ERROR(kUnavailable, Runtime({.devices = "ze:1"}), "ze:1", "no compute queue");
    EXPECT_ERROR(kCompilation, rt.device("ze:3").load(spirv(native_module("signatures"))),
                 "doubles");

    DeviceContext vpu("ze:1");
    EXPECT_ERROR(kUnavailable, vpu.create_queue(), "no compute queue");
    const Block<int> value(vpu, 1);
    vpu.upload(value.get(), std::vector{5});
    EXPECT_THAT(vpu.download(value.get(), 1), ElementsAre(5));
  });
}

TEST(LevelZeroDiscovery, DistrustsPeerAccessThatDamagesBytes) {
  in_child("corrupt_peer", [] {
    std::string warnings;
    set_log_sink([&](LogLevel, std::string_view message) { warnings += message; });
    Runtime rt({.devices = "ze:0-1"});
    set_log_sink(nullptr);
    EXPECT_THAT(warnings, HasSubstr("ze:0 claims peer access to ze:1"));
    EXPECT_THAT(warnings, HasSubstr("ze:1 claims peer access to ze:0"));
    EXPECT_THAT(warnings, HasSubstr("staged through the host"));
    EXPECT_FALSE(rt.device("ze:1").can_access(rt.device("ze:0")));
    const Buffer<int> from = rt.buffer<int>(100);
    const Buffer<int> to = rt.buffer<int>(100);
    rt.task().on(rt.device("ze:0")).fill(from, 7);
    rt.task().on(rt.device("ze:1")).copy(from, to);
    EXPECT_THAT(rt.download(to), testing::Each(7));
    EXPECT_EQ(rt.device("ze:0").statistics().transfers, 1);
  });
}

std::optional<Runtime> static_runtime;

TEST(LevelZeroDiscovery, AStaticRuntimeEndsWithWorkInFlight) {
  in_child("new", [] {
    // The layer's own static objects would be destroyed first.
    setenv("ZE_ENABLE_VALIDATION_LAYER", "0", /*replace=*/1);
    Runtime& rt = static_runtime.emplace(RuntimeOptions{.devices = "ze:0"});
    const Buffer<int> values = rt.buffer<int>(1 << 20);
    for (int i = 0; i < 50; ++i) rt.task().fill(values, i);
  });
}

TEST(LevelZeroDiscovery, TellsNoDriver) {
  in_child("new", [] {
    setenv("ZE_ENABLE_ALT_DRIVERS", "libno_such_driver.so", /*replace=*/1);
    EXPECT_THAT(find().problem, HasSubstr("found no driver"));
    EXPECT_ERROR(kUnavailable, DeviceContext("ze:0"), "ze:0", "found no driver");
    EXPECT_EQ(Runtime().devices().front()->name(), "cpu");
  });
}

TEST(LevelZeroDiscovery, TellsADriverThatFailsToStart) {
  in_child("broken", [] {
    EXPECT_THAT(find().problem, HasSubstr("_driver.so failed to start"));
    EXPECT_EQ(Runtime().devices().front()->name(), "cpu");
  });
}

/// Discovery starts over until it has succeeded, so one process can fail each of its calls.
TEST(LevelZeroDiscovery, TellsEachFailedCall) {
  in_child("two_drivers", [] {
    // The first driver alone has one device, so no other device lets discovery succeed.
    setenv("ZE_ENABLE_ALT_DRIVERS", test_driver::first_driver_file().c_str(), /*replace=*/1);
    // A device's last query is for its sub-devices' queue groups.
    const test_driver::Failure last = {"zeDeviceGetCommandQueueGroupProperties", 5};
    const auto expect_told = [](const test_driver::Failure& failure) {
      control().fail(failure);
      EXPECT_THAT(find().problem, HasSubstr(failure.function + " failed with ZE_RESULT_ERROR_"))
          << "after " << failure.skipped;
    };
    expect_told(last);  // The loader's own calls come only the first time.
    auto calls = calls_during([&] { expect_told(last); });
    for (const char* starts : {"zeInit", "zeInitDrivers", "zeDriverGet"}) calls.erase(starts);
    ASSERT_GT(calls.size(), 10);
    for (const auto& [function, count] : calls) {
      for (std::uint64_t skipped = 0; skipped < count; ++skipped) expect_told({function, skipped});
    }
    control().stop_failing();
    EXPECT_EQ(find().devices.size(), 1);
  });
}

/// There are two ways to start a driver, and the loader makes calls of its own in each.
TEST(LevelZeroDiscovery, FindsTheDevicesOrTellsAFailedStart) {
  for (const char* function : {"zeInit", "zeInitDrivers", "zeDriverGet"}) {
    for (const std::uint64_t times : {std::uint64_t{1}, UINT64_MAX}) {
      in_child("new", [&] {
        control().fail({.function = function, .times = times});
        const BackendInfo found = find();
        EXPECT_GT(control().stop_failing(), 0) << function;
        if (found.devices.size() != 2) {
          EXPECT_THAT(found.problem, HasSubstr("failed")) << function;
        }
      });
    }
  }
}

}  // namespace
}  // namespace tideline::test
