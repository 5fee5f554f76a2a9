// Each conformance check on each back end, as in `--gtest_filter='cuda.copies/*'`.

#include "tools/conformance/conformance.h"

#include <memory>
#include <utility>

#include <gtest/gtest.h>

namespace tideline::conformance {
namespace {

constexpr std::pair<const char*, DeviceSpec> kDevices[] = {
    {"cpu", {.backend = Backend::kCpu}},
    {"sim", {.backend = Backend::kSim}},
    {"ze", {.backend = Backend::kLevelZero}},
    {"ze_part", {.backend = Backend::kLevelZero, .part = 1, .parts = 2}},
    {"cuda", {.backend = Backend::kCuda}},
    {"cuda_part", {.backend = Backend::kCuda, .part = 1, .parts = 4}}};

/// A suite is one device's checks, which share a runner.
class Conformance : public testing::Test {
 public:
  Conformance(const DeviceSpec& spec, Check check) : spec_(spec), check_(std::move(check)) {}

  static void TearDownTestSuite() { runner.reset(); }

 private:
  void TestBody() override {
    if (!runner) runner = std::make_unique<Runner>(spec_);
    const auto [outcome, reason] = runner->run(check_);
    if (outcome == Outcome::kSkipped) GTEST_SKIP() << reason;
    EXPECT_TRUE(outcome == Outcome::kPassed) << reason;
  }

  static inline std::unique_ptr<Runner> runner;
  DeviceSpec spec_;
  Check check_;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): every TEST registers itself so.
[[maybe_unused]] const bool kRegistered = [] {
  for (const auto& [suite, spec] : kDevices) {
    for (const Check& check : all_checks()) {
      testing::RegisterTest(suite, check.name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                            [spec, check] { return new Conformance(spec, check); });
    }
  }
  return true;
}();

TEST(Runner, TellsAFailureAndGoesOn) {
  Runner runner({});
  const Result failed = runner.run({"throws", [](Fixture&) { throw std::runtime_error("why"); }});
  EXPECT_EQ(failed.outcome, Outcome::kFailed);
  EXPECT_EQ(failed.reason, "why");
  EXPECT_EQ(runner.run(all_checks().front()).outcome, Outcome::kPassed);
}

}  // namespace
}  // namespace tideline::conformance
