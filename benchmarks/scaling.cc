// How the cost of eager tasks grows with pending tasks, submitting threads and devices.

#include <cstdio>
#include <ctime>
#include <fstream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <unistd.h>

#include "benchmarks/peers/peers.h"
#include "tools/bench/runner.h"

namespace tideline::benchmarks {
namespace {

using bench::Pattern;

double resident_bytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// Keeps all tasks on some cells pending, until `open`.
class Hold {
 public:
  void close(Runtime& runtime, const Buffer<Cell>& cells) {
    runtime.task().after(signal_->at(signal_->value() + 1)).fill(cells, {});
  }
  void open() { signal_->signal(signal_->value() + 1); }

 private:
  std::shared_ptr<TimelineSignal> signal_ = make_host_signal();
};

/// No task ends until all are counted, so none finds memory that another has freed.
void count_memory() {
  constexpr std::uint32_t kTasks = 200'000;
  Runtime runtime({.devices = "cpu,sim:0"});
  const bench::Submitter submitter(runtime);
  const TaskGraph chain({Pattern::kNoComm, 1, kTasks});
  const TaskGraph stencil({Pattern::kStencil, 16, kTasks / 16});
  Hold hold;
  std::vector<std::pair<const TaskGraph*, Buffer<Cell>>> results;
  std::printf("memory of a pending task with two views, bytes\n");
  for (DeviceContext* device : runtime.devices()) {
    for (const TaskGraph* graph : {&chain, &stencil}) {
      const Buffer<Cell> cells = runtime.buffer<Cell>(graph->cells());
      results.emplace_back(graph, cells);
      hold.close(runtime, cells);
      const double before = resident_bytes();
      for (const TaskInfo& task : graph->tasks()) submitter.submit(runtime, *device, task, cells);
      std::printf("  %-8s on %-6s %6.0f\n", graph == &chain ? "chain" : "stencil",
                  device->name().c_str(), (resident_bytes() - before) / kTasks);
    }
  }
  hold.open();
  for (const auto& [graph, cells] : results) graph->check(runtime.download(cells), 1);
}

/// Each thread submits a chain on a buffer of its own.
void grow_threads() {
  constexpr std::uint32_t kTasks = 160'000;
  Runtime runtime({.devices = "cpu"});
  DeviceContext& cpu = runtime.device("cpu");
  const bench::Submitter submitter(runtime);
  for (std::uint32_t threads = 1; threads <= 16; threads *= 2) {
    const TaskGraph graph({Pattern::kNoComm, 1, kTasks / threads});
    const auto round = [&](bool is_held) {
      Hold hold;
      std::vector<Buffer<Cell>> cells;
      while (cells.size() < threads) {
        cells.push_back(runtime.buffer<Cell>(graph.cells()));
        if (is_held) hold.close(runtime, cells.back());
      }
      const auto submit = [&](std::size_t thread) {
        for (const TaskInfo& task : graph.tasks())
          submitter.submit(runtime, cpu, task, cells[thread]);
      };
      const double seconds = submit_together(threads, submit, [&] {
        if (!is_held) runtime.wait_all();
      });
      hold.open();
      for (const Buffer<Cell>& chain : cells) graph.check(runtime.download(chain), 1);
      return seconds;
    };
    compare({.title = std::to_string(threads) + " submitting threads",
             .scale = 1e9 / kTasks,
             .rounds = 5},
            {{"Taskflow", taskflow_eager(graph, cpu.properties().compute_units, threads)},
             {"Tideline", [&] { return round(false); }},
             {"Tideline, submission alone", [&] { return round(true); }}});
  }
}

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

/// One thread submits fills to 64 buffers in turn. Only its own CPU time counts, as that of the
/// other threads is what the `sim` devices cost.
void grow_devices() {
  constexpr std::size_t kBuffers = 64;
  constexpr std::size_t kTasks = 100 * kBuffers;
  for (const int count : {1, 4, 16, 64}) {
    Runtime runtime({.devices = "sim:0-" + std::to_string(count - 1)});
    const auto round = [&](bool is_placed) {
      std::vector<Buffer<std::size_t>> buffers;
      const auto fill = [&](std::size_t task) {
        TaskBuilder builder = runtime.task();
        if (is_placed) builder.on(*runtime.devices()[task % count]);
        builder.fill(buffers[task % kBuffers], task / kBuffers);
      };
      while (buffers.size() < kBuffers) {
        buffers.push_back(runtime.buffer<std::size_t>(1));
        fill(buffers.size() - 1);
      }
      runtime.wait_all();
      const double start = thread_seconds();
      for (std::size_t task = 0; task < kTasks; ++task) fill(task);
      const double seconds = thread_seconds() - start;
      for (const Buffer<std::size_t>& buffer : buffers)
        require(runtime.download(buffer)[0] == kTasks / kBuffers - 1, "the last fill");
      return seconds;
    };
    compare({.title = std::to_string(count) + " sim devices", .scale = 1e9 / kTasks, .rounds = 5},
            {{"with on()", [&] { return round(true); }},
             {"placed by Tideline", [&] { return round(false); }}});
  }
}

}  // namespace
}  // namespace tideline::benchmarks

int main() {
  using namespace tideline::benchmarks;
  return run_main([] {
    count_memory();
    grow_threads();
    grow_devices();
  });
}
