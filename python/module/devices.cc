#include "python/module/module.h"

namespace tideline::python {
namespace {

nb::object tuple_of(const Dim3& size) { return nb::make_tuple(size.x, size.y, size.z); }

nb::object record_of(const MemoryUsage& usage) {
  return record("MemoryUsage", {{"live", nb::int_(usage.live)},
                                {"cached", nb::int_(usage.cached)},
                                {"peak", nb::int_(usage.peak)},
                                {"peak_live", nb::int_(usage.peak_live)},
                                {"largest_free_block", nb::int_(usage.largest_free_block)}});
}

nb::object record_of(const MemoryStatistics& memory) {
  return record("MemoryStatistics", {{"device", record_of(memory.device)},
                                     {"host", record_of(memory.host)},
                                     {"shared", record_of(memory.shared)},
                                     {"allocations", nb::int_(memory.allocations)},
                                     {"frees", nb::int_(memory.frees)},
                                     {"driver_calls", nb::int_(memory.driver_calls)},
                                     {"driver_time", seconds(memory.driver_time)}});
}

nb::object record_of(const DeviceStatistics& counts) {
  return record("DeviceStatistics", {{"memory", record_of(counts.memory)},
                                     {"transfers", nb::int_(counts.transfers)},
                                     {"transfer_bytes", nb::int_(counts.transfer_bytes)},
                                     {"evictions", nb::int_(counts.evictions)},
                                     {"launches", nb::int_(counts.launches)},
                                     {"events", nb::int_(counts.events)},
                                     {"waits", nb::int_(counts.waits)}});
}

nb::object record_of(const DeviceProperties& device) {
  return record("DeviceProperties", {{"name", nb::cast(device.name)},
                                     {"vendor", nb::cast(device.vendor)},
                                     {"type", nb::str(to_string(device.type))},
                                     {"driver_version", nb::cast(device.driver_version)},
                                     {"global_memory", nb::int_(device.global_memory)},
                                     {"local_memory", nb::int_(device.local_memory)},
                                     {"max_allocation", nb::int_(device.max_allocation)},
                                     {"max_group_size", nb::int_(device.max_group_size)},
                                     {"max_group_extent", tuple_of(device.max_group_extent)},
                                     {"max_groups", tuple_of(device.max_groups)},
                                     {"compute_units", nb::int_(device.compute_units)},
                                     {"sub_group_sizes", to_tuple(device.sub_group_sizes)},
                                     {"fp16", nb::bool_(device.fp16)},
                                     {"fp64", nb::bool_(device.fp64)},
                                     {"atomics64", nb::bool_(device.atomics64)},
                                     {"integrated", nb::bool_(device.integrated)},
                                     {"problem", nb::cast(device.problem)}});
}

nb::object record_of(const BackendInfo& backend) {
  const auto record_of_device = [](const DeviceInfo& device) {
    return record("DeviceInfo", {{"name", nb::cast(device.spec.name())},
                                 {"properties", record_of(device.properties)}});
  };
  return record("BackendInfo", {{"backend", nb::str(to_string(backend.backend))},
                                {"devices", list_of(backend.devices, record_of_device)},
                                {"problem", nb::cast(backend.problem)}});
}

/// Returns `function(context)`, which runs without the GIL.
template <class Function>
auto with_context(const Device& device, Function function) {
  return device.session->unlocked([&](Runtime&) { return function(*device.unchecked); });
}

}  // namespace

void define_devices(nb::module_& module) {
  nb::class_<Device>(module, "DeviceContext", "One device of a runtime.")
      .def(
          "name", [](const Device& self) { return self.context().name(); },
          "As in \"cpu\" and \"cuda:0\".")
      .def(
          "properties", [](const Device& self)->As<"tideline._records.DeviceProperties"> {
            return record_of(self.context().properties());
          },
          "What the device is, and its limits.")
      .def(
          "statistics", [](const Device& self)->As<"tideline._records.DeviceStatistics"> {
            return record_of(with_context(self, std::mem_fn(&DeviceContext::statistics)));
          },
          "Counts since the device was opened.")
      .def(
          "signal",
          [](const Device& self) { return Signal{self.context().signal().shared_from_this()}; },
          "The device's timeline: the highest value up to which all of its work has ended.")
      .def(
          "current_timeline", [](const Device& self) { return self.context().current_timeline(); },
          "The last value of the timeline that some work has taken.")
      .def(
          "trim", [](const Device& self) { with_context(self, std::mem_fn(&DeviceContext::trim)); },
          "Returns cached memory to the driver.")
      .def(
          "__eq__",
          [](const Device& self, const Anything& other) {
            return nb::isinstance<Device>(other) &&
                   nb::cast<const Device&>(other).unchecked == self.unchecked;
          },
          "other"_a.none())
      .def("__hash__",
           [](const Device& self) { return reinterpret_cast<std::intptr_t>(self.unchecked); })
      .def("__repr__", [](const Device& self) {
        return "<DeviceContext " + (self.session->is_open() ? self.context().name() : "closed") +
               ">";
      });

  module.def(
      "discover", []()->As<"list[tideline._records.BackendInfo]"> {
        return list_of(unlocked(discover), [](const BackendInfo& each) { return record_of(each); });
      },
      "Every back end, with the devices that it finds on this machine.");
}

}  // namespace tideline::python
