#include "tools/conformance/fixture.h"

#include "tools/conformance/expect.h"
#include "tools/conformance/kernels/basic.h"

namespace tideline::conformance {
namespace {

/// Some milliseconds on a CPU, and some tens on a GPU.
constexpr std::uint32_t kSlowRounds = 1'500'000;

/// As in kernels/basic.cl.
std::uint32_t scramble(std::uint32_t x) { return (x ^ (x >> 15)) * 2654435761u + 1u; }

}  // namespace

const Program& DeviceUnderTest::program(Library library, Form form) {
  Program& program = programs_[{library, form}];
  if (program.size() != 0) return program;
  std::vector<Image> images = library();
  if (form == Form::kSource) {
    skip_if_unavailable([&] { program = device_.load(images.back()); });
  } else {
    images.pop_back();
    program = device_.load(images);
  }
  return program;
}

Kernel Fixture::kernel(std::string_view name) { return kernel(basic_kernels, name); }

void* Fixture::allocate_bytes(std::size_t bytes, std::size_t alignment, MemoryKind kind) {
  skip_unless(kind != MemoryKind::kHost || properties().host_memory, "it has no pinned memory");
  skip_unless(kind != MemoryKind::kShared || properties().shared_memory, "it has no shared memory");
  Allocator& allocator = device().allocator();
  return blocks_.emplace_back(allocator.allocate(bytes, alignment, kind), Deallocate{&allocator})
      .get();
}

void Fixture::copy_and_wait(const void* from, void* to, std::size_t bytes) {
  queue().copy(from, to, bytes);
  queue().synchronize();
}

std::uint64_t Fixture::launch_slow(Queue& queue, std::uint32_t seed, std::uint32_t* out) {
  return queue.launch(kernel("churn"), kSingle, seed, kSlowRounds, out);
}

std::uint32_t slow_result(std::uint32_t seed) {
  for (std::uint32_t round = 0; round < kSlowRounds; ++round) seed = scramble(seed);
  return seed;
}

Bytes noise(std::size_t size, std::uint32_t seed) {
  Bytes bytes(size);
  for (std::uint8_t& byte : bytes) {
    seed = scramble(seed);
    byte = static_cast<std::uint8_t>(seed >> 24);
  }
  return bytes;
}

}  // namespace tideline::conformance
