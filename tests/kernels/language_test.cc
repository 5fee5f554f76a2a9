#include <climits>
#include <cstdint>
#include <cstdio>

#include "tests/kernels/fixture.h"

namespace tideline::test {
namespace {

class Language : public OnOneDevice {};
ON_EACH_DEVICE(Language);

TEST_P(Language, TypesExpressionsAsOpenClDoes) {
  EXPECT_THAT(run(R"(
    kernel void f(global int* out, int a, int b, char c) {
      out[0] = convert_int_sat(a < b);
      out[1] = popcount(a < b ? c : (char)1);
      out[2] = clz('a');
      out[3] = 1u << 35;
      out[4] = 1u << (a + 34);
      out[5] = ((int2)(a, b) < (int2)(b, a)).x;
    })",
                  Range{1}, 6, 1, 2, char{-1}),
              ElementsAre(1, 32, 25, 8, 8, -1));
}

TEST_P(Language, TakesCompoundLiteralsAndQualifiersFromMacros) {
  EXPECT_THAT(run(R"(
    #define KERNEL __kernel
    #define DECLARE(declaration) declaration
    typedef struct { int a, b; } P;
    KERNEL void f(global int* out) {
      DECLARE(local int shared[4]);
      const int i = get_local_id(0);
      P* p = &(P){i, 10 * i};
      shared[i] = p->a + p->b;
      barrier(CLK_LOCAL_MEM_FENCE);
      out[i] = shared[3 - i];
    })",
                  Grid{.group_size = {4}}, 4),
              ElementsAre(33, 22, 11, 0));
}

TEST_P(Language, KeepsApartTheAxesOfTwoBranches) {
  constexpr const char* kSource = R"(
    kernel void f(global int* out, int by_rows) {
      const int x = get_global_id(0), y = get_global_id(1);
      if (by_rows) {
        out[y * get_global_size(0) + x] = get_local_id(0);
      } else {
        out[x * get_global_size(1) + y] = get_local_id(1);
      }
    })";
  EXPECT_THAT(run(kSource, Grid{.group_size = {3, 2}}, 6, 1), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(run(kSource, Grid{.group_size = {3, 2}}, 6, 0), ElementsAre(0, 1, 0, 1, 0, 1));
}

TEST_P(Language, LongLongHas64Bits) {
  EXPECT_THAT(run(R"(
    kernel void f(global int* out, long long seed) {
      out[0] = sizeof(long long);
      out[1] = (seed * 0xff51afd7ed558ccdULL) >> 60;
    })",
                  Range{1}, 2, std::int64_t{3}),
              ElementsAre(8, 15));
}

TEST_P(Language, ALoopThatEndsBeforeItsWriteKeepsTheBytes) {
  const Kernel kernel = rt->compile(R"(
    kernel void f(global int* out, int n, int stop) {
      for (int j = 0; j < n && j != stop; j++) out[get_global_id(0)] = 7;
    })")
                            .kernel("f");
  const auto x = rt->buffer(std::vector{1, 2});
  rt->task().launch(kernel, Range{2}, write(x), 4, 0);
  rt->task().launch(kernel, Range{8}, read(x), 4, 0);
  EXPECT_THAT(rt->download(x), ElementsAre(1, 2));
}

TEST_P(Language, DividesByZeroWithNoTrap) {
  const std::vector<int> out = run(R"(
    kernel void f(global int* out, int zero, int least) {
      const int i = get_global_id(0);
      global int* own = out + 6 * i;
      own[0] = 7 / zero + 7 % zero + 7 / 0;
      own[1] = least / (zero - 1) + least % (zero - 1);
      own[2] = (long)least * least * 2 / (zero - 1);
      own[3] = ((uint4)7 / (uint4)(i % 2)).z;
      own[4] = 12 / (i % 3);
      own[5] = 1;
    })",
                                   Range{40}, 240, 0, INT_MIN);
  for (int i = 0; i < 40; ++i) {
    EXPECT_TRUE(i % 3 == 0 || out[6 * i + 4] == 12 / (i % 3)) << i;
    EXPECT_EQ(out[6 * i + 5], 1);
  }
}

TEST_P(Language, HasRoomForLargePrivateArraysInNestedCalls) {
  const DeviceContext& device = *rt->devices()[0];
  constexpr std::size_t kBytesOfMultiprocessor = std::size_t{2048} * 480'000;
  if (device.name().starts_with("cuda") &&
      device.properties().global_memory <
          device.properties().compute_units * kBytesOfMultiprocessor)
    GTEST_SKIP()
        << "CUDA reserves the arrays for all threads that the GPU holds, and lacks the memory";
  EXPECT_THAT(run(R"(
    #define LEVEL(name, next)                       \
      __attribute__((noinline)) int name(int n) {   \
        volatile int a[30000];                      \
        a[n] = a[29999 - n] = n;                    \
        return next + a[n] + a[29999 - n];          \
      }
    LEVEL(d, 0) LEVEL(c, d(n + 1)) LEVEL(b, c(n + 1)) LEVEL(a1, b(n + 1))
    kernel void f(global int* out) { out[get_global_id(0)] = a1(get_global_id(0)); })",
                  Range{2}, 2),
              ElementsAre(12, 20));
}

TEST_P(Language, TakesWhatAnOptimiserTurnsIntoOddWidths) {
  EXPECT_THAT(run<std::uint64_t>(R"(
    kernel void f(global ulong* out, ulong n, uint a, uint b) {
      ulong sum = 0;
      for (ulong i = 0; i < n; ++i) sum += i;
      out[0] = sum;
      out[1] = convert_uchar_sat((int)a);
      out[2] = ((ulong)a * b) >> 32 != 0;
      out[3] = ((ulong)a * 3) >> 32 != 0;
    })",
                                 Range{1}, 4, std::uint64_t{1000}, 70000U, 70000U),
              ElementsAre(499500, 255, 1, 0));
}

TEST_P(Language, HasVectorsAsValuesAndElements) {
  struct alignas(16) Float4 {
    float x, y, z, w;
  };
  const auto in = rt->buffer(tabulate(400, [](int i) { return static_cast<float>(i); }));
  EXPECT_EQ(run<float>(R"(
    kernel void f(global float4* out, global const float4* in, float4 scale) {
      out[get_global_id(0)] = in[get_global_id(0)].wzyx * scale;
    })",
                       Range{100}, 400, in, Float4{1, 2, 3, 4}),
            tabulate(400, [](int i) { return static_cast<float>((i ^ 3) * (i % 4 + 1)); }));
}

TEST_P(Language, SharesHalvesWithTheHost) {
  const auto in = rt->buffer(std::vector<half>{1.5f, -0x1p-24f, 30000.0f});
  const auto upper = rt->buffer(std::vector<bfloat16>{0.5f, 0.0f, 1e30f});
  const std::vector<half> out = run<half>(R"(
    kernel void f(global half* out, global const half* in, global const ushort* upper) {
      const size_t i = get_global_id(0);
      vstore_half(2 * vload_half(i, in) + as_float((uint)upper[i] << 16), i, out);
    })",
                                          Range{3}, 3, in, upper);
  EXPECT_THAT(std::vector<float>(out.begin(), out.end()), ElementsAre(3.5f, -0x1p-23f, INFINITY));
}

TEST_P(Language, GivesEachLocalPointerItsOwnMemory) {
  const std::string source = R"(
    typedef local double* Doubles;
    kernel void f(global int* out, local char* a, int n, Doubles b) {
      local int c[3];
      const int i = get_local_id(0);
      a[i] = i, b[i] = n * i, c[i] = 100 * get_group_id(0);
      barrier(CLK_LOCAL_MEM_FENCE);
      out[get_global_id(0)] = a[2 - i] + b[2 - i] + c[2 - i];
    })";
  const Grid grid = {{2}, {3}, 64};
  EXPECT_THAT(run(source, grid, 6, local<char>(3), 10, local<double>(3)),
              ElementsAre(22, 11, 0, 122, 111, 100));
  EXPECT_ERROR(kInvalidArgument, run(source, grid, 6, 10), "each needs a tl::local");
  EXPECT_ERROR(kInvalidArgument, run(source, grid, 6, local<char>(3), 10, local<double>(1 << 20)),
               "local memory");
}

TEST_P(Language, LetsWorkItemsReturnBeforeABarrier) {
  if (GetParam() == std::string("ze:0")) GTEST_SKIP() << "SPIR-V leaves that undefined";
  EXPECT_EQ(run(R"(
    kernel void f(global int* out, int n) {
      local int shared[64];
      const int i = get_local_id(0);
      if (i >= n) return;
      shared[i] = i;
      barrier(CLK_LOCAL_MEM_FENCE);
      out[i] = shared[n - 1 - i];
    })",
                Grid{.group_size = {64}}, 64, 41),
            tabulate(64, [](int i) { return i < 41 ? 40 - i : 0; }));
}

TEST_P(Language, HasTheAtomicsOfC11) {
  const auto floats = rt->buffer<float>(2);
  const auto doubles = rt->buffer<double>(2);
  EXPECT_THAT(run(R"(
    kernel void f(global atomic_int* out, global atomic_float* f, global atomic_double* d) {
      local atomic_int in_group;
      const int i = get_global_id(0);
      if (get_local_id(0) == 0) atomic_init(&in_group, 0);
      barrier(CLK_LOCAL_MEM_FENCE);
      atomic_fetch_add_explicit(&in_group, 2, memory_order_relaxed, memory_scope_work_group);
      barrier(CLK_LOCAL_MEM_FENCE);
      if (get_local_id(0) == 0) atomic_fetch_add(out, atomic_load(&in_group));
      atomic_fetch_max(out + 1, i);
      atomic_fetch_or(out + 2, 1 << i % 8);
      for (int old = atomic_load(out + 3); !atomic_compare_exchange_weak(out + 3, &old, old + 3);) {}
      atomic_fetch_add(f, 0.5f);
      atomic_fetch_min(f + 1, (float)-i);
      atomic_fetch_sub(d, 0.25);
      atomic_fetch_max(d + 1, (double)i);
    })",
                  Grid{{20}, {50}}, 4, floats, doubles),
              ElementsAre(2000, 999, 255, 3000));
  EXPECT_THAT(rt->download(floats), ElementsAre(500, -999));
  EXPECT_THAT(rt->download(doubles), ElementsAre(-250, 999));
}

TEST_P(Language, HasTheFunctionsOfWorkGroups) {
  const std::vector<int> out = run(R"(
    kernel void f(global int* out) {
      const int i = get_local_id(0);
      global int* own = out + 7 * get_global_id(0);
      own[0] = work_group_reduce_add(i);
      own[1] = work_group_reduce_max((float)i);
      own[2] = work_group_scan_inclusive_add((long)i);
      own[3] = work_group_scan_exclusive_min(-i);
      own[4] = work_group_broadcast(3 * i, 40);
      own[5] = work_group_any(i == 69) != 0;
      own[6] = work_group_all(i != 69) != 0;
    })",
                                   Grid{{2}, {70}}, 7 * 140);
  for (int item = 0; item < 140; ++item) {
    const int i = item % 70;
    EXPECT_THAT(std::vector(out.begin() + 7 * item, out.begin() + 7 * item + 7),
                ElementsAre(2415, 69, i * (i + 1) / 2, i == 0 ? INT_MAX : 1 - i, 120, 1, 0));
  }
}

TEST_P(Language, HasTheFunctionsOfSubGroups) {
  EXPECT_THAT(run(R"(
    kernel void f(global int* out) {
      const int lane = get_sub_group_local_id(), size = get_sub_group_size();
      const int last = sub_group_broadcast(lane, size - 1);
      const int before = sub_group_scan_exclusive_add(2);
      const double total = sub_group_reduce_add(0.5);
      const long mirrored = sub_group_shuffle((long)lane << 33, size - 1 - lane);
      out[get_global_id(0)] = (last == size - 1) + 2 * (before == 2 * lane) +
          4 * (total == 0.5 * size) + 8 * (mirrored >> 33 == size - 1 - lane) +
          16 * (get_sub_group_id() < get_num_sub_groups());
    })",
                  Grid{{2}, {40}}, 80),
              Each(31));
}

TEST_P(Language, CopiesAsynchronously) {
  EXPECT_EQ(run(R"(
    kernel void f(global int* out, global const int* in) {
      local int shared[50];
      const int start = 50 * get_group_id(0);
      event_t event = async_work_group_strided_copy(shared, in + 2 * start, 50, 2, 0);
      wait_group_events(1, &event);
      event = async_work_group_copy(out + start, shared, 50, 0);
      wait_group_events(1, &event);
    })",
                Grid{{2}, {16}}, 100, rt->buffer(first_numbers(200))),
            tabulate(100, [](int i) { return 2 * i; }));
}

TEST_P(Language, Prints) {
  testing::internal::CaptureStdout();
  const std::vector<int> status = run(R"(
    kernel void f(global int* out, float x) {
      *out = 1 + printf("%s %5.2f %v3hld %#lx%%\n", "text", x, (int3)(1, 2, -3), 1UL << 40);
    })",
                                      Range{1}, 1, 1.5f);
  rt.reset();
  std::fflush(stdout);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "text  1.50 1,2,-3 0x10000000000%\n");
  EXPECT_THAT(status, ElementsAre(1));
}

TEST_P(Language, LetsSourceForVersionOneUseLaterKeywords) {
  EXPECT_THAT(run("kernel void f(global int* out) { int pipe = 2; *out = pipe; }", Range{1}, 1),
              ElementsAre(2));
}

}  // namespace
}  // namespace tideline::test
