#include "scheduler/recording/recorded.h"

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::Operand;
using planning::ResourceId;

namespace {

/// Releases `graph` without recursion, because a chain of nested graphs may overflow the stack.
void drop(std::shared_ptr<const Recorded> graph) {
  thread_local std::vector<std::shared_ptr<const Recorded>>* to_drop = nullptr;
  if (to_drop != nullptr) return to_drop->push_back(std::move(graph));
  std::vector<std::shared_ptr<const Recorded>> left;
  to_drop = &left;
  for (graph.reset(); !left.empty(); graph.reset()) {
    graph = std::move(left.back());
    left.pop_back();
  }
  to_drop = nullptr;
}

}  // namespace

void refuse_to_bind_round() {
  throw_invalid("a graph's round() cannot be bound: its repetition gives it a value");
}

BodyArena::~BodyArena() {
  for (Body* body : bodies_) {
    if (body != nullptr) body->~Body();
  }
}

ResourceId Recorded::find(const BufferState& buffer) const {
  const auto known = resource_ids_.find(&buffer);
  return known != resource_ids_.end() ? known->second : kNone;
}

std::uint32_t Recorded::round_id() const {
  const auto known = param_ids_.find(round.get());
  return known != param_ids_.end() ? known->second : kNone;
}

Recorded Recorded::detached() const {
  Recorded copy = branch();
  // The scratch of a nested graph has a resource for each inclusion, and no entry of its own.
  for (const auto& [buffer, resource] : resource_ids_)
    copy.graph.resources[resource].is_scratch = own_scratch_.contains(buffers[resource]);
  return copy;
}

ResourceId Recorded::resource_of(const std::shared_ptr<BufferState>& buffer) {
  const ResourceId known = find(*buffer);
  return known != kNone ? known : resource_ids_[buffer.get()] = add_resource(buffer);
}

ResourceId Recorded::add_resource(const std::shared_ptr<BufferState>& buffer) {
  const CoherenceDirectory& directory = buffer->directory();
  graph.resources.push_back({directory.size(), directory.alignment(), directory.is_placeholder()});
  buffers.push_back(buffer);
  extents_.emplace_back();
  return static_cast<ResourceId>(buffers.size() - 1);
}

void Recorded::extend(ResourceId resource, const Extent& more) {
  Extent& extent = extents_[resource];
  extent = {std::min(extent.begin, more.begin), std::max(extent.end, more.end),
            extent.is_written || more.is_written};
}

std::uint32_t Recorded::id_of(const detail::ParamRef& param) {
  if (!param) return kNone;
  const auto [entry, is_new] =
      param_ids_.try_emplace(param.get(), static_cast<std::uint32_t>(params.size()));
  if (is_new) params.push_back(param);
  return entry->second;
}

std::uint32_t Recorded::add_window(Window window) {
  window.offset_param = id_of(window.shape.offset.param);
  window.count_param = id_of(window.shape.count.param);
  windows.push_back(std::move(window));
  return static_cast<std::uint32_t>(windows.size() - 1);
}

void Recorded::include(std::shared_ptr<const Recorded> inner,
                       std::span<const Substitution> substitutions, std::string_view name,
                       std::source_location location) {
  const std::size_t tasks = std::max<std::size_t>(inner->total_tasks(), 1);
  planning::Graph::check_size(total_tasks() + tasks);
  const Recorded* const address = inner.get();
  inclusions.push_back(
      {graph.add({.location = location}, name, {}),
       {address, [inner = std::move(inner)](const Recorded*) mutable { drop(std::move(inner)); }},
       {substitutions.begin(), substitutions.end()}});
  inner_tasks_ += tasks;
}

void Recorded::add_uses_of(const Recorded& other) {
  for (const auto& [buffer, resource] : other.resource_ids_)
    extend(resource_of(other.buffers[resource]), other.extents_[resource]);
  for (const auto& [param, id] : other.param_ids_) id_of(other.params[id]);
}

void Recorded::substitute(const Recorded& inner, std::span<const Substitution> substitutions) {
  for (const std::shared_ptr<BufferState>& scratch : inner.own_scratch_)
    resource_ids_.erase(scratch.get());
  // Remove all before adding any, because two bindings may swap their buffers.
  Recorded replacements;
  for (const auto& [from, to, param, value] : substitutions) {
    if (param) {
      param_ids_.erase(param.get());
      replacements.id_of(value);
      continue;
    }
    const auto [begin, end, is_written] =
        extents_[resource_ids_.extract(from.buffer.get()).mapped()];
    const std::size_t shift = to.region.offset - from.region.offset;
    const ResourceId resource = replacements.resource_of(to.buffer);
    if (end != 0) replacements.extend(resource, {begin + shift, end + shift, is_written});
  }
  add_uses_of(replacements);
}

std::string Recorded::user_of(ResourceId resource) const {
  for (planning::NodeId node = 0; node < graph.size(); ++node) {
    for (const std::uint32_t operand : graph.operands_of[node]) {
      if (graph.operands[operand].resource == resource) return graph.label(node);
    }
  }
  return "no task";
}

void Recorded::check(const detail::ParamRef& param, const detail::ParamInfo& value) const {
  if (!param_ids_.contains(param.get()))
    throw_invalid("a parameter was bound that no task of the graph uses");
  if (!param->max) return;
  if (!value.max)
    throw_invalid("a parameter that is bounded by {} was bound to one with no bound", *param->max);
  if (*value.max > *param->max) {
    throw_invalid("a parameter that is bounded by {} was bound to {}", *param->max,
                  static_cast<std::int64_t>(*value.max));
  }
}

Recorded::Target Recorded::target_of(const Substitution& substitution, ResourceId resource) const {
  const Region& from = substitution.from.region;
  const Region& to = substitution.to.region;
  const std::size_t element = substitution.from.element_size;
  if (graph.resources[resource].is_scratch)
    throw_invalid("{} of {} cannot be bound", buffers[resource]->label("the scratch buffer"),
                  user_of(resource));
  if (from.width != to.width) {
    throw_invalid("{} of {} has {} elements, and was bound to one of {}",
                  buffers[resource]->label(), user_of(resource), from.width / element,
                  to.width / element);
  }
  if (extents_[resource].begin < from.offset || extents_[resource].end > from.offset + from.width) {
    throw_invalid(
        "a slice of {} of {} was bound, but the graph also uses other parts of that "
        "buffer: bind a view that holds them all",
        buffers[resource]->label(), user_of(resource));
  }
  return {substitution.to.buffer, to.offset - from.offset};
}

std::vector<std::pair<ResourceId, Recorded::Target>> Recorded::retarget(
    std::span<const Substitution> substitutions) const {
  std::vector<std::pair<ResourceId, Target>> targets;
  std::vector<const void*> bound;
  for (const Substitution& substitution : substitutions) {
    if (substitution.param) {
      check(substitution.param, *substitution.value);
      bound.push_back(substitution.param.get());
      continue;
    }
    const ResourceId resource = find(*substitution.from.buffer);
    if (resource == kNone)
      throw_invalid("{} was bound that no task of the graph uses",
                    substitution.from.buffer->label("a buffer"));
    targets.emplace_back(resource, target_of(substitution, resource));
    bound.push_back(substitution.from.buffer.get());
  }
  std::ranges::sort(bound);
  if (std::ranges::adjacent_find(bound) != bound.end())
    throw_invalid("a parameter or a buffer was bound twice");
  check_no_overlap(targets);
  return targets;
}

/// The graph's edges assume that resources are disjoint, so a written resource must overlap no
/// other.
void Recorded::check_no_overlap(std::span<const std::pair<ResourceId, Target>> targets) const {
  struct Range {
    const BufferState* buffer;
    std::size_t begin;
    std::size_t end;
    ResourceId resource;
  };
  std::vector<Range> ranges;
  std::unordered_set<ResourceId> placed;
  const auto place = [&](ResourceId resource, const BufferState* buffer, std::size_t shift) {
    const Extent& extent = extents_[resource];
    if (placed.insert(resource).second && extent.end != 0)
      ranges.push_back({buffer, extent.begin + shift, extent.end + shift, resource});
  };
  for (const auto& [resource, target] : targets) place(resource, target.buffer.get(), target.shift);
  for (const auto& [resource, target] : targets) {
    if (const ResourceId unbound = find(*target.buffer); unbound != kNone)
      place(unbound, target.buffer.get(), 0);
  }
  std::ranges::sort(ranges, {},
                    [](const Range& range) { return std::pair(range.buffer, range.begin); });

  // Sweep along each buffer, and remember the range, and the written range, that end last.
  const Range* furthest = nullptr;
  const Range* furthest_written = nullptr;
  for (const Range& range : ranges) {
    const auto reaches = [&](const Range* other, std::size_t offset) {
      return other != nullptr && other->buffer == range.buffer && other->end > offset;
    };
    const bool is_written = extents_[range.resource].is_written;
    if (const Range* other = is_written ? furthest : furthest_written;
        reaches(other, range.begin)) {
      throw_invalid(
          "the bindings make {} of {} overlap {} of {}, and one of the two is "
          "written",
          buffers[range.resource]->label("a buffer"), user_of(range.resource),
          buffers[other->resource]->label("another buffer"), user_of(other->resource));
    }
    if (!reaches(furthest, range.end)) furthest = &range;
    if (is_written) furthest_written = &range;
  }
}

}  // namespace tideline::scheduler
