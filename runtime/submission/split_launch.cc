#include "runtime/submission/split_launch.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "devices/hal/launch.h"
#include "devices/hal/range.h"
#include "scheduler/regions/access_mode.h"

namespace tideline {
namespace {

using DivisionKind = detail::Division::Kind;

/// What a view is divided into: the rows of a tile, or else its elements.
std::size_t atoms_of(const detail::View& view) {
  return view.is_tile ? view.region.rows : view.region.width / view.element_size;
}

detail::Region atoms_at(const detail::View& view, std::size_t first, std::size_t count) {
  const auto& [offset, width, rows, pitch] = view.region;
  if (view.is_tile) return {offset + first * pitch, width, count, pitch};
  return scheduler::linear(offset + first * view.element_size, count * view.element_size);
}

bool overlap(const detail::Region& a, const detail::Region& b) {
  return !a.empty() && !b.empty() && a.offset < scheduler::end_of(b) &&
         b.offset < scheduler::end_of(a) && scheduler::may_overlap(a, b);
}

bool has_function(const detail::Argument& view) {
  return division_of(view) == DivisionKind::kElements;
}

using Key = SmallVector<std::uint64_t, 16>;

/// What a split adds to the key of a launch's verdict, but for the results of `part_by` functions.
Key key_of(const detail::LaunchWork& work, std::span<const detail::Argument> arguments) {
  Key key;
  key.push_back(work.is_range ? work.counts->dimensions : 0);
  for (const detail::Argument& argument : arguments) {
    if (argument.view == nullptr) continue;
    const std::uint64_t halo = is_partitioned(argument) ? argument.division->halo : 0;
    key.push_back(std::rotl(halo, 2) ^ static_cast<std::uint64_t>(division_of(argument)));
  }
  return key;
}

/// Whether each run of a plan gives a range the same `group` size along `axis`, as far as the range
/// goes. A narrower range has taller groups, and so has a very long one.
bool keeps_groups(const backend::FunctionInfo& function, const LaunchFacts& launch,
                  std::size_t axis, std::size_t group) {
  if (!launch.has_bound_count || function.required_group_size) return true;
  const ParamGrid::Groups& range = *launch.work.counts;
  if ((axis > 0 && range.x.param) || (axis > 1 && range.y.param)) return false;
  Dim3 shortest = launch.counts;
  along(shortest, axis) = group;
  return along(geometry_of_range(function, shortest, 0).group_size, axis) == group;
}

}  // namespace

SplitLaunch::SplitLaunch(const backend::FunctionInfo& function, const LaunchFacts& launch,
                         std::span<const detail::Argument> views)
    : function_(function), launch_(launch), views_(views) {
  const detail::LaunchWork& work = launch.work;
  const Geometry geometry = work.is_range
                                ? geometry_of_range(function, launch.counts, 0)
                                : geometry_of({launch.counts, group_size_of(function, work.grid)});
  axis_ = geometry.size.z != 1 ? 2 : geometry.size.y != 1 ? 1 : 0;
  if (work.is_range) axis_ = std::max<std::size_t>(axis_, work.counts->dimensions - 1);
  rows_ = along(geometry.size, axis_);
  if (!work.is_range || has_fixed_groups(function)) {
    unit_ = std::max<std::size_t>(along(geometry.group_size, axis_), 1);
    // No cut would lie between the groups of every run.
    if (work.is_range && !keeps_groups(function, launch, axis_, unit_))
      unit_ = std::max(unit_, rows_);
  }
  for (std::size_t view = 0; view < views.size(); ++view) check_division(view);
}

std::string SplitLaunch::name_of(std::size_t view) const {
  const SmallVector<ViewArgument, 8> arguments = views_of(function_, launch_);
  if (view >= arguments.size()) return "a view that was given to uses()";
  return str_format("parameter \"{}\" of kernel \"{}\"",
                    function_.portable->parameters[arguments[view].parameter].name, function_.name);
}

void SplitLaunch::check_division(std::size_t index) const {
  const detail::Argument& argument = views_[index];
  if (!is_partitioned(argument)) return;
  const detail::View& view = *argument.view;
  if (view.window)
    throw_invalid("{} is a window, which has no fixed rows to divide", name_of(index));
  const std::ptrdiff_t halo = argument.division->halo;
  if (halo < 0) throw_invalid("{} has a halo of {} rows", name_of(index), halo);
  if (halo > 0 && argument.mode != AccessMode::kRead) {
    throw_invalid("{} is written, so it cannot have a halo: its neighbours write those rows",
                  name_of(index));
  }
  if (has_function(argument) || rows_ == 0 || atoms_of(view) % rows_ == 0) return;
  throw_invalid(
      "{} has {} {}, which make no {} equal rows, one for each work-item of the last dimension; "
      "use part_by()",
      name_of(index), atoms_of(view), view.is_tile ? "rows" : "elements", rows_);
}

std::size_t SplitLaunch::halo() const {
  std::ptrdiff_t widest = 0;
  for (const detail::Argument& view : views_) {
    if (view.division != nullptr) widest = std::max(widest, view.division->halo);
  }
  return std::min<std::size_t>(widest, rows_);
}

detail::Region SplitLaunch::part(std::size_t index, Rows chunk) const {
  const detail::Argument& argument = views_[index];
  const detail::View& view = *argument.view;
  if (!is_partitioned(argument)) return view.region;
  if (chunk.begin == chunk.end) return atoms_at(view, 0, 0);
  if (!has_function(argument)) {
    const auto halo = static_cast<std::size_t>(argument.division->halo);
    const std::size_t begin = chunk.begin - std::min(halo, chunk.begin);
    const std::size_t end = chunk.end + std::min(halo, rows_ - chunk.end);
    const std::size_t atoms_in_row = atoms_of(view) / rows_;
    return atoms_at(view, begin * atoms_in_row, (end - begin) * atoms_in_row);
  }

  const auto [offset, count] = (*argument.division->elements)(chunk.begin, chunk.end);
  if (count == 0) return atoms_at(view, 0, 0);
  const std::size_t size = view.region.bytes() / view.element_size;
  const std::size_t atom = view.is_tile ? view.region.width / view.element_size : 1;
  const bool is_within = offset <= size && count <= size - offset;
  if (is_within && offset % atom == 0 && count % atom == 0)
    return atoms_at(view, offset / atom, count / atom);
  throw_invalid("for the indices from {} to {}, part_by() gives {} {} elements at offset {}, {}",
                chunk.begin, chunk.end, name_of(index), static_cast<std::ptrdiff_t>(count),
                static_cast<std::ptrdiff_t>(offset),
                is_within ? str_format("which are no whole rows of its tile's {} columns", atom)
                          : str_format("but its view has {}", size));
}

SmallVector<scheduler::Use, 8> SplitLaunch::uses(Rows chunk) const {
  SmallVector<scheduler::Use, 8> uses;
  for (std::size_t view = 0; view < views_.size(); ++view)
    uses.push_back({views_[view].view->buffer.get(), part(view, chunk), views_[view].mode});
  return uses;
}

void SplitLaunch::check() const {
  for (std::size_t index = 0; index < views_.size(); ++index) {
    const detail::Argument& view = views_[index];
    if (view.division != nullptr || view.mode == AccessMode::kRead || view.view->region.empty())
      continue;
    throw_invalid(
        "every chunk of the split launch could write all of {}; give it tl::part or part_by(), or "
        "use reduce()",
        name_of(index));
  }
  check_conflicts({});
  check_reach_once();
}

bool SplitLaunch::is_known_to_pass(const LaunchFacts& launch,
                                   std::span<const scheduler::Use> uses) {
  // The verdict says nothing of conflicts, which depend on where the views lie.
  for (const scheduler::Use& use : uses) {
    if (use.mode != AccessMode::kRead &&
        std::ranges::count(uses, use.buffer, &scheduler::Use::buffer) > 1)
      return false;
  }
  const KernelVariants& kernel = detail::Internals::variants(launch.work.kernel);
  const Key key = key_of(launch.work, launch.work.arguments);
  return !kernel.has_native() && kernel.verdicts().find(hash_of_launch(kernel, launch, key));
}

void SplitLaunch::check_parts(std::span<const Rows> chunks) const {
  if (std::ranges::any_of(views_, has_function)) check_conflicts(chunks);
}

/// A cut that stands for all others. It has the smallest chunks at both ends and in the middle.
std::vector<SplitLaunch::Rows> SplitLaunch::sample_chunks() const {
  const std::size_t units = divide_up(rows_, unit_);
  std::vector<Rows> chunks;
  std::size_t begin = 0;
  for (const std::size_t cut :
       {std::size_t{1}, std::size_t{2}, units / 2, units / 2 + 1, units - 1, units}) {
    const std::size_t end = std::min(std::min(cut, units) * unit_, rows_);
    if (end > begin) chunks.push_back({std::exchange(begin, end), end});
  }
  return chunks;
}

/// With no `chunks`, this checks the sample.
void SplitLaunch::check_conflicts(std::span<const Rows> chunks) const {
  const auto has_own_rows = [](const detail::Argument& view) {
    return division_of(view) == DivisionKind::kRows && view.division->halo == 0;
  };
  std::vector<Rows> sample;
  const auto parts_of = [&](std::size_t view) {
    if (chunks.empty()) chunks = sample = sample_chunks();
    std::vector<detail::Region> parts;
    parts.reserve(chunks.size());
    for (const Rows& chunk : chunks) parts.push_back(part(view, chunk));
    return parts;
  };
  const auto check_pair = [&](std::size_t writer, std::size_t other) {
    const std::vector<detail::Region> written = parts_of(writer), used = parts_of(other);
    for (std::size_t a = 0; a < written.size(); ++a) {
      for (std::size_t b = 0; b < used.size(); ++b) {
        if (a == b || !overlap(written[a], used[b])) continue;
        throw_invalid(
            "the chunk of rows {} to {} could write, through {}, what the chunk of rows {} to {} "
            "{} through {}",
            chunks[a].begin, chunks[a].end - 1, name_of(writer), chunks[b].begin, chunks[b].end - 1,
            views_[other].mode == AccessMode::kRead ? "reads" : "writes", name_of(other));
      }
    }
  };
  for (std::size_t writer = 0; writer < views_.size(); ++writer) {
    const detail::Argument& a = views_[writer];
    if (a.mode == AccessMode::kRead || !is_partitioned(a)) continue;
    for (std::size_t other = 0; other < views_.size(); ++other) {
      const detail::Argument& b = views_[other];
      if (a.view->buffer != b.view->buffer || !overlap(a.view->region, b.view->region)) continue;
      if (has_own_rows(a) && has_own_rows(b) && a.view->region == b.view->region) continue;
      check_pair(writer, other);
    }
  }
}

/// The proof takes microseconds, so its success is remembered among the kernel's verdicts.
void SplitLaunch::check_reach_once() const {
  const KernelVariants& kernel = detail::Internals::variants(launch_.work.kernel);
  Key key = key_of(launch_.work, views_);
  for (std::size_t view = 0; view < views_.size(); ++view) {
    if (!has_function(views_[view])) continue;
    for (const Rows& chunk : sample_chunks()) {
      const detail::Region region = part(view, chunk);
      key.push_back(region.offset - views_[view].view->region.offset);
      key.push_back(region.bytes());
    }
  }
  const std::uint64_t hash = hash_of_launch(kernel, launch_, key);
  if (kernel.verdicts().find(hash)) return;
  for (const Rows& chunk : sample_chunks()) {
    SmallVector<ViewShape, 8> parts;
    for (std::size_t view = 0; view < views_.size(); ++view) {
      const auto [offset, width, rows, pitch] = part(view, chunk);
      parts.push_back({width, rows, pitch, offset - views_[view].view->region.offset});
    }
    check_reach(kernel, launch_, {axis_, chunk.begin, chunk.end}, parts);
  }
  kernel.verdicts().keep(hash, 0);
}

}  // namespace tideline
