#include <tuple>

#include "python/core/parameter.h"
#include "python/core/source_line.h"
#include "python/module/builder.h"

namespace tideline::python {
namespace {

using Profile = As<"collections.abc.Sequence[tideline._records.TaskTime]">;

/// Returns `function(handle)`, which runs without the GIL.
template <class T, class Function>
auto with_handle(const Recorded<T>& self, Function function) {
  return self.session->unlocked([&](Runtime&) { return function(self.handle); });
}

void define_node_builder(nb::module_& module) {
  std::ignore = nb::class_<Node>(module, "Node",
                                 "A task or a nested graph within a graph, for use in edges.");
  nb::class_<Building<NodeBuilder>> type(module, "NodeBuilder",
                                         "Describes a task. Giving it work records the task.");
  define_options(type);
  define_work(type);
  define_option<const Node*>(
      type, "after",
      [](NodeBuilder& builder, const Node* node) {
        if (node != nullptr) builder.after(*node);
      },
      "node"_a.none(),
      "Starts after `node` has ended, and is skipped if that failed. Ignores None.");
  define_option<const Array&, std::size_t>(
      type, "repeat_until",
      [](NodeBuilder& builder, const Array& flag, std::size_t most) {
        builder.repeat_until(flag.bytes(), most);
      },
      "flag"_a, "most_rounds"_a,
      "Makes a loop of the task, or of the graph that it runs, as `Plan.repeat_until` does.");
  type.def(
      "run",
      [](const Building<NodeBuilder>& self, const GraphHandle& inner, const nb::args& bindings) {
        const std::vector<Substitution> list = to_substitutions(bindings);
        return self.session->unlocked(
            [&](Runtime&) { return self.builder.run(inner.handle, list); });
      },
      nb::sig("def run(self, graph: Graph, /, *bindings: Substitution) -> Node"),
      "Nests the tasks that `graph` has now in this graph.");
}

PlanHandle compile_graph(const GraphHandle& self, std::size_t max_in_flight, Policy policy,
                         bool check, const Profile& profile,
                         const As<"tideline._records.ReplayOptions">& replay) {
  PlanOptions options{.max_in_flight = max_in_flight, .policy = policy, .check = check};
  options.profile.reserve(nb::len(profile));
  for (const nb::handle task : profile) {
    options.profile.push_back({std::chrono::duration<double>(nb::cast<double>(task.attr("time"))),
                               &nb::cast<const Device&>(task.attr("device")).context()});
  }
  if (!replay.is_none()) {
    options.replay = {nb::cast<ReplayMethod>(replay.attr("method")),
                      to_duration<std::chrono::milliseconds>(
                          nb::cast<double>(replay.attr("wait_limit")), "wait_limit")};
  }
  return {self.session,
          with_handle(self, [&](const Graph& graph) { return graph.compile(options); })};
}

void define_graph(nb::module_& module) {
  nb::class_<GraphHandle>(module, "Graph",
                          "A recording of tasks, to be planned once and run many times.")
      .def(
          "task",
          [](Self<GraphHandle> self, std::string name) {
            return Building<NodeBuilder>{self.p->session,
                                         self.p->handle.task(std::move(name), python_line()),
                                         nb::borrow(self.h)};
          },
          "name"_a = "", "A builder for a new task. Messages give its name and the caller's line.")
      .def(
          "param",
          [](const GraphHandle& self, const Value& value, std::optional<std::size_t> max,
             const DType& dtype) { return GraphParameter(self.handle, value, max, dtype); },
          "value"_a, "max"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(),
          "A parameter whose default is `value`. With `max`, it is an integer from 0 to `max`, and "
          "can size a launch. A Python number with no `dtype` takes its type from its first use.")
      .def(
          "round",
          [](const GraphHandle& self) {
            return GraphParameter(with_handle(self, std::mem_fn(&Graph::round)));
          },
          "A uint32 parameter: the number of the round, from 0, in the innermost repetition.")
      .def(
          "scratch",
          [](const GraphHandle& self, const ShapeLike& shape, const DType& dtype) {
            return Array::create(
                self.session, ElementType::of(dtype), to_shape(shape),
                [&](Runtime&, std::size_t bytes) { return self.handle.scratch<std::byte>(bytes); });
          },
          "shape"_a, "dtype"_a,
          "A buffer that exists only during a run, and starts each run as zeros.")
      .def(
          "precede",
          [](const GraphHandle& self, Node earlier, Node later) {
            with_handle(self, [&](const Graph& graph) { graph.precede(earlier, later); });
          },
          "earlier"_a, "later"_a, "Adds an edge between two nodes, like `after`.")
      .def("compile", compile_graph, nb::kw_only(), "max_in_flight"_a = PlanOptions().max_in_flight,
           "policy"_a = Policy::kDefault, "check"_a = false, "profile"_a = nb::tuple(),
           "replay"_a = nb::none(), "Plans the tasks that were recorded so far.")
      .def(
          "dot",
          [](const GraphHandle& self) { return with_handle(self, std::mem_fn(&Graph::dot)); },
          "The tasks and their dependencies, for Graphviz.");
}

As<"tideline._records.PlanLayout"> layout_of(const PlanHandle& self) {
  const PlanLayout layout = with_handle(self, std::mem_fn(&Plan::layout));
  const auto record_of_piece = [&](const PlanLayout::Piece& piece) {
    return record("Piece", {{"device", device_or_none(self.session, piece.device)},
                            {"tasks", to_tuple(piece.tasks)},
                            {"waits", to_tuple(piece.waits)},
                            {"incoming_bytes", nb::int_(piece.incoming_bytes)},
                            {"method", nb::cast(piece.method)},
                            {"leader", nb::int_(piece.leader)}});
  };
  const auto record_of_task = [](const PlanLayout::Task& task) {
    return record("PlannedTask", {{"name", nb::cast(task.name)},
                                  {"file", nb::str(task.location.file_name())},
                                  {"line", nb::int_(task.location.line())},
                                  {"piece", nb::int_(task.piece)},
                                  {"lane", nb::int_(task.lane)},
                                  {"waits", to_tuple(task.waits)},
                                  {"reason", nb::cast(task.reason)}});
  };
  return record("PlanLayout", {{"pieces", list_of(layout.pieces, record_of_piece)},
                               {"tasks", list_of(layout.tasks, record_of_task)},
                               {"makespan", seconds(layout.makespan)}});
}

nb::object profile_of(const PlanHandle& self, const nb::args& bindings) {
  const std::vector<Substitution> list = to_substitutions(bindings);
  const std::source_location line = python_line();
  return list_of(with_handle(self, [&](const Plan& plan) { return plan.profile(list, line); }),
                 [&](const TaskTime& task) {
                   return record("TaskTime",
                                 {{"time", seconds(task.time)},
                                  {"device", device_or_none(self.session, task.device)}});
                 });
}

void define_plan(nb::module_& module) {
  nb::class_<PlanHandle>(module, "Plan",
                         "A compiled graph, placed and ordered, to be run many times.")
      .def(
          "run",
          [](const PlanHandle& self, const nb::args& bindings) {
            const std::vector<Substitution> list = to_substitutions(bindings);
            const std::source_location line = python_line();
            return TaskHandle{self.session, with_handle(self, [&](const Plan& plan) {
                                return plan.run(list, line);
                              })};
          },
          nb::sig("def run(self, *bindings: Substitution) -> Task"),
          "Submits a run. Each argument is a result of `bind`, for this run only.")
      .def(
          "repeat",
          [](const PlanHandle& self, std::size_t rounds) {
            return PlanHandle(self.session, with_handle(self, [&](const Plan& plan) {
                                return plan.repeat(rounds);
                              }));
          },
          "rounds"_a, "A plan whose runs each execute the graph `rounds` times.")
      .def(
          "repeat_until",
          [](const PlanHandle& self, const Array& flag, std::size_t most) {
            return PlanHandle(self.session, with_handle(self, [&](const Plan& plan) {
                                return plan.repeat_until(flag.bytes(), most);
                              }));
          },
          "flag"_a, "most_rounds"_a,
          "Like `repeat`, but a run also stops after a round that leaves any byte of `flag` "
          "nonzero.")
      .def(
          "profile", profile_of,
          nb::sig("def profile(self, *bindings: Substitution) -> list[tideline._records.TaskTime]"),
          "Runs the graph once, and returns the time of each task, for `Graph.compile`.")
      .def(
          "peak_memory",
          [](const PlanHandle& self, const Device& device) {
            return self.handle.peak_memory(device.context());
          },
          "device"_a, "The most bytes that one run holds on `device`.")
      .def("layout", layout_of, "Where each task runs, and what it waits for.")
      .def(
          "describe",
          [](const PlanHandle& self) { return with_handle(self, std::mem_fn(&Plan::describe)); },
          "The layout as text.")
      .def(
          "dot", [](const PlanHandle& self) { return with_handle(self, std::mem_fn(&Plan::dot)); },
          "The layout for Graphviz.");
}

void define_bind(nb::module_& module) {
  std::ignore = nb::class_<Substitution>(module, "Substitution",
                                         "A replacement for one run: the result of `bind`.");
  module.def(
      "bind",
      [](GraphParameter& param, const As<"complex | numpy.generic | Param">& value) {
        return param.bind(value);
      },
      "param"_a, "value"_a,
      "Gives a parameter a value for one run, or that of an enclosing graph's parameter.");
  module.def(
      "bind",
      [](const Array& buffer, const Array& other) {
        if (&buffer.type() != &other.type())
          refuse("a buffer of " + buffer.type().name + " cannot be bound to one of " +
                 other.type().name);
        return tideline::bind(buffer.bytes(), other.bytes());
      },
      "buffer"_a, "other"_a, "Replaces `buffer`, and each view of it, with `other` for one run.");
}

}  // namespace

void define_graphs(nb::module_& module) {
  nb::enum_<Policy>(module, "Policy", "How a graph's tasks are placed.")
      .value("kDefault", Policy::kDefault)
      .value("kHeft", Policy::kHeft)
      .value("kPeft", Policy::kPeft)
      .value("kBest", Policy::kBest);
  nb::enum_<ReplayMethod>(module, "ReplayMethod", "How a GPU runs its part of a plan.")
      .value("kAutomatic", ReplayMethod::kAutomatic)
      .value("kDriver", ReplayMethod::kDriver)
      .value("kResident", ReplayMethod::kResident);
  define_node_builder(module);
  define_graph(module);
  define_plan(module);
  define_bind(module);
}

}  // namespace tideline::python
