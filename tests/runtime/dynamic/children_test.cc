#include <algorithm>
#include <functional>
#include <vector>

#include "tests/runtime/dynamic/fixture.h"

namespace tideline::test {
namespace {

class Children : public Dynamic {};

TEST_P(Children, AChildTakesItsParentsPlace) {
  const Kernel kernel = add();
  on_host()
      .after(gate->at(1))
      .call(
          [&](std::span<int> own) {
            on_far().launch(kernel, Range{4}, x, 10);
            on_far().fill(x.slice(3, 1), 7);
            std::ranges::fill(own, 1);  // The children wait for this.
          },
          read_write(x));
  on_far().copy(x, y);
  on_far().fill(x, 0);
  gate->signal(1);
  EXPECT_THAT(rt->download(y), ElementsAre(11, 11, 11, 7));
}

TEST_P(Children, AParentMayWaitForWhatItDelegates) {
  on_far().fill(x, 1);
  const Task parent = on_host().after(gate->at(1)).delegates(read_write(x)).call([&] {
    on_far().launch(add(), Range{4}, x, 1).wait();
    EXPECT_THAT(rt->download(x), Each(2));
    rt->upload(x.slice(0, 1), std::vector{5});
  });
  on_far().copy(x, y);
  on_far().fill(x, 9);
  gate->signal(1);
  EXPECT_THAT(rt->download(y), ElementsAre(5, 2, 2, 2));
}

TEST_P(Children, AWaitForAChildThatConflictsWithTheBodyThrows) {
  on_host().call(
      [&](std::span<int>) { EXPECT_ERROR(kDeadlock, on_far().fill(x, 1).wait(), "cycle"); },
      write(x));
  EXPECT_THAT(rt->download(x), Each(1));
}

TEST_P(Children, TheHandleEndsWithTheChildrenAndExplainShowsThem) {
  const auto submitted = make_host_signal();
  const Task parent = on_host("parent").delegates(write(x)).call([&] {
    on_far("child").after(gate->at(1)).fill(x, 1);
    submitted->signal(1);
  });
  submitted->wait(1);
  EXPECT_FALSE(parent.done());
  EXPECT_THAT(rt->explain(),
              testing::ContainsRegex("family of task \"parent\".* waits for task \"child\""));
  gate->signal(1);
  parent.wait();
  EXPECT_THAT(rt->download(x), Each(1));
}

TEST_P(Children, AChildsFailureReachesTheHandleAndItsOwnBytes) {
  const Task parent = on_host("parent").delegates(write(x)).call([&] {
    on_far().fill(x, 1);
    on_host().delegates(write(x.slice(0, 2))).call([&] {
      on_host("grandchild")
          .call([](std::span<int>) { throw std::domain_error("boom"); }, write(x.slice(0, 1)));
    });
  });
  const Task follower = on_far().after(parent).fill(flag, 1);
  on_far().copy(x.slice(1, 3), y.slice(1, 3));
  EXPECT_ERROR(kTaskFailed, parent.wait(), "parent", "grandchild", "boom");
  EXPECT_ERROR(kTaskFailed, follower.wait(), "boom");
  EXPECT_ERROR(kTaskFailed, rt->download(x), "boom");
  EXPECT_THAT(rt->download(y), ElementsAre(0, 1, 1, 1));
}

TEST_P(Children, AParentThatFailsSpoilsWhatItDelegates) {
  const Task parent = on_host().delegates(write(x)).call([&] {
    on_far().fill(x, 1);
    throw std::domain_error("boom");
  });
  EXPECT_ERROR(kTaskFailed, parent.wait(), "boom");
  on_far().when(flag).fill(x, 2);
  EXPECT_ERROR(kTaskFailed, rt->download(x), "boom");
}

TEST_P(Children, OtherBytesAreOrderedAsForANewTask) {
  on_far().fill(y, 3);
  on_host().delegates(write(x)).call([&] {
    const auto temporary = rt->buffer<int>(4);
    on_far().copy(y, temporary);
    on_far().copy(temporary, x);
  });
  EXPECT_THAT(rt->download(x), Each(3));
}

TEST_P(Children, AChildMayWriteWhatItsParentOnlyReads) {
  on_far().fill(y, 3);
  on_host()
      .delegates(write(x))
      .call(
          [&](std::span<const int> own) {
            on_host().call([](std::span<int> a, std::span<int> b) { a[0] = b[0]++; }, write(x),
                           read_write(y));
            EXPECT_EQ(own[0], 3);
          },
          read(y))
      .wait();
  EXPECT_THAT(rt->download(x), ElementsAre(3, 0, 0, 0));
  EXPECT_THAT(rt->download(y), ElementsAre(4, 3, 3, 3));
}

TEST_P(Children, AChildThatWouldFollowALaterTaskIsRefused) {
  Task later;
  const Task parent = on_host().after(gate->at(1)).delegates(write(x)).call([&] {
    EXPECT_ERROR(kInvalidArgument, on_far().copy(y, x), "later", ".delegates");
    EXPECT_ERROR(kInvalidArgument, on_far().after(later).fill(x, 1), "later");
    EXPECT_ERROR(kInvalidArgument, on_far().when(y).fill(x, 1), "later");
    const Task sibling = on_far().copy(y.slice(0, 1), flag);
    EXPECT_ERROR(kInvalidArgument, on_far().after(sibling).fill(x, 1), "later");
    gate->signal(2);
    sibling.wait();
    on_far().after(sibling).copy(y, x);
  });
  later = on_far("later").after(gate->at(2)).fill(y, 5);
  gate->signal(1);
  EXPECT_THAT(rt->download(x), Each(5));
}

TEST_P(Children, ATaskAfterItsSubmitterIsNoChild) {
  const auto done = make_host_signal();
  Task parent;
  parent = on_host().after(gate->at(1)).signals(done->at(1)).delegates(write(x)).call([&] {
    on_far().after(parent).fill(x.slice(0, 2), 1);
    on_far().after(done->at(1)).fill(x.slice(2, 2), 1);
  });
  on_far().copy(x, y);
  gate->signal(1);
  parent.wait();
  EXPECT_THAT(rt->download(y), Each(0));
  EXPECT_THAT(rt->download(x), Each(1));
}

TEST_P(Children, ALongLineOfDescendantsDoesNotRecurse) {
  constexpr int kGenerations = 5000;
  std::function<void(int)> descend = [&](int left) {
    rt->task().call(
        [&, left](std::span<int> own) {
          ++own[0];
          if (left > 1) descend(left - 1);
        },
        read_write(x));
  };
  descend(kGenerations);
  EXPECT_EQ(rt->download(x)[0], kGenerations);
}

TEST_P(Children, ARecordedTaskHasChildrenToo) {
  const Kernel kernel = add();
  Graph graph = rt->graph();
  graph.task().on(*host).call([&](std::span<int>) { on_far().launch(kernel, Range{4}, x, 1); },
                              read_write(x));
  graph.task().on(*host).call([](std::span<const int> in, std::span<int> out) { out[0] += in[0]; },
                              read(x), read_write(y));
  const Plan plan = graph.compile();
  plan.run();
  plan.run();
  plan.repeat(2).run();
  EXPECT_EQ(rt->download(y)[0], 1 + 2 + 3 + 4);
}

TEST_P(Children, ARunIsAChildToo) {
  Graph graph = rt->graph();
  graph.task().on(*far).launch(add(), Range{4}, x, 1);
  const Plan plan = graph.compile();
  on_host().after(gate->at(1)).delegates(read_write(x)).call([&] {
    plan.run().wait();
    plan.repeat(2).run();
    plan.run();
    EXPECT_ERROR(kInvalidArgument, rt->task().when(y).run(plan), ".delegates");
  });
  on_far().copy(x, y);
  plan.run();
  gate->signal(1);
  EXPECT_THAT(rt->download(y), Each(4));
  EXPECT_THAT(rt->download(x), Each(5));
}

TEST_P(Children, ShutdownCancelsAChildThatCannotRun) {
  const Task parent = on_host().delegates(write(x)).call(
      [this, &runtime = *rt] { runtime.task().after(gate->at(1)).fill(x, 1); });
  while (rt->explain().find("timeline") == std::string::npos) continue;
  rt.reset();
  EXPECT_ERROR(kCancelled, parent.wait());
}

ON_ALL_DEVICES(Children);

}  // namespace
}  // namespace tideline::test
