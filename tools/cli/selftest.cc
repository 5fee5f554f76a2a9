// tideline selftest

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/utsname.h>

#include "tools/cli/command.h"
#include "tools/cli/machine.h"
#include "tools/cli/version.h"
#include "tools/conformance/conformance.h"
#include "tools/graphs/text.h"

namespace tideline::cli {
namespace {

using conformance::Check;
using conformance::Outcome;
using conformance::Result;

constexpr double kDefaultTimeout = 300;

const char* to_string(Outcome outcome) {
  if (outcome == Outcome::kPassed) return "passed";
  return outcome == Outcome::kFailed ? "failed" : "skipped";
}

std::string operating_system() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {} {}", system.sysname, system.release, system.machine);
}

/// The report. Text is printed at once, so that a driver's crash leaves the check's name visible.
class Report {
 public:
  explicit Report(OutputFormat format) : is_text_(format == OutputFormat::kText) {
    if (!is_text_) return;
    fmt::print("tideline {} on {}\n\n", TIDELINE_VERSION, operating_system());
    print_machine(discover());
    fmt::print("\n");
  }

  void begin(const DeviceSpec& device, const Check& check) {
    checks_.push_back({{"device", device.name()}, {"name", check.name}});
    if (is_text_) fmt::print("{:9} {:34} ", device.name(), check.name);
    std::fflush(stdout);
  }

  void end(const Result& result) {
    outcomes_.push_back(result.outcome);
    checks_.back()["outcome"] = to_string(result.outcome);
    if (!result.reason.empty()) checks_.back()["reason"] = result.reason;
    if (!is_text_) return;
    fmt::print("{}{}{}\n", to_string(result.outcome), result.reason.empty() ? "" : ": ",
               graphs::printable(result.reason));
  }

  ExitStatus finish() const {
    const auto passed = std::ranges::count(outcomes_, Outcome::kPassed);
    const auto failed = std::ranges::count(outcomes_, Outcome::kFailed);
    const auto skipped = std::ranges::count(outcomes_, Outcome::kSkipped);
    if (is_text_) {
      fmt::print("\n{} passed, {} failed, {} skipped\n", passed, failed, skipped);
    } else {
      Json result = {{"version", TIDELINE_VERSION},
                     {"system", operating_system()},
                     {"passed", passed},
                     {"failed", failed},
                     {"skipped", skipped}};
      result.update(describe_machine(discover()));
      result["checks"] = checks_;
      print_json(result);
    }
    std::fflush(stdout);
    return failed == 0 ? ExitStatus::kSuccess : ExitStatus::kFailure;
  }

 private:
  bool is_text_;
  Json checks_ = Json::array();
  std::vector<Outcome> outcomes_;
};

class SelftestCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.text("--devices", "LIST", devices_, kDevicesHelp);
    options.text("--only", "TEXT", only_, "Run the checks whose names have this in them");
    options.number("--timeout", timeout_, {0, 1e6},
                   fmt::format("Stop at a check that takes more seconds than this (default: {})",
                               kDefaultTimeout));
  }

  ExitStatus run(OutputFormat format) override {
    const std::vector<Check> checks = chosen_checks();
    const std::vector<DeviceSpec> devices = chosen_devices();
    Report report(format);
    for (const DeviceSpec& device : devices) {
      conformance::Runner runner(device);
      for (const Check& check : checks) {
        report.begin(device, check);
        run_check(runner, check, report);
      }
    }
    return report.finish();
  }

 private:
  std::vector<Check> chosen_checks() const {
    std::vector<Check> checks = conformance::all_checks();
    std::erase_if(checks,
                  [&](const Check& check) { return check.name.find(only_) == std::string::npos; });
    if (checks.empty()) throw UsageError("no check has " + graphs::quote(only_) + " in its name");
    return checks;
  }

  std::vector<DeviceSpec> chosen_devices() const {
    const std::unique_ptr<Runtime> runtime = open_runtime({.devices = devices_});
    std::vector<DeviceSpec> specs(runtime->devices().size());
    std::ranges::transform(runtime->devices(), specs.begin(), &DeviceContext::spec);
    return specs;
  }

  /// A check that times out ends the process, because hung work cannot be cancelled and its queue
  /// cannot be closed.
  void run_check(conformance::Runner& runner, const Check& check, Report& report) const {
    const std::chrono::duration<double> timeout(timeout_.value_or(kDefaultTimeout));
    std::future<Result> result = std::async(std::launch::async, [&] { return runner.run(check); });
    if (result.wait_for(timeout) == std::future_status::ready) return report.end(result.get());
    report.end({Outcome::kFailed,
                fmt::format("it did not end within {} s, so no more checks ran", timeout.count())});
    std::_Exit(static_cast<int>(report.finish()));
  }

  std::string devices_;
  std::string only_;
  std::optional<double> timeout_;
};

}  // namespace

std::unique_ptr<Command> make_selftest_command() { return std::make_unique<SelftestCommand>(); }

}  // namespace tideline::cli
