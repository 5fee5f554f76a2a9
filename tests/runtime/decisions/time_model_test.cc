#include "scheduler/machine/time_model.h"

#include <cmath>
#include <cstdint>

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "devices/compiler/format/archive.h"
#include "scheduler/machine/stored_times.h"

namespace tideline::scheduler {
namespace {

/// The features of a launch with two scalars, from their octaves.
Features at(int first, int second = 0) {
  return {0, static_cast<std::int16_t>(first * kStepsPerOctave),
          static_cast<std::int16_t>(second * kStepsPerOctave)};
}

TEST(TimeModel, CoversOnlyWhatIsNearItsObservations) {
  TimeModel model;
  EXPECT_FALSE(model.covers(at(0)));
  model.observe(at(10), 1);
  EXPECT_TRUE(model.covers(at(12)));
  EXPECT_FALSE(model.covers(at(13)));
  EXPECT_FALSE(model.covers(at(10, 3)));
}

TEST(StoredTimesFormat, ChangesOnlyWithItsVersion) {
  StoredTimes times{.kernels = {{7, {}}}, .links = {{"cpu", 0.5}}};
  times.kernels[0].model.observe(at(1, 2), 4);
  EXPECT_STREQ(StoredTimes::kFormat, "measured times, version 1");
  EXPECT_EQ(fmt::format("{:02x}", fmt::join(compiler::serialize(times), "")),
            "01000000070000000000000001000000000008001000000000000000000000000000004000000800"
            "10000000000000000000000000000800100000000000000000000000000000000000000000000000"
            "00000000000000000000000000000000000000000100000003000000637075000000000000e03f");
}

TEST(TimeModel, FindsTheScalarThatMatters) {
  TimeModel model;
  for (int step = 0; step < 40; ++step)
    model.observe(at(step % 4 * 2, step * 7 % 11), std::exp2(2 * (step % 4 * 2)));
  EXPECT_NEAR(model.predict(at(3, 0)) / 64, 1, 0.1);
  EXPECT_NEAR(model.predict(at(3, 10)) / 64, 1, 0.1);
}

TEST(TimeModel, IgnoresOneOutlierAndFollowsAChange) {
  TimeModel model;
  for (const double value : {50, 1, 1, 1, 8}) model.observe(at(5), value);
  EXPECT_DOUBLE_EQ(model.predict(at(5)), 1);
  model.observe(at(5), 8);
  EXPECT_DOUBLE_EQ(model.predict(at(5)), 8);
  model.observe(at(5), 2, /*replaces_neighbours=*/true);
  EXPECT_DOUBLE_EQ(model.predict(at(5)), 2);
}

}  // namespace
}  // namespace tideline::scheduler
