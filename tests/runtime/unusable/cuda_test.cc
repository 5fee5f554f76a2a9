#include <string>
#include <utility>
#include <vector>

#include <tideline/tideline.h>

#include "devices/backends/cuda/loader/api.h"
#include "tests/runtime/unusable/cubins.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/process.h"
#include "tests/support/warnings.h"

namespace tideline::test {
namespace {

class UnusableCuda : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT("cuda"); }

  static cuda::Api& driver() { return const_cast<cuda::Api&>(cuda::api()); }
};

class Cubins : public UnusableCuda {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("cuda");
    CUdevice device = 0;
    ASSERT_EQ(driver().cuDeviceGet(&device, 0), CUDA_SUCCESS);
    driver().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (major != 8 && major != 9) GTEST_SKIP() << "the cubins are for sm_80 and sm_90";
    suitable = cubins()[major - 8];
    foreign = cubins()[9 - major];
  }

  static int run(Runtime& rt, const Kernel& kernel) {
    const auto x = rt.buffer<int>(1);
    rt.task().launch(kernel, {.group_size = {1}}, write(x));
    return rt.download(x)[0];
  }

  int major = 0;
  Image suitable;
  Image foreign;
};

TEST_F(Cubins, AGpuTakesTheOneForItsArchitecture) {
  Runtime rt({.devices = "cpu,cuda:0"});
  const Warnings warnings;
  for (const auto& images : {std::vector{suitable, foreign}, std::vector{foreign, suitable}})
    EXPECT_EQ(run(rt, rt.load(images).kernel("architecture")), 100 * major);
  EXPECT_EQ(warnings.text(), "");
  EXPECT_ERROR(kCompilation, rt.load(foreign), "CUDA_ERROR_NO_BINARY_FOR_GPU");
}

TEST_F(Cubins, WithNoneForTheGpuTheKernelRunsElsewhere) {
  Runtime rt({.devices = "cpu,cuda:0"});
  const Warnings warnings;
  const Kernel kernel =
      rt.load({foreign, host_function("architecture", [](const Grid&, int* x) { *x = 86; })})
          .kernel("architecture");
  EXPECT_THAT(warnings.text(), testing::HasSubstr("cuda:0"));
  EXPECT_FALSE(kernel.runs_on(rt.device("cuda:0")));
  EXPECT_EQ(run(rt, kernel), 86);
  EXPECT_ERROR(kCompilation,
               rt.task().on(rt.device("cuda:0")).launch(kernel, {}, write(rt.buffer<int>(1))),
               "cuda:0", "CUDA_ERROR_NO_BINARY_FOR_GPU");
}

void expect_gpus_to_be_left_out(const char* reason) {
  const Warnings warnings;
  Runtime rt;
  for (const DeviceContext* device : rt.devices())
    EXPECT_NE(device->spec().backend, Backend::kCuda);
  EXPECT_THAT(warnings.text(), testing::HasSubstr("cuda:0"));
  EXPECT_THAT(warnings.text(), testing::HasSubstr(reason));
  rt.task().call([] {}).wait();
  EXPECT_ERROR(kDevice, Runtime({.devices = "cpu,cuda:0"}), "cuda:0", reason);
}

/// The driver answers so for a GPU that another process holds in exclusive mode.
TEST_F(UnusableCuda, ABusyGpuIsLeftOut) {
  in_new_process([] {
    driver().cuDevicePrimaryCtxRetain = [](CUcontext*, CUdevice) {
      return CUDA_ERROR_DEVICE_UNAVAILABLE;
    };
    expect_gpus_to_be_left_out("CUDA_ERROR_DEVICE_UNAVAILABLE");
  });
}

TEST_F(UnusableCuda, AGpuFromBeforePascalIsLeftOut) {
  in_new_process([] {
    static const auto real = driver().cuDeviceGetAttribute;
    driver().cuDeviceGetAttribute = [](int* value, CUdevice_attribute attribute, CUdevice device) {
      const CUresult result = real(value, attribute, device);
      if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = 5;
      return result;
    };
    expect_gpus_to_be_left_out("sm_60 or later");
  });
}

TEST_F(UnusableCuda, AGpuThatAnswersNoQueryIsLeftOut) {
  in_new_process([] {
    driver().cuDeviceGetName = [](char*, int, CUdevice) { return CUDA_ERROR_UNKNOWN; };
    expect_gpus_to_be_left_out("cuDeviceGetName");
  });
}

}  // namespace
}  // namespace tideline::test
