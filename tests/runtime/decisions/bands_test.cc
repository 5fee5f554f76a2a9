// Where the bands of a stencil that is cut by hand go, and which memory they get.

#include <cstddef>
#include <string>
#include <utility>

#include <gtest/gtest.h>

#include <tideline/tideline.h>

namespace tideline {
namespace {

constexpr std::size_t kBand = 1 << 19;
constexpr std::size_t kBands = 8;

struct Bands {
  explicit Bands(const RuntimeOptions& options) : rt(options) {}

  /// Runs a step, with `.on()` for each band that has a digit in `by_hand`. Returns the digits of
  /// the bands' devices.
  std::string step(const std::string& by_hand = "") {
    std::string places;
    for (std::size_t band = 0; band < kBands; ++band) {
      TaskBuilder task = rt.task();
      if (band < by_hand.size()) task.on(*rt.devices()[by_hand[band] - '0']);
      places += task.launch(kernel, Range{1}, read(from.slice(band * kBand, kBand + 2)),
                            write(to.slice(band * kBand + 1, kBand)))
                    .device()
                    ->name()
                    .back();
    }
    rt.wait_all();
    std::swap(from, to);
    return places;
  }

  void steps(int count, const std::string& by_hand = "") {
    for (int done = 0; done < count; ++done) step(by_hand);
  }

  void pin(std::size_t elements) {
    for (const Buffer<int>& buffer : {from, to})
      rt.pin(buffer.slice(0, elements), rt.device("sim:0"));
  }

  Runtime rt;
  const Kernel kernel =
      rt.compile("kernel void f(global const int* in, global int* out) { *out = *in; }")
          .kernel("f");
  Buffer<int> from = rt.buffer<int>(kBands * kBand + 2);
  Buffer<int> to = rt.buffer<int>(from.size());
};

TEST(Bands, ComeToLieInBlocks) {
  Bands bands({.devices = "sim:0-1", .learn = false});
  bands.steps(4, "01010101");
  std::string places;
  for (int step = 0; step < 200 && places != "00001111"; ++step) places = bands.step();
  EXPECT_EQ(places, "00001111");
}

TEST(Bands, ThatArePinnedAreNotMovedIntoBlocks) {
  Bands bands({.devices = "sim:0-1", .learn = false});
  bands.steps(4, "00000011");
  bands.pin(6 * kBand + 2);
  bands.rt.start_trace();
  bands.steps(100);
  for (const Trace::Span& span : bands.rt.stop_trace().spans)
    ASSERT_EQ(span.reason.find("halos"), std::string::npos) << span.reason;
}

TEST(Bands, DoNotMergeWithASmallPin) {
  Bands bands({.devices = "sim:0", .memory_limit = 80 << 20});
  bands.pin(16);
  bands.steps(20);
  EXPECT_NO_THROW(bands.rt.device("sim:0").alloc_device<char>(52 << 20));
}

}  // namespace
}  // namespace tideline
