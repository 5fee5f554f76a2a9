#pragma once

#include <cstdlib>
#include <functional>

#include <gtest/gtest.h>
#include <unistd.h>

namespace tideline::test {

/// Runs `check` in a new process of this program, and fails if it fails, crashes or hangs there.
inline void in_new_process(const std::function<void()>& check) {
  const auto run = [&] {
    constexpr unsigned kSecondsUntilHung = 60;
    alarm(kSecondsUntilHung);
    dup2(STDERR_FILENO, STDOUT_FILENO);  // Only standard error is shown if the child fails.
    testing::UnitTest::GetInstance()->listeners().SuppressEventForwarding(false);
    check();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace tideline::test
