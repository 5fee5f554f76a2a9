#include <cstddef>
#include <vector>

#include <tideline/device_context.h>

#include "tests/support/errors.h"

namespace tideline::test {
namespace {

/// Tries every small shape, and compares the verdict with one from counting bytes.
TEST(QueueCopy, IsRefusedExactlyIfItsSidesShareAByte) {
  constexpr std::size_t kBytes = 40;
  constexpr std::size_t kFrom = 12;
  DeviceContext device("sim:0");
  const auto block = device.alloc_device(kBytes);
  Queue queue = device.create_queue();
  const auto check = [&](std::size_t to, StridedCopy copy) {
    std::vector<bool> is_read(kBytes);
    bool overlaps = false;
    for (std::size_t i = 0; i < copy.rows * copy.width; ++i)
      is_read.at(kFrom + i / copy.width * copy.from_pitch + i % copy.width) = true;
    for (std::size_t i = 0; i < copy.rows * copy.width; ++i)
      overlaps |= is_read.at(to + i / copy.width * copy.to_pitch + i % copy.width);
    copy.from = block.data() + kFrom;
    copy.to = block.data() + to;
    const bool is_refused =
        throws(ErrorCode::kInvalidArgument, [&] { queue.copy(copy); }, "overlap");
    return is_refused == overlaps;
  };
  for (std::size_t to = 0; to < 2 * kFrom; ++to) {
    for (const std::size_t rows : {0, 1, 3}) {
      for (const std::size_t width : {0, 1, 2}) {
        for (const std::size_t from_pitch : {2, 3, 5}) {
          for (const std::size_t to_pitch : {2, 4, 5}) {
            ASSERT_TRUE(check(to, {nullptr, from_pitch, nullptr, to_pitch, width, rows}))
                << rows << " rows of " << width << " to " << to << ", with pitches " << from_pitch
                << " and " << to_pitch;
          }
        }
      }
    }
  }
  queue.synchronize();
}

}  // namespace
}  // namespace tideline::test
