// A waiter runs a plain call of its own with hardly any lock. Other threads may use it meanwhile.

#include <atomic>
#include <latch>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "tests/runtime/dynamic/fixture.h"
#include "tests/support/sanitized.h"

namespace tideline::test {
namespace {

class ReclaimedFork : public testing::Test {
 protected:
  /// Many times: a task forks `body` and waits for it, while another thread calls `meddle` with
  /// the fork. Then `check` gets what `meddle` returned.
  void race(const auto& body, const auto& meddle, const auto& check) {
    for (int round = 0; round < (kSanitized ? 100 : 1000); ++round) {
      std::atomic<const Task*> offered = nullptr;
      std::atomic<bool> has_seen = false;
      std::latch is_done(1);
      bool result = false;
      const Task parent = rt.task().call([&] {
        const Task fork = rt.task().call(body);
        offered = &fork;
        while (!has_seen) std::this_thread::yield();
        for (std::atomic<int> delay = 0; delay < round % 100 * 4;) ++delay;
        try {
          fork.wait();
        } catch (const Error& error) {
          EXPECT_EQ(error.code(), ErrorCode::kCancelled);
        }
        is_done.wait();
        check(result);
      });
      while (offered == nullptr) std::this_thread::yield();
      has_seen = true;
      result = meddle(*offered);
      is_done.count_down();
      parent.wait();
    }
    rt.wait_all();
  }

  Runtime rt{{.devices = "cpu", .threads = 1}};
  std::atomic<int> runs = 0;
};

TEST_F(ReclaimedFork, RunsExactlyIfItWasNotStoppedInTime) {
  for (const auto stop : {&Task::cancel, &Task::withdraw}) {
    race([&] { ++runs; }, [&](const Task& fork) { return (fork.*stop)(); },
         [&](bool was_stopped) { EXPECT_EQ(runs.exchange(0), was_stopped ? 0 : 1); });
  }
}

TEST_F(ReclaimedFork, TellsItsOtherWaitersAndItsSuccessors) {
  std::vector<Future<int>> successors;
  race([&] { ++runs; },
       [&](const Task& fork) {
         const int before = static_cast<int>(successors.size());
         successors.push_back(rt.task().after(fork).async([&, before] { return runs - before; }));
         fork.wait();
         return runs == before + 1;
       },
       [](bool has_run) { EXPECT_TRUE(has_run); });
  for (const Future<int>& successor : successors) EXPECT_GE(successor.get(), 1);
}

// The sanitizers find a fork that is freed too soon, or never.
TEST_F(ReclaimedFork, LivesAsLongAsAnyHandle) {
  std::vector<Task> copies;
  race([] {},
       [&](const Task& fork) {
         const std::vector<Task> dropped(8, fork);
         if (++runs % 2 == 0) copies.push_back(fork);
         return true;
       },
       [](bool) {});
  EXPECT_THAT(copies, Each(testing::Property(&Task::done, true)));
}

TEST_F(ReclaimedFork, ExplainMayReadTheStackAsItChanges) {
  std::atomic<bool> is_over = false;
  const Task outer = rt.task("outer").call([&] {
    const auto fork_leaves = [&] {
      for (int leaf = 0; leaf < 100; ++leaf) rt.task("leaf").call([] {}).wait();
    };
    while (!is_over) rt.task("inner").call(fork_leaves).wait();
  });
  for (int seen = 0; seen < 100;)
    seen += rt.explain().find("waits for task \"inner\"") != std::string::npos ? 1 : 0;
  is_over = true;
  outer.wait();
}

TEST(Forks, WaitAllSeesOneThatAWithdrawnClosureSubmits) {
  Runtime rt({.devices = "cpu", .threads = 1});
  for (int round = 0; round < 50; ++round) {
    const auto has_ended = make_host_signal();
    std::atomic<bool> is_clean = false;
    std::latch may_end(1);
    rt.task().signals(has_ended->at(1)).call([&] { may_end.wait(); });
    std::shared_ptr<void> resource(nullptr,
                                   [&](void*) { rt.task().call([&] { is_clean = true; }); });
    const Task user = rt.task().call([resource = std::move(resource)] {});
    has_ended->when_reached(1, [&](const std::exception_ptr&) { EXPECT_TRUE(user.withdraw()); });
    may_end.count_down();
    rt.wait_all();
    ASSERT_TRUE(is_clean);
  }
}

TEST(Forks, RunWhileManyTasksThatHaveForkedSleep) {
  constexpr int kSleepers = 20;
  Runtime rt({.devices = "cpu", .threads = 2});
  const auto gate = make_host_signal();
  std::atomic<int> total = 0;
  std::latch have_forked(kSleepers);
  for (int sleeper = 0; sleeper < kSleepers; ++sleeper) {
    rt.task().call([&] {
      const Future<int> awaited = rt.task().async([] { return 1; });
      rt.task().call([&] { have_forked.count_down(); });
      gate->wait(1);
      total += awaited.get();
    });
  }
  have_forked.wait();
  gate->signal(1);
  rt.wait_all();
  EXPECT_EQ(total, kSleepers);
}

}  // namespace
}  // namespace tideline::test
