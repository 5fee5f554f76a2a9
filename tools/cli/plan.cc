// tideline plan

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <tideline/error.h>

#include "scheduler/policies/place.h"
#include "scheduler/policies/reasons.h"
#include "tools/cli/command.h"
#include "tools/cli/graph_input.h"
#include "tools/cli/output.h"
#include "tools/cli/output_file.h"
#include "tools/cli/plan_dot.h"
#include "tools/cli/plan_problem.h"
#include "tools/cli/progress.h"
#include "tools/graphs/text.h"

namespace tideline::cli {
namespace {

using policies::Reason;
using policies::TaskId;

/// The processors for a file with no network. The number is fixed, so all machines give one answer.
constexpr std::uint32_t kDefaultProcessors = 4;

constexpr std::pair<const char*, Policy> kPolicies[] = {{"default", Policy::kDefault},
                                                        {"heft", Policy::kHeft},
                                                        {"peft", Policy::kPeft},
                                                        {"best", Policy::kBest}};

Policy parse_policy(const std::string& name) {
  for (const auto& [known, policy] : kPolicies) {
    if (name == known) return policy;
  }
  throw UsageError("--policy takes default, heft, peft or best, not " + graphs::quote(name));
}

struct Planned {
  std::string policy;
  graphs::TaskGraph file = {};
  std::vector<std::string> devices = {};
  policies::Schedule schedule{};
  double lower_bound = 0;
  /// Empty if the devices are equal. Otherwise each device is its own group.
  std::vector<Reason> reasons = {};
};

std::string format_time(double time) { return fmt::format("{:.9g}", time); }

void print_as_json(const Planned& result) {
  const policies::Schedule& schedule = result.schedule;
  Json tasks = Json::array();
  for (TaskId task = 0; task < result.file.tasks.size(); ++task) {
    Json& entry = tasks.emplace_back();
    entry["name"] = result.file.tasks[task].id;
    entry["device"] = result.devices[schedule.processors[task]];
    entry["start"] = schedule.starts[task];
    entry["end"] = schedule.ends[task];
    if (result.reasons.empty()) continue;
    entry["runner_up"] = {{"device", result.devices[result.reasons[task].runner_up]},
                          {"end", result.reasons[task].runner_up_end}};
  }
  Json json = {{"policy", result.policy},
               {"makespan", schedule.makespan},
               {"lower_bound", result.lower_bound},
               {"devices", result.devices}};
  json["tasks"] = std::move(tasks);
  print_json(json);
}

void print_as_text(const Planned& result) {
  const policies::Schedule& schedule = result.schedule;
  std::vector<TaskId> order = policies::execution_order(schedule);
  std::ranges::stable_sort(order, {}, [&](TaskId task) { return schedule.starts[task]; });

  std::vector<std::vector<std::string>> rows = {{"task", "device", "start", "end"}};
  if (!result.reasons.empty()) rows[0].emplace_back("runner-up");
  for (const TaskId task : order) {
    rows.push_back({result.file.tasks[task].id, result.devices[schedule.processors[task]],
                    format_time(schedule.starts[task]), format_time(schedule.ends[task])});
    if (result.reasons.empty()) continue;
    const Reason& reason = result.reasons[task];
    rows.back().push_back(fmt::format("would end at {} on {}", format_time(reason.runner_up_end),
                                      result.devices[reason.runner_up]));
  }
  print_table(rows);

  fmt::print("\ntasks {}, processors {}, policy {}\nmakespan {}, lower bound {}", order.size(),
             result.devices.size(), result.policy, format_time(schedule.makespan),
             format_time(result.lower_bound));
  if (schedule.makespan <= result.lower_bound * (1 + 1e-12)) {
    fmt::print(" (optimal)");
  } else if (result.lower_bound > 0) {
    fmt::print(" ({:.2f}% above it)", (schedule.makespan / result.lower_bound - 1) * 100);
  }
  fmt::print("\n");
}

class PlanCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.argument("FILE", path_, "A task graph in STG, WfFormat or DAGBench format");
    options.count("--processors", processors_, {1, kMaxPlanProcessors},
                  fmt::format("Plan for N equal processors with free transfers (default: the "
                              "file's network, or {} if it has none)",
                              kDefaultProcessors));
    options.text("--policy", "NAME", policy_, "default, heft, peft, or best, which searches");
    options.text("--dot", "FILE", dot_path_, "Write the schedule for Graphviz");
  }

  ExitStatus run(OutputFormat format) override {
    check_outputs({{"--dot", dot_path_}}, path_);
    Planned result{policy_};
    try {
      solve(parse_policy(policy_), result);
    } catch (const Error& error) {
      throw UsageError(fmt::format("{}: {}", graphs::printable(path_), error.what()));
    }
    if (!dot_path_.empty()) {
      write_output(dot_path_, schedule_as_dot(result.file, result.schedule, result.devices));
    }
    format == OutputFormat::kJson ? print_as_json(result) : print_as_text(result);
    return ExitStatus::kSuccess;
  }

 private:
  void solve(Policy policy, Planned& result) const {
    Progress progress;
    progress.show("reading the file");
    result.file = read_graph_input(path_);
    std::optional<std::uint32_t> processors;
    if (processors_ || result.file.network.nodes.empty()) {
      processors = static_cast<std::uint32_t>(processors_.value_or(kDefaultProcessors));
    }
    progress.show(fmt::format("placing {} tasks", result.file.tasks.size()));
    const PlanProblem problem(result.file, processors);
    const policies::TaskGraph graph = problem.graph();
    const policies::Machine& machine = problem.machine();
    result.devices = problem.device_names();
    result.schedule = policies::place(graph, machine, policy);
    // The bound and the makespan add the same times in different orders, so rounding could put the
    // bound above the makespan.
    result.lower_bound = std::min(makespan_bound(graph, machine), result.schedule.makespan);
    if (machine.groups.size() > 1) result.reasons = explain(graph, machine, result.schedule);
  }

  std::string path_;
  std::optional<std::size_t> processors_;
  std::string policy_ = "default";
  std::string dot_path_;
};

}  // namespace

std::unique_ptr<Command> make_plan_command() { return std::make_unique<PlanCommand>(); }

}  // namespace tideline::cli
