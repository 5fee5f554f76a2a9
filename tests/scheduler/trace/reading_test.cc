// The analysis and the formats of a trace, with times that the test chooses.

#include <string>
#include <utility>

#include <tideline/trace.h>

#include "scheduler/trace/analysis.h"
#include "scheduler/trace/queue_clock.h"
#include "tests/support/errors.h"

namespace tideline::trace {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

/// In microseconds from 1 s.
Trace::Span span(const char* name, std::size_t track, int ready, int start, int end) {
  return {.name = name,
          .track = track,
          .ready = 1s + ready * 1us,
          .start = 1s + start * 1us,
          .end = 1s + end * 1us};
}

Trace example() {
  Trace trace{
      .start = 1s,
      .end = 1s + 200us,
      .tracks = {{"", "cpu", "thread 0"}, {"", "gpu", "copy in"}, {"", "gpu", "compute 0"}},
      .spans = {span("make", 0, 0, 1, 11), span("send", 1, 0, 13, 33), span("other", 2, 0, 20, 40),
                span("use", 2, 0, 44, 74), span("late", 0, 90, 98, 100)},
      .waits = {{0, 1}, {0, 3}, {1, 3}},
      .counters = {{"", "gpu", "device memory", {{1s, 0}, {1s + 12us, 64}}}}};
  trace.spans[1].kind = Trace::Kind::kTransfer;
  trace.spans[1].bytes = 64;
  return trace;
}

TEST(Analysis, AccountsForAllTimeAlongTheCriticalPath) {
  const Analysis analysis = analyse(example());
  EXPECT_THAT(analysis.path, ElementsAre(0, 1, 3, 4));
  EXPECT_EQ(analysis.end - analysis.start, 100us);
  EXPECT_EQ(analysis.work, 10us + 30us + 2us);
  EXPECT_EQ(analysis.transfers, 20us);
  EXPECT_EQ(analysis.waiting_for_track, 7us);
  EXPECT_EQ(analysis.waiting_for_program, 16us);
  EXPECT_EQ(analysis.scheduling, 1us + 2us + 4us + 8us);
  ASSERT_EQ(analysis.devices.size(), 2);
  EXPECT_THAT(analysis.devices[1], testing::FieldsAre("gpu", ElementsAre(1, 2), 2, 1, 64, 50us));
}

TEST(Analysis, EndsOnWaitsThatFormACycle) {
  Trace trace = example();
  trace.waits.insert(trace.waits.end(), {{3, 0}, {3, 3}, {2, 1}});
  const Analysis analysis = analyse(trace);
  EXPECT_EQ(analysis.work + analysis.transfers + analysis.waiting_for_track +
                analysis.waiting_for_program + analysis.scheduling,
            100us);
  EXPECT_THAT(analyse({}).path, testing::IsEmpty());
}

TEST(QueueClock, TakesItsOffsetFromWorkThatFoundTheQueueIdle) {
  // The first work really starts at 150 us, long after it was enqueued, and only the second shows
  // that.
  QueueClock clock;
  clock.add({.earliest = 100us, .latest_end = 900us, .gap = -1ns, .length = 10us});
  clock.add({.earliest = 200us, .latest_end = 900us, .gap = 40us, .length = 20us});
  clock.add({.earliest = 201us, .latest_end = 900us, .gap = 1us, .length = 5us});
  clock.add({.earliest = 202us, .latest_end = 900us, .gap = 1us, .length = 5us});
  clock.propagate_bounds();
  EXPECT_THAT(clock.place(0, {}), Pair(149995ns, 159995ns));
  EXPECT_THAT(clock.place(1, {}), Pair(200us, 220us));
  EXPECT_THAT(clock.place(2, {}), Pair(221us, 226us));
  EXPECT_THAT(clock.place(3, 300us), Pair(300us, 305us));
}

TEST(QueueClock, FollowsADeviceWhoseClockDrifts) {
  for (const Trace::Time drift : {-50us, 50us}) {  // In each second.
    QueueClock clock;
    for (int i = 1; i <= 100; ++i) clock.add({i * 1s, i * 1s + 300us, 1s - 10us + drift, 10us});
    clock.propagate_bounds();
    for (int i = 1; i <= 100; ++i) EXPECT_EQ(clock.place(i - 1, {}).first, i * 1s);
  }
}

TEST(Merging, ShiftsTimesAndIndices) {
  Trace other = example();
  for (Trace::Track& track : other.tracks) track.process = "rank 1";
  other.is_cut_short = true;
  other.groups = {{.name = "epoch"}};
  other.spans[1].group = 0;
  other.spans[1].contents = {{"gemm", 3}};
  other.spans[1].buffer = "halo";
  other.spans[1].source = "host";
  other.spans[1].destination = "gpu";
  Trace all{.groups = {{}}};
  all.merge(example());
  all.merge(Trace::unpack(other.pack()), 1ms);
  EXPECT_EQ(all.start, 1s);
  EXPECT_EQ(all.end, 1s + 1200us);
  EXPECT_TRUE(all.is_cut_short);
  EXPECT_THAT(all.waits.back(), testing::FieldsAre(6, 8));
  EXPECT_THAT(all.spans.at(6), testing::FieldsAre("send", "", 4, Trace::Kind::kTransfer, false, 64,
                                                  1s + 1000us, 1s + 1013us, 1s + 1033us, 1, "", 1,
                                                  ElementsAre(testing::FieldsAre("gemm", 3)),
                                                  "halo", "host", "gpu"));
  EXPECT_EQ(all.groups.at(1).name, "epoch");
  EXPECT_EQ(all.spans.at(5).group, Trace::kNoGroup);
  EXPECT_EQ(all.counters.at(1).samples.at(1).time, 1s + 1012us);
  EXPECT_THAT(all.json(), HasSubstr(R"("name":"rank 1: gpu")"));
  EXPECT_THAT(all.json(), HasSubstr(R"("ts":1013.000,"dur":20.000)"));
}

TEST(Packing, KeepsTheCountOfTasksAndReadsVersion1) {
  Trace trace = example();
  trace.spans[3].tasks = 7;
  std::string bytes = trace.pack();
  EXPECT_EQ(analyse(Trace::unpack(bytes)).devices.at(1).tasks, 8);

  bytes.replace(0, 16, "tideline trace 1");
  bytes.resize(bytes.size() - (trace.spans.size() * 7 + 1) * sizeof(std::size_t));
  EXPECT_EQ(Trace::unpack(bytes).pack(), example().pack());
}

TEST(Merging, RefusesWhatIsNoTrace) {
  const std::string bytes = example().pack();
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_ERROR(kInvalidArgument, Trace::unpack(bytes.substr(0, size)));
  EXPECT_ERROR(kInvalidArgument, Trace::unpack(bytes + "x"), "1 more bytes");
  Trace trace = example();
  trace.waits.push_back({0, 5});
  EXPECT_ERROR(kInvalidArgument, trace.json(), "from span 0 to 5");
  trace.spans[3].group = 0;
  EXPECT_ERROR(kInvalidArgument, trace.json(), "span 3 is in group 0");
  trace.spans[2].track = 3;
  EXPECT_ERROR(kInvalidArgument, trace.report(), "span 2 is on track 3");
}

TEST(Names, StayText) {
  const std::string name = "</script><!--\"\\\n\x1b\xff\xe2\x80\xa8\xc3\xa9";
  Trace trace = example();
  trace.spans[0].name = trace.spans[0].location = name;
  trace.tracks[0] = {name, name, name};
  trace.counters[0].name = trace.spans[0].reason = trace.spans[1].buffer = name;
  trace.groups = {{.name = name, .location = name}};
  trace.spans[3].group = 0;
  trace.spans[3].contents = {{name, 2}};
  for (const std::string& text : {trace.json(), trace.report()}) {
    EXPECT_THAT(text, HasSubstr(R"("\u003c/script>\u003c!--\"\\\u000a\u001b\ufffd\u2028é")"));
    EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("<!--"), HasSubstr("\x1b"), HasSubstr("\xff"))));
  }
}

}  // namespace
}  // namespace tideline::trace
