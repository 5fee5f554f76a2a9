// Copies and fills. Each compares whole blocks, so that a write outside its range is seen.

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"

namespace tideline::conformance {
namespace {

struct Side {
  const char* name;
  std::optional<MemoryKind> kind;  ///< None for memory that the driver knows nothing of.
};

std::vector<Side> sides_of(const DeviceProperties& device) {
  std::vector<Side> sides = {{"device", MemoryKind::kDevice}, {"ordinary host", std::nullopt}};
  if (device.host_memory) sides.push_back({"pinned", MemoryKind::kHost});
  if (device.shared_memory) sides.push_back({"shared", MemoryKind::kShared});
  return sides;
}

struct Shape {
  std::size_t from_offset, from_pitch, to_offset, to_pitch, width, rows;
};

void check_copy(Fixture& fixture, Queue& queue, const Side& source, const Side& target,
                const Shape& shape) {
  const auto [from_offset, from_pitch, to_offset, to_pitch, width, rows] = shape;
  Bytes from_bytes = noise(from_offset + rows * from_pitch, 1);
  Bytes to_bytes = noise(to_offset + rows * to_pitch + 64, 2);
  Bytes expected = to_bytes;
  for (std::size_t row = 0; row < rows; ++row) {
    std::copy_n(&from_bytes[from_offset + row * from_pitch], width,
                &expected[to_offset + row * to_pitch]);
  }
  const auto place = [&](const Side& side, Bytes& bytes) {
    return side.kind ? fixture.upload(bytes, *side.kind) : bytes.data();
  };
  const std::uint8_t* from = place(source, from_bytes);
  std::uint8_t* to = place(target, to_bytes);
  queue.copy({from + from_offset, from_pitch, to + to_offset, to_pitch, width, rows});
  queue.synchronize();
  expect_equal(
      str_format("a copy of {} rows of {} bytes from {} to {} memory, with pitches {} and {},",
                 rows, width, source.name, target.name, from_pitch, to_pitch),
      target.kind == MemoryKind::kDevice ? fixture.download(to, expected.size())
                                         : Bytes(to, to + expected.size()),
      expected);
}

void check_copies(Fixture& fixture, Queue& queue, std::initializer_list<Shape> shapes) {
  const std::vector<Side> sides = sides_of(fixture.properties());
  for (const Shape& shape : shapes) {
    for (const Side& source : sides) {
      for (const Side& target : sides) check_copy(fixture, queue, source, target, shape);
    }
  }
}

void linear_copies(Fixture& fixture, Queue& queue) {
  check_copies(
      fixture, queue,
      {{0, 1, 0, 1, 1, 1}, {0, 4096, 0, 4096, 4096, 1}, {3, 100'003, 5, 100'003, 100'003, 1}});
}

void strided_copies(Fixture& fixture, Queue& queue) {
  check_copies(fixture, queue,
               {{0, 512, 0, 1024, 256, 8},
                {1, 37, 2, 41, 29, 13},
                {7, 1001, 0, 333, 333, 50},  // Packs.
                {0, 8, 4, 1028, 8, 100},     // Unpacks a column.
                {5, 19, 3, 19, 19, 7}});     // Has no gaps.
}

/// Drivers keep a region's height in as few as 16 bits.
void tall_copy(Fixture& fixture, Queue& queue) {
  const Side device = sides_of(fixture.properties()).front();
  check_copy(fixture, queue, device, device, {1, 5, 0, 7, 3, 70'000});
}

void fills(Fixture& fixture, Queue& queue) {
  for (const std::size_t size : {1, 2, 3, 4, 7, 8, 12, 16, 128, 130, 256}) {
    for (const auto& [offset, count] :
         {std::array<std::size_t, 2>{0, 1}, {0, 1000}, {1, 37}, {2, 64}, {4, 3}}) {
      const Bytes pattern = noise(size, 3);
      Bytes expected = noise(offset + count * size + 64, 4);
      auto* block = static_cast<std::uint8_t*>(
          fixture.allocate_bytes(expected.size(), 256, MemoryKind::kDevice));
      queue.copy(expected.data(), block, expected.size());
      queue.fill_bytes(block + offset, count, std::as_bytes(std::span(pattern)));
      queue.synchronize();
      for (std::size_t i = 0; i < count * size; ++i) expected[offset + i] = pattern[i % size];
      expect_equal(str_format("a fill of {} times {} bytes at offset {}", count, size, offset),
                   fixture.download(block, expected.size()), expected);
    }
  }
}

void typed_fills(Fixture& fixture, Queue& queue) {
  constexpr std::size_t kCount = 100'001;
  for (const auto& [name, kind] : sides_of(fixture.properties())) {
    if (!kind) continue;
    auto* values = fixture.allocate<double>(kCount, *kind);
    for (const double value : {0.1, 0.0}) {
      queue.fill(values, kCount, value);
      queue.synchronize();
      expect_equal(str_format("a fill of {} memory", name), fixture.download(values, kCount),
                   std::vector(kCount, value));
    }
  }
}

void wrong_transfers(Fixture& fixture) {
  Queue& queue = fixture.queue();
  auto* words = fixture.upload(Words(64, 5));
  const std::uint64_t before = fixture.device().current_timeline();
  expect_refusal({"null"}, [&] { queue.copy(nullptr, words, 4); });
  expect_refusal({"pitches"}, [&] { queue.copy({words, 8, words + 32, 16, 12, 2}); });
  expect_refusal({"null"}, [&] { queue.fill<int>(nullptr, 1, 0); });
  expect_refusal({"pattern"}, [&] { queue.fill_bytes(words, 1, {}); });
  expect_refusal({"overflows"},
                 [&] { queue.fill(words, std::numeric_limits<std::size_t>::max() / 2, 0); });
  expect_equal("the timeline after refusals", fixture.device().current_timeline(), before);
  expect_equal("the memory after refusals", fixture.download(words, 64), Words(64, 5));
}

}  // namespace

std::vector<Check> transfer_checks() {
  const std::pair<std::string, void (*)(Fixture&, Queue&)> transfers[] = {
      {"copies/linear", linear_copies},
      {"copies/strided", strided_copies},
      {"copies/tall", tall_copy},
      {"fills/patterns", fills},
      {"fills/typed", typed_fills}};
  std::vector<Check> checks;
  for (const auto& [name, run] : transfers) {
    checks.push_back({name, [run](Fixture& fixture) { run(fixture, fixture.queue()); }});
    checks.push_back({name + "_on_copy_queue", [run](Fixture& fixture) {
                        run(fixture, fixture.add_queue(QueueKind::kCopy));
                      }});
  }
  checks.push_back({"copies/wrong_arguments", wrong_transfers});
  return checks;
}

}  // namespace tideline::conformance
