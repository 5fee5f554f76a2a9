// Tideline against its peers on the CPU, with the graphs of `tideline bench`.
//
// usage: cpu PART [THREADS [PATTERN]]

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "benchmarks/peers/peers.h"
#include "tools/bench/runner.h"

#ifdef WITH_STARPU
#include "benchmarks/external/starpu.h"
#endif

namespace tideline::benchmarks {
namespace {

using bench::Mode;
using bench::Pattern;
using Contenders = std::vector<Contender>;

constexpr std::uint32_t kWidth = 16;
constexpr std::uint32_t kTasks = 100'000;

#ifdef WITH_STARPU
Round starpu_eager(const TaskGraph& graph, std::size_t threads) {
  const auto cells = std::make_shared<Cells>(graph);
  std::vector<StarpuTask> tasks;
  for (const TaskInfo& task : graph.tasks()) {
    tasks.push_back({{task.output}, [&cells = *cells, &task] { cells.perform(task); }});
    for (const bench::Range& input : task.inputs) {
      for (std::uint32_t i = input.first; i < input.end(); ++i) tasks.back().cells.push_back(i);
    }
  }
  return [cells, run = prepare_starpu(std::move(tasks), cells->data(), graph.cells(), sizeof(Cell),
                                      threads)] {
    const double seconds = run();
    cells->check();
    return seconds;
  };
}
#endif

/// A process that spins as long as this lives.
class BusyProcess {
 public:
  BusyProcess() : id_(fork()) {
    if (id_ < 0) throw std::runtime_error("cannot start a process");
    if (id_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) bench::compute(1 << 20);
  }
  ~BusyProcess() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

 private:
  pid_t id_;
};

class Parts {
 public:
  Parts(std::size_t threads, std::string only)
      : threads_(threads),
        only_(std::move(only)),
        runtime_({.devices = "cpu", .threads = threads}) {}

  void replay() {
    compare_patterns(kTasks, 11, [&](const TaskGraph& graph) {
      Contenders contenders = replayers(graph);
      contenders.insert(contenders.end() - 1, {"oneTBB flow graph, lightweight",
                                               lightweight_flow_graph_replay(graph, threads_)});
      return contenders;
    });
  }

  void eager() {
    compare_patterns(kTasks, 7, [&](const TaskGraph& graph) -> Contenders {
      return {{"Taskflow, explicit edges", taskflow_eager(graph, threads_)},
              tideline(graph, Mode::kEager)};
    });
  }

  /// These peers are slower, and some slow down with the number of pending tasks.
  void inferred() {
    compare_patterns(kTasks / 10, 7, [&](const TaskGraph& graph) -> Contenders {
      return {{"OpenMP", openmp_eager(graph, threads_)},
#ifdef WITH_STARPU
              {"StarPU", starpu_eager(graph, threads_)},
#endif
              tideline(graph, Mode::kEager)};
    });
  }

  void small_tasks() {
    const auto width = static_cast<std::uint32_t>(4 * threads_);
    for (const int microseconds : {2, 8}) {
      const TaskGraph graph({Pattern::kStencil, width, kTasks / 2 / width},
                            iterations_in(microseconds * 1e-6));
      compare({.title = "an eager stencil of " + std::to_string(microseconds) + " us tasks",
               .scale = 1e9 / static_cast<double>(graph.tasks().size()),
               .rounds = 7},
              {{"Taskflow, explicit edges", taskflow_eager(graph, threads_)},
               tideline(graph, Mode::kEager)});
    }
  }

  void metg() {
    for (const std::uint32_t width : {2U, kWidth}) compare_metg(width);
  }

  void uneven() {
    TaskGraph graph({Pattern::kStencil, kWidth, 128});
    std::mt19937 random;
    std::uniform_int_distribution<std::uint32_t> cost(iterations_in(1e-6), iterations_in(100e-6));
    const auto draw = [&] {
      for (std::size_t task = 0; task < graph.tasks().size(); ++task)
        graph.set_iterations(task, cost(random));
    };
    Comparison comparison{"costs from 1 to 100 us", "ms", 1e3, 15, draw};
    const Contenders contenders = replayers(graph);
    compare(comparison, contenders);
    const BusyProcess neighbour;
    comparison.title += " beside a busy process";
    compare(comparison, contenders);
  }

  void speed_up() {
    const TaskGraph graph({Pattern::kStencil, kWidth, 64}, iterations_in(100e-6));
    Cells cells(graph);
    const auto loop = [&] {
      for (const TaskInfo& task : graph.tasks()) cells.perform(task);
    };
    compare({"a stencil of 100 us tasks", "ms", 1e3},
            {{"a plain loop over the threads",
              [&] { return cells.time_and_check(loop) / workers(kWidth); }},
             tideline(graph, Mode::kEager),
             tideline(graph, Mode::kReplay)});
  }

  void latency() {
    constexpr std::size_t kCalls = 2000;
    const auto round_trips = [&] {
      std::size_t calls = 0;
      const double seconds = seconds_of([&] {
        for (std::size_t i = 0; i < kCalls; ++i) runtime_.task().call([&] { ++calls; }).wait();
      });
      require(calls == kCalls, "Tideline's calls");
      return seconds;
    };
    compare({"one task and its wait", "us", 1e6 / kCalls},
            {{"Taskflow", taskflow_round_trips(kCalls, threads_)}, {"Tideline", round_trips}});
  }

 private:
  double workers(std::size_t width) const { return static_cast<double>(std::min(threads_, width)); }
  std::uint32_t iterations_in(double seconds) const {
    return static_cast<std::uint32_t>(seconds * rate_);
  }

  Contender tideline(const TaskGraph& graph, Mode mode) const {
    const auto runner =
        std::make_shared<bench::Runner>(submitter_, graph, mode, runtime_.devices());
    return {std::string("Tideline, ") + to_string(mode), [runner] {
              const double seconds = runner->run();
              runner->check();
              return seconds;
            }};
  }

  Contenders replayers(const TaskGraph& graph) const {
    return {{"Taskflow", taskflow_replay(graph, threads_)},
            {"oneTBB flow graph", flow_graph_replay(graph, threads_)},
            tideline(graph, Mode::kReplay)};
  }

  /// Tideline is the last contender.
  template <class Make>
  void compare_patterns(std::uint32_t tasks, std::size_t rounds, Make make) {
    double product = 1;
    double worst = 0;
    int count = 0;
    for (const Pattern pattern : bench::kPatterns) {
      if (!only_.empty() && only_ != to_string(pattern)) continue;
      const TaskGraph graph({pattern, kWidth, tasks / kWidth});
      const std::vector<double> medians =
          compare({.title = to_string(pattern),
                   .scale = 1e9 / static_cast<double>(graph.tasks().size()),
                   .rounds = rounds},
                  make(graph));
      const double ratio = medians.back() / *std::min_element(medians.begin(), medians.end() - 1);
      product *= ratio;
      worst = std::max(worst, ratio);
      ++count;
    }
    if (count == 0) throw std::runtime_error("there is no pattern " + only_);
    std::printf("against the fastest peer on each: geometric mean %.2fx, worst %.2fx\n",
                std::pow(product, 1.0 / count), worst);
  }

  /// The peak is that of a plain loop in the same rounds, as a machine's speed may drift.
  void compare_metg(std::uint32_t width) {
    constexpr double kWork = 30e-3;  // Seconds in a round, unless that takes too many tasks.
    constexpr std::size_t kLoop = 1 << 22;
    std::vector<bench::Curve> curves;
    Contenders contenders;
    for (std::uint32_t iterations = iterations_in(10e-6); iterations >= iterations_in(15e-9);
         iterations /= 2) {
      const std::uint32_t tasks = std::min(iterations_in(kWork) / iterations, kTasks);
      const TaskGraph graph({Pattern::kStencil, width, tasks / width}, iterations);
      contenders = replayers(graph);
      curves.resize(contenders.size(), {rate_});
      contenders.push_back(
          {"a plain loop", [] { return seconds_of([] { bench::compute(kLoop); }); }});
      const std::vector<bench::Spread> times = interleave({.title = {}, .rounds = 5}, contenders);
      contenders.pop_back();
      const double work = iterations * times.back().median * rate_ / kLoop;  // As if at `rate_`.
      const double scale = workers(width) / static_cast<double>(graph.tasks().size());
      for (std::size_t i = 0; i < contenders.size(); ++i) {
        curves[i].points.push_back({work, times[i] * scale});
        contenders[i].round = nullptr;  // It must not outlive the graph.
      }
    }
    std::vector<bench::Spread> metgs(curves.size());
    std::ranges::transform(curves, metgs.begin(), &bench::Curve::metg);
    print({"METG(50%) of the stencil of width " + std::to_string(width), "us", 1e6}, contenders,
          metgs);
  }

  const std::size_t threads_;
  const std::string only_;
  const double rate_ = bench::compute_rate();
  Runtime runtime_;
  const bench::Submitter submitter_{runtime_};
};

void run(const std::vector<std::string>& arguments) {
  const std::map<std::string, void (Parts::*)()> parts = {
      {"replay", &Parts::replay},     {"eager", &Parts::eager},
      {"inferred", &Parts::inferred}, {"metg", &Parts::metg},
      {"uneven", &Parts::uneven},     {"speed_up", &Parts::speed_up},
      {"latency", &Parts::latency},   {"small_tasks", &Parts::small_tasks}};
  const long threads = arguments.size() > 1 ? std::strtol(arguments[1].c_str(), nullptr, 10) : 2;
  if (arguments.empty() || arguments.size() > 3 || !parts.contains(arguments[0]) || threads < 1) {
    std::string usage = "usage: cpu PART [THREADS [PATTERN]], with one of the parts";
    for (const auto& [name, part] : parts) usage += " " + name;
    throw std::runtime_error(usage);
  }
  Parts instance(threads, arguments.size() > 2 ? arguments[2] : "");
  (instance.*parts.at(arguments[0]))();
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  return tideline::benchmarks::run_main(
      [&] { tideline::benchmarks::run({argv + 1, argv + argc}); });
}
