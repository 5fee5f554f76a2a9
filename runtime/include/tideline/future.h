#pragma once

#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>

#include <tideline/closure.h>
#include <tideline/export.h>
#include <tideline/task.h>

namespace tideline {

namespace detail {

/// The `kResultBytes` of a task whose closure type `has_result`, and those of the running task.
/// The last of them starts as 0. They live as long as any handle.
TIDELINE_API void* result_of(const Task& task);
TIDELINE_API void* own_result();

/// Throws for a future whose function did not run, or whose value was moved out.
[[noreturn]] TIDELINE_API void throw_no_value(const Task& task);

/// Calls `resume(coroutine)` in a new task once `task` is done. Returns false, and does nothing, if
/// `task` is done already.
TIDELINE_API bool resume_after(const Task& task, void (*resume)(void*), void* coroutine);

/// Where a future's value is: on the heap, so that it goes with the last future.
template <class T>
class Result {
 public:
  static constexpr bool kIsInTask = false;

  static Result create() { return Result(std::make_shared<std::optional<T>>()); }
  Result() = default;

  template <class Make>
  void set(Make make) const {
    value_->emplace(make());
  }

  T get(const Task& task, bool may_move) const {
    if (value_ == nullptr) throw_no_value(task);
    std::optional<T>& kept = *value_;
    if (!kept) throw_no_value(task);
    if constexpr (std::is_copy_constructible_v<T>) {
      if (!may_move || value_.use_count() != 1) return *kept;
    }
    T value = std::move(*kept);
    kept.reset();
    return value;
  }

 private:
  explicit Result(std::shared_ptr<std::optional<T>> value) : value_(std::move(value)) {}

  std::shared_ptr<std::optional<T>> value_;
};

/// A small plain value lies in the task's own memory. The last byte says whether it is there.
template <class T>
  requires(std::is_trivially_copyable_v<T> && std::is_copy_constructible_v<T> &&
           sizeof(T) < kResultBytes && alignof(T) <= alignof(void*))
class Result<T> {
 public:
  static constexpr bool kIsInTask = true;

  static Result create() { return {}; }

  template <class Make>
  void set(Make make) const {
    void* const memory = own_result();
    new (memory) T(make());
    static_cast<char*>(memory)[kResultBytes - 1] = 1;
  }

  T get(const Task& task, bool) const {
    const void* const memory = result_of(task);
    if (memory == nullptr || static_cast<const char*>(memory)[kResultBytes - 1] == 0)
      throw_no_value(task);
    return *std::launder(static_cast<const T*>(memory));
  }
};

template <>
class Result<void> {
 public:
  static constexpr bool kIsInTask = false;

  static Result create() { return {}; }
  static void set(auto make) { make(); }
  static void get(const Task&, bool) {}
};

/// What `Function` returns when a task calls it with `Arguments`.
template <class Function, class... Arguments>
using ValueOf = std::decay_t<std::invoke_result_t<
    std::decay_t<Function>&, decltype(std::declval<Captured<std::decay_t<Arguments>>&>().get(
                                 std::declval<const Binding*&>()))...>>;

/// The function of an `async` task: it calls the user's, and stores the value.
template <class Function, class T>
struct Returning {
  static constexpr bool kKeepsResultInTask = Result<T>::kIsInTask;

  template <class... Values>
  void operator()(Values&&... values) {
    result.set([&]() -> T { return std::invoke(function, std::forward<Values>(values)...); });
  }

  [[no_unique_address]] Function function;
  [[no_unique_address]] Result<T> result;
};

}  // namespace detail

/// A task with a value: the result of `TaskBuilder::async`. Copies share the value.
template <class T>
class Future : public Task {
 public:
  Future() = default;

  /// Waits as `wait` does, and returns the function's value. Throws `kCancelled` if the task ended
  /// well without running, unless `T` is void. A `T` that cannot be copied is moved out, so only
  /// one call gets it.
  T get() const& {
    wait();
    return result_.get(*this, /*may_move=*/false);
  }
  /// The same, but the last future of a task moves the value out.
  T get() && {
    wait();
    return result_.get(*this, /*may_move=*/true);
  }

 private:
  friend detail::Internals;

  Future(Task task, detail::Result<T> result) : Task(std::move(task)), result_(std::move(result)) {}

  [[no_unique_address]] detail::Result<T> result_;
};

namespace detail {

template <class Awaited>
struct Awaiter {
  bool await_ready() const { return awaited.done(); }

  template <class Handle>
  bool await_suspend(Handle coroutine) const {
    return resume_after(
        awaited, [](void* address) { Handle::from_address(address).resume(); },
        coroutine.address());
  }

  auto await_resume() {
    if constexpr (std::is_same_v<Awaited, Task>) {
      awaited.wait();
    } else {
      return std::move(awaited).get();
    }
  }

  Awaited awaited;
};

}  // namespace detail

/// Suspends a coroutine until the task is done, and then acts as `wait` or `get`. The coroutine
/// holds no thread meanwhile, and resumes as a new `.always()` call with no parent. If the task is
/// done already, the coroutine simply goes on.
inline detail::Awaiter<Task> operator co_await(Task task) { return {std::move(task)}; }

template <class T>
detail::Awaiter<Future<T>> operator co_await(Future<T> future) {
  return {std::move(future)};
}

}  // namespace tideline
