#include <algorithm>
#include <chrono>
#include <utility>

#include <tideline/cuda_interop.h>
#include <tideline/language_binding.h>

#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/loader/status.h"
#include "devices/core/kernel_variants.h"
#include "runtime/interop/temporary_event.h"
#include "runtime/submission/checks.h"
#include "runtime/submission/data_movement.h"
#include "scheduler/diagnostics/nested_wait.h"

namespace tideline::detail {
namespace {

/// Makes the primary context of a CUDA device current. A part of the device shares its memory.
class PrimaryContext {
 public:
  explicit PrimaryContext(const DeviceContext& gpu)
      : context_(whole_cuda_device(gpu)), current_(context_.handle()) {}

  cuda::Stream create_stream() const { return context_.create_stream(); }

 private:
  static DeviceSpec whole_cuda_device(const DeviceContext& gpu) {
    if (gpu.spec().backend != Backend::kCuda) throw_invalid("{} is no cuda device", gpu.name());
    return {Backend::kCuda, gpu.spec().ordinal};
  }

  const cuda::Context context_;
  const cuda::CurrentContext current_;
};

ParameterType type_of_parameter(const backend::FunctionInfo& function, std::size_t index) {
  using Kind = backend::Parameter::Kind;
  const backend::Parameter& parameter = function.parameters[index];
  ParameterType result{.is_local = parameter.kind == Kind::kLocal,
                       .is_pointer = parameter.kind == Kind::kPointer,
                       .size = parameter.size,
                       .number = parameter.number};
  if (!function.portable) return result;
  const compiler::ParameterDescription& description = function.portable->parameters[index];
  const compiler::DataType& type = description.type;
  result.name = description.name;
  result.type_name = type.name;
  result.is_unsigned = type.number == compiler::NumberKind::kInteger && !type.is_signed;
  if (type.size != type.scalar_size) result.number = KernelArgument::Number::kUnknown;
  return result;
}

/// Null if no device of `runtime` has the kernel.
const backend::FunctionInfo* best_described(const Runtime& runtime, const KernelVariants& kernel) {
  if (!kernel.portable().empty()) return kernel.portable().front();
  for (const DeviceContext* device : runtime.devices()) {
    if (const auto* function = kernel.find(Internals::core(*device))) return &(*function)->info();
  }
  return nullptr;
}

}  // namespace

std::vector<ParameterType> parameter_types(const Runtime& runtime, const Kernel& kernel) {
  const backend::FunctionInfo* const function =
      best_described(runtime, Internals::variants(kernel));
  std::vector<ParameterType> types(function != nullptr ? function->parameters.size() : 0);
  for (std::size_t index = 0; index < types.size(); ++index)
    types[index] = type_of_parameter(*function, index);
  return types;
}

void keep_alive(const View& view, std::shared_ptr<void> owner) {
  view.buffer->keep_alive(std::move(owner));
}

std::weak_ptr<void> storage_of(const View& view) { return view.buffer->weak_from_this(); }

std::shared_ptr<void> storage_in_task(const std::byte* address) {
  const scheduler::Op* const task = scheduler::Op::current();
  if (task == nullptr) return nullptr;
  for (const scheduler::Use& use : task->uses()) {
    scheduler::CoherenceDirectory& directory = use.buffer->directory();
    if (directory.has_host_memory() && directory.host_data() + use.region.offset == address)
      return use.buffer->weak_from_this().lock();
  }
  return nullptr;
}

DeviceContext* cuda_device_of(Runtime& runtime, const View& view) {
  const scheduler::Scheduler& scheduler = Internals::scheduler(runtime);
  const scheduler::Use use = use_of(scheduler, view, AccessMode::kRead);
  const scheduler::CoherenceDirectory& directory = use.buffer->directory();
  if (directory.external_data() != nullptr) return directory.home_device();
  if (use.region.empty()) return nullptr;

  scheduler::MemorySet holders = 0;
  {
    const scheduler::HazardLock lock({&use, 1});
    use.buffer->hazards().cells().any_of(
        use.region, [&](const auto& cell, const Region&) { return (holders = cell.holders) != 0; });
  }
  for (const auto& device : scheduler.devices()) {
    if (device->spec().backend == Backend::kCuda && (holders & device->memory_set()) != 0)
      return device.get();
  }
  return nullptr;
}

Task hand_over(Runtime& runtime, const View& view, DeviceContext* gpu,
               std::source_location location) {
  scheduler::Scheduler& scheduler = Internals::scheduler(runtime);
  scheduler::Use use = use_of(scheduler, view, AccessMode::kReadWrite);
  if (use.buffer->directory().external_data() != nullptr)
    return submit_prefetch(scheduler, view, nullptr, location);

  scheduler::Device* const device = gpu != nullptr ? &device_of(scheduler, *gpu) : nullptr;
  if (device != nullptr) {
    // An instance of less than the whole buffer could be merged into a larger one, and so move.
    use.region = scheduler::linear(0, use.buffer->size());
    scheduler.memory_space(*device)->check_fit({&use, 1});
  }
  const Trampoline scope;
  scheduler::Op& op = scheduler::Op::create<scheduler::Body>(
      {.context = scheduler,
       .device = device,
       .route = device != nullptr ? device->compute_route() : scheduler::Route::kInline,
       .name = "the export of a buffer",
       .location = location,
       .uses = {&use, 1}},
      0);
  op.add_first_handle();
  auto task = Internals::make<Task>(&op);
  scheduler.submit(op, {&use, 1});
  return task;
}

std::byte* fixed_address(Runtime& runtime, const View& view, DeviceContext* gpu) {
  scheduler::CoherenceDirectory& directory = view.buffer->directory();
  if (directory.external_data() != nullptr)
    return const_cast<std::byte*>(directory.external_data());
  if (gpu == nullptr) return directory.host_data();
  const scheduler::Scheduler& scheduler = Internals::scheduler(runtime);
  std::byte* const address =
      scheduler.memory_space(device_of(scheduler, *gpu))->fix_address(directory);
  if (address == nullptr)
    raise(ErrorCode::kOutOfMemory, "{} is too full to keep the buffer in place", gpu->name());
  return address;
}

TimePoint time_point_of_work(Runtime& runtime, DeviceContext& gpu,
                             const std::function<void(CUstream)>& enqueue,
                             std::source_location location) {
  const PrimaryContext context(gpu);
  const cuda::Stream stream = context.create_stream();
  enqueue(stream.get());
  cuda::TemporaryEvent event;
  event.record(stream.get());
  return cuda::time_point(runtime, gpu, event.handle, location);
}

void stream_wait_in_context(Runtime& runtime, DeviceContext& gpu, CUstream stream, const Task& task,
                            std::source_location location) {
  const PrimaryContext context(gpu);
  cuda::stream_wait(runtime, gpu, stream, task, location);
}

TimePoint end_of(Runtime& runtime, const Task& task) {
  using scheduler::Op;
  scheduler::Scheduler& scheduler = Internals::scheduler(runtime);
  scheduler.check_usable();
  TimePoint end = make_host_signal()->at(1);
  Op* const awaited = Internals::op(task);
  const Trampoline scope;
  Op& op = Op::create<scheduler::Body>(
      {.context = scheduler, .name = "an await", .ignores_failures = true}, 0);
  // An `.after()` edge would also wait for all that a withdrawn task followed.
  if (awaited != nullptr) op.add_dependency(*awaited, scheduler::EdgeKind::kStatusOnly);
  scheduler.submit(op, {}, {.signals = {&end, 1}});
  return end;
}

bool wait_until_at_rest(Runtime& runtime, Deadline deadline) {
  scheduler::Scheduler& scheduler = Internals::scheduler(runtime);
  if (was_forked()) return true;
  const scheduler::Op* const task = scheduler::Op::current();
  if (Trampoline::entered() || (task != nullptr && &task->context() == &scheduler)) return false;
  constexpr std::chrono::milliseconds kInterval{50};
  while (!scheduler.quiescence().wait_until_quiet(std::min(deadline, deadline_after(kInterval))) &&
         !scheduler::NestedWait::all_started_tasks_wait(scheduler)) {
    check_interruption();
    if (Deadline::clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace tideline::detail
