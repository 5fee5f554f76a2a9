// tideline plan, end to end.

#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/tools/invoke.h"
#include "tools/graphs/read.h"

namespace tideline {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

/// The time of an edge's transfer or of a task in the file's network, which has every link.
struct NetworkTimes {
  const graphs::Network& network;

  std::size_t node(const json& entry) const {
    const std::string name = entry.at("device");
    return std::ranges::find(network.nodes, name, &graphs::Network::Node::name) -
           network.nodes.begin();
  }
  double task(const graphs::Task& task, const json& entry) const {
    if (!task.node_times.empty()) return task.node_times.at(node(entry));
    return task.cost / network.nodes.at(node(entry)).speed;
  }
  double transfer(double size, const json& from, const json& to) const {
    for (const auto& [first, second, speed] : network.links) {
      if (first == node(from) && second == node(to)) return size / speed;
      if (first == node(to) && second == node(from)) return size / speed;
    }
    return 0;
  }
};

/// Plans a file, and checks the answer against it. With no `processors`, for its network.
json plan(const std::string& path, int processors, const std::string& flags = "") {
  SCOPED_TRACE(path + " " + flags);
  const std::string machine = processors == 0 ? "" : " --processors " + std::to_string(processors);
  const Outcome outcome = invoke("plan " + path + machine + " --json " + flags);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  json result = outcome.json();
  const json& tasks = result.at("tasks");
  const graphs::TaskGraph file = graphs::read_graph(path);
  const NetworkTimes times{file.network};
  EXPECT_EQ(tasks.size(), file.tasks.size());
  EXPECT_EQ(result.at("devices").size(), processors == 0 ? file.network.nodes.size() : processors);

  double makespan = 0;
  for (graphs::TaskIndex i = 0; i < file.tasks.size(); ++i) {
    const json& task = tasks.at(i);
    const double start = task.at("start");
    const double end = task.at("end");
    EXPECT_EQ(task.at("name"), file.tasks[i].id);
    EXPECT_EQ(end,
              start + (processors == 0 ? times.task(file.tasks[i], task) : file.tasks[i].cost));
    for (const graphs::Edge& edge : file.edges_into(i)) {
      const json& source = tasks.at(edge.source);
      const double delay = processors == 0 ? times.transfer(edge.size, source, task) : 0;
      EXPECT_GE(start, source.at("end").get<double>() + delay);
    }
    for (std::size_t j = 0; j < i; ++j) {
      if (tasks[j].at("device") != task.at("device")) continue;
      EXPECT_TRUE(tasks[j].at("end") <= start || end <= tasks[j].at("start"));
    }
    makespan = std::max(makespan, end);
  }
  EXPECT_EQ(result.at("makespan"), makespan);
  EXPECT_LE(result.at("lower_bound"), makespan);
  return result;
}

/// DAGBench in which "a" is quick only on x, and "b", which reads 12 from it, only on z.
std::string relay(const std::string& links) {
  return write_file("relay.json", R"({"task_graph": {
      "tasks": [{"name": "a", "cost": [1, 99, 99]}, {"name": "b", "cost": [99, 99, 1]}],
      "dependencies": [{"source": "a", "target": "b", "size": 12}]},
    "network": {"nodes": [{"name": "x", "speed": 5}, {"name": "y", "speed": 1},
                          {"name": "z", "speed": 1}], "edges": [)" +
                                      links + "]}}");
}

TEST(Plan, SchedulesEachFormatWithEachPolicy) {
  for (const std::string policy : {"default", "heft", "peft", "best"}) {
    const std::string flags = "--policy " + policy;
    EXPECT_EQ(plan("tools/graphs/samples/build.stg", 2, flags).at("policy"), policy);
    plan("tools/graphs/samples/word_count.json", 1024, flags);
    plan("tools/graphs/samples/camera.json", 0, flags);
    plan("tools/graphs/samples/camera.json", 1, flags);
  }
}

TEST(Plan, PrintsTheMakespanBesideItsBound) {
  const std::string path = write_file("five.stg", "5\n1 3 0\n2 3 0\n3 2 0\n4 2 0\n5 2 0\n");
  EXPECT_THAT(invoke("plan --processors 2 --policy heft " + path).out,
              HasSubstr("makespan 7, lower bound 6 (16.67% above it)"));
  EXPECT_THAT(invoke("plan --processors 2 --policy best " + path).out,
              HasSubstr("makespan 6, lower bound 6 (optimal)"));
  EXPECT_THAT(invoke("plan " + path).out, HasSubstr("tasks 5, processors 4, policy default"));
}

TEST(Plan, RoutesAroundAMissingLink) {
  const std::string path = relay(R"({"source": "x", "target": "y", "speed": 4},
                                    {"source": "z", "target": "y", "speed": 2})");
  const json result = plan(path, 0);
  EXPECT_DOUBLE_EQ(result.at("makespan"), 1 + 3 + 6 + 1);
  EXPECT_EQ(result.at("tasks").at(1).at("runner_up"), json({{"device", "x"}, {"end", 100}}));
  EXPECT_THAT(invoke("plan " + path).out, HasSubstr("would end at 100 on x"));
}

TEST(Plan, KeepsNamesAsText) {
  const std::string name = "\"]; &lt;\\N\x1b[2J\n";
  const json file = {
      {"task_graph",
       {{"tasks",
         {{{"name", name}, {"cost", 1}}, {{"name", std::string(5000, 'x')}, {"cost", 1}}}}}},
      {"network", {{"nodes", json::array({{{"name", name}, {"speed", 1}}})}}}};
  const std::string path = write_file("names.json", file.dump());
  const std::string dot_path = testing::TempDir() + "names.dot";
  plan(path, 0, "--dot " + dot_path);

  std::ifstream stream(dot_path);
  const std::string dot(std::istreambuf_iterator<char>(stream), {});
  EXPECT_THAT(dot, HasSubstr(R"(t0 [label="\"]; &amp;lt;\\N\\x1b[2J\\x0a\n0 to 1"];)"));
  EXPECT_THAT(dot, HasSubstr(R"(  label="\"]; &amp;lt;\\N\\x1b[2J\\x0a";)"));
  EXPECT_THAT(dot, HasSubstr('"' + std::string(200, 'x') + "..."));

  const std::string text = invoke("plan " + path).out;
  EXPECT_THAT(text, HasSubstr(R"("]; &lt;\N\x1b[2J\x0a)"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  EXPECT_THAT(text, HasSubstr(std::string(5000, 'x') + "  "));
  EXPECT_THAT(text, Not(HasSubstr(std::string(100, ' ')))) << "one name has widened every row";
}

TEST(Plan, RefusesBadInput) {
  const auto expect_refused = [](const std::string& arguments, const char* message) {
    const Outcome outcome = invoke("plan " + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(message));
  };
  const std::string sample = "tools/graphs/samples/build.stg ";
  expect_refused("missing.stg", "missing.stg");
  expect_refused(write_file("loop.stg", "2\n1 1 1 2\n2 1 1 1\n"), "cycle");
  expect_refused(sample + "--processors 0", "from 1 to 1024");
  expect_refused(sample + "--processors 1025", "from 1 to 1024");
  expect_refused(sample + "--policy fast", "default, heft, peft or best");
  expect_refused(sample + "--dot " + testing::TempDir() + "no/such.dot", "cannot write");
  expect_refused(relay(R"({"source": "x", "target": "y", "speed": 4})"),
                 R"(no route from "x" to "z")");
  expect_refused(relay(R"({"source": "x", "target": "y", "speed": 1e-250},
                          {"source": "z", "target": "y", "speed": 2})"),
                 "under the limit");
}

}  // namespace
}  // namespace tideline
