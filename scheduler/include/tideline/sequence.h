#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <utility>

#include <tideline/internals.h>

namespace tideline {

/// Numbers tasks from 0 in the order of their submission, whatever order they run in. A task joins
/// with `numbered`, and reads `this_task::number`. A recorded task gets a new number at each run,
/// and a repetition takes the numbers of all the rounds that it may make. Thread-safe.
///
/// Each number belongs to a task that ends well, or is reported as lost, once.
class Sequence {
 public:
  /// Hears that the tasks from `first` up to `end` failed, were skipped or cancelled, or were in
  /// rounds that were not made. It gets an `Error`, is called on any thread, and must not block.
  using OnLoss =
      std::function<void(std::uint64_t first, std::uint64_t end, const std::exception_ptr& error)>;

  explicit Sequence(OnLoss on_loss = nullptr) : on_loss_(std::move(on_loss)) {}

  /// The number that the next task will get.
  std::uint64_t next() const { return next_.load(); }

 private:
  friend detail::Internals;

  /// Returns the first of `count` new numbers.
  std::uint64_t take(std::uint64_t count) { return next_.fetch_add(count); }
  void lose(std::uint64_t first, std::uint64_t end, const std::exception_ptr& error) const {
    if (on_loss_) on_loss_(first, end, error);
  }

  const OnLoss on_loss_;
  std::atomic<std::uint64_t> next_{0};
};

}  // namespace tideline
