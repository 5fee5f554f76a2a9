#include "devices/backends/cpu/kernels/functions.h"

#include <cstddef>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "devices/compiler/seal.h"
#include "devices/hal/launch.h"
#include "devices/hal/portable.h"
#include "tests/devices/compiler/dialect_kernels.h"
#include "tests/support/errors.h"

namespace tideline::cpu {
namespace {

using Kind = backend::Parameter::Kind;
using testing::ElementsAre;
using testing::FieldsAre;

backend::Functions load(const Image& image) {
  return load_functions(image, /*checks_bounds=*/false).value_or(backend::Functions());
}

/// Runs some groups of a kernel whose one argument is `out`.
void run(const backend::Function& function, const Grid& grid, std::vector<int>& out,
         std::size_t first, std::size_t last) {
  const backend::FunctionInfo& info = function.info();
  int* const pointer = out.data();
  const KernelArgument arguments[] = {KernelArgument::of(pointer)};
  ArgumentBlock block(info.argument_bytes);
  pack_arguments(info, arguments, grid.local_bytes, block.data());
  pack_geometry(*info.portable, geometry_of(grid), block.data());
  static_cast<const Function&>(function).run(grid, block.data(), first, last);
}

TEST(CpuFunctions, RunEverySpellingOfTheDialectInSourceOrder) {
  const std::vector<std::pair<std::string, std::vector<int>>> expected = {
      {"main", {22, 22, 22, 22}},          {"first_made", {11, 11, 11, 11}},
      {"second_made", {22, 22, 22, 22}},   {"joined", {'}', '}', '}', '}'}},
      {"two_heads", {4, 4, 4, 4}},         {"delete", {12, 12, 12, 12}},
      {"step", {105, 106, 107, 108}},      {"locals", {23, 123, 223, 323}},
      {"local_pointer", {3, 2, 1, 0}},     {"local_array", {6, 4, 2, 0}},
      {"calls_a_kernel", {11, 11, 11, 11}}};
  std::vector<std::pair<std::string, std::vector<int>>> actual;
  for (const auto& function : load(test::dialect_kernels()[0])) {
    std::vector<int> out(4);
    run(*function, {.group_size = {4}, .local_bytes = 16}, out, 0, 1);
    actual.emplace_back(function->info().name, out);
  }
  EXPECT_EQ(actual, expected);
}

TEST(CpuFunctions, DescribeTheirParameters) {
  const backend::Functions functions = load(portable(R"(
    typedef struct { double d; char c; } Pair;
    kernel void mixed(char a, Pair b, short c, local int* d, constant float* e, int f)
        __attribute__((reqd_work_group_size(2, 3, 4))) {}
    kernel void none(void) {})"));
  ASSERT_EQ(functions.size(), 2);
  const backend::FunctionInfo& mixed = functions[0]->info();
  using enum KernelArgument::Number;
  EXPECT_THAT(mixed.parameters, ElementsAre(FieldsAre(Kind::kValue, 1, 0, kInteger),
                                            FieldsAre(Kind::kValue, 16, 8, kUnknown),
                                            FieldsAre(Kind::kValue, 2, 24, kInteger),
                                            FieldsAre(Kind::kLocal, 8, 32, kUnknown),
                                            FieldsAre(Kind::kPointer, 8, 40, kUnknown),
                                            FieldsAre(Kind::kValue, 4, 48, kInteger)));
  EXPECT_EQ(mixed.argument_bytes, 52);
  EXPECT_EQ(mixed.required_group_size, (Dim3{2, 3, 4}));
  EXPECT_TRUE(functions[1]->info().parameters.empty());
  EXPECT_FALSE(functions[1]->info().required_group_size);
}

TEST(CpuFunctions, RunAnyRangeOfGroupsOnManyThreads) {
  const auto function = load(portable(R"(
    kernel void number(global int* out) {
      local int ids[1024];
      int deep[20000];
      const int n = get_local_size(0) * get_local_size(1) * get_local_size(2);
      volatile int* mine = deep + get_local_linear_id();
      *mine = get_global_linear_id();
      ids[n - 1 - get_local_linear_id()] = get_global_linear_id();
      barrier(CLK_LOCAL_MEM_FENCE);
      out[*mine] += ids[n - 1 - get_local_linear_id()];
    })"))
                            .at(0);
  for (const Dim3 size : {Dim3{1, 1, 1}, Dim3{3, 2, 5}, Dim3{16, 8, 8}}) {
    const Grid grid = {.groups = {2, 3, 2}, .group_size = size};
    std::vector<int> out(12 * size.count());
    {
      const std::jthread other([&] { run(*function, grid, out, 0, 5); });
      run(*function, grid, out, 5, 12);
    }
    std::vector<int> expected(out.size());
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(out, expected);
  }
}

TEST(CpuFunctions, DoNotWaitForWorkItemsThatHaveEnded) {
  const auto function = load(portable(R"(
    kernel void uneven(global int* out) {
      const int i = get_local_id(0);
      for (int round = 0; round < i % 3; ++round) barrier(CLK_GLOBAL_MEM_FENCE);
      out[i] += 1 + i;
    })"))
                            .at(0);
  std::vector<int> out(5);
  run(*function, {.group_size = {5}}, out, 0, 1);
  EXPECT_THAT(out, ElementsAre(1, 2, 3, 4, 5));
}

TEST(CpuFunctions, RefuseKernelsWithMoreMemoryThanAGpuHas) {
  EXPECT_ERROR(kCompilation,
               load(portable("kernel void f(int i) { volatile int a[200000]; a[i] = 0; }")),
               "800000 bytes of private variables");
  EXPECT_ERROR(kCompilation,
               load(portable("kernel void f(int i) { volatile local int a[20000]; a[i] = 0; }")),
               "80000 bytes of local variables");
}

TEST(CpuFunctions, KeepTheirOwnCodeLoaded) {
  const auto make = [](int value) {
    return load(portable("kernel void f(global int* out) { *out = VALUE; }",
                         {.defines = {{"VALUE", std::to_string(value)}}}))
        .at(0);
  };
  make(1);
  const auto two = make(2);
  const auto one = make(1);
  std::vector<int> out(1);
  run(*two, {.group_size = {1}}, out, 0, 1);
  EXPECT_EQ(out[0], 2);
  run(*one, {.group_size = {1}}, out, 0, 1);
  EXPECT_EQ(out[0], 1);
}

TEST(CpuFunctions, RefuseADamagedOrForeignLibrary) {
  const std::string good = test::dialect_kernels()[0].bytes;
  std::string flipped = good;
  flipped[good.size() / 2] ^= 1;
  for (const std::string& bytes :
       {std::string(), flipped, good.substr(0, 4096), compiler::seal(good, "other ")}) {
    EXPECT_ERROR(kCompilation, load({ImageFormat::kHostLibrary, bytes, {.name = "k.so"}}), "k.so",
                 "damaged");
  }
  const std::string outdated = compiler::seal("\177ELF", "tideline-host-x86_64-1 ");
  EXPECT_ERROR(kCompilation, load({ImageFormat::kHostLibrary, outdated}), "another version",
               "tideline_kernels");
}

TEST(CpuFunctions, LeaveOtherFormatsAloneAndAcceptEmptySource) {
  EXPECT_FALSE(load_functions(ptx(""), /*checks_bounds=*/false));
  EXPECT_THAT(load_functions(portable(""), /*checks_bounds=*/false),
              testing::Optional(testing::IsEmpty()));
}

TEST(CpuFunctions, CallAHostFunctionOnceWithItsArguments) {
  const auto function = load(host_function("add", [](const Grid& grid, char c, int* out) {
                          *out += c + static_cast<int>(grid.groups.x);
                        })).at(0);
  const backend::FunctionInfo& info = function->info();
  EXPECT_TRUE(info.is_user_code);
  ASSERT_THAT(info.parameters,
              ElementsAre(FieldsAre(Kind::kValue, 1, 0, KernelArgument::Number::kInteger),
                          FieldsAre(Kind::kPointer, 8, 8, KernelArgument::Number::kUnknown)));
  int out = 0;
  const struct {
    char c;
    int* out;
  } arguments = {5, &out};
  static_cast<const Function&>(*function).run({.groups = {7}},
                                              reinterpret_cast<const std::byte*>(&arguments), 0, 7);
  EXPECT_EQ(out, 12);
  EXPECT_ERROR(kInvalidArgument, load({.format = ImageFormat::kHostFunction}), "nothing to call");
}

}  // namespace
}  // namespace tideline::cpu
