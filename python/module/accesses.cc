#include <cstddef>
#include <optional>
#include <tuple>
#include <utility>

#include "python/core/parameter.h"
#include "python/module/module.h"

namespace tideline::python {
namespace {

using PartFunction =
    As<"collections.abc.Callable[[int, int], tuple[typing.SupportsIndex, typing.SupportsIndex]]">;

ArrayAccess access_of(Self<Array> view, AccessMode mode, const detail::Division& division = {}) {
  return {view, {view.p->view(), mode, view.p->type().element_kind(), division}};
}

/// Defines `name(view)` and `name(view, partition)`.
void define_mode(nb::module_& module, const char* name, AccessMode mode, const char* doc) {
  // With no named arguments, nanobind takes a faster path.
  module.def(name, [mode](Self<Array> view) { return access_of(view, mode); }, doc);
  module.def(
      name,
      [mode](Self<Array> view, const Partition& partition) {
        return access_of(view, mode, partition.division);
      },
      "The same, and says what each chunk of a split launch needs of the view.");
}

ArrayAccess reduction_of(Self<Array> view, Reduction reduction) {
  using Kind = ElementType::Kind;
  using Number = detail::Division::Number;
  const ElementType& type = view.p->type();
  if (!type.is_integer() && (type.kind != Kind::kFloat || type.size < sizeof(float)))
    refuse("a reduction is of integers, float32 or float64, and not of " + type.name);
  return access_of(view, AccessMode::kReadWrite,
                   {.kind = detail::Division::Kind::kReduction,
                    .reduction = reduction,
                    .number = type.kind == Kind::kFloat    ? Number::kFloat
                              : type.kind == Kind::kSigned ? Number::kSigned
                                                           : Number::kUnsigned});
}

Partition partition_by(const PartFunction& function) {
  if (PyCallable_Check(function.ptr()) == 0) refuse("part_by cannot call " + a_type_of(function));
  return part_by([kept = keep(function)](std::size_t begin, std::size_t end) {
    const Locked lock;
    const nb::object part = nb::handle(kept.get())(begin, end);
    if (PySequence_Check(part.ptr()) == 0 || nb::len(part) != 2)
      refuse("the function of part_by must return (offset, count), but gave " + repr_of(part));
    return std::pair(to_count(nb::object(part[0]), "the offset of a part"),
                     to_count(nb::object(part[1]), "the count of a part"));
  });
}

void define_partitions(nb::module_& module) {
  std::ignore = nb::class_<Partition>(
      module, "Partition", "What each chunk needs of a view: `part`, `halo` or `part_by`.");
  module.attr("part") = nb::cast(part);
  module.def(
      "halo",
      [](const Count& rows) { return halo(static_cast<std::ptrdiff_t>(to_count(rows, "a halo"))); },
      "rows"_a, "A chunk reads its own rows, and `rows` more on each side.");
  module.def("part_by", partition_by, "function"_a,
             "A chunk needs the elements `(offset, count)` that `function(begin, end)` returns for "
             "its indices. The function is called only while the task is submitted or recorded.");
}

}  // namespace

void define_accesses(nb::module_& module) {
  std::ignore = nb::class_<ArrayAccess>(module, "Access", nb::is_final(),
                                        "A view, and what a task does with it.");
  define_partitions(module);
  std::ignore = nb::class_<Discard>(module, "Discard", "The type of `discard`.");
  module.attr("discard") = nb::cast(Discard());
  std::ignore = nb::class_<Snapshot>(module, "Snapshot", "The type of `snapshot`.");
  module.attr("snapshot") = nb::cast(Snapshot());
  nb::enum_<Reduction>(module, "Reduction", "How `reduce` combines values.")
      .value("kSum", Reduction::kSum)
      .value("kProduct", Reduction::kProduct)
      .value("kMin", Reduction::kMin)
      .value("kMax", Reduction::kMax);

  define_mode(module, "read", AccessMode::kRead, "Declares that the task only reads the view.");
  module.def(
      "read",
      [](Self<Array> view, Snapshot) {
        ArrayAccess result = access_of(view, AccessMode::kRead);
        result.access.view.is_snapshot = true;
        return result;
      },
      "The task reads a copy, taken at its turn, so later writers wait only for the copying.");

  define_mode(module, "write", AccessMode::kWrite,
              "Declares that the task writes to the view, and does not read the old contents.");
  module.def(
      "write", [](Self<Array> view, Discard) { return access_of(view, AccessMode::kDiscard); },
      "Declares that the task overwrites all of the view, so the old contents need not move.");
  module.def(
      "write",
      [](Self<Array> view, const Partition& partition, Discard) {
        return access_of(view, AccessMode::kDiscard, partition.division);
      },
      "Declares that each chunk overwrites all of its part.");

  define_mode(module, "read_write", AccessMode::kReadWrite,
              "Declares that the task reads and writes the view.");
  module.def("reduce", reduction_of, "view"_a, "op"_a = Reduction::kSum,
             "Declares that the task accumulates into an array of the view's shape, which starts "
             "as the identity of `op` and is then folded into the view.");
}

}  // namespace tideline::python
