// tideline run

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <tideline/tideline.h>

#include "tools/cli/command.h"
#include "tools/cli/machine.h"
#include "tools/cli/output.h"
#include "tools/cli/output_file.h"
#include "tools/cli/progress.h"
#include "tools/cli/workload_choice.h"
#include "tools/graphs/text.h"

namespace tideline::cli {
namespace {

/// What a device did in the last run.
struct DeviceSummary {
  const DeviceContext* device = nullptr;
  std::size_t tasks = 0;
  std::uint64_t transfers = 0;
  std::uint64_t transfer_bytes = 0;
  std::uint64_t evictions = 0;
  std::size_t peak_memory = 0;  // Over all runs.
};

struct Summary {
  std::string name;
  workloads::Description description;
  std::vector<double> seconds = {};  // Of each run.
  std::vector<DeviceSummary> devices = {};
  std::optional<std::string> mismatch = std::nullopt;

  std::size_t tasks() const {
    std::size_t total = 0;
    for (const DeviceSummary& device : devices) total += device.tasks;
    return total;
  }

  double median_seconds() const {
    std::vector<double> sorted = seconds;
    std::ranges::sort(sorted);
    return std::midpoint(sorted[(sorted.size() - 1) / 2], sorted[sorted.size() / 2]);
  }
};

/// Replaces what the summary says of each device. `before` is from the start of the run.
void add_run(const workloads::Run& run, const std::vector<DeviceContext*>& devices,
             const std::vector<DeviceStatistics>& before, Summary& summary) {
  summary.seconds.push_back(run.seconds);
  summary.devices.clear();
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceStatistics after = devices[i]->statistics();
    summary.devices.push_back({devices[i], run.tasks[i], after.transfers - before[i].transfers,
                               after.transfer_bytes - before[i].transfer_bytes,
                               after.evictions - before[i].evictions, after.memory.device.peak});
  }
}

std::string describe(const workloads::ProgressMeter& meter) {
  const auto [submitted, ended] = meter.read();
  return submitted == 0 ? "" : fmt::format(": {:.0f}% of {} tasks", 100 * ended, submitted);
}

void print_as_json(const Summary& summary) {
  Json result = {{"workload", summary.name},      {"tasks", summary.tasks()},
                 {"verified", !summary.mismatch}, {"seconds", summary.median_seconds()},
                 {"devices", Json::array()},      {"runs", summary.seconds}};
  for (const DeviceSummary& device : summary.devices) {
    result["devices"].push_back({{"name", device.device->name()},
                                 {"tasks", device.tasks},
                                 {"transfers", device.transfers},
                                 {"transfer_bytes", device.transfer_bytes},
                                 {"evictions", device.evictions},
                                 {"peak_memory", device.peak_memory}});
  }
  for (const auto& [name, value] : summary.description.parameters) result["scale"][name] = value;
  if (summary.mismatch) result["mismatch"] = *summary.mismatch;
  print_json(result);
}

void print_as_text(const Summary& summary) {
  fmt::print("{}: {}\n\n", graphs::printable(summary.name), summary.description.text);
  std::vector<std::vector<std::string>> rows = {
      {"device", "tasks", "copies", "copied", "evictions", "peak memory", "model"}};
  for (const auto& [device, tasks, transfers, transfer_bytes, evictions, peak] : summary.devices) {
    rows.push_back({device->name(), std::to_string(tasks), std::to_string(transfers),
                    format_bytes(transfer_bytes), std::to_string(evictions), format_bytes(peak),
                    device->properties().name});
  }
  print_table(rows);
  fmt::print("\n{} tasks in {:.3g} s", summary.tasks(), summary.median_seconds());
  if (summary.seconds.size() > 1) {
    const auto [fastest, slowest] = std::ranges::minmax(summary.seconds);
    fmt::print(" (median of {} runs, {:.3g} to {:.3g} s)", summary.seconds.size(), fastest,
               slowest);
  }
  fmt::print(": {}\n", summary.mismatch ? "WRONG: " + *summary.mismatch : "verified");
}

class RunCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.text("--devices", "LIST", devices_, kDevicesHelp);
    options.count("--threads", threads_, {1, 4096},
                  "How many tasks may run on the CPU at once (default: one for each CPU)");
    options.bytes("--memory-limit", memory_limit_, {1, 1e15},
                  "The most to take on each device that has its own memory, such as 64M");
    options.count("--repeat", repeat_, {1, workloads::kMaxRuns},
                  "Record a plan, then replay and check it this many times");
    options.text("--trace", "FILE", trace_path_, "Write the last run as JSON for Perfetto");
    options.text("--report", "FILE", report_path_,
                 "Write the last run as a web page: a timeline, and where the time went");
    options.text("--dot", "FILE", dot_path_,
                 "Write the task graph for Graphviz; with --repeat, the plan");
    choice_.declare(options);
  }

  ExitStatus run(OutputFormat format) override {
    check_outputs({{"--trace", trace_path_}, {"--report", report_path_}, {"--dot", dot_path_}},
                  choice_.input_path());
    std::unique_ptr<Runtime> runtime;
    const Summary summary = [&] {
      Progress progress;
      progress.show("setting up");
      const WorkloadChoice::Factory make_workload = choice_.resolve(
          {.runs = repeat_.value_or(1), .is_recorded = repeat_ || !dot_path_.empty()});
      runtime = open_runtime({.devices = devices_,
                              .threads = threads_.value_or(0),
                              .memory_limit = memory_limit_.value_or(0)});
      return run_and_check(*runtime, *make_workload(*runtime), progress);
    }();
    format == OutputFormat::kJson ? print_as_json(summary) : print_as_text(summary);
    return summary.mismatch ? ExitStatus::kFailure : ExitStatus::kSuccess;
  }

 private:
  Summary run_and_check(Runtime& runtime, workloads::Workload& workload, Progress& progress) const {
    std::optional<workloads::Replayer> replayer;
    if (repeat_) replayer.emplace(runtime, workload);
    if (!dot_path_.empty())
      write_output(dot_path_, replayer ? replayer->plan().dot() : record(runtime, workload).dot());

    Summary summary{choice_.name(), workload.describe()};
    const std::vector<DeviceContext*>& devices = runtime.devices();
    const std::size_t runs = repeat_.value_or(1);
    for (std::size_t count = 1; count <= runs && !summary.mismatch; ++count) {
      const std::string which = repeat_ ? fmt::format(" {} of {}", count, runs) : "";
      const auto meter = std::make_shared<workloads::ProgressMeter>();
      progress.show("running" + which, [meter] { return describe(*meter); });
      std::vector<DeviceStatistics> before(devices.size());
      std::ranges::transform(devices, before.begin(), &DeviceContext::statistics);
      const workloads::RunOptions options{
          .is_traced = count == runs && !(trace_path_.empty() && report_path_.empty()),
          .meter = progress.is_shown() ? meter.get() : nullptr};
      const workloads::Run run =
          replayer ? replayer->run(options) : run_once(runtime, workload, options);
      add_run(run, devices, before, summary);

      if (run.trace) {
        progress.show("writing the trace");
        write(*run.trace);
      }
      progress.show("checking" + which);
      summary.mismatch = workload.check();
    }
    return summary;
  }

  void write(const Trace& trace) const {
    if (!trace_path_.empty()) write_output(trace_path_, trace.json());
    if (!report_path_.empty()) write_output(report_path_, trace.report());
    if (trace.is_cut_short) {
      fmt::print(stderr, "tideline: the trace was full after {} tasks and transfers\n",
                 trace.spans.size());
    }
  }

  WorkloadChoice choice_;
  std::string devices_;
  std::optional<std::size_t> threads_;
  std::optional<std::size_t> memory_limit_;
  std::optional<std::size_t> repeat_;
  std::string trace_path_;
  std::string report_path_;
  std::string dot_path_;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace tideline::cli
