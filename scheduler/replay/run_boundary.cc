#include "scheduler/replay/run_boundary.h"

#include <algorithm>

namespace tideline::scheduler {
namespace {

std::vector<Region> regions_of(std::span<const RunBoundary::Inherited* const> entries) {
  std::vector<Region> regions;
  for (const RunBoundary::Inherited* entry : entries) regions.push_back(entry->region);
  return regions;
}

}  // namespace

void add_dependency_for(Op& op, Op& earlier, const Use& use, bool needs_result) {
  if (earlier.has_succeeded()) return;
  if (CompositeOp* composite = earlier.composite())
    return composite->order(op, *use.buffer, use.region, use.mode);
  op.add_late_dependency(earlier, needs_result ? EdgeKind::kData : EdgeKind::kOrderOnly);
}

RunBoundary::InheritedIndex::InheritedIndex(std::vector<const Inherited*> of_resource)
    : entries(std::move(of_resource)), finder(regions_of(entries)) {}

SmallVector<Use, 8> RunBoundary::uses() const {
  SmallVector<Use, 8> uses;
  for (const auto& [access, memory] : plan_.layout().boundary) {
    uses.push_back(table_.use_of(access));
    if (plan_.has_several_views(access.resource)) uses.back().role = Use::Role::kSummary;
  }
  return uses;
}

/// The offsets within `window` from the first to beyond the last byte that some task writes, or
/// reads without reading all of the window. Both are the window's width if there is no such byte.
std::pair<std::size_t, std::size_t> RunBoundary::shared_part(
    const planning::Operand& window) const {
  const Region& whole = table_.region_of(window);
  std::size_t begin = end_of(whole);
  std::size_t end = whole.offset;
  plan_.for_each_access_near(window.resource, whole, [&](const Plan::PieceAccess& other) {
    const planning::Operand& operand = *other.operand;
    const Region& region = table_.region_of(operand);
    const bool reads_all = operand.window != planning::kNone && operand.mode == AccessMode::kRead &&
                           holds(region, whole);
    if (region.empty() || reads_all || !may_overlap(region, whole)) return;
    begin = std::min(begin, std::max(region.offset, whole.offset));
    end = std::max(end, std::min(end_of(region), end_of(whole)));
  });
  return {begin - whole.offset, std::max(begin, end) - whole.offset};
}

void RunBoundary::enter_hazards(Op& summary, std::span<const Use> uses) {
  inherited_.reserve(uses.size());
  // Reads go first, or one of their joins could come to wait for the summary op itself.
  for (const bool reads : {true, false}) enter_hazards(summary, uses, reads);
}

void RunBoundary::enter_hazards(Op& summary, std::span<const Use> uses, bool reads) {
  const Use* next = uses.data();
  for (const auto& [access, memory] : plan_.layout().boundary) {
    const Use& use = *next++;
    if (use.region.empty() || (use.mode == AccessMode::kRead) != reads) continue;
    const auto note = [&, resource = access.resource](const HazardCell<HazardRef>& cell,
                                                      Region part) {
      HazardCell<HazardRef> before;
      cell.for_each_conflict(use.mode, [&](const HazardRef& op, bool) {
        if (op->has_succeeded() || op.get() == &summary) return;
        HazardRef kept(*op);
        &op == &cell.writer ? void(before.writer = std::move(kept))
                            : before.readers.push_back(std::move(kept));
      });
      part.offset -= table_.targets()[resource].shift;
      if (before.writer || !before.readers.empty())
        inherited_.push_back({resource, part, std::move(before)});
    };
    const auto enter = [&, in = memory](const Use& part) {
      if (!part.region.empty())
        use.buffer->hazards().add(summary, part, in, /*is_home=*/false, note);
    };
    if (!reads || access.window == planning::kNone) {
      enter(use);
      continue;
    }
    // A window may wait for joins as a task does. Otherwise each run that reads a growing window
    // would depend on every run before it. But a join stands for all its bytes or none, so it must
    // not cover bytes that other tasks of the run use differently.
    const auto [begin, end] = shared_part(access);
    const auto enter_range = [&](std::size_t from, std::size_t to, Use::Role role) {
      enter({use.buffer, linear(use.region.offset + from, to - from), use.mode, role});
    };
    enter_range(0, begin, Use::Role::kTask);
    enter_range(begin, end, Use::Role::kSummary);
    enter_range(end, use.region.width, Use::Role::kTask);
  }
}

void RunBoundary::for_each_predecessor(planning::NodeId node,
                                       const std::function<void(Op&, const Use&)>& visit) {
  if (inherited_by_resource_.empty()) {
    std::map<planning::ResourceId, std::vector<const Inherited*>> lists;
    for (const Inherited& entry : inherited_) lists[entry.resource].push_back(&entry);
    for (auto& [resource, list] : lists)
      inherited_by_resource_.try_emplace(resource, std::move(list));
  }
  plan_.graph().for_each_access(node, [&](const planning::Operand& operand) {
    const auto index = inherited_by_resource_.find(operand.resource);
    const Region& region = table_.region_of(operand);
    if (index == inherited_by_resource_.end() || region.empty()) return;
    index->second.finder.for_each_near(region, [&](std::size_t position) {
      const Inherited& entry = *index->second.entries[position];
      if (!may_overlap(entry.region, region)) return;
      entry.cell.for_each_conflict(operand.mode, [&](const HazardRef& earlier, bool) {
        visit(*earlier, table_.use_of(operand));
      });
    });
  });
}

void RunBoundary::for_each_conflict(const Use& use,
                                    const std::function<void(planning::NodeId, EdgeKind)>& visit) {
  const std::span<const BindingTable::Target> targets = table_.targets();
  if (resources_by_buffer_.empty()) {
    resources_by_buffer_.reserve(targets.size());
    for (const BindingTable::Target& target : targets)
      resources_by_buffer_.emplace_back(target.buffer, resources_by_buffer_.size());
    std::ranges::sort(resources_by_buffer_);
  }
  for (const auto& [buffer, resource] :
       std::ranges::equal_range(resources_by_buffer_, use.buffer, {},
                                &decltype(resources_by_buffer_)::value_type::first)) {
    Region in_resource = use.region;
    in_resource.offset -= targets[resource].shift;
    // The use may begin before the resource does, if the resource is bound to a later part of the
    // buffer.
    if (static_cast<std::ptrdiff_t>(in_resource.offset) < 0) {
      if (static_cast<std::ptrdiff_t>(end_of(in_resource)) <= 0) continue;
      in_resource = linear(0, end_of(in_resource));
    }
    // With windows, the planned last writer may write other bytes in this run. Its failure then
    // must not pass along the edge. A reader finds any real failure in the coherence directory.
    const bool needs_result = is_reading(use.mode) && !plan_.has_windows(resource);
    plan_.for_each_exit_near(resource, in_resource, [&, id = resource](const planning::Exit& exit) {
      if (!may_overlap(table_.use_of(id, exit.region, use.mode).region, use.region)) return;
      if (exit.writer != planning::kNone)
        visit(exit.writer, needs_result ? EdgeKind::kData : EdgeKind::kOrderOnly);
      if (use.mode == AccessMode::kRead) return;
      for (const planning::NodeId reader :
           plan_.compiled().dependencies().exit_readers[exit.readers])
        visit(reader, EdgeKind::kOrderOnly);
    });
  }
}

}  // namespace tideline::scheduler
