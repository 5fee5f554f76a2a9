#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tools/invoke.h"
#include "tools/bench/runner.h"
#include "tools/bench/statistics.h"
#include "tools/bench/task_graph.h"

namespace tideline::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(BenchPatterns, HaveThePredecessorsOfTaskBench) {
  const auto reads = [](Pattern pattern, std::uint32_t step, std::uint32_t point) {
    return Shape{pattern, 8, 20}.predecessors(step, point);
  };
  EXPECT_THAT(reads(Pattern::kTrivial, 5, 3), ElementsAre());
  EXPECT_THAT(reads(Pattern::kNoComm, 5, 3), ElementsAre(3));
  EXPECT_THAT(reads(Pattern::kStencil, 0, 3), ElementsAre());
  EXPECT_THAT(reads(Pattern::kStencil, 5, 0), ElementsAre(0, 1));
  EXPECT_THAT(reads(Pattern::kPeriodic, 5, 0), ElementsAre(0, 1, 7));
  EXPECT_THAT(reads(Pattern::kSweep, 3, 3), ElementsAre(2));
  EXPECT_THAT(reads(Pattern::kSweep, 19, 7), ElementsAre(6, 7));
  EXPECT_THAT(reads(Pattern::kTree, 3, 7), ElementsAre(3));
  EXPECT_THAT(reads(Pattern::kFft, 2, 3), ElementsAre(1, 3, 5));
  EXPECT_THAT(reads(Pattern::kFft, 4, 3), ElementsAre(2, 3, 4));
  EXPECT_THAT(reads(Pattern::kAllToAll, 1, 3), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(reads(Pattern::kSpread, 4, 3), ElementsAre(1, 3, 6));

  std::size_t neighbours = 0;
  for (std::uint32_t step = 1; step <= 1000; ++step)
    neighbours += reads(Pattern::kRandomNearest, step, 3).size() - 1;
  EXPECT_NEAR(static_cast<double>(neighbours), 500, 60);
}

void perform_on(std::span<Cell> cells, const TaskInfo& task) {
  with_inputs(task, [&](auto... inputs) {
    perform(task, cells[task.output], cells.subspan(inputs.first, inputs.count)...);
  });
}

TEST(BenchGraphs, AreRightInTheLatestOrderThatTheirEdgesAllow) {
  for (const Pattern pattern : kPatterns) {
    for (const std::uint32_t width : {1, 2, 7}) {
      const TaskGraph graph({pattern, width, 9});
      const auto edges = graph.edges();
      std::vector<Cell> cells(graph.cells());
      std::set<std::size_t> done;
      while (done.size() < edges.size()) {
        std::size_t task = edges.size() - 1;
        while (done.contains(task) || !std::ranges::includes(done, edges[task])) --task;
        perform_on(cells, graph.tasks()[task]);
        done.insert(task);
      }
      EXPECT_NO_THROW(graph.check(cells, 1)) << to_string(pattern) << " of width " << width;
    }
  }
}

TEST(BenchGraphs, NoticeATaskThatIsEarlyOrMissing) {
  const TaskGraph graph({Pattern::kStencil, 2, 3});
  for (const std::vector<int>& order : {std::vector{0, 2, 1, 3, 4, 5}, {0, 1, 2, 3, 4}}) {
    std::vector<Cell> cells(graph.cells());
    for (const int task : order) perform_on(cells, graph.tasks()[task]);
    EXPECT_THROW(graph.check(cells, 1), std::runtime_error);
  }
}

TEST(BenchGraphs, NoticeAnInputFromAnotherPointOrAnEarlierRun) {
  const TaskGraph graph({Pattern::kNoComm, 2, 2});
  // Two runs, whose last task gets `input(cells, the cells after the first run)`.
  const auto run_twice = [&](auto input) {
    std::vector<Cell> cells(graph.cells());
    for (const TaskInfo& task : graph.tasks()) perform_on(cells, task);
    const std::vector<Cell> old = cells;
    for (const TaskInfo& task : std::span(graph.tasks()).first(3)) perform_on(cells, task);
    perform(graph.tasks()[3], cells[3], std::span<const Cell>(input(cells, old), 1));
    graph.check(cells, 2);
  };
  EXPECT_NO_THROW(run_twice([](auto& cells, auto&) { return &cells[1]; }));
  EXPECT_THROW(run_twice([](auto& cells, auto&) { return &cells[0]; }), std::runtime_error);
  EXPECT_THROW(run_twice([](auto&, auto& old) { return &old[1]; }), std::runtime_error);
}

TEST(BenchGraphs, HaveKernelsThatNoticeAnInputFromAnEarlierRun) {
  Runtime runtime({.devices = "sim:0"});
  const Submitter submitter(runtime);
  const TaskGraph graph({Pattern::kNoComm, 1, 2});
  const Buffer<Cell> cells = runtime.buffer<Cell>(graph.cells());
  const auto wrong_inputs_after = [&](std::size_t task) {
    submitter.submit(runtime, runtime.device("sim:0"), graph.tasks()[task], cells);
    return runtime.download(cells)[task].wrong_inputs;
  };
  for (const std::size_t task : {0, 1, 0, 1}) EXPECT_EQ(wrong_inputs_after(task), 0);
  EXPECT_EQ(wrong_inputs_after(1), 1);
}

TEST(BenchCurves, HaveTheirMetgWhereWorkEqualsOverhead) {
  Curve curve{.peak_rate = 1};
  for (int work = 1024; work != 0; work /= 2) {
    const double time = work;
    curve.points.push_back({time, {time + 40, time + 50, time + 60}});
  }
  EXPECT_NEAR(curve.metg().low, 80, 2);
  EXPECT_NEAR(curve.metg().median, 100, 2);
  EXPECT_NEAR(curve.metg().high, 120, 2);
  curve.peak_rate = 2;
  EXPECT_TRUE(std::isinf(curve.metg().median));
}

TEST(BenchCommand, MeasuresEachModelAndEachPair) {
  const Outcome outcome = invoke("bench --devices cpu,sim:0-2 --seconds 0 --width 3 --json");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  std::set<std::string> devices;
  const nlohmann::json report = outcome.json();
  EXPECT_EQ(report["figures"].size(), 72);
  for (const nlohmann::json& figure : report["figures"]) {
    devices.insert(figure["devices"]);
    if (figure.contains("curve")) continue;
    EXPECT_GT(figure["quartiles"][0], 0) << figure;
    EXPECT_LE(figure["quartiles"][0], figure["median"]) << figure;
    EXPECT_GE(figure["quartiles"][1], figure["median"]) << figure;
    EXPECT_EQ(figure.contains("p99"), figure["measure"] == "latency") << figure;
  }
  EXPECT_THAT(devices, ElementsAre("all", "cpu", "cpu to sim:0", "host to sim:0", "sim:0",
                                   "sim:0 to cpu", "sim:0 to host", "sim:0 to sim:1"));
}

/// Writes a report with one figure, in which `changes` replace what they name.
std::string write_report(const std::string& name, const nlohmann::json& changes,
                         const nlohmann::json& changes_of_figure = nlohmann::json::object()) {
  nlohmann::json report = R"json({"format": "tideline-bench-1", "width": 16, "devices": [],
      "figures": [{"devices": "cpu", "measure": "latency", "unit": "us", "median": 123.4}]})json"_json;
  report.update(changes);
  report["figures"][0].update(changes_of_figure);
  return write_file(name, report.dump());
}

TEST(BenchCommand, DrawsCurvesAndComparesWithTheReportThatItReplaces) {
  const std::string report =
      write_report("bench.json", {{"width", 2}}, {{"measure", "replay METG(50%)"}});
  const std::string svg = testing::TempDir() + "bench.svg";
  const Outcome outcome = invoke("bench --devices cpu --seconds 0 --width 2 --only METG --svg " +
                                 svg + " --compare " + report + " --report " + report);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("eager METG.* - +-\n.*replay METG.* 123 "));
  const nlohmann::json figures = nlohmann::json::parse(std::ifstream(report))["figures"];
  EXPECT_EQ(figures[1]["earlier"], 123.4);
  EXPECT_EQ(figures[1]["curve"].size(), 14);
  std::ifstream file(svg);
  EXPECT_THAT(
      std::string(std::istreambuf_iterator<char>(file), {}),
      testing::MatchesRegex("<svg .*<polyline .*cpu eager.*<polyline .*cpu replay.*</svg>\n"));
}

TEST(BenchCommand, ComparesOnlyLikeWithLikeOrSaysWhatDiffers) {
  const std::string report = testing::TempDir() + "like.json";
  const auto bench = [](const std::string& arguments) {
    return invoke("bench --seconds 0 --only 'replay tree' --json " + arguments);
  };
  ASSERT_EQ(bench("--devices cpu,sim:0 --threads 1 --report " + report).status, 0);

  const Outcome same = bench("--devices cpu,sim:0 --threads 1 --compare " + report);
  EXPECT_EQ(same.err, "");
  EXPECT_TRUE(same.json()["figures"].back().contains("earlier"));

  const Outcome other = bench("--devices cpu,sim:0-1 --threads 2 --compare " + report);
  EXPECT_THAT(other.err, testing::ContainsRegex("cpu is .* 2 compute units.* was .* 1 compute"));
  EXPECT_TRUE(other.json()["figures"].front().contains("earlier"));
  EXPECT_EQ(other.json()["figures"].back()["devices"], "all");
  EXPECT_FALSE(other.json()["figures"].back().contains("earlier"));
}

TEST(BenchCommand, RefusesToShareAWideGraphAmongTooManyDevices) {
  const std::string command = "bench --devices sim:0-64 --width 1024 --seconds 0 --only ";
  const Outcome outcome = invoke(command + "'all eager trivial'");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("66560 copies in a step, and the limit is 65536"));
  EXPECT_EQ(invoke(command + "'sim:0 latency'").status, 0);
}

TEST(BenchCommand, RefusesBadInputBeforeItMeasures) {
  const std::string unused = testing::TempDir() + "unused";
  const auto with_figure = [](const std::string& name, const nlohmann::json& changes) {
    return "--compare " + write_report(name, nlohmann::json::object(), changes);
  };
  const std::pair<std::string, const char*> cases[] = {
      {"--only nothing", "no row has \"nothing\""},
      {"--only latency --svg " + unused, "--only leaves out"},
      {"--report " + unused + " --svg " + unused, "name one file"},
      {"--report " + unused + " --svg " + unused + "/curves.svg", "cannot write"},
      {"--width 0", "from 1 to 1024"},
      {"--report " + testing::TempDir() + "missing/report.json", "cannot write"},
      {"--compare " + testing::TempDir() + "missing.json", "cannot read"},
      {"--compare " + testing::TempDir(), "cannot read"},
      {"--compare " + write_file("other.json", R"({"tasks": 1})"), "is not a report"},
      {"--compare " + write_file("cut.json", R"({"format": "tideline-b)"), "is not JSON"},
      {"--compare " + write_report("newer.json", {{"format", "tideline-bench-2"}}),
       "has the format \"tideline-bench-2\""},
      {"--compare " + write_report("narrow.json", {{"width", 2}}), "--width 2"},
      {with_figure("text.json", {{"median", "fast"}}), "is not a report"},
      {with_figure("negative.json", {{"median", -1}}), "has a median of -1"},
      {with_figure("unit.json", {{"unit", "ms"}}), "has no figure for any"},
      {with_figure("foreign.json", {{"devices", "cuda:0"}}), "has no figure for any"}};
  for (const auto& [arguments, message] : cases) {
    const Outcome outcome = invoke("bench --devices cpu " + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, testing::StartsWith("tideline: "));
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_FALSE(std::filesystem::exists(unused));
}

}  // namespace
}  // namespace tideline::bench
