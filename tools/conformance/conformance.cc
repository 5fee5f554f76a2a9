#include "tools/conformance/conformance.h"

#include <exception>
#include <utility>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {

std::vector<Check> all_checks() {
  std::vector<Check> all;
  for (const auto group :
       {memory_checks, transfer_checks, launch_checks, queue_checks, queue_option_checks,
        context_checks, timeline_checks, kernel_checks, program_checks, thread_checks}) {
    for (Check& check : group()) all.push_back(std::move(check));
  }
  return all;
}

Runner::Runner(const DeviceSpec& spec) : spec_(spec) {}

Runner::~Runner() = default;

Result Runner::run(const Check& check) {
  try {
    if (!target_) skip_if_unavailable([&] { target_ = std::make_unique<DeviceUnderTest>(spec_); });
    Fixture fixture(*target_);
    check.run(fixture);
    return {};
  } catch (const Skip& skipped) {
    return {Outcome::kSkipped, skipped.what()};
  } catch (const std::exception& error) {
    // Reopen the device, because a failed timeline or a value that never ended would fail the next
    // check too.
    target_.reset();
    return {Outcome::kFailed, error.what()};
  }
}

}  // namespace tideline::conformance
