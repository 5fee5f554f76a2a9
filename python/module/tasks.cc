#include <tideline/language_binding.h>

#include "python/module/builder.h"

namespace tideline::python {
namespace {

struct FutureHandle : TaskHandle {
  std::shared_ptr<Kept> result;
};

bool wait_for_task(const TaskHandle& self, std::optional<double> timeout) {
  if (timeout)
    return wait_for([&](Deadline until) { return self.task.wait_until(until); }, timeout);
  // Only a wait with no deadline finds cycles. It has its own checks for Ctrl-C.
  unlocked([&] { self.task.wait(); });
  return true;
}

void define_handles(nb::module_& module) {
  nb::class_<TaskHandle>(module, "Task",
                         "A submitted task. It can be awaited, and dropped at any time.")
      .def("wait", wait_for_task, "timeout"_a = nb::none(),
           "Waits for the task's end, and raises unless it succeeded. Returns False after "
           "`timeout` seconds.")
      .def(
          "done", [](const TaskHandle& self) { return unlocked([&] { return self.task.done(); }); },
          "Whether the task has ended, successfully or not.")
      .def(
          "cancel",
          [](const TaskHandle& self) { return unlocked([&] { return self.task.cancel(); }); },
          "Skips the task and all that need its results. Returns False if it has started.")
      .def(
          "rounds", [](const TaskHandle& self)->As<"tideline._records.RoundCount"> {
            const RoundCount rounds = unlocked([&] { return self.task.rounds(); });
            return record("RoundCount", {{"count", nb::int_(rounds.count)},
                                         {"converged", nb::bool_(rounds.converged)}});
          },
          "Waits for a run of `Plan.repeat` or `Plan.repeat_until`, and tells how it has ended.")
      .def(
          "withdraw",
          [](const TaskHandle& self) { return unlocked([&] { return self.task.withdraw(); }); },
          "Like `cancel`, but the task ends well, and leaves its views as they were.")
      .def(
          "device", [](const TaskHandle& self)->As<"DeviceContext | None"> {
            return device_or_none(
                self.session, self.session->unlocked([&](Runtime&) { return self.task.device(); }));
          },
          "The device that the task was placed on; None for a run.")
      .def("_end",
           [](const TaskHandle& self) {
             return self.session->unlocked(
                 [&](Runtime& runtime) { return detail::end_of(runtime, self.task); });
           })
      .def(
          "__await__",
          [](Self<TaskHandle> self)->As<"collections.abc.Generator[object, None, typing.Any]"> {
            return awaiter("finish", self.h);
          });

  nb::class_<FutureHandle, TaskHandle>(module, "Future",
                                       "A task with a value, which awaiting it gives.")
      .def(
          "get", [](const FutureHandle& self)->As<"typing.Any"> {
            wait_for_task(self, std::nullopt);
            if (!*self.result)
              throw Error(ErrorCode::kCancelled, "the task has no value, because it did not run");
            return nb::borrow(self.result->get());
          },
          "Waits for the task, and returns its function's value.");
}

void define_task_builder(nb::module_& module) {
  nb::class_<Building<TaskBuilder>> type(module, "TaskBuilder",
                                         "Describes a task. Giving it work submits the task.");
  define_options(type);
  define_work(type);
  define_option<const TaskHandle*>(
      type, "after",
      [](TaskBuilder& builder, const TaskHandle* task) {
        if (task != nullptr) builder.after(task->task);
      },
      "task"_a.none(),
      "Starts after `task` has ended, and is skipped if that failed. Ignores None.");
  define_option<const TimePoint&>(
      type, "after",
      [](TaskBuilder& builder, const TimePoint& point) { unlocked([&] { builder.after(point); }); },
      "point"_a, "Starts after `point` is reached, and is skipped if its timeline fails first.");
  define_option<const TimePoint&>(
      type, "signals", [](TaskBuilder& builder, const TimePoint& point) { builder.signals(point); },
      "point"_a, "Signals `point` if the task succeeds, and otherwise fails its timeline.");
  type.def(
          "async_",
          [](const Building<TaskBuilder>& self, nb::handle function, const nb::args& arguments) {
            const auto result = std::make_shared<Kept>();
            return FutureHandle{submit_call(self, function, arguments, {.result = result}), result};
          },
          nb::sig("def async_(self, function: collections.abc.Callable[..., object], /, "
                  "*arguments: object) -> Future"),
          "As `call`, and keeps the function's value.")
      .def(
          "run",
          [](const Building<TaskBuilder>& self, const PlanHandle& plan, const nb::args& bindings) {
            const std::vector<Substitution> list = to_substitutions(bindings);
            return TaskHandle{self.session, self.session->unlocked([&](Runtime&) {
                                return self.builder.run(plan.handle, list);
                              })};
          },
          nb::sig("def run(self, plan: Plan, /, *bindings: Substitution) -> Task"),
          "As `Plan.run`, with this builder's name, priority and edges.");
}

/// A `Completion`, whose end may run other tasks' callbacks.
struct Deferral {
  explicit Deferral(Completion deferred) : completion(std::move(deferred)) {}
  Deferral(Deferral&&) = default;
  ~Deferral() {
    unlocked([&] { completion = {}; });
  }

  /// Takes the completion while the GIL is held, so that only one thread can end the task.
  template <class End>
  void end(End how) {
    Completion taken = std::move(completion);
    unlocked([&] { how(taken); });
  }

  Completion completion;
};

void define_task_bodies(nb::module_& module) {
  const auto handle_on = [](Backend backend) {
    return [backend](const NativeQueue& self) {
      if (self.device.backend != backend)
        refuse("the task runs on " + self.device.name() + ", which is no " + to_string(backend) +
               " device");
      return self.handle;
    };
  };
  nb::class_<NativeQueue>(module, "NativeContext",
                          "The queue that a `native` function enqueues its work in.")
      .def(
          "device", [](const NativeQueue& self) { return self.device.name(); },
          "The device's name.")
      .def("cuda_stream", handle_on(Backend::kCuda), "The `CUstream`.")
      .def("level_zero_list", handle_on(Backend::kLevelZero), "The `ze_command_list_handle_t`.");

  nb::class_<Deferral>(module, "Completion",
                       "Keeps a task from ending. Dropping it fails the task.")
      .def(
          "finish", [](Deferral& self) { self.end(std::mem_fn(&Completion::finish)); },
          "Lets the task end.")
      .def(
          "cancel", [](Deferral& self) { self.end(std::mem_fn(&Completion::cancel)); },
          "Ends the task as cancelled.")
      .def(
          "fail",
          [](Deferral& self, const As<"BaseException">& error) {
            const auto cause = std::make_exception_ptr(PythonException(error));
            self.end([&](Completion& completion) { completion.fail(cause); });
          },
          "error"_a, "Fails the task, with `error` as the cause.")
      .def(
          "cancel_requested",
          [](const Deferral& self) { return self.completion.cancel_requested(); },
          "Whether the task was cancelled since it started.");
  module.def("_cancel_requested",
             [] { return unlocked(this_task::cancel_requested) || Session::is_exiting(); });
  module.def("_defer", [](const std::string& what) {
    return Deferral(unlocked([&] { return this_task::defer(what); }));
  });
}

}  // namespace

void define_tasks(nb::module_& module) {
  define_handles(module);
  define_task_builder(module);
  define_task_bodies(module);
}

}  // namespace tideline::python
