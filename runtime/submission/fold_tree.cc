#include "runtime/submission/fold_tree.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "runtime/submission/checks.h"

namespace tideline {
namespace {

/// Small results are bound by the latency of each level of the tree, so one fold takes many. Large
/// ones are bound by their transfers, which a binary tree spreads over all links.
constexpr std::size_t kMostSmallBytes = 64 << 10;
constexpr std::size_t kSmallFanIn = 8;
constexpr std::size_t kLargeFanIn = 2;

/// Block number `index` of `count`: some rows of a tile, or else some elements. If a tile has fewer
/// rows than blocks, each row has the same number of those.
detail::View block_of(detail::View view, std::size_t index, std::size_t count) {
  if (count == 1) return view;
  detail::Region& region = view.region;
  if (view.is_tile && count > region.rows) {
    const std::size_t in_row = count / region.rows;
    detail::View row = block_of(view, index / in_row, region.rows);
    row.is_tile = false;
    const detail::Region piece = block_of(std::move(row), index % in_row, in_row).region;
    region = {piece.offset, piece.width, 1, region.pitch};
    return view;
  }
  const std::size_t size = view.is_tile ? region.rows : region.width / view.element_size;
  const std::size_t begin = size * index / count, end = size * (index + 1) / count;
  region = view.is_tile ? detail::Region{region.offset + begin * region.pitch, region.width,
                                         end - begin, region.pitch}
                        : scheduler::linear(region.offset + begin * view.element_size,
                                            (end - begin) * view.element_size);
  return view;
}

}  // namespace

FoldTree::FoldTree(scheduler::Scheduler& scheduler, const detail::View& total,
                   const detail::Division& division, std::span<DeviceContext* const> places)
    : total_(total),
      reducer_{division.reduction, division.number, total.element_size},
      places_(places),
      is_wrapped_(total.buffer->directory().external_data() != nullptr) {
  if (division.reduction > Reduction::kMax)
    throw_invalid("{} is no Reduction", static_cast<int>(division.reduction));
  if (total.window && total.window->count.param && !total.window->count.param->max)
    throw_invalid(
        "the count of a window for reduce() needs a bound: make it with param(value, max)");

  const std::size_t fan_in = total.region.bytes() <= kMostSmallBytes ? kSmallFanIn : kLargeFanIn;
  std::vector<std::size_t> level(places.size());
  std::iota(level.begin(), level.end(), 0);
  while (level.size() > fan_in) {
    std::vector<std::size_t> next;
    for (std::size_t first = 0; first < level.size(); first += fan_in) {
      const auto group = std::span(level).subspan(first, std::min(fan_in, level.size() - first));
      if (group.size() > 1) plan(scheduler, group.subspan(1), group[0]);
      next.push_back(group[0]);
    }
    level = std::move(next);
  }
  plan(scheduler, level, 0);
}

void FoldTree::plan(scheduler::Scheduler& scheduler, std::span<const std::size_t> inputs,
                    std::size_t output) {
  Kernel kernel = scheduler.fold_kernels().get(reducer_, inputs.size());
  DeviceContext* device = places_[output];
  if (device != nullptr && !kernel.runs_on(*device)) device = nullptr;

  // Half of the memory leaves room for the rounding of each block.
  const std::size_t bytes = 2 * (inputs.size() + 1) * total_.region.bytes();
  std::size_t blocks = 1;
  for (const auto& candidate : scheduler.devices()) {
    const scheduler::MemorySpace* const memory = scheduler.memory_space(*candidate);
    if (memory != nullptr && !total_.window && (device == nullptr || device == candidate.get()))
      blocks = std::max(blocks, divide_up(bytes, memory->capacity()));
  }
  if (total_.is_tile && blocks > std::max<std::size_t>(total_.region.rows, 1))
    blocks = round_up(blocks, total_.region.rows);
  folds_.push_back({{inputs.begin(), inputs.end()}, output, std::move(kernel), device, blocks});
}

void FoldTree::make_partials(StepSink& sink, const detail::TaskSpec& task) {
  detail::TaskSpec spec = {task.name, task.location};
  spec.extras.edit().devices = task.extras->devices;
  const detail::Region& region = total_.region;
  const std::size_t columns = region.width / total_.element_size;
  std::string name = total_.buffer->name();
  if (!name.empty()) name = "partial result of " + name;
  partials_.reserve(places_.size());
  for (DeviceContext* const place : places_) {
    spec.device = place;
    detail::View view = sink.make_partial(region.rows * columns, reducer_, spec, name);
    if (total_.is_tile) view = detail::tile(view, 0, region.rows, columns, columns);
    if (total_.window) view = detail::window(view, {}, total_.window->count);
    partials_.push_back(std::move(view));
  }
}

void FoldTree::add_folds(StepSink& sink, const detail::TaskSpec& task) const {
  detail::TaskSpec spec = {task.name.empty() ? "fold" : "fold of " + task.name, task.location};
  spec.priority = task.priority;
  for (const Fold& fold : folds_) {
    spec.device = fold.device;
    if (places_[fold.output] == nullptr) spec.extras.edit().devices = task.extras->devices;
    for (std::size_t block = 0; block < fold.blocks; ++block) add_fold(sink, spec, fold, block);
  }
}

void FoldTree::add_fold(StepSink& sink, const detail::TaskSpec& spec, const Fold& fold,
                        std::size_t block) const {
  const bool is_last = &fold == &folds_.back();
  const detail::View output =
      block_of(is_last ? total_ : partials_[fold.output], block, fold.blocks);
  SmallVector<detail::Argument, 2 + kSmallFanIn> arguments;
  arguments.push_back({&output, AccessMode::kReadWrite});
  static constexpr std::size_t kNoStride = 0;
  if (!output.is_tile) arguments.push_back(detail::kernel_argument(kNoStride));
  SmallVector<detail::View, kSmallFanIn> inputs;
  for (const std::size_t input : fold.inputs) {
    detail::View& view = inputs.emplace_back(block_of(partials_[input], block, fold.blocks));
    view.region = scheduler::linear(view.region.offset, view.region.bytes());
    view.is_tile = false;
    arguments.push_back({&view, AccessMode::kRead});
  }

  Range range(output.region.width / output.element_size, output.region.rows);
  if (output.window) static_cast<detail::Amount&>(range.x) = output.window->count;
  sink.add(spec, {fold.kernel, Grid(), arguments, &range, /*is_range=*/true},
           is_last && is_wrapped_ ? StepSink::Role::kAwaitedFold : StepSink::Role::kFold);
}

}  // namespace tideline
