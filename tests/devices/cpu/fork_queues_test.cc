#include "devices/backends/cpu/fork_queues.h"

#include <array>
#include <span>
#include <vector>

#include <gmock/gmock.h>

namespace tideline::cpu {
namespace {

using testing::ElementsAre;

struct Fork final : Job {
  void run() noexcept override {}
  void detach() noexcept override { is_detached = true; }

  bool is_detached = false;
};

class Forks : public testing::Test {
 protected:
  void push(ForkQueues::Queue& queue, std::span<Fork> children, const Job& parent) {
    for (Fork& child : children) ASSERT_TRUE(queue.push(child, parent));
  }

  std::vector<Job*> steal() {
    JobQueue taken;
    queues.steal(thief, taken);
    std::vector<Job*> jobs;
    taken.for_each([&](Job& job) { jobs.push_back(&job); });
    return jobs;
  }

  ForkQueues queues{2};
  ForkQueues::Queue& first = *queues.acquire();
  ForkQueues::Queue& second = *queues.acquire();
  ForkQueues::Thief thief;
  Fork root;
  std::array<Fork, 3> children, grandchildren;
};

TEST_F(Forks, EachQueueHasOneOwner) {
  EXPECT_EQ(queues.acquire(), nullptr);
  second.release();
  EXPECT_EQ(queues.acquire(), &second);
}

TEST_F(Forks, AJobIsReclaimedOrDetachedButNotBoth) {
  push(first, children, root);
  EXPECT_THAT(steal(), ElementsAre(children.data()));
  EXPECT_TRUE(children[0].is_detached);
  EXPECT_FALSE(first.reclaim(children[0]));
  for (Fork& child : std::span(children).subspan(1)) {
    EXPECT_NE(queues.size(), 0);
    EXPECT_TRUE(first.reclaim(child));
    EXPECT_FALSE(first.reclaim(child));
    EXPECT_FALSE(child.is_detached);
  }
  EXPECT_EQ(queues.size(), 0);
  EXPECT_THAT(steal(), ElementsAre());
  EXPECT_FALSE(first.reclaim(root));
}

TEST_F(Forks, AThiefKeepsAwayFromAParentThatWaitsInOrder) {
  push(first, children, root);
  ASSERT_TRUE(first.reclaim(children[0]));
  push(first, grandchildren, children[0]);
  ASSERT_TRUE(first.reclaim(grandchildren[0]));
  for (Job* expected : {&children[2], &children[1], &grandchildren[1], &grandchildren[2]})
    EXPECT_THAT(steal(), ElementsAre(expected));
}

TEST_F(Forks, AThiefTakesTheOldestOnceTheirParentHasGoneOn) {
  push(first, children, root);
  ASSERT_TRUE(first.reclaim(children[0]));
  push(first, grandchildren, children[0]);
  for (const Fork& grandchild : grandchildren) ASSERT_TRUE(first.reclaim(grandchild));
  EXPECT_THAT(steal(), ElementsAre(&children[1]));
}

TEST_F(Forks, AnotherThreadTakesJustTheJobThatItNames) {
  push(first, children, root);
  EXPECT_FALSE(second.reclaim(children[2]));
  JobQueue taken;
  queues.take(children[2], taken);
  push(first, grandchildren, root);  // One of them gets the same slot.
  queues.take(children[2], taken);
  ASSERT_EQ(taken.size(), 1);
  EXPECT_EQ(&taken.pop(), &children[2]);
}

TEST_F(Forks, AThiefPrefersShallowJobsButStarvesNone) {
  push(first, children, root);
  push(second, grandchildren, children[0]);
  int thefts = 0;
  for (; !grandchildren[0].is_detached && thefts < 1000; ++thefts) {
    for (Job* job : steal()) {
      if (job != grandchildren.data()) push(first, {static_cast<Fork*>(job), 1}, root);
    }
  }
  EXPECT_THAT(thefts, testing::AllOf(testing::Gt(10), testing::Lt(100)));
}

TEST_F(Forks, AThiefTakesSeveralJobsOfALoop) {
  std::array<Fork, 256> loop;
  push(first, loop, root);
  EXPECT_FALSE(first.push(children[0], root));
  EXPECT_GT(steal().size(), 1);
  JobQueue rest;
  first.take_all(rest);
  EXPECT_THAT(loop, testing::Each(testing::Field(&Fork::is_detached, true)));
  EXPECT_TRUE(first.push(children[0], root));
}

}  // namespace
}  // namespace tideline::cpu
