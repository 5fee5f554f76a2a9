#include "tools/workloads/graph_file.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "tools/graphs/text.h"
#include "tools/workloads/hash_graph.h"
#include "tools/workloads/hash_job.h"
#include "tools/workloads/hash_kernels.h"

namespace tideline::workloads {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Grid kOneGroup{.groups = {1}, .group_size = {HashJob::kLanes}};

class GraphWorkload final : public Workload {
 public:
  GraphWorkload(Runtime& runtime, graphs::TaskGraph graph, const GraphOptions& options)
      : runtime_(runtime), graph_(std::move(graph)), hashes_(graph_, options.bytes) {
    const Program program = runtime.load(hash_kernels());
    hash4_ = program.kernel("hash4");
    hash16_ = program.kernel("hash16");
    for (const HashGraph::Launch& launch : hashes_.launches) {
      outputs_.push_back(runtime.buffer<std::uint64_t>(launch.output_words * HashJob::kLanes));
    }
    calibrate(options.seconds);
  }

  Description describe() const override {
    std::string text =
        fmt::format("{} with {} edges; a cost of 1 is {:.3g} steps of work ({:.3g} ms on {})",
                    to_string(graph_.format), graph_.edges.size(), steps_per_cost_,
                    steps_per_cost_ * seconds_per_step_ * 1e3, runtime_.devices().front()->name());
    if (hashes_.bytes_per_size != 0) {
      text += fmt::format(", and a size of 1 is {:.3g} bytes", hashes_.bytes_per_size);
    }
    return {text,
            {{"steps_per_cost", steps_per_cost_},
             {"seconds_per_cost", steps_per_cost_ * seconds_per_step_},
             {"bytes_per_size", hashes_.bytes_per_size}}};
  }

  void reset() override {
    for (const Buffer<std::uint64_t>& output : outputs_) runtime_.task("reset").fill(output, 0);
  }

  void submit(Dispatcher& dispatcher) override {
    for (std::size_t index = 0; index < hashes_.launches.size(); ++index) {
      const HashGraph::Launch& launch = hashes_.launches[index];
      const HashJob job = job_of(index);
      const bool is_narrow = launch.inputs.size() <= 4;
      const Kernel& kernel = is_narrow ? hash4_ : hash16_;
      const Args args = arguments(job, outputs_[index], launch.inputs, is_narrow ? 4 : 16);
      dispatcher.launch({.name = name_of(launch),
                         .cost = Seconds(static_cast<double>(job.steps) * seconds_per_step_),
                         .is_counted = launch.role == HashGraph::Role::kTask},
                        kernel, kOneGroup, args);
    }
  }

  std::optional<std::string> check() override {
    std::vector<std::vector<std::uint64_t>> expected(outputs_.size());
    std::vector<const std::uint64_t*> inputs;
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      const HashGraph::Launch& launch = hashes_.launches[index];
      inputs.clear();
      for (const auto& input : launch.inputs) inputs.push_back(expected[input.launch].data());
      expected[index].resize(outputs_[index].size());
      hash_on_host(job_of(index), inputs, expected[index].data());
      if (runtime_.download(outputs_[index]) == expected[index]) continue;
      return "the output of task " + graphs::quote(name_of(launch)) + " differs from a serial run";
    }
    return std::nullopt;
  }

 private:
  std::string name_of(const HashGraph::Launch& launch) const {
    const char* prefix = launch.role == HashGraph::Role::kSource   ? "input of "
                         : launch.role == HashGraph::Role::kGather ? "gather for "
                                                                   : "";
    return prefix + graph_.tasks[launch.task].id;
  }

  HashJob job_of(std::size_t index) const {
    const HashGraph::Launch& launch = hashes_.launches[index];
    HashJob job{.seed = (index + 1) * HashJob::kLanes, .output_words = launch.output_words};
    if (launch.role == HashGraph::Role::kTask) {
      job.steps = static_cast<std::uint64_t>(graph_.tasks[launch.task].cost * steps_per_cost_);
    }
    std::ranges::transform(launch.inputs, job.input_words.begin(), &HashGraph::Input::words);
    return job;
  }

  /// The arguments for a kernel that takes `slots` inputs.
  Args arguments(const HashJob& job, const Buffer<std::uint64_t>& output,
                 std::span<const HashGraph::Input> inputs, std::size_t slots) const {
    Args args;
    args.add(job).add(write(output, discard));
    for (const HashGraph::Input& input : inputs) {
      args.add(read(outputs_[input.launch].slice(0, input.words * HashJob::kLanes)));
    }
    for (std::size_t slot = inputs.size(); slot < slots; ++slot) args.add(read(output.slice(0, 0)));
    return args;
  }

  /// The time of a step of work on the first device. The best of three leaves out its warm-up.
  double time_a_step() const {
    const HashJob job{.steps = 1 << 21, .output_words = 1};
    const Args args = arguments(job, runtime_.buffer<std::uint64_t>(HashJob::kLanes), {}, 4);
    Seconds best = Seconds::max();
    for (int attempt = 0; attempt < 3; ++attempt) {
      const auto start = std::chrono::steady_clock::now();
      runtime_.task("calibrate")
          .on(*runtime_.devices().front())
          .launch(hash4_, kOneGroup, args)
          .wait();
      best = std::min<Seconds>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count() / static_cast<double>(job.steps);
  }

  /// Sets the scale of costs. How much of the graph runs at once depends on its shape, on placement
  /// and on which devices share cores, so this times the graph itself, with little work.
  void calibrate(double target) {
    double total_cost = 0;
    for (const graphs::Task& task : graph_.tasks) total_cost += task.cost;
    // A tiny total counts as 0, which keeps the quotient finite.
    if (target == 0 || total_cost < 1e-100) return;
    seconds_per_step_ = time_a_step();
    const double serial_scale = target / seconds_per_step_ / total_cost;

    double overhead = run_once(runtime_, *this).seconds;
    // The first run includes the drivers' warm-up.
    if (overhead < 2 * target) overhead = run_once(runtime_, *this).seconds;
    if (overhead > target / 2) {
      steps_per_cost_ = serial_scale / 2;
      return;
    }
    // A trial must be long enough to stand out from the overhead.
    for (steps_per_cost_ = serial_scale / 16;; steps_per_cost_ *= 3) {
      const double trial = run_once(runtime_, *this).seconds;
      if (trial < std::max(target / 12, 2 * overhead)) continue;
      steps_per_cost_ *= (target - overhead) / (trial - overhead);
      return;
    }
  }

  Runtime& runtime_;
  graphs::TaskGraph graph_;
  HashGraph hashes_;
  Kernel hash4_;
  Kernel hash16_;
  std::vector<Buffer<std::uint64_t>> outputs_;  // By launch.
  double steps_per_cost_ = 0;
  double seconds_per_step_ = 0;
};

}  // namespace

Demand demand_of(const graphs::TaskGraph& graph, const GraphOptions& options) {
  constexpr double kOperationsPerSecond = 1e9;
  const auto bytes = static_cast<double>(options.bytes);
  // The host holds the buffers, the reference and a download.
  return {.host_bytes = 3 * bytes,
          .tasks = static_cast<double>(graph.tasks.size()),
          .operations = options.seconds * kOperationsPerSecond + bytes / sizeof(std::uint64_t)};
}

std::unique_ptr<Workload> make_graph_workload(Runtime& runtime, graphs::TaskGraph graph,
                                              const GraphOptions& options) {
  return std::make_unique<GraphWorkload>(runtime, std::move(graph), options);
}

}  // namespace tideline::workloads
