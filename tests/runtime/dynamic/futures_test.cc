// Futures, coroutines, and waits inside tasks.

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <coroutine>
#include <functional>
#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tests/runtime/dynamic/fixture.h"
#include "tests/support/sanitized.h"

namespace tideline::test {
namespace {

class Futures : public Dynamic {};

TEST_P(Futures, GiveValuesOfAnyKind) {
  on_far().fill(x, 3);
  const Future<int> sum =
      on_host().async([](std::span<const int> in, int more) { return in[0] + more; }, read(x), 4);
  const Future<std::string> text = on_host().async([] { return std::string(100, 'a'); });
  const auto owner = on_host().async([](auto own) { return own; }, std::make_unique<int>(5));
  const Future<void> nothing = on_host().after(sum).async([] {});
  const auto list = on_host().async([](const BoundArgs& bound) { return bound.value<double>(0); },
                                    Args().add(1.5));
  nothing.get();
  EXPECT_EQ(Future<std::string>(text).get().size(), 100);
  rt.reset();
  EXPECT_EQ(sum.get() + sum.get(), 14);
  EXPECT_EQ(text.get(), std::string(100, 'a'));
  EXPECT_EQ(list.get(), 1.5);
  EXPECT_EQ(*owner.get(), 5);
  EXPECT_ERROR(kCancelled, owner.get(), "moved");
}

TEST_P(Futures, HaveNoValueUnlessTheFunctionReturned) {
  EXPECT_ERROR(kTaskFailed, on_host().async([]() -> int { throw std::domain_error("boom"); }).get(),
               "boom");
  EXPECT_ERROR(kCancelled, on_host().when(flag).async([] { return 1; }).get(), "no value");
  const auto withdrawn = on_host().after(gate->at(1)).async([] { return std::string(); });
  EXPECT_TRUE(withdrawn.withdraw());
  EXPECT_ERROR(kCancelled, withdrawn.get(), "no value");
  on_host().when(flag).async([] {}).get();
  EXPECT_ERROR(kInvalidArgument, Future<int>().get(), "empty");
  EXPECT_ERROR(kInvalidArgument, Future<std::string>().get(), "empty");
}

TEST_P(Futures, AValueGoesWithItsLastFuture) {
  auto token = std::make_shared<int>();
  on_host().async([&](std::span<int>) { return token; }, write(x)).wait();
  EXPECT_EQ(token.use_count(), 1);
}

TEST_P(Futures, ATaskThatReducesHasAValueToo) {
  std::array<int, 1> total = {1};
  const auto add_two = [](std::span<int> part) { return part[0] += 2; };
  EXPECT_EQ(on_host().async(add_two, reduce(x.slice(0, 1))).get(), 2);
  EXPECT_EQ(on_host().async(add_two, reduce(rt->wrap(total))).get(), 2);
  EXPECT_EQ(total[0], 3);
  rt->wait_all();
}

/// A coroutine that starts at once, and whose end another thread can wait for.
struct Detached {
  struct promise_type {  // NOLINT(readability-identifier-naming): the standard's name.
    Detached get_return_object() { return {end.get_future()}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_value(std::string text) { end.set_value(std::move(text)); }
    void unhandled_exception() { end.set_exception(std::current_exception()); }

    std::promise<std::string> end;
  };

  std::future<std::string> end;
};

Detached outcome_of(Task task) {
  try {
    co_await task;
    co_return "ended well";
  } catch (const Error& error) {
    co_return error.what();
  }
}

Detached count_to(Runtime& runtime, Task first, int last) {
  co_await first;
  int number = 0;
  while (number < last) {
    const Future<int> next = runtime.task().async([](int old) { return old + 1; }, number);
    number = co_await next;
  }
  co_return std::to_string(number);
}

TEST_P(Futures, CoroutinesHoldNoThread) {
  const Task first = on_far().after(gate->at(1)).fill(x, 1);
  std::vector<Detached> coroutines(50);
  for (Detached& coroutine : coroutines) coroutine = count_to(*rt, first, 20);
  EXPECT_THAT(rt->explain(), HasSubstr("co_await"));
  gate->signal(1);
  for (Detached& coroutine : coroutines) EXPECT_EQ(coroutine.end.get(), "20");
}

TEST_P(Futures, ACoroutineResumesWhenTheHandleEnds) {
  on_far().after(gate->at(2)).fill(x, 1);
  const Task cancelled = on_far().copy(x, y);
  const Task withdrawn = on_far().fill(x, 2);
  Detached failed =
      outcome_of(on_host().after(gate->at(1)).call([] { throw std::domain_error("boom"); }));
  Detached after_cancelled = outcome_of(cancelled), after_withdrawn = outcome_of(withdrawn);
  EXPECT_TRUE(cancelled.cancel() && withdrawn.withdraw());
  gate->signal(1);
  EXPECT_THAT(failed.end.get(), HasSubstr("boom"));
  EXPECT_THAT(after_cancelled.end.get(), HasSubstr("cancelled"));
  EXPECT_EQ(after_withdrawn.end.get(), "ended well");
  EXPECT_EQ(outcome_of(Task()).end.get(), "ended well");
  gate->signal(2);
  rt->wait_all();
}

ON_ALL_DEVICES(Futures);

int fibonacci(Runtime& runtime, int n, const std::function<void()>& on_call) {
  on_call();
  if (n < 2) return n;
  const auto call = [&](int smaller) { return fibonacci(runtime, smaller, on_call); };
  const Future<int> a = runtime.task().async(call, n - 1), b = runtime.task().async(call, n - 2);
  return a.get() + b.get();
}

TEST(Recursion, NeedsFewThreads) {
  for (const std::size_t threads : {1, 2, 6}) {
    Runtime rt({.devices = "cpu", .threads = threads});
    std::mutex mutex;
    std::set<std::thread::id> seen;
    const std::function<void()> note = [&] {
      const std::lock_guard lock(mutex);
      seen.insert(std::this_thread::get_id());
    };
    EXPECT_EQ(fibonacci(rt, kSanitized ? 15 : 20, note), kSanitized ? 610 : 6765);
    // On a busy machine, waits become long, and those get threads of their own.
    EXPECT_LE(seen.size(), threads + 20);
    rt.wait_all();
  }
}

/// With one thread, every awaited task is still waiting when its waiter comes.
class OneThread : public testing::Test {
 protected:
  void in_task(const std::function<void()>& body) { rt.task("outer").call(body).wait(); }

  Runtime rt{{.devices = "cpu", .threads = 1}};
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
};

TEST_F(OneThread, AWaiterRunsItsTaskAndNothingElse) {
  const auto x = rt.buffer<int>(1);
  bool has_other_run = false;
  in_task([&] {
    rt.task().call([&] { has_other_run = true; });
    const auto self = std::this_thread::get_id();
    EXPECT_EQ(rt.task().async([] { return std::this_thread::get_id(); }).get(), self);
    EXPECT_EQ(
        rt.task().async([](std::span<int>) { return std::this_thread::get_id(); }, write(x)).get(),
        self);
    EXPECT_FALSE(has_other_run);
  });
  rt.wait_all();
  EXPECT_TRUE(has_other_run);
}

TEST_F(OneThread, EachTaskKeepsItsOwnState) {
  const auto sequence = std::make_shared<Sequence>();
  const auto inner = [] {
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    std::fesetround(FE_DOWNWARD);
    EXPECT_FALSE(this_task::cancel_requested());
    return this_task::number();
  };
  Task outer;
  outer = rt.task().after(gate->at(1)).numbered(sequence).call([&] {
    std::fesetround(FE_UPWARD);
    EXPECT_FALSE(outer.cancel());
    EXPECT_EQ(rt.task().numbered(sequence).async(inner).get(), 1);
    EXPECT_EQ(this_task::number(), 0);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_TRUE(this_task::cancel_requested());
  });
  gate->signal(1);
  EXPECT_ERROR(kCancelled, outer.wait());
}

TEST_F(OneThread, AnAwaitedTaskMayDeferItsEnd) {
  std::jthread finisher;
  in_task([&] {
    const auto defer = [&] {
      finisher = std::jthread([this, completion = this_task::defer("the disk")]() mutable {
        while (rt.explain().find("the disk") == std::string::npos) std::this_thread::yield();
        completion.finish();
      });
      return 7;
    };
    EXPECT_EQ(rt.task().async(defer).get(), 7);
  });
}

TEST_F(OneThread, TasksThatNobodyAwaitsRunInOrder) {
  std::vector<int> order;
  in_task([&] {
    const auto submit = [&] {
      for (int i = 0; i < 1000; ++i) rt.task().call([&, i] { order.push_back(i); });
    };
    rt.task().call(submit).wait();
    EXPECT_TRUE(rt.task().call([&] { order.clear(); }).cancel());
    EXPECT_TRUE(rt.task().call([&] { order.clear(); }).withdraw());
  });
  rt.wait_all();
  EXPECT_EQ(order.size(), 1000);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST_F(OneThread, ADeepRecursionMovesToOtherStacks) {
  constexpr int kDepth = 400;
  std::function<int(int)> descend = [&](int left) {
    std::array<volatile char, 100'000> frame;
    frame.front() = 1;
    return left == 0 ? 0 : rt.task().async(std::ref(descend), left - 1).get() + frame.front();
  };
  EXPECT_EQ(rt.task().async(std::ref(descend), kDepth).get(), kDepth);
}

TEST_F(OneThread, ExplainShowsTheWholeStack) {
  std::latch has_started(1), may_end(1);
  const Task outer = rt.task("outer").call([&] {
    rt.task("unrelated").call([] {});
    rt.task("inner").call([&] { has_started.count_down(), may_end.wait(); }).wait();
  });
  has_started.wait();
  const std::string text = rt.explain();
  may_end.count_down();
  EXPECT_THAT(text, testing::ContainsRegex("\"outer\"[^\n]* waits for task \"inner\""));
  EXPECT_THAT(text, testing::ContainsRegex("\"inner\"[^\n]* is running"));
  EXPECT_THAT(text, testing::ContainsRegex("\"unrelated\"[^\n]* is ready"));
  outer.wait();
  rt.wait_all();
}

TEST_F(OneThread, ACycleThroughTheStackThrows) {
  Task outer;
  outer = rt.task("outer").after(gate->at(1)).call([&] {
    rt.task("inner").call([&] { outer.wait(); }).wait();
  });
  gate->signal(1);
  EXPECT_ERROR(kTaskFailed, outer.wait(), "cycle", "inner");
}

TEST_F(OneThread, ARecordedTaskRunsWhatItAwaits) {
  std::atomic<int> calls = 0;
  Graph graph = rt.graph();
  graph.task().call([&] { rt.task().call([&] { rt.task().call([&] { ++calls; }); }).wait(); });
  graph.compile().repeat(3).run();
  rt.wait_all();
  EXPECT_EQ(calls, 3);
}

TEST(ManyWaiters, ResumeAFewAtATime) {
  const int waiters = kSanitized ? 30 : 100;
  Runtime rt({.devices = "cpu", .threads = 2});
  const auto gate = make_host_signal();
  const Task gated = rt.task().after(gate->at(1)).call([] {});
  std::latch have_started(waiters);
  std::atomic<int> running = 0, most = 0;
  for (int i = 0; i < waiters; ++i) {
    rt.task().call([&] {
      have_started.count_down();
      gated.wait();
      const int now = ++running;
      for (int seen = most; seen < now && !most.compare_exchange_weak(seen, now);) continue;
      for (int turn = 0; turn < 10; ++turn) std::this_thread::yield();
      --running;
    });
  }
  have_started.wait();
  gate->signal(1);
  rt.wait_all();
  // On a busy machine, workers that get no CPU look stuck, and more are let in.
  EXPECT_LE(most, waiters / 3);
}

TEST(ManyWaiters, AllResumeIfTheyNeedEachOther) {
  constexpr int kWaiters = 12;
  Runtime rt({.devices = "cpu", .threads = 2});
  std::latch have_started(kWaiters + 1), have_resumed(kWaiters);
  // The waiters must give their threads up although the awaited task is running.
  const Task running = rt.task().call([&] { have_started.arrive_and_wait(); });
  for (int i = 0; i < kWaiters; ++i) {
    rt.task().call([&] {
      have_started.count_down();
      running.wait();
      have_resumed.arrive_and_wait();
    });
  }
  rt.wait_all();
  EXPECT_TRUE(have_resumed.try_wait());
}

}  // namespace
}  // namespace tideline::test
