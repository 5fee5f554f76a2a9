#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>

#include <tideline/plan.h>
#include <tideline/task_builder.h>

#include "devices/core/kernel_variants.h"
#include "runtime/submission/chunking.h"
#include "runtime/submission/eager_steps.h"
#include "runtime/submission/plain_call.h"
#include "runtime/submission/runs.h"
#include "runtime/submission/task_signal.h"
#include "runtime/submission/task_validator.h"
#include "scheduler/execution/bodies/closure.h"
#include "scheduler/execution/bodies/launch.h"
#include "scheduler/execution/bodies/memory.h"
#include "scheduler/execution/family.h"
#include "scheduler/execution/open_launch.h"
#include "scheduler/execution/placement.h"
#include "scheduler/replay/numbers.h"

namespace tideline {
namespace {

using scheduler::Device;
using scheduler::Op;
using scheduler::Route;

TimePoint checked(TimePoint point) {
  if (!point.signal)
    throw_invalid("the time point has no signal: take one from TimelineSignal::at");
  return point;
}

}  // namespace

/// Turns a builder and its work into an op. An exception before the op exists has no side effects.
class TaskBuilder::Submission : public TaskValidator {
 public:
  template <class Work>
  static Task run(const TaskBuilder& builder, const Work& work) {
    return labelled(Submission(builder), [&](Submission& submission) {
      if (!builder.edges_->tasks.empty())
        submission.after_ = submission.ops_of(builder.edges_->tasks);
      return submission.submit(work);
    });
  }

  /// Submits a split launch as a plain one on `device`. Returns no task if it has to be expanded
  /// after all, to be checked, to fit, or because other devices may help.
  static std::optional<Task> run_whole(const TaskBuilder& builder, const detail::LaunchWork& work,
                                       Device& device) {
    return labelled(Submission(builder), [&](Submission& submission) {
      if (!builder.edges_->tasks.empty())
        submission.after_ = submission.ops_of(builder.edges_->tasks);
      return submission.submit_whole(work, device);
    });
  }

 private:
  explicit Submission(const TaskBuilder& builder)
      : TaskValidator(*builder.scheduler_, builder.spec_, /*is_recorded=*/false),
        builder_(builder) {}

  scheduler::Edges edges() const {
    const Steps* const whole = builder_.whole_;
    return {.after = after_,
            .time_points = builder_.edges_->points,
            .signals = builder_.edges_->signals,
            .prelude = prelude_,
            .is_chunk = whole != nullptr,
            .ahead = whole != nullptr ? whole->chunk_ahead() : nullptr};
  }

  /// Called once the work is taken. `count` is that of `Range::from`, with its `most`.
  void take_prelude(const detail::View* count = nullptr, std::size_t most = 0) {
    if (builder_.whole_ != nullptr) {
      prelude_ = builder_.whole_->prelude();
    } else if (!spec_.extras->conditions.empty() || !snapshots_.empty() || count != nullptr) {
      own_prelude_ = make_prelude(after_, builder_.edges_->points, count, most);
      prelude_ = own_prelude_.get();
    }
    if (count == nullptr) return;
    // The range may be too short to cover the views.
    for (scheduler::Use& use : uses_) {
      if (use.mode == AccessMode::kDiscard) use.mode = AccessMode::kWrite;
    }
  }

  /// Adds the delegated uses to `uses_`, and returns how many came before them.
  std::size_t take_delegated() {
    const std::size_t own = uses_.size();
    for (const Access& access : spec_.extras->delegated) uses_.push_back(delegated_use(access));
    return own;
  }

  [[gnu::noinline]] void check_as_child() const {
    SmallVector<scheduler::Use, 8> all = uses_;
    if (prelude_ != nullptr) {
      for (const scheduler::Use& use : prelude_->uses()) all.push_back(use);
    }
    scheduler::check_child(scheduler_, all, after_, builder_.edges_->points);
  }

  /// Leaves only the chosen device in `devices_`, unless the choice stays open.
  Device& place(bool may_stay_open = false) {
    if (scheduler_.devices().size() == 1) return *devices_[0];
    booking_.emplace(
        scheduler::place(scheduler_, devices_, {uses_, after_, workload_, may_stay_open}));
    std::swap(devices_[0], *std::ranges::find(devices_, booking_->device));
    if (!booking_->choice) devices_.truncate(1);
    return *devices_[0];
  }

  [[gnu::noinline]] Task submit_open(const detail::LaunchWork& work, const Signature& signature) {
    scheduler::OpenLaunch launch;
    for (const Device* device : devices_) {
      const KernelVariants::FunctionRef& function =
          detail::Internals::variants(work.kernel).on(device->core());
      const std::size_t tail = scheduler::LaunchBody::tail(*function, signature.operands.size());
      launch.add(*device, tail, function, check(*function, work, signature, *device),
                 signature.arguments, work.grid.local_bytes, signature.operands);
    }
    return start<scheduler::OpenLaunch>(devices_[0]->compute_route(), 0, std::move(launch));
  }

  [[gnu::flatten]] std::optional<Task> submit_whole(const detail::LaunchWork& work,
                                                    Device& device) {
    Signature signature;
    take_arguments(work, signature);
    const auto* const function = detail::Internals::variants(work.kernel).find(device.core());
    if (!SplitLaunch::is_known_to_pass(signature.facts(work), uses_) || device.is_lost() ||
        function == nullptr || !takes_groups((*function)->info(), work.grid) ||
        !has_room(scheduler_, device, uses_))
      return std::nullopt;
    // The launches that left the buffers with one device may have been far shorter than this one.
    constexpr double kLongSeconds = 1e-3;
    if (devices_.empty() && spec_.extras->devices.empty() && scheduler_.devices().size() != 1 &&
        workload_.on(device).seconds > kLongSeconds)
      return std::nullopt;
    if (devices_.empty()) devices_.push_back(&device);
    take_devices(work);
    return submit(work, signature);
  }

  /// Flattened, as its many tiny calls are a good part of a launch's cost. Rare ones are
  /// `noinline`.
  [[gnu::flatten]] Task submit(const detail::LaunchWork& work) {
    Signature signature;
    take(work, signature);
    return submit(work, signature);
  }

  Task submit(const detail::LaunchWork& work, const Signature& signature) {
    take_prelude(work.count, signature.counts.x);
    // A C++ function may wait for another task, so no launch must be held until it has ended.
    const Device& device = place(/*may_stay_open=*/work.count == nullptr &&
                                 !detail::Internals::variants(work.kernel).has_user_code());
    if (devices_.size() > 1) return submit_open(work, signature);
    const KernelVariants::FunctionRef& function =
        detail::Internals::variants(work.kernel).on(device.core());
    const scheduler::LaunchBody::Shape shape = check(*function, work, signature, device);
    // User code may throw, and an exception in a queue would lose the device.
    const Route route = function->info().is_user_code ? Route::kWorker : device.compute_route();
    return start<scheduler::LaunchBody>(
        route, scheduler::LaunchBody::tail(*function, signature.operands.size()), function, shape,
        signature.arguments, work.grid.local_bytes, signature.operands);
  }

  Task submit(const detail::ClosureWork& work) {
    take(work);
    take_prelude();
    const Route route = place().executor() != nullptr ? Route::kWorker : Route::kCompute;
    return start<scheduler::ClosureBody>(route, scheduler::ClosureBody::tail(work.type), work.type,
                                         work.closure);
  }

  Task submit(const detail::CopyWork& work) {
    const bool is_staged = take(work);
    take_prelude();
    return start<scheduler::CopyBody>(place().compute_route(), 0, is_staged);
  }

  Task submit(const detail::FillWork& work) {
    take(work);
    take_prelude();
    return start<scheduler::FillBody>(place().compute_route(), 0, work.pattern);
  }

  Task submit(const RunRequest& request) {
    check_is_for_many_tasks("a run");
    if (&request.plan->scheduler() != &scheduler_)
      throw_invalid("the plan belongs to another runtime");
    take_prelude();
    // A guard needs one op that stands for the whole run, which a repetition has.
    RunRequest guarded = request;
    if (prelude_ != nullptr) guarded.rounds = request.rounds.value_or(1);
    return submit_run(guarded, spec_, edges());
  }

  template <class Body, class... Arguments>
  Task start(Route route, std::size_t tail, Arguments&&... arguments) {
    const std::size_t own_uses = take_delegated();
    if (Op::current() != nullptr && builder_.whole_ == nullptr) check_as_child();
    scheduler_.wait_for_room();
    Op& op = Op::create<Body>({.context = scheduler_,
                               .device = devices_[0],
                               .route = route,
                               .is_task = true,
                               .name = spec_.name,
                               .location = spec_.location,
                               .priority = spec_.priority,
                               .ignores_failures = spec_.always_runs,
                               .follows = !after_.empty(),
                               .uses = {uses_.data(), own_uses}},
                              tail, std::forward<Arguments>(arguments)...);
    op.add_first_handle();
    auto task = detail::Internals::make<Task>(&op);
    if (own_uses != uses_.size()) op.set_delegated(std::span(uses_).subspan(own_uses));
    if (builder_.whole_ != nullptr && !builder_.whole_->partials().empty())
      op.set_partials(builder_.whole_->partials());
    op.count_as_pending(tail + edges().bytes());
    if (spec_.extras->sequence)
      scheduler::give_number(op, spec_.extras->sequence,
                             detail::Internals::take(*spec_.extras->sequence, 1));
    if (booking_) scheduler::book(op, std::move(*booking_));
    const Trampoline scope;
    scheduler_.submit(op, uses_, edges());
    return task;
  }

  const TaskBuilder& builder_;
  SmallVector<Op*, 4> after_;
  std::optional<scheduler::Booking> booking_;
  std::unique_ptr<scheduler::Prelude> own_prelude_;
  scheduler::Prelude* prelude_ = nullptr;  // The steps of a task share one.
};

TaskBuilder& TaskBuilder::after(TimePoint point) & {
  const auto* const progress = dynamic_cast<const TaskSignal*>(point.signal.get());
  if (progress != nullptr && point.value == TaskSignal::kEnded &&
      detail::Internals::op(progress->task)->context_if_pending().get() == scheduler_)
    return after(progress->task);
  edges_.edit().points.push_back(checked(std::move(point)));
  return *this;
}

TaskBuilder& TaskBuilder::signals(TimePoint point) & {
  edges_.edit().signals.push_back(checked(std::move(point)));
  return *this;
}

template <class Work>
[[gnu::visibility("hidden")]] Task TaskBuilder::submit(const Work& work) const {
  if (!has_steps(spec_, work)) [[likely]]
    return Submission::run(*this, work);
  if constexpr (std::is_same_v<Work, detail::LaunchWork>) {
    if (Device* const device = sole_device(*scheduler_, spec_, work)) {
      if (std::optional<Task> task = Submission::run_whole(*this, work, *device))
        return std::move(*task);
    }
  }
  return Steps(*this).submit(work);
}

Task TaskBuilder::add(const detail::LaunchWork& work) const { return submit(work); }

[[gnu::flatten]] Task TaskBuilder::add_plain(scheduler::Scheduler& scheduler, DeviceContext* device,
                                             std::source_location location,
                                             const detail::ClosureWork& work) {
  if (Task task = try_plain_call(scheduler, {{}, location, device, work})) [[likely]]
    return task;
  return [&]() __attribute__((noinline)) {
    TaskBuilder builder(scheduler, {}, location);
    builder.spec_.device = device;
    return builder.submit(work);
  }();
}

Task TaskBuilder::add_with_options(const detail::ClosureWork& work) const {
  Task task = is_plain()
                  ? try_plain_call(*scheduler_, {spec_.name, spec_.location, spec_.device, work})
                  : Task();
  return task ? std::move(task) : submit(work);
}

Task TaskBuilder::add(const detail::CopyWork& work) const { return submit(work); }

Task TaskBuilder::add(const detail::FillWork& work) const { return submit(work); }

Task TaskBuilder::run(const Plan& plan, std::span<const Substitution> substitutions) const {
  plan.checked();
  return Submission::run(*this, RunRequest{plan.plan_, substitutions, plan.rounds_,
                                           plan.flag_.buffer ? &plan.flag_ : nullptr});
}

}  // namespace tideline
