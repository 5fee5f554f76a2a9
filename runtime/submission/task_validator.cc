#include "runtime/submission/task_validator.h"

#include <algorithm>
#include <cmath>

#include "base/label.h"
#include "devices/core/kernel_variants.h"
#include "devices/hal/launch.h"
#include "devices/hal/portable.h"
#include "devices/hal/range.h"

namespace tideline {
namespace {

using scheduler::Device;

int any_device(const Device&) { return 0; }

int rank_for_call(const Device& device) {
  if (device.executor() == nullptr) return 0;
  return device.has_own_memory() ? 1 : 2;
}

double count_of(const Dim3& size) {
  return static_cast<double>(size.x) * static_cast<double>(size.y) * static_cast<double>(size.z);
}

std::size_t most_of(const Size& count) {
  if (!count.param) return count.constant;
  if (!count.param->max)
    throw_invalid("a parameter in a grid or a range needs a bound: make it with param(value, max)");
  return *count.param->max;
}

}  // namespace

double detail::checked_cost(double seconds) {
  if (!std::isfinite(seconds) || seconds < 0)
    throw_invalid("a task cannot cost {} seconds", seconds);
  return seconds;
}

std::vector<DeviceContext*> detail::checked_devices(std::vector<DeviceContext*> devices) {
  if (devices.empty()) throw_invalid("a task's list of devices is empty");
  for (const DeviceContext* device : devices) {
    if (device == nullptr) throw_invalid("a task's list of devices has a null pointer");
    if (std::ranges::count(devices, device) > 1)
      throw_invalid("a task's list of devices has {} twice", device->name());
  }
  return devices;
}

template <class Visit>
void TaskValidator::for_each_allowed_device(Visit visit) const {
  for (const DeviceContext* named : spec_.extras->devices) visit(device_of(scheduler_, *named));
  if (!spec_.extras->devices.empty()) return;
  for (const auto& device : scheduler_.devices()) visit(*device);
}

TaskValidator::Devices TaskValidator::allowed_devices() const {
  Devices devices;
  for_each_allowed_device([&](Device& device) { devices.push_back(&device); });
  return devices;
}

void TaskValidator::add(const detail::View& view, AccessMode mode) {
  is_recorded_ ? check_owner(scheduler_, view) : check_eager(scheduler_, view);
  if (view.is_snapshot) return void(add_snapshot(view));
  uses_.emplace_back(view.buffer.get(), view.region, mode);
  if (is_recorded_) operands_.emplace_back(&view, mode);
}

[[gnu::noinline]] const detail::View& TaskValidator::add_snapshot(const detail::View& view) {
  detail::View copy =
      create_view(scheduler_, view.region.bytes() / view.element_size, view.element_size,
                  {.alignment = view.buffer->directory().alignment(), .is_zeroed = false});
  copy.region = {0, view.region.width, view.region.rows, view.region.width};
  uses_.emplace_back(copy.buffer.get(), copy.region, AccessMode::kRead);
  copy.is_tile = view.is_tile;
  return snapshots_.emplace_back(&view, std::move(copy)).second;
}

SmallVector<scheduler::Op*, 4> TaskValidator::ops_of(std::span<const Task> tasks) const {
  SmallVector<scheduler::Op*, 4> ops;
  for (const Task& task : tasks) {
    if (&detail::Internals::op(task)->context() != &scheduler_)
      throw_invalid("it cannot follow a task of another runtime: let that one signal a timeline");
    ops.push_back(detail::Internals::op(task));
  }
  return ops;
}

scheduler::Use TaskValidator::delegated_use(const Access& access) const {
  if (access.view.is_snapshot) throw_invalid("a snapshot cannot be delegated");
  // The two modes order and cover alike, and with this one failed bytes skip only their readers.
  return use_of(scheduler_, access.view,
                access.mode == AccessMode::kReadWrite ? AccessMode::kWrite : access.mode);
}

[[gnu::noinline]] std::unique_ptr<scheduler::Prelude> TaskValidator::make_prelude(
    std::span<scheduler::Op* const> after, std::span<const TimePoint> time_points,
    const detail::View* count, std::size_t most) const {
  if (spec_.extras->sequence && !spec_.extras->conditions.empty())
    throw_invalid("a numbered() task cannot have a condition, as others wait for its number");
  auto prelude = std::make_unique<scheduler::Prelude>(
      scheduler_, scheduler::Prelude::Task{spec_.name, spec_.location, spec_.priority,
                                           spec_.always_runs, after, time_points});
  const auto read = [&](const detail::View& view) {
    return use_of(scheduler_, view, AccessMode::kRead);
  };
  for (const auto& [flag, runs_if_set] : spec_.extras->conditions)
    prelude->add_condition(read(flag), runs_if_set);
  if (count != nullptr) prelude->add_count(read(*count), most);
  for (const auto& [original, copy] : snapshots_)
    prelude->add_snapshot(read(*original), use_of(scheduler_, copy, AccessMode::kDiscard));
  return prelude;
}

void TaskValidator::refuse_eager_only() const {
  if (!spec_.extras->delegated.empty()) throw_invalid("delegates() is only for eager tasks");
}

void TaskValidator::add(const detail::ParamRef& param) {
  if (!is_recorded_) throw_invalid("a parameter is only for the tasks of a graph");
  operands_.push_back({.param = &param});
}

/// Without `.on()`, the candidates are the devices with the highest `rank(device)` that are not
/// lost and have room.
template <class Rank>
void TaskValidator::find_devices(Rank rank) {
  for (const Access& access : spec_.extras->uses) add(access.view, access.mode);
  if (scheduler_.devices().size() != 1) {
    workload_.bytes = static_cast<double>(scheduler::bytes_of(uses_));
    workload_.stated_seconds = spec_.seconds;
  } else if (devices_.empty() && spec_.extras->devices.empty()) {
    devices_.push_back(scheduler_.devices().front().get());
  }
  if (devices_.empty()) {
    constexpr int kSuits = 32, kWorks = 16, kHasRoom = 1;  // The ranks lie between these.
    int best = 0;
    const auto consider = [&](Device& device) {
      const int suitability = rank(device);
      const scheduler::MemorySpace* const memory = scheduler_.memory_space(device);
      const int merit = (suitability != 0 ? kSuits : 0) + (device.is_lost() ? 0 : kWorks) +
                        2 * suitability + (!memory || memory->could_fit(uses_) ? kHasRoom : 0);
      if (merit > best) devices_.truncate(0);
      best = std::max(best, merit);
      if (merit == best) devices_.push_back(&device);
    };
    for_each_allowed_device(consider);
    if ((best & kHasRoom) != 0) return;
  }
  // Either all candidates have room, or none has.
  if (const scheduler::MemorySpace* memory = scheduler_.memory_space(*devices_[0]))
    memory->check_fit(uses_);
}

void TaskValidator::check_is_one_count(const detail::View& count) {
  const bool has_fixed_size = !count.window || !count.window->count.param;
  const std::size_t size =
      count.window ? count.window->count.constant : count.region.bytes() / sizeof(std::uint32_t);
  if (!has_fixed_size) throw_invalid("Range::from needs a view of one element in every run");
  if (size != 1) throw_invalid("Range::from needs a view of one element, but got {}", size);
}

void TaskValidator::take_arguments(const detail::LaunchWork& work, Signature& signature) {
  static constexpr void* kUnbound = nullptr;
  if (work.count != nullptr) check_is_one_count(*work.count);
  const std::size_t* origin = work.chunk != nullptr ? work.chunk->origins.data() : nullptr;
  signature.strides.reserve(work.arguments.size());
  for (const detail::Argument& argument : work.arguments) {
    const auto index = static_cast<std::uint32_t>(signature.arguments.size());
    if (argument.view == nullptr) {
      signature.arguments.push_back(argument.value);
      if (argument.param == nullptr) continue;
      add(*argument.param);
      signature.arguments.back().bytes = (*argument.param)->value.data();
      signature.operands.push_back({index, 0});
      continue;
    }
    const detail::View& view = *argument.view;
    add(view, argument.mode);
    signature.arguments.push_back(KernelArgument::of(kUnbound));
    signature.operands.push_back({index, view.element_size, argument.mode != AccessMode::kRead,
                                  origin != nullptr ? *origin++ : 0});
    if (!view.is_tile) continue;
    signature.strides.push_back(view.region.pitch / view.element_size);
    signature.arguments.push_back(
        {KernelArgument::Kind::kStride, &signature.strides.back(), sizeof(std::size_t)});
  }
  const Grid& grid = work.grid;
  signature.counts = grid.groups;
  if (const ParamGrid::Groups* counts = work.counts) {
    signature.counts = {most_of(counts->x), most_of(counts->y), most_of(counts->z)};
    const Size* const axes[] = {&counts->x, &counts->y, &counts->z};
    for (unsigned axis = 0; axis < 3; ++axis) {
      if (!axes[axis]->param) continue;
      add(axes[axis]->param);
      signature.bound_axes |= static_cast<std::uint8_t>(1 << axis);
    }
  }
  const KernelVariants& variants = detail::Internals::variants(work.kernel);
  if (scheduler_.devices().size() != 1) {
    constexpr double kItemsPerThread = 16;  // The smallest group that a range has on the host.
    const double count = count_of(signature.counts);
    workload_ = scheduler::Workload::of_launch(
        scheduler_.estimator().times_of(variants.fingerprint()), signature.arguments,
        work.is_range ? count : count * std::max(count_of(grid.group_size), 1.0),
        work.is_range ? count / kItemsPerThread : count);
    if (work.chunk != nullptr) workload_ = workload_.part(work.chunk->share);
  }
  if (work.chunk != nullptr) return;
  if (const std::uint64_t views = apply_launch_rules(variants, signature.facts(work)))
    relax_modes(work, signature, views);
}

void TaskValidator::take(const detail::LaunchWork& work, Signature& signature) {
  take_arguments(work, signature);
  take_devices(work);
}

void TaskValidator::take_devices(const detail::LaunchWork& work) {
  const KernelVariants& variants = detail::Internals::variants(work.kernel);
  find_devices([&](const Device& device) {
    const KernelVariants::FunctionRef* function = variants.find(device.core());
    if (function == nullptr) return 0;
    return takes_groups((*function)->info(), work.grid) ? 2 : 1;
  });
}

void TaskValidator::relax_modes(const detail::LaunchWork& work, Signature& signature,
                                std::uint64_t views) {
  // Another view of the same bytes may need what a discard would drop.
  const auto is_alone = [&](const scheduler::Use& use) {
    const auto overlaps = [&](const scheduler::BufferState* buffer, const detail::Region& region) {
      return buffer == use.buffer && scheduler::may_overlap(region, use.region);
    };
    return std::ranges::none_of(uses_,
                                [&](const scheduler::Use& other) {
                                  return &other != &use && overlaps(other.buffer, other.region);
                                }) &&
           std::ranges::none_of(spec_.extras->uses, [&](const Access& other) {
             return overlaps(other.view.buffer.get(), other.view.region);
           });
  };
  std::size_t view = 0, operand = 0;
  for (const detail::Argument& argument : work.arguments) {
    if (argument.view != nullptr && view < 64 && (views >> view & 1) != 0 &&
        (argument.is_bare || is_alone(uses_[view]))) {
      uses_[view].mode = argument.is_bare ? AccessMode::kRead : AccessMode::kDiscard;
      signature.operands[operand].is_writable = !argument.is_bare;
      if (is_recorded_) operands_[operand].mode = uses_[view].mode;
    }
    view += argument.view != nullptr ? 1 : 0;
    operand += argument.view != nullptr || argument.param != nullptr ? 1 : 0;
  }
}

scheduler::LaunchBody::Shape TaskValidator::check(const backend::Function& function,
                                                  const detail::LaunchWork& work,
                                                  const Signature& signature,
                                                  const Device& device) {
  const backend::FunctionInfo& info = function.info();
  const DeviceProperties& properties = device.properties();
  const std::size_t local_bytes = check_arguments(info, signature.arguments, work.grid.local_bytes);
  scheduler::LaunchBody::Shape shape = {signature.counts, group_size_of(info, work.grid),
                                        local_bytes, signature.bound_axes, work.is_range};
  if (const detail::Chunk* chunk = work.chunk) {
    shape.is_chunk = true;
    shape.axis = static_cast<std::uint8_t>(chunk->axis);
    shape.begin = chunk->begin;
    shape.end = chunk->end;
  }
  if (work.is_range) {
    if (device.executor() != nullptr)
      shape.host_threads = static_cast<std::uint32_t>(properties.compute_units);
    shape.choose_groups(info);
  }
  check_limits(info, properties,
               work.is_range ? grid_of(shape.geometry(), local_bytes).groups : signature.counts,
               shape.group_size, local_bytes);
  return shape;
}

void TaskValidator::take(const detail::ClosureWork& work) {
  for (const detail::Argument& argument : work.arguments) {
    if (argument.is_bare || argument.value.kind == KernelArgument::Kind::kLocal)
      throw_invalid(
          "only a kernel takes local memory, or a view with no read(), write() or read_write()");
    if (argument.view != nullptr) add(*argument.view, argument.mode);
    if (argument.param != nullptr) add(*argument.param);
  }
  // A native function is written for a GPU's stream, if there is a GPU.
  find_devices([&](const Device& device) {
    const int rank = rank_for_call(device);
    return work.type.is_native && rank == 0 ? 3 : rank;
  });
  if (devices_[0]->executor() == nullptr && !work.type.is_native) {
    throw_invalid("call() runs on a cpu or sim device; {}",
                  spec_.device != nullptr ? "use launch() or native() for this one"
                                          : "add one to the runtime's devices");
  }
}

bool TaskValidator::take(const detail::CopyWork& work) {
  const auto& [from, to] = work;
  add(from, AccessMode::kRead);
  add(to, AccessMode::kDiscard);
  const std::size_t element = from.element_size;
  // Each run checks the sizes of its windows.
  if (!from.window && !to.window && from.region.bytes() != to.region.bytes()) {
    throw_invalid("cannot copy {} elements to {}", from.region.bytes() / element,
                  to.region.bytes() / element);
  }
  if (from.is_tile && to.is_tile && from.region.rows != to.region.rows) {
    throw_invalid("cannot copy a tile of {} x {} to one of {} x {}", from.region.rows,
                  from.region.width / element, to.region.rows, to.region.width / element);
  }
  if (from.buffer == to.buffer && !from.region.empty() &&
      scheduler::may_overlap(from.region, to.region)) {
    staging_ = create_view(scheduler_, from.region.bytes() / element, element,
                           {.is_zeroed = false, .is_placeholder = is_recorded_});
    if (from.window) staging_ = detail::window(staging_, {}, from.window->count);
    add(staging_, AccessMode::kDiscard);
  }
  find_devices(any_device);
  return staging_.buffer != nullptr;
}

void TaskValidator::take(const detail::FillWork& work) {
  add(work.view, AccessMode::kDiscard);
  find_devices(any_device);
}

void TaskValidator::check_is_for_many_tasks(const char* what) const {
  if (spec_.device == nullptr && spec_.extras->devices.empty() && !spec_.is_split &&
      spec_.extras->uses.empty() && spec_.extras->delegated.empty() && !spec_.always_runs &&
      !spec_.extras->sequence)
    return;
  throw_invalid(
      "on(), split(), uses(), delegates(), always() and numbered() are for single tasks, and not "
      "for {}",
      what);
}

std::string TaskValidator::label() const {
  return scheduler::task_label(spec_.name, spec_.location,
                               devices_.size() == 1 ? devices_[0]->name() : "");
}

void TaskValidator::rethrow_with_label(const Error& error) const {
  throw Error(error.code(), label() + ": " + error.what() + scheduler::mention_of_buffers(uses_),
              error.cause());
}

}  // namespace tideline
