#include "scheduler/splitting/distribution.h"

#include <atomic>
#include <chrono>
#include <cstddef>
#include <vector>

#include "tests/runtime/split/fixture.h"

namespace tideline::test {
namespace {

using scheduler::Distribution;
using scheduler::LaunchCost;

/// A distribution over pretend devices.
class Pretend {
 public:
  Pretend(std::size_t devices, bool uses_all)
      : distribution_(std::vector<scheduler::Device*>(devices), uses_all) {}

  /// Where the shares end for a launch that takes so many `seconds` on each device.
  std::vector<std::size_t> cut(const std::vector<double>& seconds, std::size_t rows = 700,
                               bool is_measured = true) {
    std::vector<LaunchCost> costs;
    costs.reserve(seconds.size());
    for (const double time : seconds)
      costs.push_back({.seconds = time, .is_measured = is_measured, .model = model});
    const auto cuts = distribution_.cut(
        {this, rows, 1, 1, [&](const auto&) { return costs; }, /*may_probe=*/true});
    std::vector<std::size_t> ends;
    ends.reserve(cuts.shares.size());
    for (const auto& share : cuts.shares) ends.push_back(share.end);
    return ends;
  }

  /// The same after enough launches for settled shares to notice a change.
  std::vector<std::size_t> cut_later(const std::vector<double>& seconds) {
    for (int launch = 0; launch < 16; ++launch) cut(seconds);
    return cut(seconds);
  }

  const void* model = nullptr;

 private:
  Distribution distribution_;
};

TEST(Distribution, FollowsTheSpeedsAndThenOnlyATwofoldChange) {
  Pretend devices(3, false);
  EXPECT_THAT(devices.cut({1, 1, 1}), ElementsAre(233, 467, 700));
  for (int launch = 1; launch < 10; ++launch)
    EXPECT_THAT(devices.cut({4, 2, 1}), ElementsAre(100, 300, 700));
  EXPECT_THAT(devices.cut_later({2.1, 2, 1.9}), ElementsAre(100, 300, 700));
  EXPECT_THAT(devices.cut_later({4, 2, 4}), ElementsAre(175, 525, 700));
}

TEST(Distribution, GivesTwinsEqualSharesUnlessOneIsClearlySlower) {
  Pretend twins(2, true);
  twins.model = &twins;
  EXPECT_THAT(twins.cut({20e-6, 35e-6}), ElementsAre(350, 700));
  EXPECT_THAT(twins.cut({30e-6, 400e-6}), ElementsAre(350, 700));  // The host was late once.
  EXPECT_THAT(twins.cut({20e-3, 50e-3}), ElementsAre(500, 700));
}

TEST(Distribution, DoesNotMoveDataForASmallGain) {
  Pretend devices(2, false);
  EXPECT_THAT(devices.cut({1, 1}), ElementsAre(350, 700));
  EXPECT_THAT(devices.cut({1.1, 1}), ElementsAre(350, 700));
}

TEST(Distribution, GivesADeviceThatDoesNotHelpNothingUnlessItWasNamed) {
  EXPECT_THAT(Pretend(2, false).cut({1000, 1}), ElementsAre(0, 700));
  EXPECT_THAT(Pretend(2, false).cut({3e-6, 4e-6}), ElementsAre(700, 700));
  EXPECT_THAT(Pretend(2, true).cut({1e6, 1}), ElementsAre(1, 700));
  EXPECT_THAT(Pretend(4, true).cut({1, 1, 1, 1}, 2), ElementsAre(1, 2, 2, 2));
}

TEST(Distribution, TriesAnUnmeasuredDeviceTwiceWithASmallShare) {
  Pretend devices(2, false);
  for (const std::size_t probed_rows : {7, 7, 0})
    EXPECT_THAT(devices.cut({99, 1}, 700, /*is_measured=*/false), ElementsAre(probed_rows, 700));
}

TEST(Distribution, CutsAFineLaunchWhereACoarseOneWasCut) {
  Pretend devices(3, true);
  EXPECT_THAT(devices.cut({1, 1, 1}, 100), ElementsAre(33, 67, 100));
  EXPECT_THAT(devices.cut({1, 1, 1}, 100'000), ElementsAre(33'000, 67'000, 100'000));
}

TEST(Split, GivesAFasterDeviceMoreRows) {
  constexpr std::size_t kItems = 1 << 14;
  std::atomic<std::size_t> items_of_slow{0};
  const auto duration = [&](const SimCommand& command) {
    const bool is_slow = command.device == "sim:0";
    if (is_slow && !command.kernel.empty()) items_of_slow = command.work_items;
    return command.work_items * std::chrono::nanoseconds(is_slow ? 32'000 : 500);
  };
  Machine machine({.devices = "sim:0-1", .sim = {.duration = duration}});
  const auto x = machine.rt.buffer<int>(kItems);
  for (int launch = 0; launch < 10; ++launch)
    machine.split().launch(machine.increment, Range{kItems}, read_write(x, part)).wait();
  EXPECT_LT(items_of_slow, kItems / 2);
  EXPECT_THAT(machine.rt.download(x), Each(10));
}

}  // namespace
}  // namespace tideline::test
