// An integer for a floating-point parameter, or the reverse, would be read as other bits.

#include <cstdint>

#include <tideline/tideline.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace tideline::test {
namespace {

using testing::ElementsAre;

enum Unscoped { kThree = 3 };
enum class Scoped : std::int32_t { kFour = 4 };
enum class Wide : std::uint64_t { kFive = 5 };

constexpr Grid kOneItem = {.group_size = {1}};

class Numbers : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { SKIP_WITHOUT(GetParam()); }
};

TEST_P(Numbers, AnEnumCountsAsAnInteger) {
  Runtime rt({.devices = GetParam()});
  const Program program = rt.compile(R"(
    enum mode { OFF, ON, LAST = 100 };
    kernel void of_float(global int* x, float a) { *x += a; }
    kernel void of_double(global int* x, double a) { *x += a; }
    kernel void of_int(global int* x, int a) { *x += a; }
    kernel void of_enum(global int* x, enum mode a) { *x += a; })");
  const auto x = rt.buffer<int>(1);
  const Graph graph = rt.graph();
  const auto launch = [&](auto& target, const char* kernel, const auto& value) {
    target.task().launch(program.kernel(kernel), kOneItem, read_write(x), value);
  };
  const char* const refusal = "is a 4-byte float, but a 4-byte integer was given";
  EXPECT_ERROR(kInvalidArgument, launch(rt, "of_float", kThree), refusal);
  EXPECT_ERROR(kInvalidArgument, launch(rt, "of_float", Scoped::kFour), refusal);
  EXPECT_ERROR(kInvalidArgument, launch(rt, "of_double", Wide::kFive), "8-byte integer");
  EXPECT_ERROR(kInvalidArgument, launch(graph, "of_float", Scoped::kFour), refusal);
  EXPECT_ERROR(kInvalidArgument, launch(graph, "of_float", graph.param(kThree)), refusal);
  EXPECT_ERROR(kInvalidArgument, launch(graph, "of_float", graph.param(Scoped::kFour)), refusal);
  EXPECT_ERROR(kInvalidArgument,
               rt.task().launch(program.kernel("of_float"), kOneItem,
                                Args().add(read_write(x)).add(Scoped::kFour)),
               refusal);
  EXPECT_ERROR(kInvalidArgument,
               rt.devices()[0]->dispatch(program.kernel("of_float"), {.groups = {0}},
                                         static_cast<int*>(nullptr), kThree),
               refusal);
  EXPECT_ERROR(kInvalidArgument, launch(rt, "of_enum", 1.0F), "but a 4-byte float was given");

  launch(rt, "of_int", kThree);
  launch(rt, "of_enum", Scoped::kFour);
  launch(rt, "of_enum", 10);
  launch(graph, "of_int", graph.param(Scoped::kFour));
  graph.compile().run();
  EXPECT_THAT(rt.download(x), ElementsAre(21));
}

INSTANTIATE_TEST_SUITE_P(, Numbers, testing::Values("cpu", "sim:0", "ze:0", "cuda:0"),
                         name_of_devices);

TEST(HostFunction, TellsIntegersFromFloats) {
  Runtime rt({.devices = "cpu"});
  float sum = 0;
  const Kernel kernel =
      rt.load(host_function("main", [&](const Grid&, const float& a,
                                        Scoped b) { sum = a + static_cast<float>(b); }))
          .kernel();
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(kernel, {}, kThree, 4), "argument 1", "float");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(kernel, {}, 3, 4), "argument 1", "float");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(kernel, {}, 3.0F, 4.0F), "argument 2", "integer");
  rt.task().launch(kernel, {}, 3.0F, 4).wait();
  EXPECT_EQ(sum, 7);
}

}  // namespace
}  // namespace tideline::test
