#include <cstddef>
#include <cstdint>

#include "tests/kernels/fixture.h"

namespace tideline::test {
namespace {

/// The rules are the same on every device, and `sim` also shows what has moved.
class Arguments : public testing::Test {
 protected:
  template <class... Values>
  Task launch(const std::string& source, std::size_t items, const Values&... values) {
    return rt.task().on(gpu).launch(rt.compile(source).kernel("f"), Range{items}, values...);
  }

  template <class View>
  void pass_as(const std::string& type, const View& view) {
    launch("typedef struct { int a; float b; } Pair; kernel void f(global " + type + "* p) {}", 1,
           view);
  }

  /// Whether a launch of `body` on a view of 100 numbers that is given with `write` fetches them.
  bool fetches(const std::string& body, std::size_t items, int n = 100) {
    const auto x = rt.buffer<int>(100);
    rt.task().on(rt.device("cpu")).call([](auto) {}, read_write(x)).wait();
    const std::uint64_t before = gpu.statistics().transfer_bytes;
    launch("kernel void f(global int* x, int n) { int i = get_global_id(0); " + body + " }", items,
           write(x), n)
        .wait();
    return gpu.statistics().transfer_bytes != before;
  }

  Runtime rt{{.devices = "cpu,sim:0"}};
  DeviceContext& gpu = rt.device("sim:0");
};

TEST_F(Arguments, MustHaveTheElementsOfTheirParameters) {
  const auto floats = rt.buffer<float>(8);
  EXPECT_ERROR(kInvalidArgument, pass_as("double", floats), "\"p\"", "\"f\"", "double",
               "4-byte floats");
  EXPECT_ERROR(kInvalidArgument, pass_as("float", rt.buffer<double>(8)), "8-byte floats");
  EXPECT_ERROR(kInvalidArgument, pass_as("int", floats), "int", "floats");
  EXPECT_ERROR(kInvalidArgument, pass_as("Pair", floats), "Pair");
  EXPECT_ERROR(kInvalidArgument, pass_as("float4", floats.slice(1, 4)), "aligned to 16");
  for (const char* type : {"float", "float4", "void"}) EXPECT_NO_THROW(pass_as(type, floats));
  EXPECT_NO_THROW(pass_as("uint", rt.buffer<int>(8)));
  EXPECT_NO_THROW(pass_as("double", rt.buffer<std::byte>(8)));
  EXPECT_NO_THROW(pass_as("Pair", rt.buffer<double>(8)));
}

TEST_F(Arguments, MayBeViewsOfAnotherType) {
  const auto x = rt.buffer(std::vector{1.0f, 2.0f, 3.0f});
  launch("kernel void f(global uint* x) { x[get_global_id(0)] |= 1u << 31; }", 2,
         x.slice(1, 2).as<std::uint32_t>());
  EXPECT_THAT(rt.download(x), ElementsAre(1, -2, -3));
  EXPECT_ERROR(kInvalidArgument, x.as<double>(), "whole number");
  EXPECT_ERROR(kInvalidArgument, x.slice(1, 2).as<double>(), "aligned");
}

TEST_F(Arguments, AreRefusedWithEachLineThatMayBeToBlameAndItsFile) {
  const auto x = rt.buffer<int>(4);
  const std::string branches = R"(
    kernel void f(global int* x, int n) {
      if (n == 0) x[0] = 1;
      else x[0] = x[1];
    })";
  EXPECT_ERROR(kInvalidArgument, launch(branches, 1, read(x), 1), "at line 3 or line 4,");
  const std::string helper = R"(
    #line 7 "helper.h"
    void set(global int* x) { x[0] = 1; }
    #line 1 "main.cl"
    kernel void f(global int* x) { set(x); })";
  EXPECT_ERROR(kInvalidArgument, launch(helper, 1, read(x)), "at line 7 of helper.h,");
}

TEST_F(Arguments, MustHaveAModeThatSuitsTheKernel) {
  const auto x = rt.buffer<int>(4), y = rt.buffer<int>(4);
  const std::string copy = R"(
    kernel void f(global const int* from, global int* to, int n) {
      if (get_global_id(0) < n) to[get_global_id(0)] = from[get_global_id(0)];
    })";
  EXPECT_ERROR(kInvalidArgument, launch(copy, 4, read(x), read(y), 4), "\"to\"", "line 3",
               "read()");
  EXPECT_ERROR(kInvalidArgument, launch(copy, 4, write(x), write(y), 4), "\"from\"", "const");
  EXPECT_NO_THROW(launch(copy, 4, read(x), read(y), 0).wait());
}

TEST_F(Arguments, MustHoldAllThatALaunchIsSureToTouch) {
  const auto x = rt.buffer<int>(100);
  const Kernel unguarded =
      rt.compile("kernel void f(global int* x) { x[get_global_id(0)] = 1; }").kernel("f");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(unguarded, {.groups = {100}}, write(x)), "\"x\"",
               "element 6399", "100 elements");
  const std::string guarded = R"(
    kernel void f(global int* x, int n, int shift) {
      const int i = get_global_id(0);
      if (i < n) x[i + shift] = 1;
    })";
  EXPECT_NO_THROW(launch(guarded, 128, x, 100, 0).wait());
  EXPECT_ERROR(kInvalidArgument, launch(guarded, 128, x, 101, 0), "element 100");
  EXPECT_ERROR(kInvalidArgument, launch(guarded, 128, x, 100, -1), "element -1");
}

TEST_F(Arguments, AreJudgedRightlyThroughoutASweep) {
  const Kernel kernel =
      rt.compile("kernel void f(global int* x, int shift) { x[get_global_id(0) + shift] = 1; }")
          .kernel("f");
  const auto x = rt.buffer<int>(3000);
  for (int shift = -40; shift < 3100; ++shift) {
    const auto submit = [&] { rt.task().on(rt.device("cpu")).launch(kernel, Range{10}, x, shift); };
    ASSERT_EQ(bool(throws(ErrorCode::kInvalidArgument, submit)), shift < 0 || shift > 2990)
        << shift;
  }
}

TEST_F(Arguments, ThatAreBareAreOnlyReadUnlessTheKernelMayWriteThem) {
  const auto x = rt.buffer(first_numbers(100)), y = rt.buffer<int>(100);
  launch(
      "kernel void f(global int* x, global int* y) { y[get_global_id(0)] += x[get_global_id(0)]; }",
      100, x, y)
      .wait();
  const auto is_still_on_host = [&](const Buffer<int>& buffer) {
    const auto moved = [&] {
      return gpu.statistics().transfer_bytes + rt.device("cpu").statistics().transfer_bytes;
    };
    const std::uint64_t before = moved();
    rt.task().on(rt.device("cpu")).call([](auto) {}, read(buffer)).wait();
    return moved() == before;
  };
  EXPECT_TRUE(is_still_on_host(x));
  EXPECT_FALSE(is_still_on_host(y));
  EXPECT_EQ(rt.download(y), first_numbers(100));
}

TEST_F(Arguments, ThatAreProvedToBeOverwrittenAreNotFetched) {
  EXPECT_FALSE(fetches("x[i] = i;", 100));
  EXPECT_FALSE(fetches("if (i < n) x[n - 1 - i] = i;", 128));
  EXPECT_FALSE(fetches("x[2 * i] = x[2 * i + 1] = i;", 50));
  EXPECT_TRUE(fetches("x[i] = i;", 99));
  EXPECT_TRUE(fetches("if (i < n) x[i] = i;", 128, 99));
  EXPECT_TRUE(fetches("x[2 * i] = i;", 50));
  EXPECT_TRUE(fetches("if (i != 50) x[i] = i;", 100));
  EXPECT_TRUE(fetches("x[i] += i;", 100));
}

TEST_F(Arguments, AreFetchedRightlyThroughoutASweep) {
  const Kernel kernel = rt.compile(
                              "kernel void f(global int* x, int n) { if (get_global_id(0) < n) "
                              "x[get_global_id(0)] = n; }")
                            .kernel("f");
  const auto x = rt.buffer<int>(100);
  for (int n = 0; n < 200; ++n) {
    rt.task().on(rt.device("cpu")).fill(x, -1).wait();
    const std::uint64_t before = gpu.statistics().transfer_bytes;
    rt.task().on(gpu).launch(kernel, Range{100}, write(x), n).wait();
    ASSERT_EQ(gpu.statistics().transfer_bytes != before, n < 100) << n;
  }
}

}  // namespace
}  // namespace tideline::test
