#include "scheduler/execution/family.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/dependencies/linker.h"

namespace tideline::scheduler {
namespace {

/// The body of the op that waits for a parent's body and for the children in its place.
class FamilyEnd final : public Body {
 public:
  explicit FamilyEnd(Op& parent) : parent_(parent) {}
  ~FamilyEnd() override { parent_.end_with_children(self_->failure()); }

  Admission admit(Op& op) override {
    self_ = &op;
    return Admission::kRun;
  }

 private:
  Op& parent_;
  Op* self_ = nullptr;
};

bool shares_bytes(const Op& op, std::span<const Use> uses) {
  return std::ranges::any_of(op.uses(), [&](const Use& own) {
    return std::ranges::any_of(uses, [&](const Use& use) {
      return use.buffer == own.buffer && !use.region.empty() && !own.region.empty() &&
             may_overlap(use.region, own.region);
    });
  });
}

bool waits_for_signal_of(Op& op, std::span<const TimePoint> time_points) {
  return !time_points.empty() && std::ranges::any_of(op.signals(), [&](const TimePoint& own) {
    return std::ranges::any_of(time_points, [&](const TimePoint& point) {
      return point.signal == own.signal && point.value >= own.value;
    });
  });
}

}  // namespace

Family::Steps::Steps(Family& family, std::span<const Use> uses, std::span<Op* const> after)
    : family_(family), takes_place_(family.gives_place(uses)) {
  const HazardLock lock(uses);
  if (takes_place_) {
    family.check(uses, after);
  } else {
    suspects_ = family.suspects_of(uses, after, /*takes_place=*/false);
  }
  family.steps_ = this;
}

Family* Family::of(OpContext& context, std::span<const Use> uses, std::span<Op* const> after,
                   std::span<const TimePoint> time_points) {
  if (Op::current() == nullptr || &Op::current()->context() != &context) return nullptr;
  Op* parent = &current_task(/*exactly=*/false);
  if (!parent->is_task()) {
    // A task in a piece of a plan gets an op of its own only if it may need one.
    if (!shares_bytes(*parent, uses)) return nullptr;
    parent = &current_task(/*exactly=*/true);
  }
  if ((parent->use_count() == 0 && parent->delegated().empty()) ||
      std::ranges::find(after, parent) != after.end() || waits_for_signal_of(*parent, time_points))
    return nullptr;
  if (parent->family() == nullptr) parent->set_family(std::make_shared<Family>(*parent));
  return parent->family();
}

Family::Family(Op& parent) : parent_(parent) {
  const auto cover = [&](const Use& use) {
    if (use.region.empty() || !use.moves_data()) return;
    const Cover level = is_writing(use.mode) ? Cover::kAll : Cover::kReads;
    shares_.try_emplace(use.buffer, use.buffer->size())
        .first->second.cover.update(use.region,
                                    [&](Cover& old, const Region&) { old = std::max(old, level); });
  };
  std::ranges::for_each(parent.uses(), cover);
  std::ranges::for_each(parent.delegated(), cover);
}

/// Cuts `uses` where the parent's cover changes, and calls `visit(part, cover, takes_place)`.
template <class Visit>
void Family::for_each_part(std::span<const Use> uses, Visit visit) const {
  for_each_in_hazard_order(uses, [&](const Use& use) {
    const auto share = shares_.find(use.buffer);
    if (share == shares_.end()) return visit(use, Cover::kNone, false);
    share->second.cover.any_of(use.region, [&](Cover cover, const Region& part) {
      visit(Use{use.buffer, normalized(part), use.mode, use.role}, cover,
            cover >= (is_writing(use.mode) ? Cover::kAll : Cover::kReads));
      return false;
    });
  });
}

bool Family::gives_place(std::span<const Use> uses) const {
  if (steps_ != nullptr) return steps_->takes_place_;
  bool gives = false;
  for_each_part(uses, [&](const Use&, Cover, bool takes_place) { gives |= takes_place; });
  return gives;
}

std::optional<detail::View> Family::partial_for(const detail::View& total,
                                                const detail::Division& division) const {
  const Region& part = total.region;
  for (const Partial& partial : parent_.partials()) {
    const Region& whole = partial.region;
    if (partial.total != total.buffer.get() || partial.reduction != division.reduction ||
        partial.number != division.number || partial.result.element_size != total.element_size ||
        part.empty() || whole.empty() || part.offset < whole.offset)
      continue;
    const std::size_t distance = part.offset - whole.offset;
    detail::View view = total;
    view.buffer = partial.result.buffer;
    if (whole.rows == 1 || whole.pitch == whole.width) {
      if (distance + (part.rows - 1) * part.pitch + part.width > whole.bytes()) continue;
      view.region.offset = partial.result.region.offset + distance;
      return view;
    }
    // The partial result of a tile has its rows packed.
    const std::size_t row = distance / whole.pitch, column = distance % whole.pitch;
    if ((part.rows != 1 && part.pitch != whole.pitch) || row + part.rows > whole.rows ||
        column + part.width > whole.width)
      continue;
    view.region.offset = partial.result.region.offset + row * whole.width + column;
    if (part.rows != 1) view.region.pitch = whole.width;
    return view;
  }
  return std::nullopt;
}

/// Goes from a child in its parent's place to that parent, and so on upwards. Returns the last op,
/// or null if the way leads into this family.
OpRef Family::head_of(Op& op) const {
  for (OpRef member(op);;) {
    const std::vector<OpRef> ends = member->successors(EdgeKind::kChild);
    if (ends.empty()) return member;
    if (ends.front() == end_) return {};
    const std::vector<OpRef> parents = ends.front()->successors();
    if (parents.empty()) return {};  // That family has just ended.
    member = parents.front();
  }
}

/// The unfinished predecessors of a new child that are later than the parent, or that may follow
/// such a task.
std::vector<OpRef> Family::suspects_of(std::span<const Use> uses, std::span<Op* const> after,
                                       bool takes_place) {
  std::vector<OpRef> suspects;
  const auto judge = [&](Op& op) {
    if (op.place() < parent_.place() || op.is_retired()) return;
    OpRef head = head_of(op);
    if (!head || op.is_retired()) return;
    const auto other = others_.find(head.get());
    if (other == others_.end() || !other->second.suspects.empty())
      suspects.push_back(other == others_.end() ? OpRef(op) : std::move(head));
  };
  for (Op* earlier : after) judge(*earlier);
  for_each_part(uses, [&](const Use& part, Cover, bool is_covered) {
    if (is_covered) return;
    const auto judge_cell = [&](const HazardCell<HazardRef>& cell, const auto&) {
      cell.for_each_conflict(part.mode, [&](const HazardRef& earlier, bool) {
        if (!takes_place || earlier.get() != &parent_) judge(*earlier);
      });
    };
    Hazards& hazards = part.buffer->hazards();
    is_writing(part.mode) ? hazards.update(part.region, judge_cell)
                          : hazards.cells().inspect(part.region, judge_cell);
  });
  return suspects;
}

void Family::check(std::span<const Use> uses, std::span<Op* const> after) {
  if (steps_ != nullptr) return;
  std::vector<OpRef> open = suspects_of(uses, after, /*takes_place=*/true);
  for (std::unordered_set<const Op*> seen; !open.empty();) {
    const OpRef op = std::move(open.back());
    open.pop_back();
    if (op->is_retired() || !seen.insert(op.get()).second) continue;
    const auto other = others_.find(op.get());
    if (other == others_.end()) {
      throw_invalid(
          "it takes the place of its parent, {}, but would have to follow {}, which does not come "
          "before that place; give the parent .delegates() for all the data that its children use, "
          "or .uses() if it is recorded",
          parent_.label(), op->label());
    }
    open.insert(open.end(), other->second.suspects.begin(), other->second.suspects.end());
  }
}

void Family::note_other(Op& child, std::span<const Use> uses, std::span<Op* const> after) {
  remember(child,
           steps_ != nullptr ? steps_->suspects_ : suspects_of(uses, after, /*takes_place=*/false));
}

void Family::remember(Op& member, std::vector<OpRef> suspects) {
  constexpr std::size_t kFew = 64;
  if (others_.size() > kFew + 2 * others_after_pruning_) {
    std::erase_if(others_, [](const auto& entry) { return entry.second.op->is_retired(); });
    others_after_pruning_ = others_.size();
  }
  others_.emplace(&member, Other{OpRef(member), std::move(suspects)});
}

void Family::share_place() {
  const std::string label = parent_.label();
  Op& body = Op::create<Body>({.context = parent_.context(), .name = "the body of " + label}, 0);
  body.add_hold();
  end_ = OpRef(Op::create<FamilyEnd>(
      {.context = parent_.context(), .name = "the family of " + label, .asks_admission = true}, 0,
      parent_));
  end_->add_dependency(body, EdgeKind::kOrderOnly);
  parent_.share_place(body, *end_);
  for_each_in_hazard_order(parent_.uses(), [&](const Use& use) {
    if (!use.moves_data()) return;
    shares_.at(use.buffer).hazards.update(use.region, [&](Hazards::Cell& cell, const Region&) {
      cell.add({body, /*at_home=*/false}, use.mode, kHostMemory);
    });
  });
  body.commit();
  end_->commit();
}

void Family::enter(Op& child, std::span<const Use> uses) {
  if (!end_) share_place();
  child.set_place(parent_.place());
  // A failed download is the business of the parent, who waits for it.
  end_->add_late_dependency(child, child.is_task() ? EdgeKind::kChild : EdgeKind::kOrderOnly);
  if (!child.is_task()) remember(child, {});

  const MemorySet memory = child.device() != nullptr ? child.device()->memory_set() : kHostMemory;
  Linker linker(child);
  for_each_part(uses, [&](const Use& part, Cover cover, bool takes_place) {
    const auto link = [&](const HazardCell<HazardRef>& cell, const Region& region) {
      linker.add_dependencies(cell, *part.buffer, region, part.mode);
    };
    if (cover != Cover::kNone)
      shares_.at(part.buffer).hazards.add(child, part, memory, /*is_home=*/false, link);
    if (takes_place) return;
    // Where the child writes what the parent only reads, the family's hazards have ordered it with
    // the parent's body. The parent stays a reader, for the children that come later.
    part.buffer->hazards().update(part.region, [&](Hazards::Cell& cell, const Region& region) {
      const std::size_t readers = cell.readers.size();
      cell.readers.erase_if([&](const HazardRef& reader) { return reader.get() == &parent_; });
      const bool had_parent = cell.readers.size() != readers;
      link(cell, region);
      cell.add({child, /*at_home=*/false}, part.mode, memory);
      if (had_parent) cell.add(HazardRef(parent_), AccessMode::kRead, memory);
    });
  });
}

bool check_child(OpContext& context, std::span<const Use> uses, std::span<Op* const> after,
                 std::span<const TimePoint> time_points) {
  if (Op::current() == nullptr || uses.empty()) return false;
  const Trampoline scope;
  Family* const family = Family::of(context, uses, after, time_points);
  if (family == nullptr || !family->gives_place(uses)) return false;
  const HazardLock lock(uses);
  family->check(uses, after);
  return true;
}

}  // namespace tideline::scheduler
