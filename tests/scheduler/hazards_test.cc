// What a buffer's hazards keep, since later submissions pay for all of it.

#include <stdexcept>

#include <gtest/gtest.h>

#include <tideline/tideline.h>

#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {
namespace {

constexpr std::size_t kCount = 500;

class KeptHazards : public testing::Test {
 protected:
  const RegionMap<Hazards::Cell>& cells() const {
    return detail::Internals::view(x).buffer->hazards().cells();
  }

  Runtime rt{{.devices = "cpu"}};
  const Buffer<int> x = rt.buffer<int>(2 * kCount);
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
};

TEST_F(KeptHazards, SkippedReadersLeaveNoCellsBehind) {
  rt.task().after(gate->at(1)).call([](auto) { throw std::runtime_error("no"); }, write(x));
  for (std::size_t i = 0; i < kCount; ++i) rt.task().call([](auto) {}, read(x.slice(2 * i, 1)));
  gate->signal(1);
  EXPECT_THROW(rt.wait_all(), Error);
  // Two reads of all may cost a step for each cell. The third makes later ones cheap.
  for (int pass = 0; pass < 3; ++pass) rt.task().call([](auto) {}, read(x));
  EXPECT_EQ(cells().cells(), 1);
  EXPECT_THROW(rt.download(x), Error);
}

TEST_F(KeptHazards, CutsDoNotGoOnCopyingReadersThatHaveEnded) {
  rt.task().after(gate->at(1)).fill(x, 1);
  for (std::size_t i = 0; i < kCount; ++i) rt.task().call([](auto) {}, read(x));
  gate->signal(1);
  rt.wait_all();
  for (std::size_t i = 0; i < 10; ++i) rt.task().fill(x.slice(2 * i, 1), 2);
  std::size_t readers = 0;
  cells().inspect(linear(0, cells().size()),
                  [&](const Hazards::Cell& cell, std::size_t) { readers += cell.readers.size(); });
  EXPECT_EQ(readers, 0);
}

}  // namespace
}  // namespace tideline::scheduler
