// Queues that are not in order, batched, of another priority, or profiling.

#include <array>
#include <chrono>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {
namespace {

/// In each round the operations are independent, and the rounds do not commute.
void rounds(Fixture& fixture, const QueueOptions& options) {
  constexpr std::uint32_t kLanes = 5;
  Queue& queue = fixture.add_queue(options);
  const Kernel kernel = fixture.kernel("multiply_add");
  Words expected(kLanes, 1);
  auto* words = fixture.upload(expected);
  for (std::uint32_t round = 0; round < 60; ++round) {
    for (std::uint32_t lane = 0; lane < kLanes; ++lane) {
      queue.launch(kernel, kSingle, 3u, round + lane, words + lane);
      expected[lane] = 3 * expected[lane] + round + lane;
    }
    if (!options.in_order) queue.barrier();
    if (round % 7 == 0) queue.flush();
  }
  fixture.queue().wait_for(queue);
  expect_equal("the end of each lane", fixture.download(words, kLanes), expected);
}

/// No driver takes this pattern, so the fill is many commands, which need their order.
void unordered_fill(Fixture& fixture) {
  using Triple = std::array<std::uint8_t, 3>;
  constexpr std::size_t kCount = 5000;
  Queue& queue = fixture.add_queue({.in_order = false});
  auto* triples = fixture.allocate<Triple>(kCount);
  queue.fill(triples, kCount, Triple{1, 2, 3});
  queue.synchronize();
  expect(fixture.download(triples, kCount) == std::vector(kCount, Triple{1, 2, 3}),
         "a fill left other bytes than its pattern");
}

/// A batch must start even if nobody flushes, and even if it waits for another queue.
void batch_starts_unasked(Fixture& fixture) {
  Queue& queue = fixture.add_queue({.kind = QueueKind::kCopy, .batched = true});
  auto* words = fixture.upload(Words(2));
  fixture.launch_slow(fixture.queue(), 7, words);
  queue.wait_for(fixture.queue());
  expect(fixture.device().wait_for(queue.copy(words, words + 1, sizeof(*words)), kTimeout),
         "a batch that nobody flushed did not end");
  expect_equal("what the batch read", fixture.download(words + 1, 1), {slow_result(7)});
}

/// The host's clock bounds the device's from above, and the slow kernel from below.
void profiling(Fixture& fixture, const QueueOptions& options) {
  using namespace std::chrono_literals;
  expect_refusal({"profiling"}, [&] { fixture.queue().take_timings(); });
  Queue& queue = fixture.add_queue(options);
  auto* words = fixture.allocate<std::uint32_t>(2);
  const auto start = std::chrono::steady_clock::now();
  std::vector values = {queue.fill(words, 2, 0), fixture.launch_slow(queue, 8, words)};
  queue.barrier();
  queue.synchronize();
  std::vector<Timing> timings = queue.take_timings();
  values.push_back(queue.copy(words, words + 1, sizeof(*words)));
  queue.synchronize();
  const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
  for (const Timing& timing : queue.take_timings()) timings.push_back(timing);

  expect_equal("the number of timings", timings.size(), values.size());
  expect_equal("the first start", timings[0].start.count(), 0);
  for (std::size_t i = 0; i < timings.size(); ++i) {
    expect_equal("a timing's value", timings[i].value, values[i]);
    expect(timings[i].start <= timings[i].end && (i == 0 || timings[i - 1].end <= timings[i].start),
           "the timings are out of order");
  }
  expect(timings[1].end - timings[1].start > 100us, "a million dependent steps took no time");
  // A driver rounds its clock's rate.
  expect(timings.back().end < elapsed * 1.05,
         str_format("the device took {} ns of the host's {}", timings.back().end.count(),
                    elapsed.count()));
}

}  // namespace

std::vector<Check> queue_option_checks() {
  const auto with = [](void (*check)(Fixture&, const QueueOptions&), const QueueOptions& options) {
    return [=](Fixture& fixture) { check(fixture, options); };
  };
  return {{"options/unordered", with(rounds, {.in_order = false})},
          {"options/unordered_fill", unordered_fill},
          {"options/batched", with(rounds, {.batched = true})},
          {"options/batched_unordered", with(rounds, {.in_order = false, .batched = true})},
          {"options/batch_starts_unasked", batch_starts_unasked},
          {"options/low_priority", with(rounds, {.priority = QueuePriority::kLow})},
          {"options/high_priority", with(rounds, {.priority = QueuePriority::kHigh})},
          {"options/profiling", with(profiling, {.profiling = true})},
          {"options/profiling_batches",
           with(profiling, {.in_order = false, .profiling = true, .batched = true})}};
}

}  // namespace tideline::conformance
