// Order within a queue, and waits between queues.

#include <optional>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {
namespace {

/// The steps do not commute, and are more than a driver's queue holds.
void in_order(Fixture& fixture) {
  Queue& queue = fixture.queue();
  const Kernel kernel = fixture.kernel("multiply_add");
  auto* from = fixture.allocate<std::uint32_t>(1);
  auto* to = fixture.allocate<std::uint32_t>(1);
  std::uint32_t expected = 1;
  queue.fill(from, 1, expected);
  for (std::uint32_t step = 0; step < 600; ++step) {
    queue.launch(kernel, kSingle, 3u, step, from);
    queue.copy(from, to, sizeof(*to));
    queue.fill(from, 1, 0);
    std::swap(from, to);
    expected = 3 * expected + step;
  }
  expect_equal("the end of a chain", fixture.download(from, 1), {expected});
}

void empty_work(Fixture& fixture) {
  Queue& queue = fixture.queue();
  auto* out = fixture.allocate<std::uint32_t>(1, MemoryKind::kHost);
  *out = 0;
  const Kernel kernel = fixture.kernel("multiply_add");
  const std::uint64_t first = fixture.launch_slow(queue, 1, out);
  queue.copy(nullptr, nullptr, 0);
  queue.fill(out, 0, 0);
  expect_equal("the value of the third empty operation",
               queue.launch(kernel, {.groups = {4, 0}}, 0u, 0u, out), first + 3);
  queue.synchronize();
  expect_equal("what came before empty work", *out, slow_result(1));
}

void wait_between(Fixture& fixture, QueueKind kind) {
  Queue& reader = fixture.add_queue(kind);
  auto* words = fixture.upload(Words(2));
  fixture.launch_slow(fixture.queue(), 2, words);
  reader.wait_for(fixture.queue());
  reader.copy(words, words + 1, sizeof(*words));
  reader.synchronize();
  expect_equal("what the waiting queue read", fixture.download(words + 1, 1), {slow_result(2)});
}

/// The middle queue has nothing but a wait, which the last queue must inherit.
void transitive_wait(Fixture& fixture) {
  Queue& middle = fixture.add_queue(QueueKind::kCopy);
  Queue& last = fixture.add_queue(QueueKind::kCompute);
  auto* words = fixture.upload(Words(2));
  fixture.launch_slow(fixture.queue(), 3, words);
  middle.wait_for(fixture.queue());
  last.wait_for(middle);
  last.copy(words, words + 1, sizeof(*words));
  last.synchronize();
  expect_equal("what the last queue read", fixture.download(words + 1, 1), {slow_result(3)});
}

void trivial_waits(Fixture& fixture) {
  Queue& queue = fixture.queue();
  queue.wait_for(fixture.add_queue(QueueKind::kCompute));
  expect(fixture.device().wait_for(queue.wait_for(queue), kTimeout),
         "a wait for an unused queue or for itself did not end");
}

/// Chunks go up, through a kernel and down on three queues, all through one block of the device.
void pipeline(Fixture& fixture) {
  constexpr std::uint32_t kChunks = 40;
  constexpr std::uint32_t kWords = 64 * 256;
  Queue& up = fixture.add_queue(QueueKind::kCopy);
  Queue& down = fixture.add_queue(QueueKind::kCopy);
  auto* host = fixture.allocate<std::uint32_t>(kChunks * kWords, MemoryKind::kHost);
  auto* block = fixture.allocate<std::uint32_t>(kWords);
  for (std::uint32_t i = 0; i < kChunks * kWords; ++i) host[i] = i;
  for (std::uint32_t chunk = 0; chunk < kChunks; ++chunk) {
    up.wait_for(down);
    up.copy(host + chunk * kWords, block, kWords * sizeof(*block));
    fixture.queue().wait_for(up);
    fixture.queue().launch(fixture.kernel("multiply_add"), {.groups = {kWords / 64}}, 5u, chunk,
                           block);
    down.wait_for(fixture.queue());
    down.copy(block, host + chunk * kWords, kWords * sizeof(*block));
  }
  down.synchronize();
  for (std::uint32_t i = 0; i < kChunks * kWords; ++i) {
    expect_equal("a word that came back", host[i], 5 * i + i / kWords);
  }
}

void other_context(Fixture& fixture) {
  DeviceUnderTest target(fixture.device().spec());
  Fixture other(target);
  skip_unless(other.device().can_access(fixture.device()), "two contexts share no memory");
  auto* theirs = other.upload(Words{0});
  auto* ours = fixture.upload(Words{0});
  fixture.launch_slow(fixture.queue(), 4, ours);
  other.queue().wait_for(fixture.queue());
  other.queue().copy(ours, theirs, sizeof(*ours));
  expect_equal("what the other context read", other.download(theirs, 1), {slow_result(4)});
}

void destruction_waits(Fixture& fixture) {
  auto* out = fixture.upload(Words{0});
  std::optional<Queue> queue = fixture.device().create_queue();
  const std::uint64_t value = fixture.launch_slow(*queue, 5, out);
  queue.reset();
  expect_equal("the timeline", fixture.device().signal().value(), value);
  expect_equal("the work of a destroyed queue", fixture.download(out, 1), {slow_result(5)});
}

void outlives_context(Fixture& fixture) {
  Queue queue = DeviceContext(fixture.device().spec()).create_queue();
  const Bytes from = noise(100, 6);
  Bytes to(from.size());
  queue.copy(from.data(), to.data(), from.size());
  queue.synchronize();
  expect_equal("a copy after the context's end", to, from);
}

}  // namespace

std::vector<Check> queue_checks() {
  using enum QueueKind;
  return {{"queues/in_order", in_order},
          {"queues/empty_work", empty_work},
          {"queues/compute_waits", [](Fixture& fixture) { wait_between(fixture, kCompute); }},
          {"queues/copy_waits", [](Fixture& fixture) { wait_between(fixture, kCopy); }},
          {"queues/transitive_wait", transitive_wait},
          {"queues/trivial_waits", trivial_waits},
          {"queues/pipeline", pipeline},
          {"queues/other_context", other_context},
          {"queues/destruction_waits", destruction_waits},
          {"queues/outlives_context", outlives_context}};
}

}  // namespace tideline::conformance
