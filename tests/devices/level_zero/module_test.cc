// Reading SPIR-V, and building modules.

#include <random>
#include <string>
#include <vector>

#include <tideline/level_zero.h>

#include "devices/backends/level_zero/kernels/spirv.h"
#include "tests/devices/level_zero/support.h"

namespace tideline::test {
namespace {

using level_zero::embedded_spirv;
using level_zero::read_spirv;
using testing::ElementsAre;
using testing::FieldsAre;

TEST(Spirv, TellsKindsSizesAndOffsets) {
  using enum backend::Parameter::Kind;
  using Number = KernelArgument::Number;
  const level_zero::SpirvModule module = read_spirv(native_module("signatures"), "m.spv");
  ASSERT_EQ(module.kernels.size(), 2);
  EXPECT_TRUE(module.uses_fp64);
  EXPECT_EQ(module.kernels[0].name, "everything");
  EXPECT_THAT(
      module.kernels[0].parameters,
      ElementsAre(
          FieldsAre(kValue, 1, 0, Number::kInteger), FieldsAre(kPointer, 8, 8, Number::kUnknown),
          FieldsAre(kLocal, 8, 16, Number::kUnknown), FieldsAre(kValue, 16, 32, Number::kUnknown),
          FieldsAre(kValue, 24, 48, Number::kUnknown), FieldsAre(kValue, 5, 72, Number::kUnknown),
          FieldsAre(kPointer, 8, 80, Number::kUnknown)));
  EXPECT_FALSE(module.kernels[0].required_group_size.has_value());
  EXPECT_TRUE(module.kernels[1].required_group_size == Dim3(4, 2, 1));
}

TEST(Spirv, RefusesAModuleThatIsCutOff) {
  const std::string whole = level_zero_kernels()[0].bytes;
  for (const std::size_t size :
       {std::size_t{8}, std::size_t{20}, whole.size() - 4, whole.size() - 1}) {
    EXPECT_ERROR(kInvalidArgument, read_spirv(whole.substr(0, size), "m.spv"), "m.spv", "cut off");
  }
  EXPECT_ERROR(kInvalidArgument, read_spirv("", "m.spv"), "not SPIR-V");
  EXPECT_ERROR(kInvalidArgument, embedded_spirv(whole, "m.bin"), "m.bin", "ELF");
}

TEST(Spirv, ReadsOrRefusesDamagedModules) {
  constexpr unsigned kSeed = 3;
  SCOPED_TRACE(testing::Message() << "seed " << kSeed);
  std::mt19937 random(kSeed);
  const std::string whole = native_module("signatures");
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = whole;
    for (int i = 0; i < 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      for (const auto& kernel : read_spirv(damaged, "m.spv").kernels) {
        for (const auto& parameter : kernel.parameters) {
          ASSERT_LE(parameter.offset + parameter.size, kernel.argument_bytes);
        }
      }
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::kInvalidArgument);
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

class LevelZeroModule : public testing::Test {
 protected:
  /// What constants.cl writes.
  std::vector<long> run(const Image& image) {
    const Block<long> out(device, 2);
    device.dispatch(device.load(image).kernel("constants"), kSingle, out.get());
    return device.download(out.get(), 2);
  }

  /// `module` as the driver builds it.
  std::string native_binary() {
    const level_zero::DeviceHandles handles = level_zero::handles(device);
    ze_module_desc_t description = {};
    description.stype = ZE_STRUCTURE_TYPE_MODULE_DESC;
    description.inputSize = module.size();
    description.pInputModule = reinterpret_cast<const std::uint8_t*>(module.data());
    ze_module_handle_t handle = nullptr;
    zeModuleCreate(handles.context, handles.device, &description, &handle, nullptr);
    std::size_t size = 0;
    EXPECT_EQ(zeModuleGetNativeBinary(handle, &size, nullptr), ZE_RESULT_SUCCESS);
    std::string binary(size, '\0');
    zeModuleGetNativeBinary(handle, &size, reinterpret_cast<std::uint8_t*>(binary.data()));
    zeModuleDestroy(handle);
    return binary;
  }

  DeviceContext device{"ze:0"};
  const std::string module = native_module("constants");
};

TEST_F(LevelZeroModule, TakesSpecializationConstants) {
  EXPECT_THAT(run(spirv(module)), ElementsAre(30, 70));
  EXPECT_THAT(run(spirv(module, {.constants = {{3, -5}, {7, 1L << 40}}})),
              ElementsAre(-5, 1L << 40));
  EXPECT_ERROR(kInvalidArgument, run(spirv(module, {.constants = {{4, 1}}})), "id 4");
}

TEST_F(LevelZeroModule, PassesBuildOptionsAndReportsTheLog) {
  EXPECT_THAT(run(spirv(module, {.build_options = {"-ze-opt-disable", "-g"}})),
              ElementsAre(30, 70));
  EXPECT_ERROR(kCompilation,
               run(spirv(module, {.name = "m.spv", .build_options = {"-g", "-what"}})), "m.spv",
               "MODULE_BUILD_FAILURE",
               profile() == "two_drivers" ? "ZE_ENABLE_ALT_DRIVERS" : "unknown build option -what");
}

TEST_F(LevelZeroModule, RefusesANewerSpirvThanTheDeviceTakes) {
  std::string newer = module;
  newer[5] = 6;
  EXPECT_ERROR(kCompilation, run(spirv(newer)), "SPIR-V 1.6", "up to 1.2");
}

TEST_F(LevelZeroModule, LoadsANativeBinaryAndChecksItsArguments) {
  const std::string binary = native_binary();
  EXPECT_THAT(run(level_zero_binary(binary)), ElementsAre(30, 70));
  const Kernel kernel = device.load(level_zero_binary(binary)).kernel("constants");
  EXPECT_ERROR(kInvalidArgument, device.dispatch(kernel, kSingle, 1L), "argument 1", "a buffer");
  EXPECT_ERROR(kInvalidArgument, run(level_zero_binary(binary, {.constants = {{3, 1}}})),
               "need SPIR-V");
  EXPECT_ERROR(kInvalidArgument, run(level_zero_binary(binary.substr(0, 100))), "holds no SPIR-V");
}

TEST_F(LevelZeroModule, AKernelHasItsOwnLargestGroup) {
  EXPECT_EQ(device.load(spirv(module)).kernel("constants").max_group_size(device),
            device.properties().max_group_size / 2);
}

TEST_F(LevelZeroModule, AKernelFollowsPointersInAStruct) {
  const Block<int> target(device, 1);
  const struct {
    int* target;
  } link{target.get()};
  device.dispatch(device.load(level_zero_kernels()).kernel("follow"), kSingle, link, 9);
  EXPECT_THAT(device.download(target.get(), 1), ElementsAre(9));
}

}  // namespace
}  // namespace tideline::test
