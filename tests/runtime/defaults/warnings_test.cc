// Work that never runs, and failures that nobody waits for, do not pass in silence.

#include <cstdlib>
#include <thread>

#include "tests/runtime/defaults/fixture.h"

namespace tideline::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Warnings, NameATaskThatAShutdownCancels) {
  CapturedLog log;
  {
    Runtime rt({.devices = "cpu"});
    const auto never = make_host_signal();
    rt.task("stuck").after(never->at(1)).call([] {});
    for (int i = 0; i < 99; ++i) rt.task().after(never->at(1)).call([] {});
  }
  EXPECT_THAT(log.messages(), ElementsAre(AllOf(HasSubstr("\"stuck\""), HasSubstr("99 more"))));
}

TEST(Warnings, NameARunThatAShutdownCancels) {
  CapturedLog log;
  {
    Runtime rt({.devices = "cpu"});
    const Graph graph = rt.graph();
    graph.task().call([] {});
    rt.task("stuck").after(make_host_signal()->at(1)).run(graph.compile());
  }
  EXPECT_THAT(log.messages(), ElementsAre(HasSubstr("\"stuck\"")));
}

TEST(Warnings, SumUpFailuresInAProgramThatNeverWaits) {
  CapturedLog log;
  {
    Runtime rt({.devices = "cpu"});
    rt.task("request").call(throw_boom);
    EXPECT_THAT(log.messages(1), ElementsAre(AllOf(HasSubstr("\"request\""), HasSubstr("boom"))));
    for (int i = 0; i < 1000; ++i) rt.task("request").call(throw_boom);
  }
  EXPECT_THAT(log.messages(), testing::SizeIs(testing::Le(4)));
  EXPECT_THAT(log.messages().back(), HasSubstr(" failures, of which the first"));
}

TEST(Warnings, StayAwayFromWhatTheProgramKnowsOf) {
  CapturedLog log;
  {
    Runtime rt({.devices = "cpu"});
    EXPECT_THROW(rt.task().call(throw_boom).wait(), Error);
    rt.task().after(make_host_signal()->at(1)).call([] {}).cancel();
  }
  EXPECT_THAT(log.messages(), IsEmpty());
}

[[noreturn]] void exit_with_work_left() {
  set_log_level(LogLevel::kWarning);
  Runtime rt({.devices = "cpu"});
  const Task failed = rt.task("broken").call(throw_boom);
  while (!failed.done()) std::this_thread::yield();
  rt.task("stuck").after(make_host_signal()->at(1)).call([] {});
  std::exit(0);
}

TEST(Warnings, NameWhatIsLeftAtAnExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_work_left(), testing::ExitedWithCode(0), "\"broken\".*boom.*\"stuck\"");
}

}  // namespace
}  // namespace tideline::test
