// What a runtime records.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <latch>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr std::size_t kSmallTrace = 1 << 20;

Trace::Time host_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

const Trace::Span& span_named(const Trace& trace, const std::string& name) {
  const auto found = std::ranges::find(trace.spans, name, &Trace::Span::name);
  if (found == trace.spans.end()) throw std::runtime_error("no span is called " + name);
  return *found;
}

std::vector<std::string> names_in(const Trace& trace) {
  std::vector<std::string> names(trace.spans.size());
  std::ranges::transform(trace.spans, names.begin(), &Trace::Span::name);
  return names;
}

std::vector<std::string> arrows_in(const Trace& trace) {
  std::vector<std::string> arrows(trace.waits.size());
  std::ranges::transform(trace.waits, arrows.begin(), [&](const Trace::Wait& wait) {
    return trace.spans[wait.from].name + " > " + trace.spans[wait.to].name;
  });
  return arrows;
}

/// Waits for all, and checks what holds for every trace.
Trace finish(Runtime& rt) {
  rt.wait_all();
  Trace trace = rt.stop_trace();
  std::vector<Trace::Time> track_ends(trace.tracks.size(), trace.start);
  for (const Trace::Span& span : trace.spans) {
    const Trace::Time times[] = {trace.start, span.ready, span.start, span.end, trace.end};
    EXPECT_TRUE(std::ranges::is_sorted(times)) << span.name;
    EXPECT_LE(std::exchange(track_ends.at(span.track), span.end), span.start) << span.name;
  }
  for (const auto& [from, to] : trace.waits)
    EXPECT_LE(trace.spans.at(from).end, trace.spans.at(to).start);
  return trace;
}

/// a, then b and c, then d.
template <class Target>
void submit_diamond(Target& target, const Buffer<int>& x, DeviceContext& device) {
  target.task("a").on(device).fill(x.slice(0, 1), 1);
  target.task("b").on(device).copy(x.slice(0, 1), x.slice(1, 1));
  target.task("c").on(device).copy(x.slice(0, 1), x.slice(2, 1));
  target.task("d").on(device).copy(x.slice(1, 2), x.slice(3, 2));
}

TEST(Tracing, ATaskIsOnTheSteadyClockWithItsSourceLine) {
  Runtime rt({.devices = "cpu"});
  rt.task("before").call([] {}).wait();
  rt.start_trace({.process = "me", .max_bytes = kSmallTrace});
  const auto gate = make_host_signal();
  Trace::Time inside;
  rt.task("mine").after(gate->at(1)).call([&] { inside = host_time(); });
  const int line = __LINE__ - 1;
  const Trace::Time opened = host_time();
  gate->signal(1);
  const Trace trace = finish(rt);

  ASSERT_THAT(names_in(trace), ElementsAre("mine"));
  const Trace::Span& span = trace.spans[0];
  constexpr auto kClockError = 5us;
  EXPECT_GE(span.ready, opened - kClockError);
  EXPECT_LE(span.start, inside + kClockError);
  EXPECT_GE(span.end, inside - kClockError);
  EXPECT_EQ(span.location, "tracing_test.cc:" + std::to_string(line));
  EXPECT_THAT(trace.tracks, ElementsAre(testing::FieldsAre("me", "cpu", "thread 0")));
}

TEST(Tracing, EagerTasksAndPlansShowTheSameWaits) {
  Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer<int>(5);
  const Graph graph = rt.graph();
  submit_diamond(graph, x, rt.device("cpu"));
  const Plan plan = graph.compile();
  for (const bool is_planned : {false, true}) {
    rt.start_trace({.max_bytes = kSmallTrace});
    const auto gate = make_host_signal();
    rt.task("first").after(gate->at(1)).fill(x.slice(0, 1), 0);
    is_planned ? void(plan.run()) : submit_diamond(rt, x, rt.device("cpu"));
    rt.task("last").fill(x.slice(3, 2), 0);
    gate->signal(1);
    EXPECT_THAT(arrows_in(finish(rt)),
                UnorderedElementsAre("first > a", "a > b", "a > c", "b > d", "c > d", "d > last"));
  }
}

TEST(Tracing, ATaskOfAPlanKeepsMoreWaitsThanARecordHolds) {
  constexpr std::size_t kCount = 700;
  Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer<int>(kCount);
  const Graph graph = rt.graph();
  for (std::size_t i = 0; i < kCount; ++i) graph.task("part").fill(x.slice(i, 1), 1);
  graph.task("all").call([](auto) {}, read(x));
  const Plan plan = graph.compile();
  rt.start_trace({.max_bytes = kSmallTrace});
  plan.run();
  EXPECT_THAT(arrows_in(finish(rt)), Contains("part > all").Times(kCount));
}

TEST(Tracing, MarksAFailureAndLeavesOutWhatWasSkipped) {
  Runtime rt({.devices = "cpu"});
  const Graph graph = rt.graph();
  const auto submit = [](auto& target) {
    const auto good = target.task("good").call([] {});
    const auto bad = target.task("bad").after(good).call([] { throw std::runtime_error("no"); });
    return target.task("skipped").after(bad).call([] {});
  };
  submit(graph);
  for (const bool is_planned : {false, true}) {
    rt.start_trace({.max_bytes = kSmallTrace});
    EXPECT_ERROR(kTaskFailed, (is_planned ? graph.compile().run() : submit(rt)).wait());
    const Trace trace = finish(rt);
    ASSERT_THAT(names_in(trace), ElementsAre("good", "bad"));
    EXPECT_FALSE(trace.spans[0].has_failed);
    EXPECT_TRUE(trace.spans[1].has_failed);
  }
}

TEST(Tracing, APieceWhoseTasksWereAllWithdrawnHasNoSpan) {
  Runtime rt({.devices = "cpu", .threads = 1});
  const Graph graph = rt.graph();
  graph.task().after(graph.task().call([] {})).call([] {});
  const Plan plan = graph.compile();
  rt.start_trace({.max_bytes = kSmallTrace});
  std::latch has_started(1);
  std::latch may_end(1);
  rt.task("busy").call([&] {
    has_started.count_down();
    may_end.wait();
  });
  has_started.wait();
  EXPECT_TRUE(plan.run().cancel());
  may_end.count_down();
  EXPECT_THAT(names_in(finish(rt)), ElementsAre("busy"));
}

TEST(Tracing, TasksThatRunAtOnceHaveATrackEach) {
  Runtime rt({.devices = "cpu", .threads = 3});
  rt.start_trace({.max_bytes = kSmallTrace});
  const auto all_run = make_host_signal();
  std::atomic<int> running = 0;
  for (int i = 0; i < 3; ++i)
    rt.task().call([&] { ++running == 3 ? all_run->signal(1) : all_run->wait(1); });
  rt.wait_all();
  for (int i = 0; i < 5; ++i) rt.task().call([] {}).wait();
  EXPECT_EQ(finish(rt).tracks.size(), 3);
}

TEST(Tracing, EndsWhenItsMemoryIsFull) {
  Runtime rt({.devices = "cpu"});
  rt.start_trace({.max_bytes = kSmallTrace});
  std::atomic<int> ran = 0;
  for (int batch = 0; batch < 20; ++batch, rt.wait_all()) {
    for (int i = 0; i < 100; ++i) rt.task(std::string(2000, 'n')).call([&] { ++ran; });
  }
  const Trace trace = finish(rt);
  EXPECT_EQ(ran, 2000);
  EXPECT_TRUE(trace.is_cut_short);
  EXPECT_THAT(trace.spans.size(), testing::AllOf(testing::Gt(500), testing::Lt(1024)));
  EXPECT_EQ(trace.spans.at(0).name, std::string(1024, 'n'));
}

TEST(Tracing, StartsAndStopsWhileOtherThreadsSubmit) {
  Runtime rt({.devices = "cpu,sim:0"});
  const auto x = rt.buffer<int>(5);
  std::atomic<int> rounds = 0;
  const std::jthread submitter([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++rounds, rounds.notify_all()) {
      submit_diamond(rt, x, *rt.devices()[rounds % 2]);
      rt.wait_all();
    }
  });
  for (int i = 0; i < 20; ++i) {
    rt.start_trace({.max_bytes = kSmallTrace});
    for (int round = 0; round < 2; ++round) rounds.wait(rounds.load());
    EXPECT_THAT(names_in(rt.stop_trace()), Contains("d"));
  }
}

TEST(Tracing, TwoRuntimesKeepTheirOwn) {
  Runtime one({.devices = "cpu"});
  Runtime two({.devices = "cpu"});
  one.start_trace({.max_bytes = kSmallTrace});
  two.start_trace({.max_bytes = kSmallTrace});
  for (int i = 0; i < 500; ++i) {
    one.task("one").call([] {});
    two.task("two").call([] {});
  }
  EXPECT_EQ(names_in(finish(one)), std::vector<std::string>(500, "one"));
  EXPECT_EQ(names_in(finish(two)), std::vector<std::string>(500, "two"));
}

TEST(Tracing, RefusesMisuse) {
  Runtime rt({.devices = "cpu"});
  EXPECT_ERROR(kInvalidArgument, rt.stop_trace(), "no trace was started");
  EXPECT_ERROR(kInvalidArgument, rt.start_trace({.max_bytes = 10}), "from 1 MiB");
  rt.start_trace({.max_bytes = kSmallTrace});
  EXPECT_ERROR(kInvalidArgument, rt.start_trace({.max_bytes = kSmallTrace}), "started already");
  EXPECT_THAT(finish(rt).spans, IsEmpty());
}

TEST(Tracing, OutlastsALostDevice) {
  Runtime rt({.devices = "cpu,sim:0",
              .sim = {.inject = [](const SimCommand&) { return SimFault::kLoseDevice; }}});
  rt.start_trace({.max_bytes = kSmallTrace});
  EXPECT_ERROR(kDevice, rt.task().on(rt.device("sim:0")).fill(rt.buffer<int>(4), 1).wait());
  rt.task("fine").on(rt.device("cpu")).call([] {});
  EXPECT_THAT(names_in(finish(rt)), ElementsAre("fine"));
}

class TracingOn : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { SKIP_WITHOUT(GetParam()); }
};

TEST_P(TracingOn, QueuesTransfersAndMemory) {
  constexpr std::size_t kCount = 1 << 18;
  Runtime rt({.devices = GetParam()});
  DeviceContext& cpu = *rt.devices()[0];
  DeviceContext& gpu = *rt.devices()[1];
  const auto x = rt.buffer<int>(kCount);
  const auto y = rt.buffer<int>(kCount);
  rt.start_trace({.max_bytes = kSmallTrace});
  const auto gate = make_host_signal();
  rt.task("make").on(cpu).after(gate->at(1)).fill(x, 7);
  rt.task("move").on(gpu).copy(x, y);
  rt.task("use").on(cpu).copy(y, x);
  gate->signal(1);
  const Trace trace = finish(rt);

  const std::string names[] = {"make", "a transfer", "move", "a transfer to the host", "use"};
  const std::string tracks[] = {"thread", "copy in", "compute", "copy out", "thread"};
  Trace::Time last_end = {};
  for (std::size_t i = 0; i < 5; ++i) {
    const Trace::Span& span = span_named(trace, names[i]);
    EXPECT_THAT(trace.tracks[span.track].name, HasSubstr(tracks[i]));
    EXPECT_EQ(trace.tracks[span.track].device, (i % 4 == 0 ? cpu : gpu).name());
    EXPECT_EQ(span.bytes, i % 2 * kCount * sizeof(int));
    EXPECT_LT(span.start, span.end) << span.name;
    EXPECT_LE(std::exchange(last_end, span.end), span.start) << span.name;
  }
  EXPECT_THAT(arrows_in(trace), testing::IsSupersetOf({"make > move", "a transfer > move",
                                                       "a transfer to the host > use"}));
  const auto memory = std::ranges::find(trace.counters, "device memory", &Trace::Counter::name);
  ASSERT_NE(memory, trace.counters.end());
  EXPECT_EQ(memory->device, gpu.name());
  EXPECT_EQ(memory->samples.front().bytes, 0);
  EXPECT_EQ(memory->samples.back().bytes, 2 * kCount * sizeof(int));
}

TEST_P(TracingOn, APieceIsOneSpanUnlessPlansAreSplit) {
  Runtime rt({.devices = GetParam()});
  const auto x = rt.buffer<int>(5);
  const Graph graph = rt.graph();
  submit_diamond(graph, x, *rt.devices()[1]);
  const Plan plan = graph.compile();
  plan.run().wait();

  rt.start_trace({.max_bytes = kSmallTrace});
  plan.repeat(3).run();
  const Trace whole = finish(rt);
  EXPECT_THAT(names_in(whole), Contains(HasSubstr("and 3 more of a plan")).Times(3));
  EXPECT_THAT(whole.spans, Contains(testing::Field(&Trace::Span::tasks, 4)).Times(3));
  rt.start_trace({.max_bytes = kSmallTrace, .split_plans = true});
  plan.run();
  EXPECT_THAT(names_in(finish(rt)), UnorderedElementsAre("a", "b", "c", "d"));
  EXPECT_THAT(rt.download(x), testing::Each(1));
}

TEST_P(TracingOn, ALongRunIsWholeAndARuntimeMayEndWhileItTraces) {
  Runtime rt({.devices = GetParam()});
  const auto x = rt.buffer<int>(5);
  rt.start_trace({.max_bytes = kSmallTrace});
  for (int i = 0; i < 300; ++i) submit_diamond(rt, x, *rt.devices()[i % 50 == 0 ? 0 : 1]);
  EXPECT_THAT(names_in(finish(rt)), Contains("d").Times(300));
  rt.start_trace({.max_bytes = kSmallTrace});
  submit_diamond(rt, x, *rt.devices()[1]);
}

INSTANTIATE_TEST_SUITE_P(, TracingOn, testing::Values("cpu,sim:0", "cpu,ze:0", "cpu,cuda:0"),
                         test::name_of_devices);

TEST(Dot, ShowsAGraphAndItsPlan) {
  Runtime rt({.devices = "cpu,sim:0"});
  const auto x = rt.buffer<int>(5);
  const Graph graph = rt.graph();
  submit_diamond(graph, x, rt.device("cpu"));
  const Node last = graph.task("\"\\N&lt;\n").on(rt.device("sim:0")).fill(x.slice(3, 2), 0);
  const Plan plan = graph.compile();
  for (const std::string& dot : {graph.dot(), plan.dot()}) {
    for (const char* part : {"t0 -> t1;", "t0 -> t2;", "t1 -> t3;", "t2 -> t3;",
                             R"(t4 [label="\"\\N&amp;lt;\\x0a"];)"}) {
      EXPECT_THAT(dot, HasSubstr(part));
    }
  }
  EXPECT_THAT(plan.dot(), HasSubstr("piece 1 on sim:0"));
  EXPECT_THAT(plan.dot(), HasSubstr("-> t4 [ltail=cluster_0, lhead=cluster_1"));
  EXPECT_THAT(plan.describe(), HasSubstr("&lt;\\x0a\""));
  graph.precede(graph.task().after(last).call([] {}), last);
  EXPECT_THAT(graph.dot(), testing::AllOf(HasSubstr("t4 -> t5;"), HasSubstr("t5 -> t4;")));
}

}  // namespace
}  // namespace tideline
