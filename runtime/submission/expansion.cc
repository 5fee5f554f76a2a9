#include "runtime/submission/expansion.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/submission/chunking.h"
#include "runtime/submission/fold_tree.h"
#include "runtime/submission/split_launch.h"
#include "runtime/submission/task_validator.h"

namespace tideline {
namespace {

class Expansion : public TaskValidator {
 public:
  Expansion(const ExpansionTarget& target, const detail::TaskSpec& spec)
      : TaskValidator(target.scheduler, spec, target.is_recorded), sink_(target.sink), step_(spec) {
    step_.is_split = step_.uses_all_devices = false;
    for (Access& access : step_.extras.edit().uses) access.division = {};
  }

  void expand(const detail::ClosureWork& work) {
    collect_views(work.arguments);
    for (const Access& access : spec_.extras->delegated)
      views_.push_back(detail::argument_of(access));
    if (spec_.is_split || std::ranges::any_of(views_, has_part_function)) refuse_all_but_launches();
    take(work);
    begin(std::span(&spec_.device, 1));
    const Arguments arguments = arguments_of_step(work.arguments, 0);
    hand_over_partials();
    sink_.add(step_, detail::ClosureWork{work.type, work.closure, arguments});
    add_folds();
  }

  void expand(const detail::LaunchWork& work) {
    if (!spec_.extras->delegated.empty())
      throw_invalid("a launch that is split, or that reduces, cannot have delegates()");
    collect_views(work.arguments);
    Signature signature;
    if (spec_.is_split || std::ranges::any_of(views_, has_part_function))
      return expand_into_chunks(work, signature);
    take(work, signature);
    check_on_devices(work, signature);
    begin(std::span(&spec_.device, 1));
    const Arguments arguments = arguments_of_step(work.arguments, 0);
    detail::LaunchWork step = work;
    step.arguments = arguments;
    sink_.add(step_, step, StepSink::Role::kWork);
    add_folds();
  }

  [[noreturn]] static void refuse_all_but_launches() {
    throw_invalid("split() and part_by() are only for a launch, and reduce() only for an argument");
  }

 private:
  using Arguments = SmallVector<detail::Argument, 12>;

  static bool has_part_function(const detail::Argument& view) {
    return division_of(view) == detail::Division::Kind::kElements;
  }

  void collect_views(std::span<const detail::Argument> arguments) {
    for (const detail::Argument& argument : arguments) {
      if (argument.view != nullptr) views_.push_back(argument);
    }
    for (const Access& access : spec_.extras->uses) {
      views_.push_back(detail::argument_of(access));
      if (is_reduction(views_.back())) refuse_all_but_launches();
      is_recorded_ ? check_owner(scheduler_, access.view) : check_eager(scheduler_, access.view);
    }
  }

  void check_on_devices(const detail::LaunchWork& work, const Signature& signature) const {
    for (const scheduler::Device* device : devices_)
      check(*detail::Internals::variants(work.kernel).on(device->core()), work, signature, *device);
  }

  void expand_into_chunks(const detail::LaunchWork& work, Signature& signature) {
    if (spec_.is_split && spec_.extras->sequence)
      throw_invalid("a split launch cannot be numbered()");
    take_arguments(work, signature);
    // The rules have settled the modes of bare views, and found the writes that may discard.
    for (std::size_t index = 0; index < uses_.size(); ++index) {
      views_[index].mode = uses_[index].mode;
      views_[index].is_bare = false;
    }
    const KernelVariants& kernel = detail::Internals::variants(work.kernel);
    find_devices_for_chunks(kernel, work.grid);
    check_on_devices(work, signature);
    const LaunchFacts facts = signature.facts(work);
    const SplitLaunch launch(kernel.on(devices_[0]->core())->info(), facts, views_);

    Chunks chunks;
    chunks.push_back({{0, launch.rows()}, nullptr});
    if (spec_.is_split) {
      launch.check();
      drop_devices_without_room(launch);
      workload_.bytes = static_cast<double>(scheduler::bytes_of(uses_));
      workload_.stated_seconds = spec_.seconds;
      chunks = cut_into_chunks(scheduler_,
                               {launch, workload_, devices_, spec_.uses_all_devices, is_recorded_});
      step_.extras.edit().devices.clear();
    } else if (const scheduler::MemorySpace* memory = scheduler_.memory_space(*devices_[0]);
               memory != nullptr && devices_.size() == 1) {
      memory->check_fit(launch.uses(chunks[0].rows));
    }

    // The user's functions are called only before the first step, since they may throw or wait.
    SmallVector<SplitLaunch::Rows, 8> rows;
    SmallVector<DeviceContext*, 8> places;
    SmallVector<detail::Region, 32> parts;  // By chunk, and then by view.
    for (const PlacedChunk& chunk : chunks) {
      rows.push_back(chunk.rows);
      places.push_back(spec_.is_split ? chunk.device : spec_.device);
      for (std::size_t view = 0; view < views_.size(); ++view)
        parts.push_back(launch.part(view, chunk.rows));
    }
    launch.check_parts(rows);

    begin(places);
    for (std::size_t index = 0; index < chunks.size(); ++index) {
      const double share = launch.share_of(rows[index]);
      step_.device = places[index];
      if (spec_.seconds > 0) step_.seconds = share * spec_.seconds;
      add_chunk(work, {launch.axis(), rows[index].begin, rows[index].end, share},
                std::span(parts).subspan(index * views_.size(), views_.size()), index);
    }
    add_folds();
  }

  /// Unfit devices get no chunk, unless they were named or no other is left.
  template <class Predicate>
  void drop_devices(Predicate is_unfit) {
    if (!spec_.uses_all_devices && !std::ranges::all_of(devices_, is_unfit))
      devices_.erase_if(is_unfit);
  }

  void drop_devices_without_room(const SplitLaunch& launch) {
    if (spec_.uses_all_devices || devices_.size() == 1) return;
    // A chunk in the middle has both of its halos.
    const std::size_t begin = launch.rows() / launch.unit() / 2 * launch.unit();
    const auto uses = launch.uses({begin, std::min(begin + launch.unit(), launch.rows())});
    drop_devices(
        [&](const scheduler::Device* device) { return !has_room(scheduler_, *device, uses); });
  }

  void find_devices_for_chunks(const KernelVariants& kernel, const Grid& grid) {
    if (devices_.empty()) {
      devices_ = allowed_devices();
      drop_devices([&](const scheduler::Device* device) { return !kernel.find(device->core()); });
      drop_devices([](const scheduler::Device* device) { return device->is_lost(); });
      drop_devices([&](const scheduler::Device* device) {
        return !takes_groups(kernel.on(device->core())->info(), grid);
      });
    }
    for (const scheduler::Device* device : devices_) {
      if (kernel.on(device->core())->info().portable) continue;
      throw_invalid(
          "kernel \"{}\" cannot run in chunks: on {} it is a native image, which would not see the "
          "ids and views of the whole launch; use portable source",
          kernel.name(), device->name());
    }
  }

  /// Finishes the checks, and makes the partial results for a step in each of `places`.
  void begin(std::span<DeviceContext* const> places) {
    SmallVector<scheduler::Use, 8> uses;
    for (const detail::Argument& view : views_)
      uses.push_back({view.view->buffer.get(), view.view->region, view.mode});
    std::size_t awaited_steps = places.size();
    for (const detail::Argument& view : views_) {
      if (!is_reduction(view)) continue;
      check_is_alone(view);
      awaited_steps +=
          folds_.emplace_back(scheduler_, *view.view, *view.division, places).awaited_steps();
    }
    sink_.begin(uses, awaited_steps);
    for (FoldTree& tree : folds_) tree.make_partials(sink_, spec_);
  }

  void check_is_alone(const detail::Argument& reduced) const {
    const detail::View& view = *reduced.view;
    for (const detail::Argument& other : views_) {
      if (&other == &reduced || other.view->buffer != view.buffer || view.region.empty() ||
          other.view->region.empty() || !scheduler::may_overlap(other.view->region, view.region))
        continue;
      throw_invalid(
          "it reduces into its view number {}, so it may not also use those bytes in number {}",
          &reduced - views_.data() + 1, &other - views_.data() + 1);
    }
  }

  /// The arguments for a step, with its partial results in place of the reductions' views.
  Arguments arguments_of_step(std::span<const detail::Argument> whole, std::size_t step) const {
    Arguments arguments;
    for (const detail::Argument& argument : whole) arguments.push_back(argument);
    const detail::Argument* view = views_.data();
    const FoldTree* tree = folds_.data();
    for (detail::Argument& argument : arguments) {
      if (argument.view == nullptr) continue;
      argument = *view++;
      if (is_reduction(argument)) argument.view = &tree++->partial(step);
      argument.division = nullptr;
    }
    return arguments;
  }

  /// A call's children reduce into its partial results, so it delegates those in place of the
  /// views.
  void hand_over_partials() {
    const FoldTree* tree = folds_.data();
    const std::size_t first_delegated = views_.size() - step_.extras->delegated.size();
    for (std::size_t index = 0; index < views_.size(); ++index) {
      if (!is_reduction(views_[index])) continue;
      const detail::View& partial = tree++->partial(0);
      sink_.note_partial(views_[index], partial);
      if (index >= first_delegated)
        step_.extras.edit().delegated[index - first_delegated] = {partial, AccessMode::kReadWrite};
    }
  }

  void add_chunk(detail::LaunchWork work, detail::Chunk chunk,
                 std::span<const detail::Region> parts, std::size_t step) {
    Arguments arguments = arguments_of_step(work.arguments, step);
    SmallVector<detail::View, 8> views;
    views.reserve(parts.size());  // The arguments point into it.
    SmallVector<std::size_t, 8> origins;
    for (detail::Argument& argument : arguments) {
      if (argument.view == nullptr) continue;
      const std::size_t index = origins.size();
      origins.push_back(0);
      if (!is_partitioned(views_[index])) continue;
      detail::View& view = views.emplace_back(*argument.view);
      view.region = parts[index];
      const std::size_t distance = view.region.offset - argument.view->region.offset;
      origins.back() = view.is_tile && distance != 0 ? distance / view.region.pitch : distance;
      argument.view = &view;
    }
    for (std::size_t index = 0; index < step_.extras->uses.size(); ++index)
      step_.extras.edit().uses[index].view.region = parts[origins.size() + index];
    chunk.origins = origins;
    work.arguments = arguments;
    work.chunk = &chunk;
    sink_.add(step_, work, StepSink::Role::kWork);
  }

  void add_folds() {
    for (const FoldTree& tree : folds_) tree.add_folds(sink_, spec_);
  }

  StepSink& sink_;
  detail::TaskSpec step_;
  SmallVector<detail::Argument, 8>
      views_;                    // Those among the arguments, and then those of `.uses()`.
  std::vector<FoldTree> folds_;  // One for each reduction.
};

void refuse_steps(const ExpansionTarget& target, const detail::TaskSpec& spec) {
  TaskValidator::labelled(Expansion(target, spec),
                          [](Expansion&) { Expansion::refuse_all_but_launches(); });
}

}  // namespace

void expand(const ExpansionTarget& target, const detail::TaskSpec& spec,
            const detail::LaunchWork& work) {
  TaskValidator::labelled(Expansion(target, spec), [&](Expansion& task) { task.expand(work); });
}

void expand(const ExpansionTarget& target, const detail::TaskSpec& spec,
            const detail::ClosureWork& work) {
  TaskValidator::labelled(Expansion(target, spec), [&](Expansion& task) { task.expand(work); });
}

void expand(const ExpansionTarget& target, const detail::TaskSpec& spec, const detail::CopyWork&) {
  refuse_steps(target, spec);
}

void expand(const ExpansionTarget& target, const detail::TaskSpec& spec, const detail::FillWork&) {
  refuse_steps(target, spec);
}

}  // namespace tideline
