#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include <gmock/gmock.h>

#include "tests/support/sanitized.h"
#include "tools/graphs/limits.h"
#include "tools/graphs/read.h"
#include "tools/graphs/text.h"

namespace tideline::graphs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const char* const kSamples[] = {"build.stg", "reduce.stg", "camera.json", "word_count.json",
                                "survey.json"};

std::string sample(const std::string& name) {
  std::ifstream file("tools/graphs/samples/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

TaskGraph parse(const std::string& bytes) { return parse_graph(bytes, "g"); }

template <class Read>
std::string refusal_of(Read read) {
  try {
    read();
  } catch (const FileError& error) {
    return error.what();
  }
  return "accepted";
}

std::string refusal(const std::string& bytes) {
  return refusal_of([&] { parse(bytes); });
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

std::string dagbench(const std::string& tasks, const std::string& dependencies = "") {
  return R"({"task_graph": {"tasks": [)" + tasks + "],\n\"dependencies\": [" + dependencies + "]}}";
}

TEST(Stg, KeepsIdsCostsAndTheDummyTasks) {
  const TaskGraph graph = read_graph("tools/graphs/samples/build.stg");
  EXPECT_EQ(graph.format, Format::kStg);
  ASSERT_EQ(graph.tasks.size(), 12);
  EXPECT_EQ(graph.tasks[10], (Task{.id = "10", .cost = 8}));
  EXPECT_THAT(graph.edges_into(9), ElementsAre(Edge{4, 9}, Edge{5, 9}, Edge{7, 9}));
}

TEST(Stg, TheCountMayIncludeTheDummyTasks) {
  EXPECT_EQ(parse(replaced(sample("build.stg"), "\n10\n", "\n12\n")), parse(sample("build.stg")));
  EXPECT_EQ(parse("2\n1 5 0\n2 6 1 1").tasks.size(), 2);
}

TEST(Stg, AFileThatCountsAllItsRowsMayEndInOneRealTask) {
  const TaskGraph graph = parse("4\n0 0 0\n1 5 1 0\n2 6 1 0\n3 7 2 1 2\n");
  ASSERT_EQ(graph.tasks.size(), 4);
  EXPECT_EQ(graph.tasks[3], (Task{.id = "3", .cost = 7}));
  EXPECT_THAT(graph.edges, ElementsAre(Edge{0, 1}, Edge{0, 2}, Edge{1, 3}, Edge{2, 3}));
  EXPECT_EQ(parse("4\n3 7 2 1 2\n2 6 1 0\n1 5 1 0\n0 0 0\n"), graph);
  EXPECT_EQ(parse("4\n0 0 0\n1 5 1\n0 0\n2 6 1\n0 0\n3 7 2\n1 0\n2 0\n"), graph);
  EXPECT_EQ(parse("4\n0 0 0\n1 5 0\n2 6 0\n3 7 2 1 2\n").edges.size(), 2);

  EXPECT_THAT(refusal("4\n0 0 0\n1 5 1 0\n2 6 1 0\n3 7 1 1\n"), HasSubstr("cut off"));
  EXPECT_THAT(refusal("5\n0 0 0\n1 5 1 0\n2 6 1 0\n3 7 2 1 2\n"), HasSubstr("cut off"));
}

TEST(Stg, CommunicationCostsMayBeOnTheRowOrBelowIt) {
  const TaskGraph below = parse("3\n1 5 0\n2 6 1\n 1 7\n3 1 2\n 1 8\n 2 0.5\n");
  EXPECT_THAT(below.edges, ElementsAre(Edge{0, 1, 7}, Edge{0, 2, 8}, Edge{1, 2, 0.5}));
  EXPECT_EQ(below.tasks[0].output_size, 8);
  EXPECT_EQ(parse("3\n1 5 0\n2 6 1 1 7\n3 1 2 1 8 2 0.5\n"), below);
}

TEST(WfFormat, AnEdgeCarriesTheFilesThatPassAlongIt) {
  const TaskGraph graph = parse(sample("word_count.json"));
  EXPECT_EQ(graph.format, Format::kWfFormat);
  ASSERT_EQ(graph.tasks.size(), 8);
  EXPECT_EQ(graph.tasks[2],
            (Task{.id = "count1", .cost = 22.5, .input_size = 2000, .output_size = 300000}));
  EXPECT_THAT(graph.edges_into(2), ElementsAre(Edge{0, 2, 2000000}));
  EXPECT_THAT(graph.edges_into(7), ElementsAre(Edge{6, 7, 0}));
}

TEST(WfFormat, ParentsChildrenAndFilesEachMakeAnEdge) {
  const TaskGraph graph = parse(R"({"workflow": {"specification": {"tasks": [
      {"id": "a", "children": ["b"], "outputFiles": ["f"]}, {"id": "b"},
      {"id": "c", "parents": ["b"]}, {"id": "d", "inputFiles": ["f"]}]}}})");
  EXPECT_THAT(graph.edges, ElementsAre(Edge{0, 1}, Edge{1, 2}, Edge{0, 3}));
}

TEST(WfFormat, EachOlderVersionReadsAsTheNewest) {
  const TaskGraph newest = parse(R"({"workflow": {
    "specification": {
      "tasks": [
        {"id": "clean", "inputFiles": ["answers"], "outputFiles": ["table"]},
        {"id": "by_age", "parents": ["clean"], "inputFiles": ["table"], "outputFiles": ["ages"]},
        {"id": "by_town", "parents": ["clean"], "inputFiles": ["table", "towns"]},
        {"id": "publish", "parents": ["by_age", "by_town"], "inputFiles": ["ages"]}],
      "files": [{"id": "answers", "sizeInBytes": 9000}, {"id": "table", "sizeInBytes": 4000},
                {"id": "towns", "sizeInBytes": 300}, {"id": "ages", "sizeInBytes": 50}]},
    "execution": {"tasks": [
      {"id": "clean", "runtimeInSeconds": 12.5}, {"id": "by_age", "runtimeInSeconds": 3},
      {"id": "by_town", "runtimeInSeconds": 7}, {"id": "publish", "runtimeInSeconds": 1.5}]}}})");
  const std::string with_jobs = sample("survey.json");
  const std::string with_tasks = replaced(with_jobs, R"("jobs")", R"("tasks")");
  const std::string with_units =
      replaced(replaced(with_tasks, R"("runtime")", R"("runtimeInSeconds")"), R"("size")",
               R"("sizeInBytes")");
  for (const std::string& text : {with_jobs, with_tasks, with_units})
    EXPECT_EQ(parse(text), newest);
}

TEST(WfFormat, OlderTasksThatShareANameAreToldApartByTheirIdsAndFiles) {
  const TaskGraph graph = parse(R"({"workflow": {"tasks": [
      {"name": "trim", "id": "1", "runtimeInSeconds": 2, "children": ["sum"],
       "files": [{"link": "output", "path": "/a/", "name": "out", "sizeInBytes": 5}]},
      {"name": "trim", "id": "2", "runtimeInSeconds": 3,
       "files": [{"link": "output", "path": "/b/", "name": "out", "sizeInBytes": 6}]},
      {"name": "align", "id": "3", "runtimeInSeconds": 4, "parents": ["trim"],
       "files": [{"link": "input", "path": "/b/", "name": "out", "sizeInBytes": 6}]},
      {"name": "sum", "id": "4", "runtimeInSeconds": 1, "parents": ["trim_2"]}]}})");
  EXPECT_THAT(graph.tasks,
              ElementsAre(Task{.id = "trim_1", .cost = 2, .output_size = 5},
                          Task{.id = "trim_2", .cost = 3, .output_size = 6},
                          Task{.id = "sum", .cost = 1}, Task{.id = "align", .cost = 4}));
  EXPECT_THAT(graph.edges, ElementsAre(Edge{0, 2, 0}, Edge{1, 2, 0}, Edge{1, 3, 6}));
}

TEST(DagBench, KeepsTheNetworkAndTheTimesOnEachNode) {
  const TaskGraph graph = parse(sample("camera.json"));
  EXPECT_EQ(graph.format, Format::kDagBench);
  ASSERT_EQ(graph.tasks.size(), 10);
  EXPECT_EQ(graph.tasks[3],
            (Task{.id = "denoise", .cost = 9, .node_times = {14, 3, 10}, .output_size = 36}));
  ASSERT_EQ(graph.network.nodes.size(), 3);
  EXPECT_EQ(graph.network.nodes[2], (Network::Node{"npu", 0.5}));
  EXPECT_THAT(graph.network.links, testing::Contains(Network::Link{1, 2, 4}));
}

TEST(Files, EncodingAndSpacingDoNotMatter) {
  for (const char* name : kSamples) {
    SCOPED_TRACE(name);
    const std::string text = sample(name);
    const std::u16string wide(text.begin(), text.end());
    for (const std::string& variant :
         {"\xef\xbb\xbf" + text, replaced(text, "\n", "\r\n"), replaced(text, "\n", "\r"),
          replaced(text, " ", "\t"), "\n" + replaced(text, "\n", " \n\n"),
          utf16(u"\ufeff" + wide, false), utf16(u"\ufeff" + wide, true), utf16(wide, false)}) {
      EXPECT_EQ(parse(variant), parse(text));
    }
  }
  const std::u16string wide = u"{\"task_graph\": {\"tasks\": [{\"name\": \"é€🌊\", \"cost\": 1}]}}";
  EXPECT_EQ(parse(utf16(wide, true)).tasks.at(0).id, "é€🌊");
}

TEST(Files, OrderCommentsStringsAndUnknownKeysDoNotMatter) {
  EXPECT_EQ(parse("3\n3 \"1.0\" 2 2 1 # last\n2 +6 0\n01 5 0"),
            parse("3\n1 5 0\n2 6 0\n3 1 2 1 2"));
  EXPECT_EQ(parse("// made by hand\n" +
                  dagbench(R"({"cost": " 2e0", "name": 2, "note": {"cost": [7]}} /* and */,
                              {"name": "1", "cost": 1}, {"name": "3", "cost": 1})",
                           R"({"source": 1, "target": "2", "size": "4"})")),
            parse(dagbench(
                R"({"name": "3", "cost": 1}, {"name": "1", "cost": 1}, {"name": "2", "cost": 2})",
                R"({"source": "1", "target": "2", "size": 4})")));
}

/// Rewrites each key of a JSON text with `respell`.
template <class Respell>
std::string with_keys(std::string text, Respell respell) {
  for (std::size_t end = text.size(); (end = text.rfind("\":", end)) != std::string::npos;) {
    const std::size_t start = text.rfind('"', end - 1) + 1;
    text.replace(start, end - start, respell(text.substr(start, end - start)));
    end = start;
  }
  return text;
}

TEST(Files, TheCaseOfAKeyDoesNotMatter) {
  const auto upper_case = [](std::string key) {
    for (char& c : key) c = static_cast<char>(std::toupper(c));
    return key;
  };
  const auto other_convention = [](const std::string& key) {
    return replaced(replaced(replaced(key, "_g", "G"), "Files", "_files"), "In", "-in-");
  };
  for (const char* name : {"camera.json", "word_count.json", "survey.json"}) {
    const std::string text = sample(name);
    EXPECT_EQ(parse(with_keys(text, upper_case)), parse(text)) << name;
    EXPECT_EQ(parse(with_keys(text, other_convention)), parse(text)) << name;
  }
  const std::string camera = sample("camera.json");
  EXPECT_EQ(parse(replaced(camera, R"("dependencies")", R"("Dependencies")")), parse(camera));
  EXPECT_EQ(parse(dagbench(R"({"name": "a", "_name": "b", "cost": 1})")).tasks.at(0).id, "a");
  EXPECT_THAT(refusal(dagbench(R"({"name": "a", "cost": 1, "Cost": 2})")),
              HasSubstr(R"("cost" appears twice)"));
}

TEST(Files, AGraphWithNoEdgesIsRefusedByTheUnknownKeyThatMayHoldThem) {
  // Each file has its extra key in place of the @.
  const std::string tasks = R"([{"name": "a", "cost": 1}, {"name": "b", "cost": 1}])";
  const std::string beside_tasks[] = {
      R"({"task_graph": {@ "tasks": )" + tasks + "}}",
      R"({"task_graph": {@ "dependencies": [], "tasks": )" + tasks + "}}",
      R"({"workflow": {"specification": {@ "tasks": [{"id": "a"}, {"id": "b"}]}}})",
      R"({"workflow": {@ "machines": [{"nodeName": "a"}], "jobs": )" + tasks + "}}"};
  const std::string elsewhere[] = {
      R"({@ "task_graph": {"tasks": )" + tasks + "}}",
      R"({"task_graph": {"tasks": [{"name": "a", "cost": 1}, {@ "name": "b", "cost": 1}]}})",
      R"({@ "workflow": {"specification": {"tasks": [{"id": "a"}, {"id": "b"}]}}})",
      R"({"workflow": {@ "specification": {"tasks": [{"id": "a"}, {"id": "b"}]}}})",
      R"({"workflow": {"specification": {"tasks": [{"id": "a"}, {@ "id": "b"}]}}})",
      R"({"workflow": {"jobs": [{"name": "a", "arguments": ["b"]}, {@ "name": "b"}]}})"};
  const auto outcome = [](const std::string& file, const std::string& member) {
    return refusal(replaced(file, "@", "\n" + member + ","));
  };
  const auto names_the_key = testing::AllOf(HasSubstr("g:2: "), HasSubstr(R"(key "edges")"));
  for (const std::string& file : beside_tasks) {
    SCOPED_TRACE(file);
    EXPECT_THAT(outcome(file, R"("edges": [{"source": "a", "target": "b"}])"), names_the_key);
    EXPECT_THAT(outcome(file, R"("edges": [[0, 1]])"), names_the_key);
    EXPECT_THAT(outcome(file, R"("edges": {"a": ["b"]})"), names_the_key);
    EXPECT_EQ(outcome(file, R"("edges": [], "note": "a", "origin": {"by": "x"})"), "accepted");
  }
  for (const std::string& file : elsewhere) {
    SCOPED_TRACE(file);
    EXPECT_THAT(outcome(file, R"("edges": ["a"])"), names_the_key);
    EXPECT_THAT(outcome(file, R"("edges": [{"from": "a"}])"), names_the_key);
    EXPECT_EQ(outcome(file, R"("tags": ["small"])"), "accepted");
  }
  const std::string camera = sample("camera.json");
  EXPECT_EQ(parse(replaced(camera, R"("tasks":)", R"("tags": [1], "tasks":)")), parse(camera));
}

TEST(Files, AnotherFormatIsRefusedByItsName) {
  for (const char* dot : {"digraph {}", "digraph{a->b}", "// a\nstrict DiGraph g {}",
                          "/* a\n b */ /**/ digraph g {}", "\ngraph\n{ a -- b }"}) {
    EXPECT_THAT(refusal(dot), HasSubstr("g: it is a Graphviz DOT file")) << dot;
  }
  for (const char* dax : {"<adag/>", "<?xml version=\"1.0\"?>\n<!-- a -->\n<adag name=\"x\">"})
    EXPECT_THAT(refusal(dax), HasSubstr("g: it is a Pegasus DAX file")) << dax;
  EXPECT_THAT(refusal("<?xml version=\"1.0\"?><graphml>"), HasSubstr("g: it is a GraphML file"));
  EXPECT_THAT(refusal("<?xml version=\"1.0\"?><svg/>"), HasSubstr("g: it is an XML file"));
  EXPECT_THAT(refusal("x-pegasus: {}\npegasus: '5.0'\njobs:"), HasSubstr("a Pegasus YAML file"));
  EXPECT_THAT(refusal("graph [\n directed 1 ]"), HasSubstr("g: it is a GML file"));
}

TEST(Files, ALineOfCommentHasEitherMarkInAnyFormat) {
  for (const char* name : kSamples) {
    const std::string text = sample(name);
    for (const char* comment : {"\n# {note\n", "\n // 1 2\n"})
      EXPECT_EQ(parse(replaced("\n" + text, "\n", comment)), parse(text)) << name;
  }
  const std::string json = dagbench(R"({"name": "#a//", "cost": 1})");
  EXPECT_EQ(parse("/*\n# */" + json).tasks.at(0).id, "#a//");
  EXPECT_THAT(refusal("# one\n// two\n{}"), HasSubstr("g:3: unknown format: the JSON"));
}

TEST(Files, AFileThatIsCutOffIsRefused) {
  for (const char* name : kSamples) {
    const std::string text = sample(name);
    // Within the very last number, nothing shows the cut.
    for (std::size_t size = 0; size + 2 < text.size(); size += test::kSanitized ? 3 : 1) {
      EXPECT_NE(refusal(text.substr(0, size)), "accepted") << name << " at byte " << size;
    }
  }
  EXPECT_EQ(refusal("{\n\"task_graph\": {\"tas"), "g:2: the JSON is cut off");
}

TEST(Files, AMistakeIsNamedWithItsLine) {
  const std::string a = R"({"name": "a", "cost": 1})";
  const std::string camera = sample("camera.json");
  const std::string words = sample("word_count.json");
  const std::string survey = sample("survey.json");
  const std::string cases[][2] = {
      {"", "g: it is empty"},
      {"graphs 3", R"(g:1: unknown format: it starts with "graphs")"},
      {"{}", "g:1: unknown format"},
      {std::string("\x1f\x8b\x08\0", 4), "g: it is not text"},
      {"2\n1 1 1 2\n2 1 1 1", R"(g:2: the tasks form a cycle: "1" -> "2" -> "1")"},
      {"2\n1 1 1 2\n2 1 1 2", R"(g:3: the tasks form a cycle: "2" -> "2")"},
      {"2\r\n1 1 0\r\n2 1 1 9", R"(g:3: unknown task "9")"},
      {"2\n1 1 0\n\n1 1 0", R"(g:4: duplicate task "1", which line 2 already has)"},
      {"1\n1 -3 0", R"(g:2: the cost of task "1" is negative)"},
      {"1\n1 1,5 0", R"(g:2: the cost of task "1" is "1,5", which is not a number)"},
      {"1\n1 nan 0", "not a number"},
      {"3\n1 1 0\n2 1 1 1\n3 1 1 1 2", R"(g:4: task "3" has 1 predecessors)"},
      {"0\n1 1 0\n2 1 0\n3 1 0", "g:1: it declares 0 tasks, but has 3"},
      {dagbench(a + ",\n" + a), R"(g:2: duplicate task "a")"},
      {dagbench(a, R"({"source": "a", "target": "b"})"), R"(g:2: unknown task "b")"},
      {dagbench("{\"name\": \"a\",\n\"cost\": -1\n}"), R"(g:2: the cost of task "a" is negative)"},
      {dagbench(R"({"name": "a"})"), R"(g:1: the object that starts here has no "cost")"},
      {dagbench(R"({"name": "a", "cost": 1, "cost": 2})"), R"("cost" appears twice)"},
      {dagbench(R"({"name": [], "cost": 1})"), R"("name" must be a string or a number)"},
      {dagbench(a + " " + a), "g:1: invalid JSON: unexpected '{'"},
      {replaced(camera, "[9, 2, 6]", "[9, 2]"), R"(g:6: task "demosaic" lists 2 costs)"},
      {replaced(camera, R"("name": "npu")", R"("name": "tpu")"), R"(unknown node "npu")"},
      {replaced(camera, R"("speed": 2)", R"("speed": 0)"), R"(the speed of node "gpu" is 0)"},
      {replaced(words, R"({"id": "plot.svg")", R"({"id": "x")"), R"(unknown file "plot.svg")"},
      {replaced(words, R"({"id": "plot", "runtimeInSeconds": 2.25},)", ""), R"(lacks task "plot")"},
      {R"({"workflow": {"steps": []}})", R"(no "specification", "tasks" or "jobs")"},
      {replaced(survey, R"(["clean"])", R"(["wash"])"), R"(unknown task "wash")"},
      {replaced(survey, R"("output")", R"("out")"), R"(the link of file "table" is "out")"},
      {replaced(survey, R"("size")", R"("bytes")"), R"(file "answers" has no "sizeInBytes")"},
      {R"({"workflow": {"jobs": [{"name": "a"}, {"name": "a"}]}})", R"(duplicate task "a")"},
      {utf16(u"1\n\xd800 1 0", false), "g: it is not valid UTF-16"},
      {utf16(u"1\n\xdc00 1 0", true), "g: it is not valid UTF-16"},
      {utf16(u"1\n1 1 0", false) + " ", "g: it is cut off within a UTF-16 character"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(refusal(text), HasSubstr(message));
  EXPECT_THAT(refusal_of([] { read_graph("absent"); }), HasSubstr("absent: cannot read it: No"));
  EXPECT_THAT(refusal_of([] { read_graph("tools"); }), HasSubstr("Is a directory"));
}

TEST(Files, WhatIsOverALimitIsRefused) {
  EXPECT_THAT(refusal("99999999999\n"), HasSubstr("over the limit"));
  EXPECT_THAT(refusal("1\n1 1e200 0"), HasSubstr("over the limit"));
  EXPECT_THAT(refusal("{\"a\": " + std::string(1'000'000, '[')), HasSubstr("nested deeper"));

  const std::string sparse = testing::TempDir() + "sparse";
  std::ofstream(sparse).put('1');
  std::filesystem::resize_file(sparse, kMaxFileBytes + 1);
  EXPECT_THAT(refusal_of([&] { read_graph(sparse); }), HasSubstr("larger than the limit"));
  std::filesystem::remove(sparse);
}

TEST(Files, ALongChainNeedsNoStack) {
  constexpr int kTasks = test::kSanitized ? 30'000 : 300'000;
  std::string rows = std::to_string(kTasks) + "\n";
  for (int id = 1; id < kTasks; ++id) {
    rows += std::to_string(id) + " 1 1 " + std::to_string(id + 1) + "\n";
  }
  rows += std::to_string(kTasks);
  EXPECT_EQ(parse(rows + " 1 0").tasks.back().id, "1");
  EXPECT_THAT(refusal(rows + " 1 1 1"),
              HasSubstr("-> " + std::to_string(kTasks - 8) + R"( more -> "1")"));
}

TEST(Text, NamesAreHarmlessOnATerminal) {
  EXPECT_EQ(printable("é€🌊 a"), "é€🌊 a");
  EXPECT_EQ(printable("\x1b[2J\n\xc2\x9b\xff\xe2\x82"), R"(\x1b[2J\x0a\xc2\x9b\xff\xe2\x82)");
  EXPECT_EQ(printable("\xef\xbf\xbf"), R"(\xef\xbf\xbf)");  // No SVG may have it.
  EXPECT_THAT(refusal(dagbench(R"({"name": "\u001b\u202e", "cost": -1})")),
              HasSubstr(R"("\x1b\xe2\x80\xae")"));
  EXPECT_LT(quote(std::string(5000, 'x')).size(), 200);
}

}  // namespace
}  // namespace tideline::graphs
