// A device's counter and its signal.

#include <thread>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {
namespace {

using namespace std::chrono_literals;

void one_counter(Fixture& fixture) {
  DeviceUnderTest target(fixture.device().spec());
  Fixture fresh(target);
  DeviceContext& device = fresh.device();
  auto* words = fresh.allocate<int>(2);
  expect_equal("a new timeline", device.current_timeline(), 0);
  expect(device.wait_for(0, 0s), "value 0 is not reached from the start");
  expect_equal("the first value", fresh.queue().fill(words, 1, 0), 1);
  expect_equal("the user's value", device.next_timeline(), 2);
  expect_equal("another queue's value", fresh.add_queue(QueueKind::kCopy).fill(words + 1, 1, 0), 3);
  expect_equal("the last value taken", device.current_timeline(), 3);
  device.signal_completion(2);
  expect(device.wait_for(3, kTimeout), "the timeline did not reach its last value");
  expect_equal("the signal", device.signal().value(), 3);
}

void user_values(Fixture& fixture) {
  DeviceContext& device = fixture.device();
  const std::uint64_t first = device.next_timeline();
  const std::uint64_t second = device.next_timeline();
  const std::uint64_t work = fixture.queue().fill(fixture.allocate<int>(1), 1, 0);
  const std::uint64_t third = device.next_timeline();
  fixture.queue().synchronize();
  expect(!device.wait_for(work, 0s), "the timeline passed a value that the user holds");
  device.signal_completion(first);
  expect_equal("the signal", device.signal().value(), first);
  device.signal_completion(second);
  expect_equal("the signal", device.signal().value(), work);
  device.signal_completion(first);
  expect_refusal({"last one taken"}, [&] { device.signal_completion(third + 1); });
  expect_refusal({"signal_completion"}, [&] { device.signal().signal(third); });
  device.signal_completion(third);
  expect(device.wait_for(third, 0s), "a value that was ended is not reached");
}

/// Neither a faster queue nor the user can end a value that belongs to a slow kernel.
void slow_before_fast(Fixture& fixture) {
  Queue& fast = fixture.add_queue(QueueKind::kCompute);
  auto* out = fixture.allocate<std::uint32_t>(1, MemoryKind::kHost);
  auto* other = fixture.allocate<int>(1);
  *out = 0;
  const std::uint32_t expected = slow_result(7);
  fixture.launch_slow(fixture.queue(), 7, out);
  const std::uint64_t value = fast.fill(other, 1, 0);
  fixture.device().signal_completion(value);
  fixture.device().wait_for(value);
  expect_equal("the work before the awaited value", *out, expected);
}

void timeouts(Fixture& fixture) {
  DeviceContext& device = fixture.device();
  const std::uint64_t next = device.current_timeline() + 1;
  expect(!device.wait_for(next, 0s) && !device.wait_for(next, 2ms) && !device.wait_for(next, -1s),
         "a value that nobody took was reached");
  fixture.launch_slow(fixture.queue(), 8, fixture.allocate<std::uint32_t>(1));
  expect(device.wait_for(next, std::chrono::hours::max()), "the longest timeout ran out");
  expect(device.wait_for(next, 0s), "polling a reached value timed out");
}

void wait_before_work(Fixture& fixture) {
  auto* out = fixture.allocate<std::uint32_t>(1, MemoryKind::kHost);
  *out = 0;
  const std::uint64_t next = fixture.device().current_timeline() + 1;
  std::uint32_t seen = 0;
  {
    const std::jthread waiter([&] {
      try {
        if (fixture.device().wait_for(next, kTimeout)) seen = *out;
      } catch (const Error&) {
        seen = 0;
      }
    });
    fixture.launch_slow(fixture.queue(), 9, out);
  }
  expect_equal("what an early waiter saw", seen, slow_result(9));
}

/// The signal must rise even if nobody waits on the device, flushes or polls.
void progress_unasked(Fixture& fixture) {
  const auto called = make_host_signal();
  fixture.device().signal().when_reached(fixture.device().current_timeline() + 1,
                                         [called](const std::exception_ptr& error) {
                                           error ? called->fail(error) : called->signal(1);
                                         });
  fixture.launch_slow(fixture.queue(), 10, fixture.allocate<std::uint32_t>(1));
  expect(called->wait(1, kTimeout), "work that nobody waited for did not end");
}

/// The user's signal starts just under `boundary`, and two queues take turns across it.
void own_signal(Fixture& fixture, std::uint64_t boundary) {
  constexpr std::uint32_t kSteps = 8;
  const auto signal = make_host_signal(boundary - kSteps);
  DeviceUnderTest target(fixture.device().spec(), {.signal = signal});
  Fixture own(target);
  expect(&own.device().signal() == signal.get(), "the context has another signal than the user's");
  Queue* queue = &own.queue();
  Queue* other = &own.add_queue(QueueKind::kCompute);
  auto* word = own.allocate<std::uint32_t>(1, MemoryKind::kHost);
  std::uint32_t expected = slow_result(11);
  std::uint64_t value = own.launch_slow(*other, 11, word);
  expect_equal("the first value", value, boundary - kSteps + 1);
  for (std::uint32_t step = 0; step < kSteps; ++step) {
    expect_equal("a wait's value", queue->wait_for(*other), ++value);
    expect_equal("a launch's value",
                 queue->launch(own.kernel("multiply_add"), kSingle, 3u, step, word), ++value);
    expected = 3 * expected + step;
    std::swap(queue, other);
  }
  expect(signal->wait(value, kTimeout), "the user's signal was not raised");
  expect_equal("the end of the chain", *word, expected);
  expect(!signal->wait(value + 1, 0s), "the signal is past the last value");
}

}  // namespace

std::vector<Check> timeline_checks() {
  return {{"timeline/one_counter", one_counter},
          {"timeline/user_values", user_values},
          {"timeline/slow_before_fast", slow_before_fast},
          {"timeline/timeouts", timeouts},
          {"timeline/wait_before_work", wait_before_work},
          {"timeline/progress_unasked", progress_unasked},
          {"timeline/own_signal_past_31_bits",
           [](Fixture& fixture) { own_signal(fixture, 1ul << 31); }},
          {"timeline/own_signal_past_32_bits",
           [](Fixture& fixture) { own_signal(fixture, 1ul << 32); }}};
}

}  // namespace tideline::conformance
