// The driver calls that bursts of eager launches make.

#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/devices/level_zero/support.h"

namespace tideline::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Key;
using testing::Not;

constexpr const char* kAppendLists = "zeCommandListImmediateAppendCommandListsExp";

class LevelZeroBurst : public testing::Test {
 protected:
  static bool appends_lists() { return profile() != "old"; }

  /// The result depends on the order of the launches.
  Task mix() {
    expected = expected * 31 + ++salt;
    return rt.task().launch(kernel, kSingle, read_write(x), salt);
  }

  /// A burst is gathered only while its queue's thread is not asleep on an event, which it is soon
  /// on this slow driver. So this tries until `has_gathered()`.
  template <class Predicate>
  void submit_bursts_until(Predicate has_gathered) {
    for (int round = 0; round < 200 && !has_gathered(); ++round) {
      for (int i = 0; i < 40; ++i) mix();
      rt.wait_all();
    }
  }

  Runtime rt{{.devices = "ze:0"}};
  const Kernel kernel =
      rt.compile("kernel void mix(global uint* x, uint salt) { *x = *x * 31 + salt; }")
          .kernel("mix");
  const Buffer<std::uint32_t> x = rt.buffer<std::uint32_t>(1);
  std::uint32_t expected = 0;
  std::uint32_t salt = 0;
};

TEST_F(LevelZeroBurst, GoesToTheDriverAsOneListAndKeepsItsOrder) {
  const std::uint64_t before = control().calls()[kAppendLists];
  const auto has_gathered = [&] { return control().calls()[kAppendLists] >= before + 3; };
  submit_bursts_until([&] { return has_gathered() || (!appends_lists() && salt != 0); });
  EXPECT_EQ(has_gathered(), appends_lists());
  EXPECT_THAT(rt.download(x), ElementsAre(expected));
}

TEST_F(LevelZeroBurst, IsNotMadeOfLaunchesThatEachHaveAnEvent) {
  std::vector<Task> handles(100);
  const auto calls = calls_during([&] {
    for (Task& handle : handles) handle = mix();
    rt.wait_all();
  });
  EXPECT_THAT(calls, Not(Contains(Key(kAppendLists))));
  EXPECT_THAT(rt.download(x), ElementsAre(expected));
}

TEST_F(LevelZeroBurst, EndsThoughNobodyWaits) {
  const DeviceContext& gpu = rt.device("ze:0");
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < 20; ++i) mix();
    const Deadline latest = deadline_after(std::chrono::seconds(30));
    while (gpu.signal().value() < gpu.current_timeline() && Deadline::clock::now() < latest)
      std::this_thread::yield();
    ASSERT_EQ(gpu.signal().value(), gpu.current_timeline());
  }
}

TEST_F(LevelZeroBurst, FailsItsTasksIfTheDriverRefusesIt) {
  if (!appends_lists()) GTEST_SKIP() << "this driver's launches are not gathered";
  control().fail({kAppendLists});
  EXPECT_ERROR(kDevice, submit_bursts_until([] { return false; }), kAppendLists);
  EXPECT_EQ(control().stop_failing(), 1);
  EXPECT_ERROR(kDevice, rt.download(x));
}

}  // namespace
}  // namespace tideline::test
