#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <utility>

#include <tideline/internals.h>

namespace tideline {

/// A counter that numbers tasks from 0 in order of submission, whatever order they run in. A task
/// takes a number with `numbered`, and reads it with `this_task::number`. A recorded task gets a
/// new number in each run, and a repetition reserves numbers for all its possible rounds.
///
/// For each number, either its task succeeds or the number is reported once as lost. Thread-safe.
class Sequence {
 public:
  /// Called when the numbers `[first, end)` are lost, because their tasks failed, were skipped or
  /// cancelled, or were in rounds that never ran. `error` holds an `Error`. The function is called
  /// on any thread, and must not block.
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
