#include <atomic>
#include <chrono>
#include <cstdint>
#include <latch>
#include <memory>
#include <numeric>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

constexpr const char* kSource = R"(
  kernel void axpy(float a, global const float* x, global float* y) {
    y[get_global_id(0)] += a * x[get_global_id(0)];
  }
  kernel void number(global int* tile, int stride) {
    tile[get_global_id(1) * stride + get_global_id(0)] = 1 + get_global_linear_id();
  })";

class Tasks : public testing::Test {
 protected:
  Runtime rt{{.devices = "cpu,sim:0-1", .threads = 2}};
  DeviceContext& cpu = rt.device("cpu");
  DeviceContext& sim0 = rt.device("sim:0");
  DeviceContext& sim1 = rt.device("sim:1");
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
};

TEST_F(Tasks, DataFollowsThemAcrossDevices) {
  const Kernel axpy = rt.compile(kSource).kernel("axpy");
  const auto x = rt.buffer(std::vector<float>(128, 1));
  const auto y = rt.buffer<float>(128);
  const auto total = rt.buffer<float>(1);
  for (DeviceContext* device : rt.devices()) {
    const Task task =
        rt.task().on(*device).launch(axpy, {.groups = {2}}, 2.0F, read(x), read_write(y));
    EXPECT_EQ(task.device(), device);
  }
  rt.task().call([](std::span<const float> in,
                    std::span<float> sum) { sum[0] = std::reduce(in.begin(), in.end()); },
                 read(y), write(total));
  EXPECT_THAT(rt.download(total), ElementsAre(768));
}

TEST_F(Tasks, AKernelGetsATileAsAPointerAndAStride) {
  const Kernel number = rt.compile(kSource).kernel("number");
  for (DeviceContext* device : {&cpu, &sim0}) {
    const auto matrix = rt.buffer<int>(1 << 20);
    rt.task().on(*device).launch(number, {.group_size = {2, 2}},
                                 write(matrix.tile(1025, 2, 2, 1024)));
    EXPECT_THAT(rt.download(matrix.tile(1024, 3, 3, 1024)), ElementsAre(0, 1, 2, 0, 3, 4, 0, 0, 0));
  }
}

TEST_F(Tasks, DisjointTilesOfOneMatrixRunSideBySide) {
  const auto matrix = rt.buffer<int>(64);
  std::latch both(2);
  for (const std::size_t column : {0, 4}) {
    rt.task().call([&](TileSpan<int>) { both.arrive_and_wait(); },
                   write(matrix.tile(column, 8, 4, 8)));
  }
  rt.wait_all();
  EXPECT_TRUE(both.try_wait());
}

TEST_F(Tasks, ADownloadWaitsOnlyForItsOwnRange) {
  const auto x = rt.buffer<int>(4);
  const Task held = rt.task().on(sim0).after(gate->at(1)).fill(x.slice(0, 2), 1);
  rt.task().on(sim0).fill(x.slice(2, 2), 2);
  EXPECT_THAT(rt.download(x.slice(2, 2)), Each(2));
  EXPECT_FALSE(held.wait(1ms));
  gate->signal(1);
  EXPECT_THAT(rt.download(x), ElementsAre(1, 1, 2, 2));
}

TEST_F(Tasks, AnUploadThatMustWaitKeepsItsValues) {
  const auto x = rt.buffer<int>(2);
  const auto before = rt.buffer<int>(2);
  rt.task().after(gate->at(1)).copy(x, before);
  std::vector<int> values{1, 2};
  rt.upload(x, values);
  values = {8, 9};
  gate->signal(1);
  EXPECT_THAT(rt.download(before), Each(0));
  EXPECT_THAT(rt.download(x), ElementsAre(1, 2));
}

TEST_F(Tasks, OnlyStaleBytesMove) {
  const auto x = rt.buffer(std::vector<int>(1000, 1));
  const auto look = [&](DeviceContext& device) {
    rt.task().on(device).call([](std::span<const int>) {}, read(x)).wait();
    return device.statistics().transfer_bytes;
  };
  EXPECT_EQ(look(sim0), 4000);
  EXPECT_EQ(look(sim0), 4000);
  rt.upload(x.slice(10, 5), std::vector<int>(5));
  EXPECT_EQ(look(sim0), 4020);
  rt.task().on(sim1).fill(x, 2).wait();
  EXPECT_EQ(sim1.statistics().transfer_bytes, 0) << "an overwrite fetches nothing";
  EXPECT_EQ(look(sim0), 8020);
  EXPECT_EQ(sim1.statistics().transfer_bytes, 0) << "peers need no stop on the host";
}

TEST_F(Tasks, AWaitThatAnEarlierOneImpliesIsDropped) {
  Runtime slow({.devices = "sim:0-1", .sim = {.max_delay = 20ms}});
  const auto a = slow.buffer<int>(1);
  const auto b = slow.buffer<int>(1);
  const Task first = slow.task().on(slow.device("sim:0")).fill(a, 1);
  for (int i = 0; i < 5; ++i) slow.task().on(slow.device("sim:1")).after(first).fill(b, i);
  slow.wait_all();
  EXPECT_LE(slow.device("sim:1").statistics().waits, 1);
}

TEST_F(Tasks, WorkThatStartsLateLeavesAQueueToEarlierWork) {
  const Kernel await = rt.compile(R"(
    kernel void await(ulong address, int value) {
      while (*(volatile global int*)address < value) {}
    })")
                           .kernel("await");
  int released = 0;
  const auto step = [&](DeviceContext& device, const Task& before, int value) {
    return rt.task().on(device).after(before).launch(
        await, {.group_size = {1}}, reinterpret_cast<std::uint64_t>(&released), value);
  };
  // Each of a chain has a follower on the other device, which has two queues for them.
  Task link = step(sim1, {}, 1);
  const Task early = step(sim0, link, 0);
  for (int i = 0; i < 4; ++i) step(sim0, link = step(sim1, link, 2), 0);
  const Task next = step(sim0, early, 0);

  std::atomic_ref(released).store(1);
  EXPECT_TRUE(next.wait(20s));
  std::atomic_ref(released).store(2);
  rt.wait_all();
}

TEST_F(Tasks, PlacementFollowsDataAndSpreadsLoad) {
  const auto large = rt.buffer<char>(16 << 20);
  rt.task().on(sim1).fill(large, 'a');
  EXPECT_EQ(rt.task().copy(large, rt.buffer<char>(large.size())).device(), &sim1);
  rt.wait_all();

  std::vector<DeviceContext*> used(8);
  for (DeviceContext*& device : used) {
    device = rt.task().after(gate->at(1)).cost(1s).fill(rt.buffer<int>(1), 1).device();
  }
  gate->signal(1);
  EXPECT_THAT(used, testing::IsSupersetOf(rt.devices()));
  EXPECT_EQ(rt.task().call([] {}).device(), &cpu);
}

TEST_F(Tasks, HigherPrioritiesGoFirst) {
  Runtime serial({.devices = "cpu", .threads = 1});
  std::vector<int> order;
  for (const int priority : {0, 5, -1, 2}) {
    serial.task().after(gate->at(1)).priority(priority).call([&, priority] {
      order.push_back(priority);
    });
  }
  gate->signal(1);
  serial.wait_all();
  EXPECT_THAT(order, ElementsAre(5, 2, 0, -1));
}

TEST_F(Tasks, EdgesAndTimelinesOrderThem) {
  const auto finished = make_host_signal();
  std::vector<int> order;
  const auto x = rt.buffer<int>(1);
  const Task first = rt.task().after(Task()).after(gate->at(2)).call([&] { order.push_back(1); });
  rt.task().on(sim0).after(first).uses(write(x)).call([&] { order.push_back(2); });
  rt.task().uses(read(x)).signals(finished->at(7)).call([&] { order.push_back(3); });
  gate->signal(1);
  EXPECT_FALSE(finished->wait(1, 1ms));
  gate->signal(2);
  finished->wait(7);
  EXPECT_THAT(order, ElementsAre(1, 2, 3));
}

TEST_F(Tasks, AHeldOneHasNoTimelineValue) {
  const Task task = rt.task().on(sim0).after(gate->at(1)).fill(rt.buffer<int>(1), 1);
  EXPECT_EQ(sim0.current_timeline(), 0);
  gate->signal(1);
  task.wait();
  EXPECT_EQ(sim0.current_timeline(), 1);
  EXPECT_EQ(sim0.signal().value(), 1);
}

TEST_F(Tasks, ArgumentsAreCapturedAtSubmissionAndFreedAtTheEnd) {
  struct alignas(128) Wide {
    int value;
  };
  auto shared = std::make_shared<int>(0);
  Wide wide{3};
  const Task task = rt.task()
                        .after(gate->at(1))
                        .call(
                            [shared, wide](std::unique_ptr<int> moved) {
                              *shared =
                                  *moved + wide.value +
                                  static_cast<int>(reinterpret_cast<std::uintptr_t>(&wide) % 128);
                            },
                            std::make_unique<int>(4));
  wide.value = 0;
  gate->signal(1);
  task.wait();
  EXPECT_EQ(*shared, 7);
  EXPECT_EQ(shared.use_count(), 1);
}

TEST_F(Tasks, ANativeFunctionKeepsItsLocals) {
  const auto x = rt.buffer<int>(1);
  int made = 0;
  for (int i = 0; i < 3; ++i) {
    rt.task().on(sim0).native(
        [&](NativeContext& context, std::span<int> out, int step) {
          out[0] = context.local<int>([&] { return ++made; }) += step;
          EXPECT_ERROR(kInvalidArgument, context.cuda_stream(), "sim:0");
        },
        write(x), 10);
  }
  EXPECT_THAT(rt.download(x), ElementsAre(31));
  EXPECT_EQ(made, 1);
}

TEST_F(Tasks, ArgsAreCheckedWhenTheyAreTaken) {
  const auto x = rt.buffer<int>(4);
  Args args;
  args.add(read(x)).add(2.5);
  const auto body = [](const BoundArgs& bound) {
    EXPECT_EQ(bound.span<const int>(0).size(), 4);
    EXPECT_EQ(bound.value<double>(1), 2.5);
    EXPECT_ERROR(kInvalidArgument, bound.span<int>(0), "read-only");
    EXPECT_ERROR(kInvalidArgument, bound.span<const char>(0), "4 bytes");
    EXPECT_ERROR(kInvalidArgument, bound.tile<const int>(0), "not a tile");
    EXPECT_ERROR(kInvalidArgument, bound.value<float>(1), "8 bytes");
    EXPECT_ERROR(kInvalidArgument, bound.value<float>(2), "no argument");
  };
  rt.task().call(body, args).wait();
}

TEST_F(Tasks, AHostFunctionThatThrowsFailsOnlyItsOwnTask) {
  const Kernel kernel = rt.load(host_function("set",
                                              [](const Grid&, int* out, int value) {
                                                if (value < 0) throw std::runtime_error("negative");
                                                *out = value;
                                              }))
                            .kernel("set");
  const auto x = rt.buffer<int>(1);
  EXPECT_ERROR(kTaskFailed, rt.task().on(sim0).launch(kernel, {}, write(x), -1).wait(), "negative");
  rt.task().on(sim0).launch(kernel, {}, write(x), 5);
  EXPECT_THAT(rt.download(x), ElementsAre(5));
}

TEST_F(Tasks, EmptyWorkKeepsItsPlaceInTheOrder) {
  const Kernel axpy = rt.compile(kSource).kernel("axpy");
  const auto none = rt.buffer<float>(0);
  Task last = rt.task().after(gate->at(1)).call([] {});
  for (DeviceContext* device : rt.devices()) {
    last = rt.task().on(*device).after(last).launch(axpy, {.groups = {0}}, 1.0F, read(none),
                                                    write(none));
    last = rt.task().on(*device).after(last).copy(none, none);
  }
  EXPECT_FALSE(last.wait(1ms));
  gate->signal(1);
  last.wait();
  EXPECT_THAT(rt.download(none), testing::IsEmpty());
}

TEST_F(Tasks, MisuseNamesItsCauseAndLeavesTheRuntimeUsable) {
  const Kernel axpy = rt.compile(kSource).kernel("axpy");
  const auto x = rt.buffer<float>(64);
  Runtime other({.devices = "cpu"});
  constexpr std::size_t kHuge = ~std::size_t{0};

  EXPECT_ERROR(kInvalidArgument, rt.device("sim:2"), "\"sim:2\"", "cpu, sim:0, sim:1");
  EXPECT_ERROR(kInvalidArgument, Runtime({.devices = "tpu:0"}), "tpu");
  EXPECT_ERROR(kUnavailable, Runtime({.devices = "cuda:63"}), "cuda:63");
  EXPECT_ERROR(kInvalidArgument, x.slice(60, 5), "5 elements at offset 60", "has 64");
  EXPECT_ERROR(kInvalidArgument, x.slice(1, kHuge), "out of range");
  EXPECT_ERROR(kInvalidArgument, x.tile(0, 9, 8, 8), "out of range");
  EXPECT_ERROR(kInvalidArgument, x.tile(0, kHuge, 2, 2), "out of range");
  EXPECT_ERROR(kInvalidArgument, x.tile(0, 2, 8, 4), "overlap");
  EXPECT_ERROR(kOutOfMemory, rt.buffer<float>(kHuge / 2), "larger than any memory");
  EXPECT_ERROR(kInvalidArgument, other.task("t").fill(x, 0),
               "task \"t\" (tasks_test.cc:", "another runtime");
  EXPECT_ERROR(kInvalidArgument, other.download(x), "another runtime");
  EXPECT_ERROR(kInvalidArgument, other.task().on(cpu).call([] {}), "not this runtime's");
  EXPECT_ERROR(kInvalidArgument, other.task().after(rt.task().call([] {})).call([] {}),
               "another runtime");
  EXPECT_ERROR(kInvalidArgument, rt.task().fill(Buffer<int>(), 0), "empty handle");
  EXPECT_ERROR(kInvalidArgument, (void)rt.task().after(TimePoint()), "no signal");
  EXPECT_ERROR(kInvalidArgument, (void)rt.task().cost(-1s), "cost");
  EXPECT_ERROR(kInvalidArgument, rt.upload(x, std::vector<float>(3)), "64 elements", "got 3");
  EXPECT_ERROR(kInvalidArgument, rt.task().copy(x, x.slice(0, 8)), "64 elements to 8");
  EXPECT_ERROR(kInvalidArgument, rt.task().copy(x.tile(0, 2, 4, 8), x.tile(32, 4, 2, 8)), "2 x 4",
               "4 x 2");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(Kernel(), {}), "kernel is empty");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(axpy, {}, 1.0F, read(x)), "\"axpy\" takes 3",
               "got 2");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(axpy, {}, 1.0F, read(x), write(x), 1),
               "\"axpy\" takes 3", "got 4");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(axpy, {}, 1.0, read(x), write(x)),
               "argument 1 of kernel \"axpy\"", "4-byte", "8-byte");
  EXPECT_ERROR(
      kInvalidArgument, rt.task("a").on(sim0).launch(axpy, {}, 1.0F, 2, write(x)),
      "on sim:0: argument 2 of kernel \"axpy\" is a buffer, but a 4-byte integer was given");
  EXPECT_ERROR(kInvalidArgument, rt.task().launch(axpy, {}, 2, read(x), write(x)), "argument 1",
               "float", "4-byte integer");
  EXPECT_ERROR(kInvalidArgument,
               rt.task().launch(axpy, {.group_size = {1 << 20}}, 1.0F, read(x), write(x)),
               "too large");
  EXPECT_ERROR(kInvalidArgument, rt.load(spirv(std::string("not SPIR-V"))), "module.spv");

  rt.task().fill(x, 1);
  EXPECT_THAT(rt.download(x), Each(1));
  rt.wait_all();
}

}  // namespace
}  // namespace tideline
