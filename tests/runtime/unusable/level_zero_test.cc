#include <cstdlib>
#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "tests/level_zero_driver/control.h"
#include "tests/support/errors.h"
#include "tests/support/process.h"
#include "tests/support/warnings.h"

namespace tideline::test {
namespace {

using test_driver::control;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kAddOne = "kernel void main(global int* x) { *x += 1; }";
constexpr Grid kOneItem = {.group_size = {1}};

class UnusableLevelZero : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("TIDELINE_TEST_DRIVER") == nullptr) GTEST_SKIP() << "it needs the test driver";
  }

  /// A machine's NVIDIA GPUs are no part of these tests.
  static std::vector<std::string> names(const Runtime& rt) {
    std::vector<std::string> result;
    for (const DeviceContext* device : rt.devices()) {
      if (device->spec().backend != Backend::kCuda) result.push_back(device->name());
    }
    return result;
  }

  /// Launches it where Tideline likes, eagerly and in a plan.
  static void expect_to_add_one(Runtime& rt, const Kernel& kernel) {
    const auto x = rt.buffer<int>(1);
    const Graph graph = rt.graph();
    for (int i = 0; i < 4; ++i) {
      rt.task().launch(kernel, kOneItem, read_write(x));
      graph.task().launch(kernel, kOneItem, read_write(x));
    }
    graph.compile().run();
    EXPECT_THAT(rt.download(x), ElementsAre(8));
  }

  static void expect_first_gpu_to_be_left_out(const char* function) {
    const Warnings warnings;
    Runtime rt;
    EXPECT_THAT(names(rt), ElementsAre("cpu", "ze:1"));
    EXPECT_THAT(warnings.text(), AllOf(HasSubstr("ze:0"), HasSubstr(function)));
    const auto x = rt.buffer<int>(1);
    rt.task().on(rt.device("ze:1")).launch(rt.compile(kAddOne).kernel(), kOneItem, read_write(x));
    EXPECT_THAT(rt.download(x), ElementsAre(1));
  }
};

TEST_F(UnusableLevelZero, AGpuThatDoesNotOpenIsLeftOutUnlessItIsNamed) {
  discover();
  for (const char* function : {"zeContextCreate", "zeCommandListCreateImmediate"}) {
    control().fail({.function = function});
    expect_first_gpu_to_be_left_out(function);
    for (const char* list : {"cpu,ze:0-1", "ze"}) {
      control().fail({.function = function});
      EXPECT_ERROR(kDevice, Runtime({.devices = list}), "ze:0", function);
    }
  }
  control().fail({.function = "zeContextCreate"});
  EXPECT_ERROR(kDevice, DeviceContext("ze:1"), "ze:1", "zeContextCreate");
}

TEST_F(UnusableLevelZero, AGpuThatAnswersNoQueryHidesNoOther) {
  in_new_process([] {
    const char* const function = "zeDeviceGetComputeProperties";
    control().fail({.function = function});
    expect_first_gpu_to_be_left_out(function);
    EXPECT_ERROR(kDevice, DeviceContext("ze:0"), "ze:0", function);
    EXPECT_ERROR(kDevice, Runtime({.devices = "ze"}), "ze:0", function);
  });
}

TEST_F(UnusableLevelZero, AProgramThatOneGpuCannotBuildRunsOnTheOther) {
  Runtime rt({.devices = "ze:0-1"});
  DeviceContext& broken = rt.device("ze:0");
  const Warnings warnings;
  control().fail({.function = "zeModuleCreate", .result = ZE_RESULT_ERROR_MODULE_BUILD_FAILURE});
  const Kernel kernel = rt.compile(kAddOne).kernel();
  EXPECT_THAT(warnings.text(), AllOf(HasSubstr("ze:0"), HasSubstr("MODULE_BUILD_FAILURE")));
  EXPECT_FALSE(kernel.runs_on(broken));
  EXPECT_TRUE(kernel.runs_on(rt.device("ze:1")));
  expect_to_add_one(rt, kernel);

  const auto x = rt.buffer<int>(1);
  EXPECT_ERROR(kCompilation, rt.task().on(broken).launch(kernel, kOneItem, read_write(x)), "ze:0",
               "MODULE_BUILD_FAILURE");
  EXPECT_ERROR(kCompilation, rt.graph().task().on(broken).launch(kernel, kOneItem, read_write(x)),
               "MODULE_BUILD_FAILURE");
  EXPECT_ERROR(kCompilation, broken.dispatch(kernel, kOneItem, static_cast<int*>(nullptr)),
               "MODULE_BUILD_FAILURE");
}

TEST_F(UnusableLevelZero, SourceThatOnlyTheGpuTakesRunsThere) {
  Runtime rt({.devices = "cpu,ze:0"});
  // The second kernel has more private memory than the host allows.
  const Kernel kernel =
      rt.compile(kAddOne +
                 std::string("kernel void f(int i) { volatile int a[200000]; a[i] = 0; }"))
          .kernel("main");
  EXPECT_FALSE(kernel.runs_on(rt.device("cpu")));
  expect_to_add_one(rt, kernel);
}

TEST_F(UnusableLevelZero, AMissingCompilerSpoilsOnlyTheDevicesThatNeedIt) {
  in_new_process([] {
    setenv("TIDELINE_COMPILER", "/no/such/compiler", /*replace=*/1);
    Runtime rt({.devices = "ze:0,cpu"});
    const Image for_host = host_function("main", [](const Grid&, int* x) { *x += 1; });
    const Kernel kernel = rt.load({for_host, portable(kAddOne)}).kernel();
    expect_to_add_one(rt, kernel);
    EXPECT_ERROR(kUnavailable, kernel.max_group_size(rt.device("ze:0")), "TIDELINE_COMPILER");
  });
}

TEST_F(UnusableLevelZero, AnImageThatDoesNotLoadSpoilsNoOther) {
  Runtime rt({.devices = "ze:0"});
  const Image damaged = level_zero_binary(std::string("no binary"), {.name = "damaged.bin"});
  const Warnings warnings;
  const Program program = rt.load({damaged, portable(kAddOne)});
  expect_to_add_one(rt, program.kernel());
  EXPECT_EQ(warnings.text(), "");
  EXPECT_ERROR(kInvalidArgument, program.kernel("other"), "\"other\"", "damaged.bin");
  EXPECT_ERROR(kInvalidArgument, rt.load(damaged), "damaged.bin");
}

TEST_F(UnusableLevelZero, WrongSourceAndAProgramForNoDeviceThrow) {
  Runtime rt({.devices = "cpu,ze:0"});
  const Image wrong = portable("kernel void other() { oops; }");
  EXPECT_ERROR(kCompilation, rt.load(wrong), "oops");
  EXPECT_ERROR(kCompilation, rt.load({portable(kAddOne), wrong}), "oops");

  Runtime gpus({.devices = "ze:0-1"});
  control().fail({.function = "zeModuleCreate", .times = 2, .result = ZE_RESULT_ERROR_UNKNOWN});
  EXPECT_ERROR(kDevice, gpus.compile(kAddOne), "zeModuleCreate");
  EXPECT_EQ(control().stop_failing(), 2);
}

}  // namespace
}  // namespace tideline::test
