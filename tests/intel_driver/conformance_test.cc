// `tideline selftest` ends each check at its first wrong result, which comes early here. This runs
// each check to its end.

#include "tools/conformance/conformance.h"

#include <iostream>

#include <gtest/gtest.h>

#include <tideline/device_info.h>

namespace tideline::test {
namespace {

TEST(IntelConformance, NoCallFails) {
  conformance::ignore_wrong_results();
  conformance::Runner runner({.backend = Backend::kLevelZero});
  int passed = 0;
  for (const conformance::Check& check : conformance::all_checks()) {
    std::cout << check.name << std::endl;  // For a crash.
    const conformance::Result result = runner.run(check);
    EXPECT_NE(result.outcome, conformance::Outcome::kFailed) << check.name << ": " << result.reason;
    passed += result.outcome == conformance::Outcome::kPassed ? 1 : 0;
  }
  EXPECT_GT(passed, 50);
}

}  // namespace
}  // namespace tideline::test
