#include <vector>

#include <dlfcn.h>

#include <tideline/cuda_interop.h>

#include "devices/backends/cuda/loader/status.h"
#include "tests/interop/application.h"

namespace tideline::test {
namespace {

using cuda::api;

class CudaApplication final : public Application {
 public:
  CudaApplication() {
    CUcontext context = nullptr;
    TIDELINE_CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    TIDELINE_CUDA(cuCtxPushCurrent, context);
    TIDELINE_CUDA(cuStreamCreateWithPriority, &producer_, CU_STREAM_NON_BLOCKING, 0);
    TIDELINE_CUDA(cuStreamCreateWithPriority, &consumer_, CU_STREAM_NON_BLOCKING, 0);
    TIDELINE_CUDA(cuEventCreate, &consumed_, CU_EVENT_DISABLE_TIMING);
  }

  ~CudaApplication() override {
    for (CUstream stream : {producer_, consumer_}) {
      api().cuStreamSynchronize(stream);
      api().cuStreamDestroy(stream);
    }
    api().cuEventDestroy(consumed_);
    for (const CUdeviceptr block : on_device_) api().cuMemFree(block);
    for (void* block : on_host_) api().cuMemFreeHost(block);
    api().cuCtxPopCurrent(nullptr);
    api().cuDevicePrimaryCtxRelease(0);
  }

  RuntimeOptions options() const override { return {.devices = "cpu,cuda:0"}; }

  int* device_memory() override {
    TIDELINE_CUDA(cuMemAlloc, &on_device_.emplace_back(), kCount * sizeof(int));
    return reinterpret_cast<int*>(on_device_.back());
  }

  int* host_memory() override {
    TIDELINE_CUDA(cuMemHostAlloc, &on_host_.emplace_back(), kCount * sizeof(int), 0);
    return new (on_host_.back()) int[kCount]();
  }

  void close_gate() override {
    // The back end has no use for this function.
    const auto launch = reinterpret_cast<decltype(&cuLaunchHostFunc)>(
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchHostFunc"));
    const auto hold = [](void* gate) { static_cast<TimelineSignal*>(gate)->wait(1); };
    cuda::check(launch(producer_, hold, gate_.get()), "cuLaunchHostFunc");
  }

  void open_gate() override { gate_->signal(1); }

  TimePoint produce(Runtime& rt, int* to, int value) override {
    CUevent event = nullptr;
    TIDELINE_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    TIDELINE_CUDA(cuMemsetD32Async, address(to), value, kCount, producer_);
    TIDELINE_CUDA(cuEventRecord, event, producer_);
    TimePoint point = cuda::time_point(rt, rt.device("cuda:0"), event);
    TIDELINE_CUDA(cuEventDestroy, event);
    return point;
  }

  void consume(Runtime& rt, const Task& task, const int* from, int* to) override {
    cuda::stream_wait(rt, rt.device("cuda:0"), consumer_, task);
    TIDELINE_CUDA(cuMemcpyAsync, address(to), address(from), kCount * sizeof(int), consumer_);
    TIDELINE_CUDA(cuEventRecord, consumed_, consumer_);
  }

  bool has_consumed() override { return api().cuEventQuery(consumed_) == CUDA_SUCCESS; }
  void await_consumer() override { TIDELINE_CUDA(cuStreamSynchronize, consumer_); }

  void copy(NativeContext& context, std::span<const int> from, std::span<int> to) override {
    TIDELINE_CUDA(cuMemcpyAsync, address(to.data()), address(from.data()), to.size_bytes(),
                  context.cuda_stream());
  }

 private:
  static CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

  const std::shared_ptr<TimelineSignal> gate_ = make_host_signal();
  CUstream producer_ = nullptr;
  CUstream consumer_ = nullptr;
  CUevent consumed_ = nullptr;
  std::vector<CUdeviceptr> on_device_;
  std::vector<void*> on_host_;
};

}  // namespace

std::unique_ptr<Application> make_cuda_application() { return std::make_unique<CudaApplication>(); }

}  // namespace tideline::test
