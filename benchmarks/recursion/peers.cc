#include <array>
#include <memory>
#include <numeric>

#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <taskflow/taskflow.hpp>

#include "benchmarks/recursion/programs.h"

namespace tideline::benchmarks {
namespace {

// Each of these forks with `spawn(function)`, whose function gets a `Context`, and then joins.

struct TaskflowRuntime {
  using Context = tf::Runtime&;
  explicit TaskflowRuntime(Context context) : runtime(context) {}
  void spawn(auto function) {
    runtime.silent_async([function](tf::Runtime& inner) { function(inner); });
  }
  void join() { runtime.corun(); }

  tf::Runtime& runtime;
};

struct TaskflowGroup {
  using Context = tf::Executor&;
  explicit TaskflowGroup(Context context) : executor(context), group(context.task_group()) {}
  void spawn(auto function) {
    group.silent_async([function, this] { function(executor); });
  }
  void join() { group.corun(); }

  tf::Executor& executor;
  tf::TaskGroup group;
};

struct TbbGroup {
  using Context = std::nullptr_t;
  explicit TbbGroup(Context) {}
  void spawn(auto function) {
    group.run([function] { function(nullptr); });
  }
  void join() { group.wait(); }

  tbb::task_group group;
};

template <class Scope>
int fibonacci(typename Scope::Context context, int n) {
  if (n < 2) return n;
  int a = 0, b = 0;
  Scope scope(context);
  scope.spawn([&a, n](typename Scope::Context inner) { a = fibonacci<Scope>(inner, n - 1); });
  scope.spawn([&b, n](typename Scope::Context inner) { b = fibonacci<Scope>(inner, n - 2); });
  scope.join();
  return a + b;
}

template <class Scope>
int queens(typename Scope::Context context, Board board) {
  if (board.is_full()) return 1;
  std::array<int, kQueens> counts;
  int* end = counts.data();
  Scope scope(context);
  board.for_each_move([&](Board next) {
    scope.spawn([count = end++, next](typename Scope::Context inner) {
      *count = queens<Scope>(inner, next);
    });
  });
  scope.join();
  return std::accumulate(counts.data(), end, 0);
}

/// `enter(function)` calls the function on one of the runtime's threads, with a context.
template <class Scope>
Recursions recursions_of(const char* name, const auto& enter) {
  using Context = typename Scope::Context;
  return {name,
          [=] { return enter([](Context top) { return fibonacci<Scope>(top, kFibonacci); }); },
          [=] { return enter([](Context top) { return queens<Scope>(top, {}); }); }};
}

void merge_sort(std::span<int> from, std::span<int> to) {
  if (to.size() <= kLeaf) return sort_leaf(to);
  const std::size_t half = to.size() / 2;
  tbb::parallel_invoke([=] { merge_sort(to.first(half), from.first(half)); },
                       [=] { merge_sort(to.subspan(half), from.subspan(half)); });
  merge_halves(from, to);
}

}  // namespace

Recursions taskflow_runtime_recursions(std::size_t threads) {
  const auto executor = std::make_shared<tf::Executor>(threads);
  return recursions_of<TaskflowRuntime>("Taskflow, tf::Runtime", [executor](auto function) {
    int result = 0;
    executor->async([&](tf::Runtime& runtime) { result = function(runtime); }).get();
    return result;
  });
}

Recursions taskflow_group_recursions(std::size_t threads) {
  const auto executor = std::make_shared<tf::Executor>(threads);
  return recursions_of<TaskflowGroup>("Taskflow, tf::TaskGroup", [executor](auto function) {
    return executor->async([&] { return function(*executor); }).get();
  });
}

Recursions tbb_recursions(std::size_t threads) {
  const auto arena = std::make_shared<tbb::task_arena>(static_cast<int>(threads));
  return recursions_of<TbbGroup>("oneTBB, task_group", [arena](auto function) {
    return arena->execute([&] { return function(nullptr); });
  });
}

std::function<void(std::span<int>, std::span<int>)> tbb_merge_sort(std::size_t threads) {
  const auto arena = std::make_shared<tbb::task_arena>(static_cast<int>(threads));
  return [arena](std::span<int> from, std::span<int> to) {
    arena->execute([=] { merge_sort(from, to); });
  };
}

}  // namespace tideline::benchmarks
