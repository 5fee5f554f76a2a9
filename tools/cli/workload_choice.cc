#include "tools/cli/workload_choice.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/cli/graph_input.h"
#include "tools/graphs/text.h"
#include "tools/workloads/cholesky.h"
#include "tools/workloads/graph_file.h"
#include "tools/workloads/heat.h"
#include "tools/workloads/pipeline.h"

namespace tideline::cli {
namespace {

constexpr std::string_view kWorkloadNames[] = {"cholesky", "heat", "pipeline"};

constexpr workloads::CholeskyOptions kCholesky;
constexpr workloads::HeatOptions kHeat;
constexpr workloads::PipelineOptions kPipeline;
constexpr workloads::GraphOptions kGraph;

graphs::TaskGraph read_file(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) {
    throw UsageError(fmt::format("\"{}\" is neither a file nor a workload ({})",
                                 graphs::printable(path), fmt::join(kWorkloadNames, ", ")));
  }
  return read_graph_input(path);
}

void check_limits(const workloads::Demand& demand, const workloads::Usage& usage) {
  try {
    check_demand(demand, usage);
  } catch (const workloads::OverLimit& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

void WorkloadChoice::declare(Options& options) {
  options.argument("WORKLOAD_OR_FILE", name_,
                   "cholesky, heat, pipeline, or a task graph in STG, WfFormat or DAGBench format");
  options.count("--size", size_, {1, 1e6},
                fmt::format("Rows and columns of the matrix (cholesky: {}, heat: {})",
                            kCholesky.size, kHeat.size));
  options.count("--tile", tile_, {1, 1e6},
                fmt::format("Rows and columns of a task's tile (cholesky: {}), or the columns of a "
                            "launch (heat: all)",
                            kCholesky.tile));
  options.count("--steps", steps_, {1, 1e9},
                fmt::format("Time steps (heat: {}), or steps of work on each word (pipeline: {})",
                            kHeat.steps, kPipeline.steps));
  options.count("--chunks", chunks_, {1, 1e9},
                fmt::format("How many parts the data goes in (pipeline: {})", kPipeline.chunks));
  options.number("--seconds", seconds_, {0, 3600},
                 fmt::format("Scale a file's costs so that a run takes about this long; with 0, "
                             "tasks only hash (default: {})",
                             kGraph.seconds));
  options.bytes("--bytes", bytes_, {0, 1e11},
                fmt::format("The data of pipeline ({}M), or about how much a file's tasks read and "
                            "write ({}M)",
                            kPipeline.bytes >> 20, kGraph.bytes >> 20));
}

std::string WorkloadChoice::input_path() const {
  return std::ranges::count(kWorkloadNames, name_) == 0 ? name_ : "";
}

WorkloadChoice::Factory WorkloadChoice::resolve(const workloads::Usage& usage) const {
  if (name_ == "cholesky") {
    allow_only({"--size", "--tile"});
    const workloads::CholeskyOptions options{size_.value_or(kCholesky.size),
                                             tile_.value_or(kCholesky.tile)};
    check_limits(demand_of(options), usage);
    return [options](Runtime& runtime) { return make_cholesky(runtime, options); };
  }
  if (name_ == "heat") {
    allow_only({"--size", "--tile", "--steps"});
    const workloads::HeatOptions options{size_.value_or(kHeat.size), tile_.value_or(kHeat.tile),
                                         steps_.value_or(kHeat.steps)};
    check_limits(demand_of(options), usage);
    return [options](Runtime& runtime) { return make_heat(runtime, options); };
  }
  if (name_ == "pipeline") {
    allow_only({"--bytes", "--chunks", "--steps"});
    const workloads::PipelineOptions options{bytes_.value_or(kPipeline.bytes),
                                             chunks_.value_or(kPipeline.chunks),
                                             steps_.value_or(kPipeline.steps)};
    check_limits(demand_of(options), usage);
    return [options](Runtime& runtime) { return make_pipeline(runtime, options); };
  }
  // Read first, so that a misspelt workload is reported as such, and not through its flags.
  graphs::TaskGraph graph = read_file(name_);
  allow_only({"--seconds", "--bytes"});
  const workloads::GraphOptions options{seconds_.value_or(kGraph.seconds),
                                        bytes_.value_or(kGraph.bytes)};
  check_limits(demand_of(graph, options), usage);
  return [options, graph = std::move(graph)](Runtime& runtime) mutable {
    return make_graph_workload(runtime, std::move(graph), options);
  };
}

void WorkloadChoice::allow_only(std::initializer_list<std::string_view> flags) const {
  const std::pair<std::string_view, bool> all[] = {
      {"--size", size_.has_value()},       {"--tile", tile_.has_value()},
      {"--steps", steps_.has_value()},     {"--chunks", chunks_.has_value()},
      {"--seconds", seconds_.has_value()}, {"--bytes", bytes_.has_value()}};
  for (const auto& [flag, given] : all) {
    if (!given || std::ranges::count(flags, flag) != 0) continue;
    throw UsageError(
        fmt::format("{} does not apply to {}; see --help", flag, graphs::quote(name_)));
  }
}

}  // namespace tideline::cli
