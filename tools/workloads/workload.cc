#include "tools/workloads/workload.h"

#include <chrono>

namespace tideline::workloads {
namespace {

template <class Submit>
Run time_run(Runtime& runtime, Workload& workload, const Dispatcher& dispatcher, bool is_traced,
             Submit submit) {
  workload.reset();
  runtime.wait_all();
  if (is_traced) runtime.start_trace();
  const auto start = std::chrono::steady_clock::now();
  submit();
  runtime.wait_all();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  Run run{time.count(), dispatcher.counts()};
  if (is_traced) run.trace = runtime.stop_trace();
  return run;
}

}  // namespace

Run run_once(Runtime& runtime, Workload& workload, const RunOptions& options) {
  Dispatcher dispatcher(runtime, options.meter);
  return time_run(runtime, workload, dispatcher, options.is_traced,
                  [&] { workload.submit(dispatcher); });
}

Graph record(Runtime& runtime, Workload& workload) {
  Graph graph = runtime.graph();
  Dispatcher dispatcher(runtime, graph);
  workload.submit(dispatcher);
  return graph;
}

Replayer::Replayer(Runtime& runtime, Workload& workload)
    : runtime_(runtime), workload_(workload), dispatcher_(runtime, runtime.graph()) {
  workload.submit(dispatcher_);
  plan_ = dispatcher_.compile();
}

Run Replayer::run(const RunOptions& options) const {
  return time_run(runtime_, workload_, dispatcher_, options.is_traced,
                  [&] { dispatcher_.replay(plan_); });
}

}  // namespace tideline::workloads
