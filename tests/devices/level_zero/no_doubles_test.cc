// A GPU with no doubles, as Tiger Lake and the Arc A series are.

#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "tests/devices/level_zero/support.h"
#include "tests/support/warnings.h"

namespace tideline::test {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

constexpr const char* kBothKinds = R"(
  kernel void narrow(global float* x) { x[0] = sqrt(x[0]) * 0.5; }
  kernel void wide(global double* x) { x[0] = sqrt(x[0]); })";

class LevelZeroNoDoubles : public testing::Test {
 protected:
  std::vector<float> apply(const Kernel& kernel, float value) {
    const auto x = rt.buffer(std::vector{value});
    rt.task().launch(kernel, kSingle, x);
    return rt.download(x);
  }

  Runtime rt{{.devices = "ze"}};
};

TEST_F(LevelZeroNoDoubles, ConstantsAreFloats) {
  const Program program = rt.compile("kernel void main(global float* x) { x[0] *= 0.1 * M_PI_F; }");
  EXPECT_THAT(apply(program.kernel(), 10), ElementsAre(FloatEq(3.1415927F)));
}

TEST_F(LevelZeroNoDoubles, SourceCanAskForTheExtension) {
  const Program program = rt.compile(R"(
    #ifdef cl_khr_fp64
    typedef double Sum;
    #else
    typedef float Sum;
    #endif
    kernel void main(global float* x) { x[0] = sqrt((Sum)x[0]) * sizeof(Sum); })");
  EXPECT_THAT(apply(program.kernel(), 9), ElementsAre(12));
}

TEST_F(LevelZeroNoDoubles, OnlyTheKernelsThatNeedThemAreRefused) {
  const Warnings warnings;
  const Program program = rt.compile(kBothKinds);
  EXPECT_THAT(apply(program.kernel("narrow"), 16), ElementsAre(2));
  EXPECT_ERROR(kCompilation,
               rt.task().launch(program.kernel("wide"), kSingle, rt.buffer<double>(1)), "\"wide\"",
               "ze:0", "uses doubles");
  EXPECT_EQ(warnings.text(), "");
}

TEST_F(LevelZeroNoDoubles, AnotherDeviceTakesThoseKernels) {
  Runtime both({.devices = "cpu,ze"});
  const Kernel wide = both.compile(kBothKinds).kernel("wide");
  EXPECT_FALSE(wide.runs_on(both.device("ze:0")));
  const auto x = both.buffer(std::vector{16.0});
  both.task().split().launch(wide, Range{1}, read_write(x, part));
  EXPECT_THAT(both.download(x), ElementsAre(4));
}

TEST_F(LevelZeroNoDoubles, AProgramOfSuchKernelsGetsOneLine) {
  try {
    rt.compile("kernel void main(global double* x) { x[0] *= 0.1; }");
    ADD_FAILURE() << "it compiled";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kCompilation);
    EXPECT_THAT(error.what(), testing::MatchesRegex("[^\n]* uses doubles, which [^\n]* not have"));
  }
}

TEST_F(LevelZeroNoDoubles, AMistakeIsReportedAsOnOtherDevices) {
  EXPECT_ERROR(kCompilation, rt.compile("kernel void main(global double* x) { x[0] = y; }"),
               "undeclared identifier 'y'");
}

TEST_F(LevelZeroNoDoubles, FloatsAreReduced) {
  const Kernel add = rt.compile("kernel void main(global float* x) { x[0] += 0.5; }").kernel();
  const auto sum = rt.buffer(std::vector{1.0F});
  for (int task = 0; task < 2; ++task) rt.task().launch(add, kSingle, reduce(sum));
  EXPECT_THAT(rt.download(sum), ElementsAre(2));
}

}  // namespace
}  // namespace tideline::test
