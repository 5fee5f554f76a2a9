#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <ctime>
#include <latch>
#include <stdexcept>
#include <thread>

#include <tideline/timeline_signal.h>

#include "base/threading/waiting.h"
#include "tests/support/errors.h"
#include "timeline/device_timeline.h"
#include "timeline/frontier.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;

TEST(HostSignal, OnlyRises) {
  const auto signal = make_host_signal(5);
  signal->signal(5);
  EXPECT_ERROR(kInvalidArgument, signal->signal(4), "only rises");
  signal->signal(9);
  EXPECT_EQ(signal->value(), 9);
}

TEST(HostSignal, AReachedValueNeverTimesOut) {
  const auto signal = make_host_signal(3);
  EXPECT_TRUE(signal->wait(3, 0s));
  EXPECT_TRUE(signal->wait(3, -1s));
  EXPECT_FALSE(signal->wait(4, 0s));
  EXPECT_TRUE(signal->wait(3, std::chrono::hours::max()));
}

TEST(HostSignal, ASignalRightAtTheDeadlineIsNoFalseTimeout) {
  const auto signal = make_host_signal();
  for (std::uint64_t value = 1; value <= 200; ++value) {
    const Deadline deadline = deadline_after(100us);
    Deadline signalled;
    std::thread signaller([&] {
      std::this_thread::sleep_until(deadline - 80us);
      signal->signal(value);
      signalled = Deadline::clock::now();
    });
    const bool reached = signal->wait_until(value, deadline);
    signaller.join();
    ASSERT_TRUE(reached || signalled >= deadline);
  }
}

TEST(HostSignal, AValueInTimeCountsThoughTheWakeUpIsLate) {
  const auto signal = make_host_signal();
  for (std::uint64_t value = 1; value <= 20; ++value) {
    const Deadline deadline = deadline_after(5ms);
    Deadline signalled;
    std::latch has_returned(1);
    // This callback runs ahead of the waiter's wake-up, and delays it.
    signal->when_reached(value, [&](const std::exception_ptr&) {
      signalled = Deadline::clock::now();
      has_returned.wait();
    });
    std::thread signaller([&] {
      std::this_thread::sleep_until(deadline - 3ms);
      signal->signal(value);
    });
    const bool reached = signal->wait_until(value, deadline);
    has_returned.count_down();
    signaller.join();
    ASSERT_TRUE(reached || signalled >= deadline);
  }
}

TEST(HostSignal, AReachedValueStaysGoodAfterAFailure) {
  const auto signal = make_host_signal(1);
  std::thread waiter([&] { EXPECT_ERROR(kTaskFailed, signal->wait(2), "first"); });
  signal->fail(std::runtime_error("first"));
  signal->fail(std::runtime_error("second"));
  waiter.join();
  signal->wait(1);
  EXPECT_ERROR(kInvalidArgument, signal->signal(2), "first");
  EXPECT_EQ(signal->value(), 1);
}

TEST(HostSignal, WakesEveryWaiterAcrossTheLimitsOf32Bits) {
  for (const std::uint64_t start : {(1ULL << 31) - 500, (1ULL << 32) - 500}) {
    const auto ping = make_host_signal(start);
    const auto pong = make_host_signal(start);
    std::thread other([&] {
      for (std::uint64_t value = start + 1; value <= start + 1000; ++value) {
        ping->wait(value);
        pong->signal(value);
      }
    });
    for (std::uint64_t value = start + 1; value <= start + 1000; ++value) {
      ping->signal(value);
      pong->wait(value);
      ASSERT_EQ(pong->value(), value);
    }
    other.join();
  }
}

TEST(DeviceTimeline, StandsBelowItsOldestOutstandingValue) {
  DeviceTimeline timeline(nullptr);
  PendingValue first;
  PendingValue third;
  EXPECT_EQ(timeline.take(first), 1);
  EXPECT_EQ(timeline.take_for_user(), 2);
  EXPECT_EQ(timeline.take(third), 3);
  timeline.end(third);
  timeline.end_user_values(3);
  EXPECT_EQ(timeline.signal().value(), 0);
  timeline.end(first);
  EXPECT_EQ(timeline.signal().value(), 3);
  EXPECT_ERROR(kInvalidArgument, timeline.end_user_values(4), "last one taken is 3");
}

TEST(DeviceTimeline, WakesAWaiterInWhateverOrderThreadsEndTheirValues) {
  std::array<int, 4> order = {0, 1, 2, 3};
  do {
    DeviceTimeline timeline(nullptr);
    std::array<PendingValue, 4> pending_values;
    timeline.take(pending_values[0]);
    std::thread([&] { timeline.take(pending_values[1]); }).join();
    timeline.take(pending_values[2]);
    std::thread([&] { timeline.take(pending_values[3]); }).join();
    std::uint64_t told = 0;
    for (std::uint64_t value = 1; value <= 4; ++value)
      timeline.signal().when_reached(value,
                                     [&, value](const std::exception_ptr&) { told = value; });
    unsigned ended = 0;
    for (const int index : order) {
      timeline.end(pending_values[index]);
      ended |= 1U << index;
      ASSERT_EQ(told, std::countr_one(ended));
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST(DeviceTimeline, KeepsWhatItReachedUnobservedWhenItIsClosed) {
  auto timeline = std::make_unique<DeviceTimeline>(nullptr);
  const TimePoint point = timeline->signal().at(1);
  PendingValue pending_value;
  timeline->take(pending_value);
  timeline->end(pending_value);
  timeline.reset();
  EXPECT_EQ(point.signal->value(), 1);
}

TEST(Polling, KeepsAWaiterAwakeForAWhileOnly) {
  const std::jthread poller([](const std::stop_token& stop) {
    while (!stop.stop_requested()) announce_polling();
  });
  while (!may_keep_spinning(kNoDeadline)) std::this_thread::yield();
  const auto cpu_time = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  const auto before = cpu_time();
  EXPECT_FALSE(make_host_signal()->wait(1, 300ms));
  EXPECT_LT(cpu_time() - before, 4 * kPollTime);
}

TEST(Polling, NeverKeepsAWorkerFromLendingItsPlace) {
  struct Worker final : SleepObserver {
    void before_sleep() override {}
    void after_sleep() noexcept override {}
  } worker;
  SleepObserver::install(&worker);
  announce_polling();
  EXPECT_FALSE(may_keep_spinning(kNoDeadline));
  SleepObserver::install(nullptr);
}

TEST(Frontier, CoversWhatAMergedOneDoes) {
  const QueueId a = next_queue_id();
  const QueueId b = next_queue_id();
  Frontier mine;
  Frontier theirs;
  mine.advance(a, 5);
  theirs.advance(a, 3);
  theirs.advance(b, 7);
  mine.merge(theirs);
  EXPECT_TRUE(mine.covers(a, 5) && mine.covers(b, 7));
  EXPECT_FALSE(mine.covers(a, 6) || mine.covers(b, 8) || mine.covers(next_queue_id(), 1));
}

}  // namespace
}  // namespace tideline
