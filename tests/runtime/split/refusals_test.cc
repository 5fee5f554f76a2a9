#include <utility>

#include "tests/runtime/split/fixture.h"

namespace tideline::test {
namespace {

/// Each rule is the same on one device as on many.
class SplitRefusal : public OnDevices {
 protected:
  void TearDown() override {
    if (rt == nullptr) return;
    rt->wait_all();
    EXPECT_EQ(machine->total(&DeviceStatistics::launches), 0);
  }

  template <class... Arguments>
  void blur(const Arguments&... arguments) {
    rt->task("blur").split().launch(machine->blur, Range{8, 100}, arguments...);
  }
};
INSTANTIATE_TEST_SUITE_P(, SplitRefusal, testing::Values("cpu", "sim:0-2"), name_of_devices);

TEST_P(SplitRefusal, NamesAViewThatEveryChunkWouldWrite) {
  const auto u = rt->buffer<int>(800), v = rt->buffer<int>(800);
  EXPECT_ERROR(kInvalidArgument, blur(read(u), write(v), 1), "task \"blur\"", "parameter \"out\"");
  EXPECT_ERROR(kInvalidArgument, blur(u, v, 1), "parameter \"out\"", "tl::part");
  EXPECT_ERROR(kInvalidArgument, blur(u, write(v, halo(1)), 1), "parameter \"out\"", "halo");
  EXPECT_ERROR(
      kInvalidArgument,
      rt->task().split().uses(write(u)).launch(machine->number, Range{800}, write(v, part)),
      "uses()");
}

TEST(SplitOnOneDevice, IsStillRefusedAfterALaunchOfTheSameShapeHasPassed) {
  Machine machine({.devices = "sim:0"});
  Runtime& rt = machine.rt;
  const auto u = rt.buffer(std::vector(64, 1)), v = rt.buffer<int>(64);
  const auto blur = [&](const auto& in, const auto& out) {
    rt.task().split().launch(machine.blur, Range{8, 8}, in, out, 1);
  };
  for (int launch = 0; launch < 3; ++launch) blur(read(u, halo(1)), write(v, part));
  EXPECT_ERROR(kInvalidArgument, blur(read(u, halo(1)), write(u, part)), "could write");
  EXPECT_ERROR(kInvalidArgument, blur(read(u, part), write(v, part)), "wider halo");
  EXPECT_ERROR(kInvalidArgument, blur(read(u, halo(1)), write(v)), "every chunk");
  EXPECT_THAT(rt.download(v), Each(2));
}

TEST_P(SplitRefusal, NamesBothViewsOfAConflict) {
  const auto u = rt->buffer<int>(808);
  const auto first = u.slice(0, 800);
  for (const Access& input : std::initializer_list<Access>{read(first), read(first, halo(1)),
                                                           read(u.slice(8, 800), part)}) {
    EXPECT_ERROR(kInvalidArgument, blur(input, write(first, part), 0), "parameter \"out\"",
                 "reads through parameter \"in\"");
  }
  const auto too_wide = part_by([](std::size_t, std::size_t end) { return std::pair(0, 8 * end); });
  EXPECT_ERROR(kInvalidArgument, blur(read(rt->buffer<int>(800)), write(first, too_wide), 0),
               "writes through parameter \"out\"");
}

TEST_P(SplitRefusal, NamesAViewThatHasNoSuchParts) {
  const auto u = rt->buffer<int>(801), v = rt->buffer<int>(800);
  EXPECT_ERROR(kInvalidArgument, blur(read(u, part), write(v, part), 0), "parameter \"in\"",
               "801 elements", "100 equal rows");
  EXPECT_ERROR(kInvalidArgument, blur(read(v, halo(-1)), write(u.slice(0, 800), part), 0),
               "halo of -1");
  const auto beyond =
      part_by([](std::size_t begin, std::size_t) { return std::pair(8 * begin, 900); });
  EXPECT_ERROR(kInvalidArgument, blur(read(u, beyond), write(v, part), 0), "parameter \"in\"",
               "its view has 801");
}

TEST_P(SplitRefusal, NamesAHaloThatIsProvedTooShort) {
  const auto u = rt->buffer<int>(800), v = rt->buffer<int>(800);
  EXPECT_ERROR(kInvalidArgument, blur(read(u, halo(1)), write(v, part), 2), "parameter \"in\"",
               "wider halo");
  EXPECT_ERROR(kInvalidArgument, blur(read(u, part), write(v, part), 1), "parameter \"in\"");
  Graph graph = rt->graph();
  EXPECT_ERROR(
      kInvalidArgument,
      graph.task().split().launch(machine->blur, Range{8, 100}, read(u, part), write(v, part), 1),
      "parameter \"in\"");
  graph.compile().run();
}

TEST_P(SplitRefusal, SaysWhatCannotBeSplit) {
  const auto x = rt->buffer<int>(64);
  const Kernel native =
      rt->load(host_function("native", [](const Grid&, int*) {})).kernel("native");
  EXPECT_ERROR(kInvalidArgument, rt->task().split().launch(native, Range{64}, write(x, part)),
               "\"native\"", "native image");
  EXPECT_ERROR(kInvalidArgument, rt->task().split().call([] {}), "only for a launch");
  EXPECT_ERROR(kInvalidArgument, rt->task().split().fill(x, 1), "only for a launch");
  EXPECT_ERROR(kInvalidArgument, rt->task().split().run(rt->graph().compile()), "split()");
}

TEST_P(SplitRefusal, SaysWhatIsWrongWithAListOfDevices) {
  DeviceContext* const own = rt->devices()[0];
  DeviceContext* const none = nullptr;
  const Runtime other({.devices = "cpu"});
  const auto fill_on = [&](const std::vector<DeviceContext*>& devices) {
    rt->task().on(devices).fill(rt->buffer<int>(1), 1);
  };
  EXPECT_ERROR(kInvalidArgument, fill_on({}), "empty");
  EXPECT_ERROR(kInvalidArgument, fill_on({own, none}), "null");
  EXPECT_ERROR(kInvalidArgument, fill_on({own, own}), "twice");
  EXPECT_ERROR(kInvalidArgument, fill_on(other.devices()), "not this runtime's");
}

TEST_P(SplitRefusal, KeepsAReducedViewFromOtherUses) {
  const auto x = rt->buffer<int>(64);
  EXPECT_ERROR(kInvalidArgument,
               rt->task().launch(machine->sum, Range{64}, read(x), reduce(x.slice(63, 1))),
               "reduces into");
  EXPECT_ERROR(kInvalidArgument, rt->task().uses(reduce(x)).call([] {}), "only for an argument");
}

}  // namespace
}  // namespace tideline::test
