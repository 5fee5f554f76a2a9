#include <algorithm>
#include <cstddef>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr char kTwice[] = "kernel void twice(global float* x) { x[get_global_id(0)] *= 2; }";

class Naming : public testing::Test {
 protected:
  Trace finish() {
    rt.wait_all();
    return rt.stop_trace();
  }

  Runtime rt{{.devices = "cpu,sim:0-1", .threads = 2, .learn = false}};
  DeviceContext& first = rt.device("sim:0");
  DeviceContext& second = rt.device("sim:1");
  Kernel twice = rt.compile(kTwice).kernel("twice");
  Buffer<float> x = rt.buffer<float>(1024).named("halo");
};

auto is_move(const char* source, const char* destination, std::size_t bytes) {
  return AllOf(Field(&Trace::Span::buffer, "halo"), Field(&Trace::Span::source, source),
               Field(&Trace::Span::destination, destination), Field(&Trace::Span::bytes, bytes));
}

TEST_F(Naming, ATransferHasItsBufferAndBothMemories) {
  rt.start_trace();
  rt.upload(x, std::vector<float>(x.size(), 1));
  rt.task().on(first).launch(twice, Range{1024}, read_write(x));
  rt.task().on(second).launch(twice, Range{256}, read_write(x.slice(0, 256)));
  EXPECT_THAT(rt.download(x.slice(0, 256)), Each(4));
  const Trace trace = finish();
  EXPECT_THAT(trace.spans, testing::IsSupersetOf(
                               {is_move("caller", "host", 4096), is_move("host", "sim:0", 4096),
                                is_move("sim:0", "sim:1", 1024), is_move("sim:1", "host", 1024),
                                is_move("host", "caller", 1024)}));
  EXPECT_THAT(trace.spans, Contains(Field(&Trace::Span::name, R"(a transfer of buffer "halo")")));
  EXPECT_THAT(trace.json(), HasSubstr(R"("buffer":"halo","from":"sim:0","to":"sim:1")"));
}

TEST_F(Naming, ErrorsNameTheBuffer) {
  EXPECT_ERROR(kInvalidArgument, x.slice(1, 1024), R"(buffer "halo" has 1024)");
  EXPECT_ERROR(kInvalidArgument, rt.upload(x, std::vector<float>(3)), R"(buffer "halo")");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(twice, Range{2048}, read_write(x)),
               R"(it uses buffer "halo")");
  EXPECT_ERROR(kInvalidArgument, rt.graph().compile().run(bind(x, x)),
               R"(buffer "halo" was bound)");
  EXPECT_ERROR(kInvalidArgument, Buffer<int>().named("none"), "empty handle");
  EXPECT_EQ(x.slice(0, 8).named("new\x1b").size(), 8);
  EXPECT_ERROR(kInvalidArgument, x.tile(0, 2, 1024, 1024), R"(buffer "new\x1b")");
}

TEST_F(Naming, ExplainNamesTheBuffersOfPendingTasks) {
  const auto gate = make_host_signal();
  rt.task("held").after(gate->at(1)).copy(x, rt.buffer<float>(1024).named("copy"));
  EXPECT_THAT(rt.explain(), HasSubstr(R"(it uses buffer "halo" and buffer "copy")"));
  gate->signal(1);
}

TEST_F(Naming, APieceIsNamedByItsLongestTasksAndListsAll) {
  Graph graph = rt.graph();
  graph.task("clear").on(first).fill(x.slice(0, 1), 0.0F);
  for (int step = 0; step < 3; ++step)
    graph.task().on(first).launch(twice, Range{1024}, read_write(x));
  const Plan plan = graph.compile();
  rt.start_trace();
  rt.task("epoch").run(plan);
  const Trace trace = finish();
  const auto piece = std::ranges::find(trace.spans, 4, &Trace::Span::tasks);
  ASSERT_NE(piece, trace.spans.end());
  EXPECT_THAT(piece->name, StartsWith(R"(task "twice")"));
  EXPECT_THAT(piece->contents, ElementsAre(FieldsAre("twice", 3), FieldsAre("clear", 1)));
  EXPECT_THAT(trace.groups.at(piece->group),
              FieldsAre(Trace::Group::Kind::kRun, "epoch", StartsWith("names_test.cc:")));
  EXPECT_THAT(trace.json(), HasSubstr(R"("run":"epoch","tasks":[{"name":"twice","count":3},)"));
}

TEST_F(Naming, APieceWithManyNamesListsTheirStems) {
  Graph graph = rt.graph();
  graph.task("wide").on(first).fill(x.slice(0, 100), 0.0F);
  for (int step = 0; step < 100; ++step)
    graph.task("part(" + std::to_string(step) + ")").on(first).fill(x.slice(0, 10), 1.0F);
  const Plan plan = graph.compile();
  rt.start_trace();
  plan.run();
  EXPECT_THAT(finish().spans,
              Contains(Field(&Trace::Span::contents,
                             ElementsAre(FieldsAre("part", 100), FieldsAre("wide", 1)))));
}

TEST_F(Naming, TheTasksOfARunHaveItsName) {
  Graph graph = rt.graph();
  for (int step = 0; step < 2; ++step) graph.task().call([](std::span<float>) {}, read_write(x));
  const Plan plan = graph.compile();
  plan.run().wait();
  for (const bool split_plans : {false, true}) {
    rt.start_trace({.split_plans = split_plans});
    rt.task("epoch").run(plan);
    const Trace trace = finish();
    EXPECT_THAT(trace.groups, ElementsAre(Field(&Trace::Group::name, "epoch")));
    EXPECT_THAT(trace.spans, Contains(Field(&Trace::Span::group, 0)).Times(2));
  }
}

TEST_F(Naming, ASplitLaunchIsOneGroupOfChunks) {
  rt.start_trace();
  rt.task("step")
      .split(std::vector{&first, &second})
      .launch(twice, Range{1024}, read_write(x, part));
  const Trace trace = finish();
  EXPECT_THAT(trace.groups,
              ElementsAre(FieldsAre(Trace::Group::Kind::kSplitLaunch, "step", testing::_)));
  std::set<std::string> devices;
  for (const Trace::Span& span : trace.spans) {
    if (span.kind != Trace::Kind::kWork) continue;
    EXPECT_EQ(span.group, 0);
    EXPECT_THAT(span.reason, HasSubstr("rows from"));
    devices.insert(trace.tracks[span.track].device);
  }
  EXPECT_THAT(devices, ElementsAre("sim:0", "sim:1"));
  EXPECT_THAT(trace.json(), HasSubstr(R"("ph":"b","name":"step","cat":"split_launch")"));
}

}  // namespace
}  // namespace tideline
