#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <vector>

#include <tideline/task.h>

namespace tideline::workloads {

/// Estimates how far a run has come. A task's handle costs an event on a GPU, so the meter keeps
/// the handles of only a few evenly spaced tasks. Thread-safe.
class ProgressMeter {
 public:
  struct Reading {
    std::size_t submitted = 0;
    double ended = 0;  ///< The estimated share that has ended.
  };

  void add(const Task& task) {
    const std::lock_guard lock(mutex_);
    if (submitted_++ % stride_ != 0) return;
    sample_.push_back(task);
    if (sample_.size() < kMostKept) return;
    for (std::size_t i = 1; i < kMostKept / 2; ++i) sample_[i] = sample_[2 * i];
    sample_.resize(kMostKept / 2);
    stride_ *= 2;
  }

  Reading read() const {
    const std::lock_guard lock(mutex_);
    const auto ended = static_cast<double>(std::ranges::count_if(sample_, &Task::done));
    return {submitted_, sample_.empty() ? 0 : ended / static_cast<double>(sample_.size())};
  }

 private:
  static constexpr std::size_t kMostKept = 256;

  mutable std::mutex mutex_;
  std::vector<Task> sample_;
  std::size_t submitted_ = 0;
  std::size_t stride_ = 1;
};

}  // namespace tideline::workloads
