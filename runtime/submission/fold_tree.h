#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/submission/expansion.h"

namespace tideline {

/// One `reduce` access of a task: a partial result for each of its steps, and the launches that
/// fold those into the view. Neighbours are folded first, on their own devices, in a tree that
/// depends only on their number and size.
class FoldTree {
 public:
  /// `places` has each step's device, or null where that is open. It compiles what the folds need,
  /// and throws if `total` cannot be reduced into.
  FoldTree(scheduler::Scheduler& scheduler, const detail::View& total,
           const detail::Division& division, std::span<DeviceContext* const> places);

  /// How many of the folds the task's handle waits for: those into wrapped memory.
  std::size_t awaited_steps() const { return is_wrapped_ ? folds_.back().blocks : 0; }

  void make_partials(StepSink& sink, const detail::TaskSpec& task);
  /// It has the shape of the view.
  const detail::View& partial(std::size_t step) const { return partials_[step]; }
  void add_folds(StepSink& sink, const detail::TaskSpec& task) const;

 private:
  /// Folds some partial results into another, or, as the last one, into the view.
  struct Fold {
    std::vector<std::size_t> inputs;
    std::size_t output;
    Kernel kernel;
    DeviceContext* device;
    std::size_t blocks;  // It takes so many launches, so that each fits the device.
  };

  void plan(scheduler::Scheduler& scheduler, std::span<const std::size_t> inputs,
            std::size_t output);
  void add_fold(StepSink& sink, const detail::TaskSpec& spec, const Fold& fold,
                std::size_t block) const;

  const detail::View& total_;
  const scheduler::Reducer reducer_;
  const std::span<DeviceContext* const> places_;
  const bool is_wrapped_;
  std::vector<Fold> folds_;
  std::vector<detail::View> partials_;
};

}  // namespace tideline
