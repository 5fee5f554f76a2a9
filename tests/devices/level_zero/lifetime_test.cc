// The loader's check of handle lifetimes has no lock, and each of a user's queues has a thread. So
// this drives the back end itself, from one thread.

#include <span>

#include "devices/discovery.h"
#include "tests/devices/level_zero/support.h"

namespace tideline::test {
namespace {

TEST(LevelZeroLifetime, TheLayerIsOn) {
  discover();
  int something = 0;
  auto* never_made = reinterpret_cast<ze_context_handle_t>(&something);
  EXPECT_EQ(zeContextGetStatus(never_made), ZE_RESULT_ERROR_INVALID_NULL_HANDLE);
}

TEST(LevelZeroLifetime, EveryKindOfQueueAndCommandPasses) {
  const auto device = open_device({.backend = Backend::kLevelZero}, {});
  const backend::Functions functions =
      device->load(level_zero_kernels()[0], /*checks_bounds=*/false).value_or(backend::Functions());
  auto* value = static_cast<int*>(device->allocate(sizeof(int), 4, MemoryKind::kDevice));
  auto* result = static_cast<int*>(device->allocate(sizeof(int), 4, MemoryKind::kHost));
  const struct alignas(64) {
    int* values;
    int amount;
  } arguments{value, 2};

  for (const QueueOptions& options : {QueueOptions{}, {.in_order = false}, {.batched = true}}) {
    const auto kernels = device->create_queue(options);
    const auto copies = device->create_queue({.kind = QueueKind::kCopy});
    for (int round = 0; round < 3; ++round) {  // Later rounds recycle objects.
      kernels->fill(value, sizeof(int), std::as_bytes(std::span(&round, 1)));
      kernels->barrier();
      kernels->launch(*functions.at(0), kSingle, std::as_bytes(std::span(&arguments, 1)));
      const auto computed = kernels->record();
      copies->wait(*computed);
      const auto timestamp = copies->timestamp();
      copies->copy({.from = value, .to = result, .width = sizeof(int)});
      copies->record()->wait();
      EXPECT_EQ(*result, round + 2);
    }
  }
  device->deallocate(value, MemoryKind::kDevice);
  device->deallocate(result, MemoryKind::kHost);
}

}  // namespace
}  // namespace tideline::test
