#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <tideline/device_info.h>

/// What every back end must do, as named checks on the public `DeviceContext` and `Queue`.
namespace tideline::conformance {

class Fixture;
class DeviceUnderTest;

struct Check {
  std::string name;  ///< As in "copies/strided".
  std::function<void(Fixture&)> run;
};

/// All checks in a stable order, the most basic first.
std::vector<Check> all_checks();

/// From now on, a check goes on after a wrong result, and fails only if a call throws. This is for
/// a driver that computes nothing.
void ignore_wrong_results();

enum class Outcome { kPassed, kFailed, kSkipped };

struct Result {
  Outcome outcome = Outcome::kPassed;
  std::string reason = {};  ///< Why it failed or was skipped.
};

/// Runs checks on one device, which stays open between them.
class Runner {
 public:
  explicit Runner(const DeviceSpec& spec);
  ~Runner();

  /// Skips the check if the machine has no such device.
  Result run(const Check& check);

 private:
  DeviceSpec spec_;
  std::unique_ptr<DeviceUnderTest> target_;
};

}  // namespace tideline::conformance
