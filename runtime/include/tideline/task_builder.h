#pragma once

#include <concepts>
#include <source_location>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tideline/basic_builder.h>
#include <tideline/export.h>
#include <tideline/future.h>
#include <tideline/task.h>
#include <tideline/timeline_signal.h>

namespace tideline {

class Plan;

namespace scheduler {
class Scheduler;
}

namespace detail {

/// What `after` and `signals` have named.
struct TaskEdges {
  std::vector<Task> tasks;
  std::vector<TimePoint> points;
  std::vector<TimePoint> signals;
};

}  // namespace detail

/// Describes a task, and submits it to a runtime.
class TIDELINE_API TaskBuilder : public BasicBuilder<TaskBuilder, Task> {
 public:
  /// Starts this task after `task` has ended, and skips it if `task` failed. Ignores an empty task.
  TaskBuilder& after(Task task) & {
    if (task) edges_.edit().tasks.push_back(std::move(task));
    return *this;
  }
  [[nodiscard]] TaskBuilder&& after(Task task) && { return std::move(after(std::move(task))); }

  /// Starts the task after `point` is reached, and skips it if the timeline fails first.
  TaskBuilder& after(TimePoint point) &;
  [[nodiscard]] TaskBuilder&& after(TimePoint point) && {
    return std::move(after(std::move(point)));
  }

  /// Signals `point` when the task succeeds. If the task does not succeed, the timeline fails.
  TaskBuilder& signals(TimePoint point) &;
  [[nodiscard]] TaskBuilder&& signals(TimePoint point) && {
    return std::move(signals(std::move(point)));
  }

  /// As `call`, and gives a future for the function's value.
  template <class Function, class... Arguments>
  Future<detail::ValueOf<Function, Arguments...>> async(Function&& function,
                                                        Arguments&&... arguments) const {
    using Value = detail::ValueOf<Function, Arguments...>;
    auto result = detail::Result<Value>::create();
    Task task = call(
        detail::Returning<std::decay_t<Function>, Value>{std::forward<Function>(function), result},
        std::forward<Arguments>(arguments)...);
    return detail::Internals::make<Future<Value>>(std::move(task), std::move(result));
  }

  /// As `Plan::run`, with this builder's name, priority and edges.
  template <std::same_as<Substitution>... Substitutions>
  Task run(const Plan& plan, Substitutions... substitutions) const {
    const Substitution list[] = {std::move(substitutions)..., {}};
    return run(plan, {list, sizeof...(Substitutions)});
  }
  Task run(const Plan& plan, std::span<const Substitution> substitutions) const;

 private:
  friend BasicBuilder;
  friend detail::Internals;
  friend class Plan;
  friend class Runtime;
  class Submission;
  class Steps;
  static constexpr bool kRunsOnce = true;

  TaskBuilder(scheduler::Scheduler& scheduler, std::string&& name, std::source_location location)
      : BasicBuilder(std::move(name), location), scheduler_(&scheduler) {}

  template <class Work>
  Task submit(const Work& work) const;
  Task add(const detail::LaunchWork& work) const;
  Task add(const detail::ClosureWork& work) const {
    return spec_.name.empty() && is_plain()
               ? add_plain(*scheduler_, spec_.device, spec_.location, work)
               : add_with_options(work);
  }
  bool is_plain() const { return spec_.is_plain() && !edges_.is_touched() && whole_ == nullptr; }
  static Task add_plain(scheduler::Scheduler& scheduler, DeviceContext* device,
                        std::source_location location, const detail::ClosureWork& work);
  Task add_with_options(const detail::ClosureWork& work) const;
  Task add(const detail::CopyWork& work) const;
  Task add(const detail::FillWork& work) const;

  scheduler::Scheduler* scheduler_;
  detail::Lazy<detail::TaskEdges> edges_;
  const Steps* whole_ = nullptr;  // Set for a step of a task that is split or reduces.
};

}  // namespace tideline
