// Recursion in Tideline, Taskflow and oneTBB.
//
// usage: recursion [THREADS [fibonacci|queens|sort]]

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include <tideline/tideline.h>

#include "benchmarks/measure.h"
#include "benchmarks/recursion/programs.h"

namespace tideline::benchmarks {
namespace {

int fibonacci(Runtime& rt, int n) {
  if (n < 2) return n;
  const Future<int> a = rt.task().async([&rt, n] { return fibonacci(rt, n - 1); });
  const Future<int> b = rt.task().async([&rt, n] { return fibonacci(rt, n - 2); });
  return a.get() + b.get();
}

int queens(Runtime& rt, Board board) {
  if (board.is_full()) return 1;
  std::array<Future<int>, kQueens> counts;
  std::size_t moves = 0;
  board.for_each_move([&](Board next) {
    counts[moves++] = rt.task().async([&rt, next] { return queens(rt, next); });
  });
  int total = 0;
  for (const Future<int>& count : std::span(counts).first(moves)) total += count.get();
  return total;
}

void merge_sort(Runtime& rt, const Buffer<int>& from, const Buffer<int>& to) {
  if (to.size() <= kLeaf) return void(rt.task().call(sort_leaf, read_write(to)));
  rt.task().delegates(read_write(from)).delegates(read_write(to)).call([=, &rt] {
    const std::size_t half = to.size() / 2, rest = to.size() - half;
    merge_sort(rt, to.slice(0, half), from.slice(0, half));
    merge_sort(rt, to.slice(half, rest), from.slice(half, rest));
    rt.task().call(merge_halves, read(from), write(to, discard));
  });
}

/// A compensation thread stays for at least 50 ms after its last job, so this sees those of the
/// last round.
std::size_t count_spare_threads() {
  std::size_t count = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    count += name == "tideline-spare" ? 1 : 0;
  }
  return count;
}

void compare_searches(const std::vector<Recursions>& runtimes, const std::string& title,
                      std::function<int()> Recursions::* search, int expected) {
  std::size_t most_spares = 0;
  std::vector<Contender> contenders;
  contenders.reserve(runtimes.size());
  for (const Recursions& runtime : runtimes) {
    contenders.push_back({runtime.name, [&] {
                            const double seconds = seconds_of(
                                [&] { require((runtime.*search)() == expected, title); });
                            most_spares = std::max(most_spares, count_spare_threads());
                            return seconds;
                          }});
  }
  compare({title, "ms", 1e3, 5}, contenders);
  std::printf("  Tideline had at most %zu spare threads\n", most_spares);
}

void compare_sorts(Runtime& rt, std::size_t threads) {
  std::vector<int> numbers(10'000'000);
  std::ranges::generate(numbers, std::minstd_rand());
  std::vector<int> from = numbers, to = numbers, expected;
  const auto timed = [&](const std::function<void()>& sort) {
    return [&, sort] {
      std::ranges::copy(numbers, from.begin());
      std::ranges::copy(numbers, to.begin());
      const double seconds = seconds_of(sort);
      if (expected.empty() && std::ranges::is_sorted(to)) expected = to;
      require(to == expected, "the sort");
      return seconds;
    };
  };
  compare(
      {"a merge sort of 10,000,000 numbers", "ms", 1e3, 5},
      {{"oneTBB, parallel_invoke", timed([&, sort = tbb_merge_sort(threads)] { sort(from, to); })},
       {"Tideline", timed([&] {
          merge_sort(rt, rt.wrap(from), rt.wrap(to));
          rt.wait_all();
        })}});
}

void run(std::size_t threads, const std::string& part) {
  Runtime rt({.devices = "cpu", .threads = threads});
  const std::vector<Recursions> runtimes = {
      tbb_recursions(threads),
      taskflow_runtime_recursions(threads),
      taskflow_group_recursions(threads),
      {"Tideline", [&] { return rt.task().async([&] { return fibonacci(rt, kFibonacci); }).get(); },
       [&] { return rt.task().async([&] { return queens(rt, {}); }).get(); }}};
  if (part.empty() || part == "fibonacci")
    compare_searches(runtimes, "fib(30)", &Recursions::fibonacci, 832'040);
  if (part.empty() || part == "queens")
    compare_searches(runtimes, "12 queens", &Recursions::queens, 14'200);
  if (part.empty() || part == "sort") compare_sorts(rt, threads);
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  return tideline::benchmarks::run_main([&] {
    tideline::benchmarks::run(argc > 1 ? std::stoul(argv[1]) : 2, argc > 2 ? argv[2] : "");
  });
}
