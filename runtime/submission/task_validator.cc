#include "runtime/submission/task_validator.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/label.h"
#include "devices/core/kernel_variants.h"
#include "devices/hal/launch.h"

namespace tideline {
namespace {

using scheduler::Device;

int any_device(const Device&) { return 0; }

int rank_for_call(const Device& device) {
  if (device.executor() == nullptr) return 0;
  return device.has_own_memory() ? 1 : 2;
}

double work_items(const Grid& grid) {
  const auto count = [](const Dim3& size) {
    return static_cast<double>(size.x) * static_cast<double>(size.y) * static_cast<double>(size.z);
  };
  return count(grid.groups) * std::max(count(grid.group_size), 1.0);
}

std::size_t most_groups(const Size& groups) {
  if (!groups.param) return groups.constant;
  if (!groups.param->max)
    throw_invalid("a parameter in a grid needs a bound: make it with param(value, max)");
  return *groups.param->max;
}

}  // namespace

double detail::checked_cost(double seconds) {
  if (!std::isfinite(seconds) || seconds < 0)
    throw_invalid("a task cannot cost {} seconds", seconds);
  return seconds;
}

void TaskValidator::add(const detail::View& view, AccessMode mode) {
  is_recorded_ ? check_owner(scheduler_, view) : check_eager(scheduler_, view);
  uses_.emplace_back(view.buffer.get(), view.region, mode);
  if (is_recorded_) operands_.emplace_back(&view, mode);
}

void TaskValidator::add(const detail::ParamRef& param) {
  if (!is_recorded_) throw_invalid("a parameter is only for the tasks of a graph");
  operands_.push_back({.param = &param});
}

/// Without `.on()`, the candidates are the devices with the highest `rank(device)` that are not
/// lost and have room.
template <class Rank>
void TaskValidator::find_devices(Rank rank) {
  for (const Access& access : spec_.uses) add(access.view, access.mode);
  if (devices_.empty() && scheduler_.devices().size() == 1)
    devices_.push_back(scheduler_.devices().front().get());
  if (devices_.empty()) {
    std::tuple<bool, bool, int, bool> best{};
    for (const auto& device : scheduler_.devices()) {
      const int suitability = rank(*device);
      const scheduler::MemorySpace* const memory = scheduler_.memory_space(*device);
      const std::tuple merit(suitability != 0, !device->is_lost(), suitability,
                             memory == nullptr || memory->could_fit(uses_));
      if (devices_.empty() || merit > best) {
        devices_.truncate(0);
        best = merit;
      }
      if (merit == best) devices_.push_back(device.get());
    }
  }
  // Either all candidates have room, or none has.
  if (const scheduler::MemorySpace* memory = scheduler_.memory_space(*devices_[0]))
    memory->check_fit(uses_);
}

void TaskValidator::take(const detail::LaunchWork& work, Signature& signature) {
  static constexpr void* kUnbound = nullptr;
  signature.strides.reserve(work.arguments.size());
  for (const detail::Argument& argument : work.arguments) {
    const auto index = static_cast<std::uint32_t>(signature.arguments.size());
    if (argument.access == nullptr) {
      signature.arguments.push_back(argument.value);
      if (argument.param == nullptr) continue;
      add(*argument.param);
      signature.arguments.back().bytes = (*argument.param)->value.data();
      signature.operands.push_back({index, 0});
      continue;
    }
    const detail::View& view = argument.access->view;
    add(view, argument.access->mode);
    signature.arguments.push_back(KernelArgument::of(kUnbound));
    signature.operands.push_back({index, view.element_size});
    if (!view.is_tile) continue;
    signature.strides.push_back(view.region.pitch / view.element_size);
    signature.arguments.push_back(
        {KernelArgument::Kind::kStride, &signature.strides.back(), sizeof(std::size_t)});
  }
  Grid& grid = signature.grid = work.grid;
  if (const ParamGrid::Groups* groups = work.groups) {
    grid.groups = {most_groups(groups->x), most_groups(groups->y), most_groups(groups->z)};
    for (const Size* size : {&groups->x, &groups->y, &groups->z}) {
      if (size->param) add(size->param);
    }
  }
  work_items_ = work_items(grid);

  const KernelVariants& variants = detail::Internals::variants(work.kernel);
  find_devices([&](const Device& device) {
    const KernelVariants::FunctionRef* function = variants.find(device.core());
    if (function == nullptr) return 0;
    const backend::FunctionInfo& info = (*function)->info();
    return grid.group_size.count() <= info.max_group_size &&
                   grid.local_bytes <= info.max_local_bytes
               ? 2
               : 1;
  });
}

Grid TaskValidator::check(const backend::Function& function, const Signature& signature,
                          const Device& device) {
  const Grid grid = check_grid(function.info(), device.properties(), signature.grid);
  check_arguments(function.info(), signature.arguments);
  return grid;
}

void TaskValidator::take(const detail::ClosureWork& work) {
  for (const detail::Argument& argument : work.arguments) {
    if (argument.access != nullptr) add(argument.access->view, argument.access->mode);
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
  if (spec_.device == nullptr && spec_.uses.empty() && !spec_.always_runs && !spec_.sequence)
    return;
  throw_invalid("on(), uses(), always() and numbered() are for single tasks, and not for {}", what);
}

std::string TaskValidator::label() const {
  return scheduler::task_label(spec_.name, spec_.location,
                               devices_.size() == 1 ? devices_[0]->name() : "");
}

void TaskValidator::rethrow_with_label(const Error& error) const {
  throw Error(error.code(), label() + ": " + error.what(), error.cause());
}

}  // namespace tideline
