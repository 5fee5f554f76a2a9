// The calls of a context that block.

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {
namespace {

void blocking_calls(Fixture& fixture) {
  DeviceContext& device = fixture.device();
  auto* words = fixture.allocate<std::uint32_t>(64);
  device.upload(words, Words(64, 6));
  device.dispatch(fixture.kernel("multiply_add"), {}, 7u, 1u, words);
  expect_equal("what another queue read", fixture.download(words, 64), Words(64, 43));
  expect_equal("the download", device.download(words, 64), Words(64, 43));
  expect_equal("an empty download", device.download(words, 0), {});
}

/// A value that the caller has not ended holds the signal back, but must not block `synchronize`.
void all_queues(Fixture& fixture) {
  DeviceContext& device = fixture.device();
  auto* words = fixture.allocate<std::uint32_t>(2, MemoryKind::kHost);
  words[0] = words[1] = 0;
  const std::uint64_t held = device.next_timeline();
  fixture.launch_slow(fixture.queue(), 9, words);
  fixture.launch_slow(fixture.add_queue({.batched = true}), 10, words + 1);
  device.create_queue();  // This queue is destroyed at once.
  device.synchronize();
  const Words seen(words, words + 2);
  device.signal_completion(held);
  expect_equal("the work of two queues", seen, {slow_result(9), slow_result(10)});
}

}  // namespace

std::vector<Check> context_checks() {
  return {{"context/blocking_calls", blocking_calls}, {"context/all_queues", all_queues}};
}

}  // namespace tideline::conformance
