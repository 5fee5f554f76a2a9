// The host's time for launches and plans on ze:0, beside bare calls of the driver. It checks no
// results, so that it also runs under tests/intel_driver/run.

#include <cstdint>
#include <string>

#include <level_zero/ze_api.h>

#include <tideline/level_zero.h>
#include <tideline/tideline.h>

#include "benchmarks/level_zero/kernels.h"
#include "benchmarks/measure.h"

namespace tideline::benchmarks {
namespace {

constexpr Grid kGrid = {.groups = {1}, .group_size = {64}};

void check(ze_result_t result) {
  if (result != ZE_RESULT_SUCCESS) require(false, "the driver returned " + std::to_string(result));
}

/// The kernel and an in-order immediate list, with nothing of Tideline's between.
class BareList {
 public:
  explicit BareList(DeviceContext& gpu) {
    const auto [driver, device, context] = level_zero::handles(gpu);
    const std::string spirv(level_zero_kernels().front().bytes);
    ze_module_desc_t module = {};
    module.stype = ZE_STRUCTURE_TYPE_MODULE_DESC;
    module.inputSize = spirv.size();
    module.pInputModule = reinterpret_cast<const std::uint8_t*>(spirv.data());
    check(zeModuleCreate(context, device, &module, &module_, nullptr));
    const ze_kernel_desc_t kernel = {ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "add"};
    check(zeKernelCreate(module_, &kernel, &kernel_));
    check(zeKernelSetGroupSize(kernel_, 64, 1, 1));

    // The implicit arguments are set once.
    ze_kernel_properties_t properties = {};
    properties.stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES;
    check(zeKernelGetProperties(kernel_, &properties));
    const std::uint64_t zero = 0;
    for (std::uint32_t index = 2; index < properties.numKernelArgs; ++index)
      check(zeKernelSetArgumentValue(kernel_, index, sizeof(zero), &zero));

    ze_command_queue_desc_t queue = {};
    queue.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC;
    queue.flags = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
    queue.mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
    check(zeCommandListCreateImmediate(context, device, &queue, &list_));
  }
  ~BareList() {
    zeCommandListDestroy(list_);
    zeKernelDestroy(kernel_);
    zeModuleDestroy(module_);
  }
  BareList(const BareList&) = delete;
  BareList& operator=(const BareList&) = delete;

  void launch(int* x, int amount) {
    const ze_group_count_t groups = {1, 1, 1};
    check(zeKernelSetArgumentValue(kernel_, 0, sizeof(int*), static_cast<const void*>(&x)));
    check(zeKernelSetArgumentValue(kernel_, 1, sizeof(amount), &amount));
    check(zeCommandListAppendLaunchKernel(list_, kernel_, &groups, nullptr, 0, nullptr));
  }
  void synchronize() { check(zeCommandListHostSynchronize(list_, UINT64_MAX)); }

 private:
  ze_module_handle_t module_ = nullptr;
  ze_kernel_handle_t kernel_ = nullptr;
  ze_command_list_handle_t list_ = nullptr;
};

struct Chain {
  int launches;
  bool is_warm;  ///< The same chain comes right before it. Otherwise the process has slept.
};

/// A round that times the chain's calls of `submit(index)` and then `finish()`. So the time also
/// has any work that a submission has left to another thread.
template <class Submit, class Finish>
Round submissions(Chain chain, Submit submit, Finish finish) {
  return [=] {
    const auto run = [&] {
      for (int index = 0; index < chain.launches; ++index) submit(index);
      finish();
    };
    if (chain.is_warm) run();
    return seconds_of(run);
  };
}

void compare_launches(Runtime& rt, const Kernel& add, Chain chain) {
  DeviceContext& gpu = rt.device("ze:0");
  const Allocation<int> block = gpu.alloc_device<int>(64);
  const Buffer<int> x = rt.buffer<int>(64);
  BareList bare(gpu);
  Queue queue = gpu.create_queue();
  compare({.title = std::to_string(chain.launches) + " launches and a wait, " +
                    (chain.is_warm ? "warm" : "from idle"),
           .scale = 1e9 / chain.launches,
           .rounds = 201},
          {{"bare appends", submissions(
                                chain, [&](int index) { bare.launch(block.data(), index); },
                                [&] { bare.synchronize(); })},
           {"Queue::launch",
            submissions(
                chain, [&](int index) { queue.launch(add, kGrid, block.data(), index); },
                [&] { queue.synchronize(); })},
           {"eager tasks",
            submissions(
                chain, [&](int index) { rt.task().launch(add, kGrid, read_write(x), index); },
                [&] { rt.wait_all(); })}});
}

void compare_plans(Runtime& rt, const Kernel& add) {
  constexpr int kKernels = 100;
  const Buffer<int> x = rt.buffer<int>(64);
  const auto runs = [&](int users_of_parameter, int step) {
    const Graph graph = rt.graph();
    const Param<int> amount = graph.param(0);
    for (int index = 0; index < kKernels; ++index) {
      index < users_of_parameter ? graph.task().launch(add, kGrid, read_write(x), amount)
                                 : graph.task().launch(add, kGrid, read_write(x), 1);
    }
    return Round([amount, step, plan = graph.compile(), next = 0]() mutable {
      Task run;
      const double seconds = seconds_of([&] { run = plan.run(bind(amount, next += step)); });
      run.wait();
      return seconds;
    });
  };
  compare({.title = "A plan of 100 kernels", .unit = "us a run", .scale = 1e6, .rounds = 1001},
          {{"no change", runs(1, 0)},
           {"one kernel has a new value", runs(1, 1)},
           {"each has a new value", runs(kKernels, 1)}});
}

}  // namespace
}  // namespace tideline::benchmarks

int main() {
  using namespace tideline;
  return benchmarks::run_main([] {
    Runtime rt({.devices = "ze:0"});
    const Kernel add = rt.load(benchmarks::level_zero_kernels()).kernel("add");
    for (const int launches : {100, 400, 4096}) {
      for (const bool is_warm : {true, false})
        benchmarks::compare_launches(rt, add, {launches, is_warm});
    }
    benchmarks::compare_plans(rt, add);
  });
}
