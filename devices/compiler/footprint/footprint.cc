#include "devices/compiler/footprint/footprint.h"

#include <algorithm>

#include "devices/compiler/footprint/coverage.h"
#include "devices/compiler/footprint/evaluator.h"

namespace tideline::compiler {
namespace {

std::int64_t saturated(Wide value) {
  return static_cast<std::int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX));
}

/// Adds the accesses of one parameter to its footprint. The private members narrow the evaluator's
/// set of work-items. After one of them has returned false, that set is meaningless.
class FootprintBuilder {
 public:
  FootprintBuilder(const AccessSummary& summary, const Geometry& geometry,
                   const ArgumentValues& arguments, const ViewShape& view)
      : summary_(summary),
        evaluator_(summary, geometry, arguments),
        all_(evaluator_.items()),
        view_(view) {}

  void add(const MemoryAccess& access) {
    evaluator_.set_items(all_);
    if (!narrow_to_possible(access)) return;
    const Interval range = bytes_of(access);
    std::optional<Footprint::Bytes>& bytes =
        access.is_write ? footprint_.may_write : footprint_.may_read;
    const Footprint::Bytes before = bytes.value_or(Footprint::Bytes{INT64_MAX, INT64_MIN});
    bytes = {std::min(before.first, saturated(range.low)),
             std::max(before.last, saturated(range.high))};

    const bool may_be_shown_to_leave =
        leaves_view(range) && summary_.expressions[access.offset].op != Expression::Op::kUnknown;
    footprint_.may_find_beyond_view |= may_be_shown_to_leave;

    // Nothing more can be learned of a read that stays in the view.
    if (!access.is_write && !may_be_shown_to_leave) return;
    const ItemSet possible = evaluator_.items();
    if (add_if_sure(access)) return;
    // The first and the last work-item are the likeliest to show a mistake.
    for (const bool is_last : {false, true}) {
      evaluator_.set_items(possible);
      if (narrow_to_corner(is_last)) add_if_sure(access);
    }
  }

  Footprint finish() {
    footprint_.overwrites_view = coverage_.includes(view_);
    return footprint_;
  }

 private:
  bool leaves_view(const Interval& bytes) const {
    return bytes.low < Wide{view_.origin} || bytes.high >= Wide{view_.origin} + view_.extent();
  }

  Interval bytes_of(const MemoryAccess& access) {
    Interval range = evaluator_.items().range_of(evaluator_.number(access.offset, true));
    if (access.bytes != 0) range.high += access.bytes - 1;
    return range;
  }

  /// Returns false if no work-item makes the access.
  bool narrow_to_possible(const MemoryAccess& access) {
    if (!evaluator_.assume(access.guard, true)) return false;
    if (access.continues.empty()) return true;
    for (std::size_t depth = 0; depth < access.continues.size(); ++depth) {
      if (!evaluator_.narrow(Linear::iteration(depth), {0, last_iteration(access, depth)}))
        return false;
    }
    return evaluator_.assume(access.guard, true);
  }

  /// The condition of a loop tells nothing over a range in which its counter would wrap around, so
  /// ever shorter ranges are tried. Returns the first iteration that is sure to leave the loop, or
  /// `kEndless`.
  Wide last_iteration(const MemoryAccess& access, std::size_t depth) {
    const std::size_t counter = Linear::iteration(depth);
    const ItemSet before = evaluator_.items();
    Wide last = ItemSet::kEndless;
    for (Wide limit = Wide{1} << 46; last == ItemSet::kEndless && limit != 0; limit >>= 8) {
      if (!evaluator_.narrow(counter, {0, limit})) break;
      const Interval tried = evaluator_.items()[counter];
      if (!evaluator_.assume(access.continues[depth], true)) {
        last = tried.low;
      } else if (evaluator_.items()[counter].high < tried.high) {
        last = evaluator_.items()[counter].high + 1;
      }
      evaluator_.set_items(before);
    }
    evaluator_.set_items(before);
    return last;
  }

  bool narrow_to_corner(bool is_last) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const Interval ids = evaluator_.items()[ItemSet::global(axis)];
      const Wide id = is_last ? ids.high : ids.low;
      if (!evaluator_.narrow(ItemSet::global(axis), {id, id})) return false;
    }
    return true;
  }

  /// Whether each member comes to the iterations that it stands for. Where that is not known of a
  /// loop, the set is cut back to its first iteration.
  bool narrow_to_reached(const MemoryAccess& access) {
    for (std::size_t depth = 0; depth < access.continues.size(); ++depth) {
      const std::size_t counter = Linear::iteration(depth);
      const ItemSet before = evaluator_.items();
      const Wide last = before[counter].high;
      if (last == 0) continue;
      evaluator_.set_items(before.with_iterations(depth, {0, last - 1}));
      const bool goes_on = evaluator_.truth(access.continues[depth]) == true;
      evaluator_.set_items(before);
      if (!goes_on && !evaluator_.narrow(counter, {0, 0})) return false;
    }
    return true;
  }

  /// Returns false unless every member of the set makes the access, at a known offset.
  bool add_if_sure(const MemoryAccess& access) {
    if (!evaluator_.assume(access.guard, true) || !narrow_to_reached(access) ||
        evaluator_.truth(access.guard) != true) {
      return false;
    }
    if (access.is_write && !footprint_.write) footprint_.write = {0, access.place};
    const Linear offset = evaluator_.number(access.offset, true);
    if (offset.slack != 0 || !evaluator_.items().has_every_combination(offset)) return false;
    const Interval range = bytes_of(access);
    const Wide outermost = range.low < Wide{view_.origin} ? range.low : range.high;
    if (!footprint_.beyond_view && leaves_view(range))
      footprint_.beyond_view = {saturated(outermost), access.place};
    if (access.is_write) coverage_.add(offset, evaluator_.items(), access.bytes);
    return true;
  }

  const AccessSummary& summary_;
  Evaluator evaluator_;
  const ItemSet all_;
  const ViewShape view_;
  Coverage coverage_;
  Footprint footprint_;
};

}  // namespace

Footprint footprint_of(const KernelDescription& kernel, const Geometry& geometry,
                       const ArgumentValues& arguments, std::size_t parameter,
                       const ViewShape& view) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (along(geometry.begin, axis) >= along(geometry.end, axis)) return {};
  }
  Geometry simplest = geometry;
  if (!kernel.observes_group) simplest.group_size = {};
  FootprintBuilder builder(kernel.summary, simplest, arguments, view);
  for (const MemoryAccess& access : kernel.summary.accesses) {
    if (access.parameter == parameter) builder.add(access);
  }
  return builder.finish();
}

}  // namespace tideline::compiler
