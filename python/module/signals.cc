#include <cstdint>

#include "python/core/wakeups.h"
#include "python/module/module.h"

namespace tideline::python {

void define_signals(nb::module_& module) {
  nb::class_<Signal> signal(module, "TimelineSignal",
                            "A 64-bit value that only rises. A wait may come before its signal.");
  nb::class_<TimePoint>(module, "TimePoint", "A value on a timeline. It can be awaited.")
      .def_prop_ro(
          "signal", [](const TimePoint& self) { return Signal{self.signal}; }, "The timeline.")
      .def_ro("value", &TimePoint::value, "The value to reach.")
      .def(
          "__await__",
          [](Self<TimePoint> self)->As<"collections.abc.Generator[object, None, None]"> {
            return awaiter("reach", self.h);
          });

  signal
      .def(
          "value",
          [](const Signal& self) { return unlocked([&] { return self.signal->value(); }); },
          "The present value.")
      .def(
          "at", [](const Signal& self, std::uint64_t value) { return self.signal->at(value); },
          "value"_a, "The time point at which the timeline reaches `value`.")
      .def(
          "signal",
          [](const Signal& self, std::uint64_t value) {
            unlocked([&] { self.signal->signal(value); });
          },
          "value"_a, "Raises the timeline to `value`.")
      .def(
          "fail",
          [](const Signal& self, const As<"BaseException">& error) {
            const PythonException cause(error);
            unlocked([&] { self.signal->fail(cause); });
          },
          "error"_a,
          "Fails every wait for a value that is not reached yet, with `error` as the cause.")
      .def(
          "wait",
          [](const Signal& self, std::uint64_t value, std::optional<double> timeout) {
            return wait_for([&](Deadline until) { return self.signal->wait_until(value, until); },
                            timeout);
          },
          "value"_a, "timeout"_a = nb::none(),
          "Waits for `value`. Returns False after `timeout` seconds, and raises if the timeline "
          "fails.");

  module.def(
      "make_host_signal", [](std::uint64_t value) { return Signal{make_host_signal(value)}; },
      "initial_value"_a = 0, "A timeline that the program raises.");
  module.def(
      "wait_any",
      [](const std::vector<TimePoint>& points, std::optional<double> timeout) {
        std::optional<std::size_t> first;
        wait_for(
            [&](Deadline until) { return (first = wait_any_until(points, until)).has_value(); },
            timeout);
        return first;
      },
      "points"_a, "timeout"_a = nb::none(),
      "Waits for one of `points`, and returns its index, or None after `timeout` seconds.");

  nb::class_<Wakeups>(module, "_Wakeups", "Tells an event loop which time points are decided.")
      .def(nb::init<>())
      .def("fileno", &Wakeups::file)
      .def("watch", &Wakeups::watch, nb::call_guard<Unlocked>())
      .def("take", &Wakeups::take);
}

}  // namespace tideline::python
