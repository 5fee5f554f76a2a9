// Bursts on a real GPU. Each test lets its launches pile up behind a kernel that spins, so that
// they go through the backlog however fast this machine is.

#include <atomic>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "base/threading/cpus.h"
#include "devices/backends/cuda/loader/api.h"
#include "tests/runtime/gpus/fixture.h"
#include "tests/runtime/random/check.h"
#include "tests/support/errors.h"

namespace tideline::test {
namespace {

using testing::Each;

/// The results of `mix` depend on the order of the launches.
constexpr const char* kMixers = R"(
  kernel void mix(global int* x, uint salt) {
    const size_t i = get_global_id(0);
    x[i] = (uint)x[i] * 31 + salt;
  }
  kernel void mix_through_local(global int* x, uint salt, local uint* words) {
    const size_t i = get_global_id(0), own = get_local_id(0), last = get_local_size(0) - 1;
    words[16000 + last - own] = x[i - own + last - own];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    x[i] = words[16000 + own] * 31 + salt;
  }
  kernel void mix_through_stack(global int* x, uint salt) {
    const size_t i = get_global_id(0);
    uint words[1024];
    for (uint k = 0; k < 1024; ++k) words[(k + salt) % 1024] = k * x[i];
    x[i] = words[(31 + salt) % 1024] + salt;
  }
  kernel void mix_and_print(global int* x, uint salt) {
    const size_t i = get_global_id(0);
    x[i] = (uint)x[i] * 31 + salt;
    if (i == 0 && salt % 64 == 0) printf("%s", "");
  })";

constexpr const char* kNativeMixer = R"(
.version 7.0
.target sm_60
.address_size 64
.visible .entry mix(.param .u64 x, .param .u32 salt) {
  .reg .u32 i, size, thread, value, term;
  .reg .u64 address;
  mov.u32 i, %ctaid.x;
  mov.u32 size, %ntid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 i, i, size, thread;
  ld.param.u64 address, [x];
  mad.wide.u32 address, i, 4, address;
  ld.param.u32 term, [salt];
  ld.global.u32 value, [address];
  mad.lo.u32 value, value, 31, term;
  st.global.u32 [address], value;
  ret;
})";

cuda::Api real;
std::atomic<int> graph_launches = 0;

class CudaBursts : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    if (available_cpus() <= 2) GTEST_SKIP() << "bursts need a CPU to spare";
    real = *(table_ = &const_cast<cuda::Api&>(cuda::api()));
    graph_launches = 0;
    table_->cuGraphLaunch = [](CUgraphExec graph, CUstream stream) {
      ++graph_launches;
      return real.cuGraphLaunch(graph, stream);
    };
  }
  void TearDown() override {
    if (table_ != nullptr) *table_ = real;
  }

  /// Calls `submit` while a kernel holds up the work on `x`, and waits for all.
  static void pile_up(Runtime& rt, const Buffer<int>& x, const std::function<void()>& submit) {
    Spinner spinner(rt, *rt.devices()[0]);
    spinner.hold(x);
    submit();
  }

  cuda::Api* table_ = nullptr;
};

TEST_P(CudaBursts, AnyKernelsKeepTheirOrderAlsoAfterTheirModulesHaveGone) {
  constexpr std::size_t kSize = 1 << 16;
  Runtime rt({.devices = GetParam()});
  const auto x = rt.buffer<int>(kSize);
  std::vector<std::uint32_t> expected(kSize);
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    const Program program = rt.compile(kMixers);
    const Kernel kernels[] = {program.kernel("mix"), program.kernel("mix_through_local"),
                              program.kernel("mix_through_stack"), program.kernel("mix_and_print"),
                              rt.load(ptx(kNativeMixer)).kernel("mix")};
    pile_up(rt, x, [&] {
      for (int i = 0; i < 450; ++i) {
        // Early seeds have fewer kinds of launches, which gives their chains programmatic edges.
        const std::size_t kind = random() % std::min<std::size_t>(1 + seed, std::size(kernels));
        const std::size_t groups = seed % 2 == 0 ? 1 : 2 + random() % (seed < 4 ? 8 : 500);
        const auto salt = static_cast<std::uint32_t>(seed == 2 ? i % 2 : random());
        const Grid grid = {{groups}, {128}, kind == 1 ? std::size_t{65536} : 0};
        rt.task().on(*rt.devices()[0]).launch(kernels[kind], grid, read_write(x), salt);
        for (std::uint32_t& word : std::span(expected).first(groups * 128)) word = word * 31 + salt;
      }
    });
    ASSERT_EQ(rt.download(x), std::vector<int>(expected.begin(), expected.end()))
        << "seed " << seed;
  }
  EXPECT_GT(graph_launches, 0);
}

TEST_P(CudaBursts, OneBehindALongKernelHoldsUpNoOtherWork) {
  Runtime rt({.devices = GetParam()});
  DeviceContext& gpu = *rt.devices()[0];
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(64), y = rt.buffer<int>(64);
  for (const auto& buffer : {x, y}) rt.task().on(gpu).fill(buffer, 0).wait();
  pile_up(rt, x, [&] {
    for (int i = 0; i < 400; ++i) rt.task().on(gpu).launch(increment, {}, read_write(x));
    for (int i = 0; i < 400; ++i) rt.task().on(gpu).launch(increment, {}, read_write(y));
    EXPECT_THAT(rt.download(y), Each(400));
  });
  EXPECT_THAT(rt.download(x), Each(400));
}

TEST_P(CudaBursts, TransfersAndEventsAmongThemKeepTheirOrder) {
  Runtime rt({.devices = GetParam()});
  constexpr std::size_t kSteps = 2000;  // Far more commands than the driver has room for.
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(64);
  pile_up(rt, x, [&] {
    for (std::size_t i = 0; i < kSteps; ++i) {
      DeviceContext& device = *rt.devices()[i / 3 % rt.devices().size()];
      rt.task().on(device).launch(increment, {}, read_write(x));
    }
  });
  EXPECT_THAT(rt.download(x), Each(static_cast<int>(kSteps)));
}

TEST_P(CudaBursts, ManyThatEachHaveAnEventDoNotBlockTheirSubmitter) {
  Runtime rt({.devices = GetParam()});
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(64);
  std::vector<Task> handles(300);
  pile_up(rt, x, [&] {
    for (Task& handle : handles)
      handle = rt.task().on(*rt.devices()[0]).launch(increment, {}, read_write(x));
  });
  EXPECT_THAT(rt.download(x), Each(300));
}

TEST_P(CudaBursts, RandomProgramsEqualASerialRun) {
  RandomOptions options{
      .runtime = {.devices = GetParam()}, .programs = 3, .steps = 500, .bursts = true};
  EXPECT_EQ(check_random_programs(options), "");
  EXPECT_GT(graph_launches, 0) << "with no plans, only a burst launches a graph";
  options.recorded = options.joint = true;
  options.submitters = 2;
  EXPECT_EQ(check_random_programs(options), "");
}

TEST_P(CudaBursts, LaunchesGoOneByOneIfTheDriverRefusesTheirNodes) {
  table_->cuGraphExecNodeSetParams = [](auto...) { return CUDA_ERROR_INVALID_VALUE; };
  Runtime rt({.devices = GetParam()});
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(64);
  pile_up(rt, x, [&] {
    for (int i = 0; i < 400; ++i)
      rt.task().on(*rt.devices()[0]).launch(increment, {}, read_write(x));
  });
  EXPECT_THAT(rt.download(x), Each(400));
  EXPECT_EQ(graph_launches, 0);
}

TEST_P(CudaBursts, ARefusedChainFailsItsTasks) {
  table_->cuGraphLaunch = [](auto...) { return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES; };
  Runtime rt({.devices = GetParam()});
  const Kernel increment = rt.compile(kKernels).kernel("increment");
  const auto x = rt.buffer<int>(64);
  for (int i = 0; i < 20'000; ++i)
    rt.task().on(*rt.devices()[0]).launch(increment, {}, read_write(x));
  EXPECT_THAT([&] { rt.download(x); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("LAUNCH_OUT_OF_RESOURCES")));
}

INSTANTIATE_TEST_SUITE_P(, CudaBursts, testing::Values("cuda:0", "cuda:0/4"), name_of_devices);

}  // namespace
}  // namespace tideline::test
