#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <tideline/basic_builder.h>
#include <tideline/task.h>

#include "base/errors.h"
#include "base/small_vector.h"
#include "runtime/submission/checks.h"
#include "runtime/submission/launch_rules.h"
#include "scheduler/execution/bodies/launch.h"

namespace tideline {

/// Checks a task before it is submitted or recorded. It collects the task's operands, finds the
/// devices that can run the task, and checks the work against those devices.
class TaskValidator {
 public:
  using Devices = SmallVector<scheduler::Device*, 8>;

  /// A view or a parameter that the task's body gets.
  struct Operand {
    const detail::View* view = nullptr;
    AccessMode mode = AccessMode::kRead;
    const detail::ParamRef* param = nullptr;
  };

  /// A launch's arguments as its kernel takes them, with null for each pointer and the default
  /// value for each parameter.
  struct Signature {
    LaunchFacts facts(const detail::LaunchWork& work) const {
      return {work, arguments, counts, bound_axes != 0 || work.count != nullptr};
    }

    SmallVector<KernelArgument, 16> arguments;
    SmallVector<std::size_t, 8> strides;  ///< `arguments` points into it.
    SmallVector<scheduler::LaunchBody::Operand, 8> operands;
    Dim3 counts;  ///< The most groups, or work-items of a range, that a run may give the launch.
    std::uint8_t bound_axes = 0;  ///< As in `LaunchBody::Shape`.
  };

  /// Returns `steps(validator)`, and prefixes the message of any `Error` with the task's label.
  template <class Self, class Steps>
  static auto labelled(Self&& validator, Steps steps) {
    try {
      validator.scheduler_.check_usable();
      if (validator.is_recorded_) validator.refuse_eager_only();
      if (validator.spec_.device != nullptr)
        validator.devices_.push_back(&device_of(validator.scheduler_, *validator.spec_.device));
      return steps(validator);
    } catch (const Error& error) {
      validator.rethrow_with_label(error);
    }
  }

 protected:
  /// Only a task that `is_recorded` may have parameters, windows and scratch.
  TaskValidator(scheduler::Scheduler& scheduler, const detail::TaskSpec& spec, bool is_recorded)
      : scheduler_(scheduler), spec_(spec), is_recorded_(is_recorded) {}

  // Each `take` collects the work's operands, and finds the candidate devices.
  void take(const detail::LaunchWork& work, Signature& signature);
  void take(const detail::ClosureWork& work);
  /// Returns whether the copy has a third operand to stage the data in, as its first two may
  /// overlap.
  bool take(const detail::CopyWork& work);
  void take(const detail::FillWork& work);
  /// The first half of `take`: it leaves out `TaskSpec::uses` and the devices.
  void take_arguments(const detail::LaunchWork& work, Signature& signature);
  /// The second half.
  void take_devices(const detail::LaunchWork& work);
  /// The devices that `TaskSpec::devices` names, or else all.
  Devices allowed_devices() const;
  /// Throws if the task has an option that `what`, a graph or a run, cannot take.
  void check_is_for_many_tasks(const char* what) const;

  /// Throws unless `count` is a view for `Range::from`.
  static void check_is_one_count(const detail::View& count);

  /// Whether the groups of `grid` are within the limits of `function`.
  static bool takes_groups(const backend::FunctionInfo& function, const Grid& grid) {
    return grid.group_size.count() <= function.max_group_size &&
           grid.local_bytes <= function.max_local_bytes;
  }

  /// Throws if `device` cannot run the launch. Returns its work-items, with the group size settled.
  static scheduler::LaunchBody::Shape check(const backend::Function& function,
                                            const detail::LaunchWork& work,
                                            const Signature& signature,
                                            const scheduler::Device& device);

  // For an eager task.
  /// Throws if one of the tasks belongs to another runtime.
  SmallVector<scheduler::Op*, 4> ops_of(std::span<const Task> tasks) const;
  scheduler::Use delegated_use(const Access& access) const;
  /// Adds to `snapshots_`, and returns the copy.
  const detail::View& add_snapshot(const detail::View& view);
  /// For the conditions, `snapshots_`, and the `count` of `Range::from` if that is not null.
  std::unique_ptr<scheduler::Prelude> make_prelude(std::span<scheduler::Op* const> after,
                                                   std::span<const TimePoint> time_points,
                                                   const detail::View* count,
                                                   std::size_t most) const;

  std::string label() const;

  scheduler::Scheduler& scheduler_;
  const detail::TaskSpec& spec_;
  SmallVector<Operand, 8> operands_;  // Only for a recorded task.
  SmallVector<scheduler::Use, 8> uses_;
  Devices devices_;
  /// Only in a runtime with several devices, once they have been found.
  scheduler::Workload workload_;
  /// Of an eager task: each view that it reads a snapshot of, with the copy that is in `uses_`.
  std::vector<std::pair<const detail::View*, detail::View>> snapshots_;
  const bool is_recorded_;

 private:
  void refuse_eager_only() const;
  void add(const detail::View& view, AccessMode mode);
  void add(const detail::ParamRef& param);
  /// Lowers the modes of the views that need less, by the bits of `apply_launch_rules`.
  void relax_modes(const detail::LaunchWork& work, Signature& signature, std::uint64_t views);
  template <class Visit>
  void for_each_allowed_device(Visit visit) const;
  template <class Rank>
  void find_devices(Rank rank);
  [[noreturn]] void rethrow_with_label(const Error& error) const;

  detail::View staging_;
};

}  // namespace tideline
