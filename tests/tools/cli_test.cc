// The command line, end to end, and the checks of its workloads.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/invoke.h"
#include "tools/graphs/read.h"
#include "tools/workloads/cholesky.h"
#include "tools/workloads/graph_file.h"
#include "tools/workloads/heat.h"
#include "tools/workloads/pipeline.h"

namespace tideline {
namespace {

using testing::HasSubstr;
using testing::Not;

/// STG in which the last task depends on all `width` others.
std::string fan_in(int width) {
  std::string rows, all;
  for (int id = 1; id <= width; ++id) {
    rows += std::to_string(id) + " 1 0\n";
    all += " " + std::to_string(id);
  }
  const std::string last = std::to_string(width + 1);
  return last + "\n" + rows + last + " 1 " + std::to_string(width) + all + "\n";
}

/// The data of a report's page.
nlohmann::json data_of(const std::string& page) {
  const std::string opening = R"(id="trace">)";
  const std::size_t start = page.find(opening) + opening.size();
  return nlohmann::json::parse(page.substr(start, page.find("</script", start) - start));
}

/// Checks what Perfetto needs: the slices of a track do not overlap, each track has a name, and
/// each arrow leads forwards from inside one slice to inside another. Returns the events by phase.
std::map<std::string, std::vector<nlohmann::json>> read_chrome_trace(const std::string& path) {
  std::map<std::string, std::vector<nlohmann::json>> events;
  const nlohmann::json trace = nlohmann::json::parse(contents_of(path));
  for (const nlohmann::json& event : trace.at("traceEvents"))
    events[event.at("ph")].push_back(event);

  const auto nanoseconds = [](double time) { return std::llround(time * 1000); };
  std::map<std::pair<int, int>, std::map<long long, long long>> tracks;  // The ends, by start.
  for (const nlohmann::json& event : events["M"]) {
    if (event.at("name") == "thread_name") tracks[{event.at("pid"), event.at("tid")}];
  }
  const auto track_of = [&](const nlohmann::json& event) -> auto& {
    return tracks.at({event.at("pid"), event.at("tid")});
  };
  for (const nlohmann::json& slice : events["X"]) {
    auto& track = track_of(slice);
    const long long start = nanoseconds(slice.at("ts"));
    EXPECT_GE(start, track.empty() ? 0 : track.rbegin()->second);
    track[start] = start + nanoseconds(slice.at("dur"));
  }
  EXPECT_EQ(events["s"].size(), events["f"].size());
  for (std::size_t i = 0; i < events["s"].size(); ++i) {
    EXPECT_EQ(events["s"][i].at("id"), events["f"].at(i).at("id"));
    EXPECT_LE(events["s"][i].at("ts"), events["f"][i].at("ts"));
    for (const nlohmann::json& end : {events["s"][i], events["f"][i]}) {
      const long long time = nanoseconds(end.at("ts"));
      EXPECT_LE(time, std::prev(track_of(end).upper_bound(time))->second);
    }
  }
  return events;
}

struct Machine {
  const char* name;
  const char* devices;
  std::size_t count;
};

void PrintTo(const Machine& machine, std::ostream* out) { *out << machine.name; }

class RunOn : public testing::TestWithParam<Machine> {
 protected:
  void expect_verified(const std::string& arguments, std::size_t tasks) {
    expect_one_way(arguments, tasks);
    expect_one_way(arguments + " --repeat 2", tasks);
  }

 private:
  void expect_one_way(const std::string& arguments, std::size_t tasks) {
    SCOPED_TRACE(arguments);
    const Outcome outcome = invoke("run " + arguments + " --json --devices " + GetParam().devices);
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    const nlohmann::json result = outcome.json();
    EXPECT_EQ(result.at("verified"), true);
    EXPECT_EQ(result.at("tasks"), tasks);
    EXPECT_GT(result.at("seconds"), 0);
    ASSERT_EQ(result.at("devices").size(), GetParam().count);
    std::size_t sum = 0;
    for (const nlohmann::json& device : result.at("devices")) {
      EXPECT_GT(device.at("tasks"), 0) << device.at("name");
      sum += device.at("tasks").get<std::size_t>();
    }
    EXPECT_EQ(sum, tasks);
  }
};

TEST_P(RunOn, Cholesky) { expect_verified("cholesky --size 101 --tile 37", 10); }

TEST_P(RunOn, Heat) {
  expect_verified("heat --size 150 --tile 70 --steps 5", 15 * GetParam().count);
}

TEST_P(RunOn, Pipeline) { expect_verified("pipeline --bytes 100001 --chunks 7", 7); }

TEST_P(RunOn, Samples) {
  const std::string small = " --seconds 0.02 --bytes 100000";
  expect_verified("tools/graphs/samples/build.stg" + small, 12);
  expect_verified("tools/graphs/samples/reduce.stg" + small, 10);
  expect_verified("tools/graphs/samples/camera.json" + small, 10);
  expect_verified("tools/graphs/samples/word_count.json" + small, 8);
}

TEST_P(RunOn, MoreInputsThanAKernelTakes) {
  expect_verified(write_file("wide.stg", fan_in(40)) + " --seconds 0", 41);
}

TEST_P(RunOn, TheReportOfAPlanCountsEachTaskOfAPiece) {
  const std::string report = testing::TempDir() + "plan.html";
  const Outcome outcome = invoke("run cholesky --size 200 --tile 20 --repeat 2 --json --report " +
                                 report + " --devices " + GetParam().devices);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json shown = data_of(contents_of(report)).at("devices");
  for (std::size_t i = 0; i < GetParam().count; ++i)
    EXPECT_EQ(shown.at(i).at("tasks"), outcome.json().at("devices").at(i).at("tasks"));
}

TEST_P(RunOn, ATraceAndAReportAgreeWithTheSummary) {
  const std::string trace = testing::TempDir() + "trace.json";
  const std::string report = testing::TempDir() + "report.html";
  const Outcome outcome = invoke("run cholesky --size 200 --tile 40 --json --trace " + trace +
                                 " --report " + report + " --devices " + GetParam().devices);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json summary = outcome.json();
  EXPECT_THAT(contents_of(trace), testing::AllOf(HasSubstr(R"("version":"tideline-trace-1")"),
                                                 HasSubstr(R"("source":"cholesky.cc:)")));
  auto events = read_chrome_trace(trace);
  EXPECT_EQ(std::ranges::count(events["X"], "work", [](auto& slice) { return slice.at("cat"); }),
            35);
  EXPECT_THAT(events["C"], Not(testing::IsEmpty()));

  const std::string page = contents_of(report);
  EXPECT_THAT(page, Not(testing::ContainsRegex("(src|href)=")));
  const nlohmann::json data = data_of(page);
  EXPECT_EQ(data.at("waits").size(), 2 * events["s"].size());
  ASSERT_EQ(data.at("devices").size(), GetParam().count);
  for (std::size_t i = 0; i < GetParam().count; ++i) {
    for (const auto& [here, there] :
         {std::pair("name", "name"), {"tasks", "tasks"}, {"bytes", "transfer_bytes"}}) {
      EXPECT_EQ(data.at("devices").at(i).at(here), summary.at("devices").at(i).at(there));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, RunOn,
                         testing::Values(Machine{"Cpu", "cpu", 1}, Machine{"Sim", "sim:0-3", 4}),
                         testing::PrintToStringParamName());

// The target `cli_level_zero_test` runs these, on the test driver.
INSTANTIATE_TEST_SUITE_P(LevelZero, RunOn,
                         testing::Values(Machine{"Two", "ze:0-1", 2},
                                         Machine{"Mix", "cpu,sim:0-1,ze:0-1", 5}),
                         testing::PrintToStringParamName());

TEST(Run, TakesTheSmallestSizes) {
  for (const std::string& arguments :
       {std::string("cholesky --size 1"), std::string("cholesky --size 5 --tile 1"),
        std::string("heat --size 1 --steps 1"), std::string("pipeline --bytes 0"),
        write_file("none.stg", "0\n"), write_file("free.stg", "0\n0 0 0\n1 0 1 0\n")}) {
    const Outcome outcome = invoke("run " + arguments + " --devices cpu,sim:0 --threads 1");
    EXPECT_EQ(outcome.status, 0) << arguments << ": " << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("verified"));
    EXPECT_EQ(outcome.err, "");
  }
}

TEST(Run, StatesTheScale) {
  const std::string command = "run tools/graphs/samples/camera.json --devices cpu --seconds 0.01";
  EXPECT_THAT(invoke(command).out, testing::ContainsRegex("a cost of 1 is .* a size of 1 is"));
  const nlohmann::json result = invoke(command + " --json --repeat 3").json();
  EXPECT_GT(result.at("scale").at("steps_per_cost"), 0);
  EXPECT_GT(result.at("scale").at("bytes_per_size"), 0);
  EXPECT_EQ(result.at("runs").size(), 3);
}

TEST(Run, VerifiesWithFourTimesTheMemoryLimit) {
  for (const std::string workload : {"cholesky --size 256 --tile 32", "pipeline --bytes 256K",
                                     "heat --size 256 --tile 64 --steps 4"}) {
    const Outcome outcome =
        invoke("run " + workload + " --devices sim:0 --memory-limit 128K --json");
    ASSERT_EQ(outcome.status, 0) << workload << outcome.out << outcome.err;
    const nlohmann::json device = outcome.json().at("devices").at(0);
    EXPECT_GT(device.at("evictions"), 0) << workload;
    EXPECT_GT(device.at("peak_memory"), 0) << workload;
    EXPECT_LE(device.at("peak_memory"), 128 << 10) << workload;
  }
}

TEST(Run, PipelineMovesEachByteUpAndBack) {
  const nlohmann::json result = invoke("run pipeline --bytes 1M --devices sim:0 --json").json();
  EXPECT_EQ(result.at("devices").at(0).at("transfer_bytes"), 2 << 20);
}

TEST(Run, TakesBytesWithASuffix) {
  for (const char* bytes : {"1572864", "1536k", "1.5M", "1.5MiB"}) {
    const Outcome outcome =
        invoke(std::string("run pipeline --devices cpu --json --bytes ") + bytes);
    EXPECT_EQ(outcome.json().at("scale").at("bytes"), 1572864) << bytes;
  }
}

TEST(Run, NamesCannotControlTheTerminal) {
  const std::string path = write_file("\x1b[2J\xff.stg", "1\n1 1 0\n");
  for (const char* flags : {"--devices cpu", "--devices cpu --json", "--size 1", "'\x1b'"}) {
    const Outcome outcome = invoke("run '" + path + "' --seconds 0 " + flags);
    EXPECT_THAT(outcome.out + outcome.err, Not(testing::AnyOf("", HasSubstr("\x1b")))) << flags;
  }
}

TEST(Run, ShowsAGraphOrItsPlanWithTheFilesOwnNames) {
  const std::string name = "</script>\"\\N\x1b&";
  const nlohmann::json graph = {
      {"tasks", {{{"name", name}, {"cost", 1}}, {{"name", "b"}, {"cost", 1}}}},
      {"dependencies", {{{"source", name}, {"target", "b"}}}}};
  const std::string file = write_file("names.json", nlohmann::json{{"task_graph", graph}}.dump());
  const std::string command = "run " + file + " --devices cpu --seconds 0 --dot " + file +
                              ".dot --trace " + file + ".trace --report " + file + ".html";
  for (const bool is_planned : {false, true}) {
    ASSERT_EQ(invoke(command + (is_planned ? " --repeat 2" : "")).status, 0);
    EXPECT_THAT(contents_of(file + ".dot"),
                testing::AllOf(HasSubstr(is_planned ? "piece 0 on cpu" : "digraph tasks"),
                               HasSubstr(R"("</script>\"\\N\\x1b&amp;")"), HasSubstr("t0 -> t1")));
    auto events = read_chrome_trace(file + ".trace");
    ASSERT_EQ(events["X"].size(), 2);
    EXPECT_EQ(events["X"][0].at("name"), name);
    EXPECT_EQ(data_of(contents_of(file + ".html")).at("texts").at(0), name);
    if (is_planned) {
      EXPECT_EQ(events["s"].size(), 1);
    }
  }
}

TEST(Run, ShowsProgressOnATerminalAndWipesIt) {
  // The command cannot go on until the test reads its output.
  const std::string pipe = testing::TempDir() + "late.dot";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0 || unlockpt(terminal) != 0) GTEST_SKIP() << "there are no pseudo-terminals";
  const std::string command = "run heat --size 8 --devices cpu";
  const std::jthread runner([&] {
    // The shell takes what follows the # as a comment, with the usual place for errors.
    const std::string flags = " --dot " + pipe + " 2>" + ptsname(terminal) + " #";
    EXPECT_EQ(invoke(command + flags, "TERM=xterm").status, 0);
  });
  std::string shown;
  for (char c = 0; c != '\r' && ::read(terminal, &c, 1) == 1;) shown += c;
  EXPECT_THAT(shown, testing::EndsWith(" s] setting up\r"));
  EXPECT_THAT(contents_of(pipe), HasSubstr("digraph"));
  shown.clear();
  for (char c = 0; ::read(terminal, &c, 1) == 1;) shown += c;
  EXPECT_THAT(shown, testing::EndsWith("\x1b[K"));
  close(terminal);
}

TEST(ProgressMeter, EstimatesTheShareThatHasEnded) {
  Runtime runtime({.devices = "cpu"});
  const auto gate = make_host_signal();
  workloads::ProgressMeter meter;
  for (int i = 0; i < 1000; ++i) {
    const Task task = runtime.task().after(gate->at(i < 300 ? 0 : 1)).call([] {});
    if (i < 300) task.wait();
    meter.add(task);
  }
  EXPECT_THAT(meter.read(), testing::FieldsAre(1000, testing::DoubleNear(0.3, 0.01)));
  gate->signal(1);
}

TEST(Devices, ListsEveryBackEndWithItsDevicesOrItsProblem) {
  const nlohmann::json result = invoke("devices --json").json();
  EXPECT_EQ(result.at("devices").at(0).at("name"), "cpu");
  const Outcome text = invoke("devices");
  EXPECT_EQ(text.status, 0);
  std::vector<std::string> names;
  for (const nlohmann::json& backend : result.at("backends")) {
    names.push_back(backend.at("name"));
    EXPECT_EQ(backend.at("available"), backend.at("problem").is_null());
    EXPECT_THAT(text.out, HasSubstr("\n" + names.back()));
  }
  EXPECT_THAT(names, testing::UnorderedElementsAre("cpu", "sim", "ze", "cuda"));
}

TEST(Selftest, ReportsEachCheckOnEachDevice) {
  const std::string command = "selftest --devices cpu,sim:1 --only memory/limit";
  const Outcome outcome = invoke(command + " --json");
  EXPECT_EQ(outcome.status, 0);
  const nlohmann::json result = outcome.json();
  EXPECT_EQ(result.at("checks"), nlohmann::json::parse(R"([
    {"device": "cpu", "name": "memory/limit", "outcome": "skipped",
     "reason": "the host's memory has no limit"},
    {"device": "sim:1", "name": "memory/limit", "outcome": "passed"}])"));
  EXPECT_EQ(result.at("backends").size(), 4);
  EXPECT_THAT(invoke(command).out, testing::AllOf(testing::ContainsRegex("^tideline .* on Linux"),
                                                  HasSubstr("1 passed, 0 failed, 1 skipped")));
}

TEST(Selftest, StopsAtACheckThatDoesNotEnd) {
  const std::string compiler =
      write_file("stuck", "#!/bin/sh\nwhile kill -0 $PPID; do sleep 1; done\n");
  std::filesystem::permissions(compiler, std::filesystem::perms::owner_all);
  const Outcome outcome = invoke("selftest --devices cpu --only source/ --timeout 0.1",
                                 "TIDELINE_COMPILER=" + compiler);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, testing::ContainsRegex("source/ids +failed: it did not end"));
  EXPECT_THAT(outcome.out, HasSubstr("0 passed, 1 failed, 0 skipped"));
}

TEST(Selftest, TellsWhyACheckFailed) {
  const Outcome outcome =
      invoke("selftest --devices cpu --only /ids --json", "TIDELINE_COMPILER=/bin/false");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.json().at("passed"), 1);
  EXPECT_THAT(outcome.json().at("checks").at(1).at("reason"), HasSubstr("did not compile"));
}

TEST(Status, HelpIsSuccess) {
  for (const char* arguments : {"--help", "run --help", "--version"}) {
    const Outcome outcome = invoke(arguments);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out, HasSubstr("tideline"));
  }
}

TEST(Status, AFailedRunIsOne) {
  const Outcome outcome = invoke("run cholesky --devices cpu --size 1000000");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("host memory"));
  const Outcome tight = invoke("run heat --size 64 --devices sim:0 --memory-limit 512");
  EXPECT_EQ(tight.status, 1);
  EXPECT_THAT(tight.err, HasSubstr("limit is 512 bytes"));
  EXPECT_EQ(invoke("devices >/dev/full").status, 1);
}

TEST(Status, BadInputIsTwo) {
  const std::string cases[][2] = {
      {"", "SUBCOMMAND"},
      {"fly", "fly"},
      {"run", "WORKLOAD_OR_FILE"},
      {"run choleski --size 3", "neither a file nor a workload"},
      {"run heat --colour", "--colour"},
      {"run heat --devices tpu:0", "tpu"},
      {"run heat --devices cuda:99", "cuda"},
      {"run heat --size 0", "--size takes a whole number"},
      {"run heat --tile 1.5", "--tile takes a whole number"},
      {"run heat --repeat -1", "--repeat takes a whole number"},
      {"run heat --memory-limit 0", "--memory-limit takes"},
      {"run heat --memory-limit 64X", "such as 64M"},
      {"run heat --memory-limit 1e30G", "--memory-limit takes"},
      {"run pipeline --tile 3", "--tile does not apply"},
      {"run heat --trace no/such/folder.json", "cannot write \"no/such/folder.json\": No such"},
      {"run heat --report .", "Is a directory"},
      {"run heat --size 8 --devices cpu --trace /dev/full", "No space left"},
      {"selftest --only nothing", "no check has"},
      {"run cholesky --steps 3", "--steps does not apply"},
      {"run " + write_file("loop.stg", "1\n1 1 1 1\n"), "loop.stg:2: the tasks form a cycle"},
  };
  for (const auto& [arguments, message] : cases) {
    const Outcome outcome = invoke(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_EQ(outcome.out, "") << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(Status, AWorkloadOverALimitIsRefusedWithThatLimit) {
  constexpr const char* kTasks = "the limit is 10000000 in a run";
  constexpr const char* kAllTasks = "the limit is 1000000000 in all runs";
  constexpr const char* kWork = "the limit is 1e+13 in all runs";
  const std::string cases[][2] = {
      {"pipeline --chunks 1000000000", kTasks},
      {"cholesky --size 3000 --tile 1", kTasks},
      {"cholesky --size 391 --tile 1 --dot /dev/null", "10039316 tasks"},
      {"heat --size 8 --steps 10000001", "10000001 tasks"},
      {"heat --tile 1 --steps 10000", kTasks},
      {"pipeline --steps 1000000000", kWork},
      {"heat --size 2000 --tile 2000 --steps 9000000", kWork},
      {"cholesky --repeat 1000000", kWork},
      {"tools/graphs/samples/build.stg --seconds 3600 --repeat 3", kWork},
      {"heat --size 100 --tile 1 --steps 100 --repeat 1000000", kAllTasks},
      {"heat --size 1 --steps 1 --repeat 1000000000", "from 1 to 1000000,"}};
  for (const auto& [arguments, message] : cases) {
    // The limit on CPU time ends a command that is not refused.
    const Outcome outcome = invoke("run " + arguments + " --devices cpu", "ulimit -t 5;");
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message)) << arguments;
  }
  const Outcome few = invoke("run pipeline --bytes 20 --chunks 1000000000 --devices cpu --json");
  EXPECT_EQ(few.json().at("tasks"), 5);
}

TEST(Warnings, SayWhatAFileMayHaveMeant) {
  const auto changed = [](const std::string& sample, const std::string& from, const char* to) {
    std::string text = contents_of("tools/graphs/samples/" + sample);
    for (std::size_t at = 0; (at = text.find('"' + from + '"')) != std::string::npos;)
      text.replace(at + 1, from.size(), to);
    return text;
  };
  const std::string cases[][2] = {
      {changed("camera.json", "size", "weight"), R"(no "size" here, and the unknown key "weight")"},
      {changed("word_count.json", "execution", "run"), R"(the unknown key "run")"},
      {changed("word_count.json", "files", "data"), R"(the unknown key "data")"},
      {changed("word_count.json", "inputFiles", "inputs"), R"(the unknown key "inputs")"},
      {changed("word_count.json", "outputFiles", "outputs"), R"(the unknown key "outputs")"},
      {changed("survey.json", "parents", "after"), R"(the unknown key "after")"},
      {changed("survey.json", "files", "uses"), R"(the unknown key "uses")"},
      {changed("survey.json", "runtime", "time"), R"(task "clean" has no runtime)"},
      {R"({"task_graph": {"tasks": []}, "machine": {"nodes": []}})", R"(key "machine")"},
      {R"({"task_graph": {"tasks": []}, "network": {"hosts": [1]}})", R"(key "hosts")"},
      {"3\n0 0 0\n1 5 1 0\n2 6 1 1\n", "its last two rows are missing"}};
  for (const auto& [text, message] : cases) {
    const std::string path = write_file("doubtful", text);
    for (const std::string& command : {"plan " + path, "run --devices cpu --seconds 0 " + path}) {
      const Outcome outcome = invoke(command);
      EXPECT_EQ(outcome.status, 0) << message;
      EXPECT_THAT(outcome.err, testing::StartsWith("tideline: warning: " + path + ":"));
      EXPECT_THAT(outcome.err, HasSubstr(message));
    }
  }
  for (const auto& sample : std::filesystem::directory_iterator("tools/graphs/samples"))
    EXPECT_EQ(invoke("plan " + sample.path().string()).err, "");
}

TEST(Checks, FailUnlessTheTasksHaveRun) {
  Runtime runtime({.devices = "cpu"});
  for (const auto& workload : {workloads::make_cholesky(runtime, {.size = 20, .tile = 8}),
                               workloads::make_heat(runtime, {.size = 20, .tile = 8, .steps = 2}),
                               workloads::make_pipeline(runtime, {.bytes = 100}),
                               workloads::make_graph_workload(
                                   runtime, graphs::parse_graph(fan_in(2), "g"), {.seconds = 0})}) {
    SCOPED_TRACE(workload->describe().text);
    run_once(runtime, *workload);
    EXPECT_EQ(workload->check(), std::nullopt);
    workload->reset();
    EXPECT_NE(workload->check(), std::nullopt);
  }
}

}  // namespace
}  // namespace tideline
