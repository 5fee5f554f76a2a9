#include "python/module/module.h"

namespace tideline::python {
namespace {

nb::object record_of_track(const Trace::Track& track) {
  return record("Track", {{"process", nb::cast(track.process)},
                          {"device", nb::cast(track.device)},
                          {"name", nb::cast(track.name)}});
}

nb::object record_of_group(const Trace::Group& group) {
  return record("Group", {{"is_run", nb::bool_(group.kind == Trace::Group::Kind::kRun)},
                          {"name", nb::cast(group.name)},
                          {"location", nb::cast(group.location)}});
}

nb::object record_of_span(const Trace::Span& span) {
  const auto pair_of = [](const Trace::TaskCount& tasks) {
    return nb::make_tuple(tasks.name, tasks.count);
  };
  return record("Span",
                {{"name", nb::cast(span.name)},
                 {"location", nb::cast(span.location)},
                 {"track", nb::int_(span.track)},
                 {"kind", nb::cast(span.kind)},
                 {"has_failed", nb::bool_(span.has_failed)},
                 {"bytes", nb::int_(span.bytes)},
                 {"ready", seconds(span.ready)},
                 {"start", seconds(span.start)},
                 {"end", seconds(span.end)},
                 {"tasks", nb::int_(span.tasks)},
                 {"reason", nb::cast(span.reason)},
                 {"group", span.group == Trace::kNoGroup ? nb::none() : nb::cast(span.group)},
                 {"contents", list_of(span.contents, pair_of)},
                 {"buffer", nb::cast(span.buffer)},
                 {"source", nb::cast(span.source)},
                 {"destination", nb::cast(span.destination)}});
}

As<"tideline._report.Report"> report_of(const Trace& self) {
  return imported("tideline._report", "Report")(unlocked([&] { return self.report(); }));
}

/// `Trace::merge`, on a copy, since other threads may be reading the trace without the GIL.
Trace merged(const Trace& self, const Trace& other, double offset) {
  const auto distance = to_duration<Trace::Time>(std::abs(offset), "an offset");
  Trace result = self;
  result.merge(other, offset < 0 ? -distance : distance);
  return result;
}

}  // namespace

void define_traces(nb::module_& module) {
  nb::class_<Trace> type(module, "Trace", "What ran where and when. A notebook shows its report.");
  nb::enum_<Trace::Kind>(type, "Kind", "What a span did.")
      .value("kWork", Trace::Kind::kWork)
      .value("kTransfer", Trace::Kind::kTransfer)
      .value("kFill", Trace::Kind::kFill);
  type.def_prop_ro(
          "spans", [](const Trace& self)->As<"list[tideline._records.Span]"> {
            return list_of(self.spans, record_of_span);
          },
          "A new list of the tasks, transfers and fills.")
      .def_prop_ro(
          "tracks", [](const Trace& self)->As<"list[tideline._records.Track]"> {
            return list_of(self.tracks, record_of_track);
          },
          "A new list of the queues and threads.")
      .def_prop_ro(
          "groups", [](const Trace& self)->As<"list[tideline._records.Group]"> {
            return list_of(self.groups, record_of_group);
          },
          "A new list of the runs and the split launches.")
      .def_ro("is_cut_short", &Trace::is_cut_short, "Whether the memory for the trace ran out.")
      .def("json", &Trace::json, nb::call_guard<Unlocked>(),
           "In Chrome's trace format, which Perfetto opens.")
      .def("report", report_of,
           "A web page: a timeline, the critical path, and where the time went.")
      .def("merged", merged, "other"_a, "offset"_a = 0.0,
           "A trace of both, with `offset` seconds added to the times of `other`.")
      .def(
          "pack",
          [](const Trace& self) {
            const std::string packed = self.pack();
            return nb::bytes(packed.data(), packed.size());
          },
          "Bytes for `unpack`, in a process with the same version of Tideline.")
      .def_static(
          "unpack",
          [](const nb::bytes& packed) { return Trace::unpack({packed.c_str(), packed.size()}); },
          "packed"_a, "The trace that `pack` was called on.")
      .def("_repr_html_",
           [](const Trace& self) { return nb::str(report_of(self).attr("_repr_html_")()); });
}

}  // namespace tideline::python
