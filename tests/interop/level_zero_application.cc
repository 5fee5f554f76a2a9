#include <cstdint>
#include <vector>

#include <level_zero/ze_api.h>

#include <tideline/level_zero_interop.h>

#include "devices/backends/level_zero/loader/status.h"
#include "tests/interop/application.h"

#define ZE(name, ...) level_zero::check(name(__VA_ARGS__), #name)

namespace tideline::test {
namespace {

using level_zero::typed;

/// It has a context of its own. Its lists are not in order, as those of old drivers cannot be.
class LevelZeroApplication final : public Application {
 public:
  LevelZeroApplication() {
    DeviceContext first("ze:0");
    driver_ = level_zero::handles(first).driver;
    device_ = level_zero::handles(first).device;
    const auto context = typed<ze_context_desc_t>(ZE_STRUCTURE_TYPE_CONTEXT_DESC);
    ZE(zeContextCreate, driver_, &context, &context_);

    auto queue = typed<ze_command_queue_desc_t>(ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
    queue.ordinal = level_zero::handles(first.create_queue()).ordinal;
    queue.mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
    ZE(zeCommandListCreateImmediate, context_, device_, &queue, &producer_);
    ZE(zeCommandListCreateImmediate, context_, device_, &queue, &consumer_);

    auto pool = typed<ze_event_pool_desc_t>(ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
    pool.flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
    pool.count = 64;
    ZE(zeEventPoolCreate, context_, &pool, 0, nullptr, &pool_);
    gate_ = new_event();
  }

  ~LevelZeroApplication() override {
    for (ze_command_list_handle_t list : {producer_, consumer_}) {
      zeEventHostSynchronize(record(list), UINT64_MAX);
      zeCommandListDestroy(list);
    }
    for (ze_event_handle_t event : events_) zeEventDestroy(event);
    zeEventPoolDestroy(pool_);
    for (void* block : blocks_) zeMemFree(context_, block);
    zeContextDestroy(context_);
  }

  RuntimeOptions options() const override {
    return {.devices = "cpu," + level_zero::find_device(device_).name(),
            .level_zero_context = level_zero::adopt_context(driver_, context_)};
  }

  int* device_memory() override {
    const auto memory = typed<ze_device_mem_alloc_desc_t>(ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
    ZE(zeMemAllocDevice, context_, &memory, kBytes, 64, device_, &blocks_.emplace_back());
    return static_cast<int*>(blocks_.back());
  }

  int* host_memory() override {
    const auto memory = typed<ze_host_mem_alloc_desc_t>(ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
    ZE(zeMemAllocHost, context_, &memory, kBytes, 64, &blocks_.emplace_back());
    return new (blocks_.back()) int[kCount]();
  }

  void close_gate() override { ZE(zeCommandListAppendWaitOnEvents, producer_, 1, &gate_); }
  void open_gate() override { ZE(zeEventHostSignal, gate_); }

  TimePoint produce(Runtime& rt, int* to, int value) override {
    int* pattern = host_memory();  // It may be read at any time until the fill ends.
    *pattern = value;
    ZE(zeCommandListAppendMemoryFill, producer_, to, pattern, sizeof(int), kBytes, nullptr, 0,
       nullptr);
    return level_zero::time_point(rt, rt.device("ze:0"), record(producer_));
  }

  void consume(Runtime& rt, const Task& task, const int* from, int* to) override {
    level_zero::list_wait(rt, rt.device("ze:0"), consumer_, task, new_event());
    ZE(zeCommandListAppendMemoryCopy, consumer_, to, from, kBytes, nullptr, 0, nullptr);
    consumed_ = record(consumer_);
  }

  bool has_consumed() override {
    return consumed_ == nullptr || zeEventQueryStatus(consumed_) == ZE_RESULT_SUCCESS;
  }
  void await_consumer() override { ZE(zeEventHostSynchronize, record(consumer_), UINT64_MAX); }

  void copy(NativeContext& context, std::span<const int> from, std::span<int> to) override {
    ZE(zeCommandListAppendMemoryCopy, context.level_zero_list(), to.data(), from.data(),
       to.size_bytes(), nullptr, 0, nullptr);
  }

 private:
  static constexpr std::size_t kBytes = kCount * sizeof(int);

  ze_event_handle_t new_event() {
    auto event = typed<ze_event_desc_t>(ZE_STRUCTURE_TYPE_EVENT_DESC);
    event.index = static_cast<std::uint32_t>(events_.size());
    event.signal = event.wait = ZE_EVENT_SCOPE_FLAG_HOST;
    ZE(zeEventCreate, pool_, &event, &events_.emplace_back());
    return events_.back();
  }

  ze_event_handle_t record(ze_command_list_handle_t list) {
    ze_event_handle_t event = new_event();
    ZE(zeCommandListAppendBarrier, list, event, 0, nullptr);
    return event;
  }

  ze_driver_handle_t driver_ = nullptr;
  ze_device_handle_t device_ = nullptr;
  ze_context_handle_t context_ = nullptr;
  ze_command_list_handle_t producer_ = nullptr;
  ze_command_list_handle_t consumer_ = nullptr;
  ze_event_pool_handle_t pool_ = nullptr;
  ze_event_handle_t gate_ = nullptr;
  ze_event_handle_t consumed_ = nullptr;
  std::vector<ze_event_handle_t> events_;
  std::vector<void*> blocks_;
};

}  // namespace

std::unique_ptr<Application> make_level_zero_application() {
  return std::make_unique<LevelZeroApplication>();
}

}  // namespace tideline::test
