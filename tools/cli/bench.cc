// tideline bench

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "tools/bench/chart.h"
#include "tools/bench/experiments.h"
#include "tools/cli/command.h"
#include "tools/cli/machine.h"
#include "tools/cli/output_file.h"
#include "tools/cli/progress.h"
#include "tools/cli/version.h"
#include "tools/graphs/text.h"

namespace tideline::cli {
namespace {

using bench::Experiment;

/// The format's number changes when a figure of an older report would no longer mean the same.
constexpr std::string_view kReportFormat = "tideline-bench-1";

constexpr std::size_t kDefaultWidth = 16;
constexpr double kDefaultBenchSeconds = 20;

/// In a step of `all_to_all`, each device that has a share copies every point. With more copies
/// than this, the fewest rounds of the rows `all` take minutes.
constexpr std::size_t kMaxCopiesInAStep = 1 << 16;

/// More time than this for each unit of an experiment's weight does not improve a figure.
constexpr double kEnoughSeconds = 0.3;

std::string name_of(const Experiment& experiment) {
  return experiment.devices + " " + experiment.measure;
}

/// Formats with at least three significant digits, and never an exponent.
std::string format_figure(double value) {
  if (!std::isfinite(value)) return "none";
  const int digits = value > 0 ? static_cast<int>(std::floor(std::log10(value))) + 1 : 1;
  return fmt::format("{:.{}f}", value, std::max(3 - digits, 0));
}

std::string format_median(const bench::Result& result, const char* unit) {
  const double median = result.value.median;
  return format_figure(median) + (std::isfinite(median) ? std::string(" ") + unit : "");
}

/// `device` is an entry of a report's list.
std::string hardware_of(const Json& device) {
  return fmt::format("{} with {} compute units",
                     graphs::quote(device.at("model").get<std::string>()),
                     device.at("compute_units").get<std::size_t>());
}

/// The medians of an earlier report, for comparison with the new report that begins with `heading`.
/// The constructor prints on standard error where the hardware of the two reports differs.
class Baseline {
 public:
  Baseline(const std::string& path, const Json& heading) {
    std::ifstream file(path);
    if (!file) throw UsageError(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
    try {
      read(path, Json::parse(file), heading);
    } catch (const Json::parse_error& error) {
      throw UsageError(fmt::format("{} is not JSON: see byte {}", path, error.byte));
    } catch (const Json::exception&) {
      throw UsageError(path + " is not a report of tideline bench");
    } catch (const std::ios_base::failure& error) {
      throw UsageError(fmt::format("cannot read {}: {}", path, error.code().message()));
    }
  }

  std::optional<double> median_of(const Experiment& experiment) const {
    const auto known = medians_.find({experiment.devices, experiment.measure, experiment.unit});
    return known != medians_.end() ? known->second : std::nullopt;
  }

 private:
  void read(const std::string& path, const Json& report, const Json& heading) {
    if (const auto format = report.at("format").get<std::string>(); format != kReportFormat) {
      throw UsageError(fmt::format("{} has the format {}, and this tideline reads \"{}\"", path,
                                   graphs::quote(format), kReportFormat));
    }
    if (const Json& width = report.at("width"); width != heading["width"])
      throw UsageError(fmt::format("{} was measured with --width {}", path, width.get<double>()));
    for (const Json& figure : report.at("figures")) {
      std::optional<double>& median =
          medians_[{figure.at("devices"), figure.at("measure"), figure.at("unit")}];
      if (figure.at("median").is_null()) continue;
      median = figure.at("median").get<double>();
      if (*median <= 0) throw UsageError(fmt::format("{} has a median of {}", path, *median));
    }

    std::map<std::string, std::string> hardware;
    for (const Json& device : report.at("devices"))
      hardware[device.at("name")] = hardware_of(device);
    bool has_same_names = hardware.size() == heading["devices"].size();
    for (const Json& device : heading["devices"]) {
      const auto before = hardware.find(device["name"]);
      has_same_names &= before != hardware.end();
      if (before == hardware.end() || before->second == hardware_of(device)) continue;
      fmt::print(stderr, "tideline: {} is {}, and in {} it was {}\n", before->first,
                 hardware_of(device), path, before->second);
    }
    if (has_same_names) return;
    std::erase_if(medians_, [](const auto& row) { return row.first[0] == bench::kAllDevices; });
  }

  /// By devices, measure and unit.
  std::map<std::array<std::string, 3>, std::optional<double>> medians_;
};

struct Figure {
  Experiment experiment;
  bench::Result result = {};
  std::optional<double> earlier = {};
};

Json describe_figure(const Figure& figure) {
  const auto& [value, p99, curve] = figure.result;
  Json json = {{"devices", figure.experiment.devices},
               {"measure", figure.experiment.measure},
               {"unit", figure.experiment.unit},
               {"median", value.median},
               {"quartiles", {value.low, value.high}}};
  if (p99) json["p99"] = *p99;
  if (figure.earlier) json["earlier"] = *figure.earlier;
  if (!curve) return json;
  for (const bench::Curve::Point& point : curve->points) {
    json["curve"].push_back({{"granularity", point.granularity.median * 1e6},
                             {"efficiency", curve->efficiency(point)}});
  }
  return json;
}

void print_figures(const std::vector<Figure>& figures, bool compares) {
  std::vector<std::vector<std::string>> rows = {{"devices", "measure", "median", "quartiles"}};
  if (compares) rows[0].insert(rows[0].end(), {"earlier", "ratio"});
  for (const auto& [experiment, result, earlier] : figures) {
    const auto& [low, median, high] = result.value;
    rows.push_back({experiment.devices, experiment.measure, format_median(result, experiment.unit),
                    format_figure(low) + " to " + format_figure(high) +
                        (result.p99 ? ", p99 " + format_figure(*result.p99) : "")});
    if (!compares) continue;
    rows.back().push_back(earlier ? format_figure(*earlier) : "-");
    rows.back().push_back(earlier ? format_figure(median / *earlier) : "-");
  }
  print_table(rows);
}

std::string draw_figures(const std::vector<Figure>& figures) {
  std::vector<bench::NamedCurve> curves;
  for (const auto& [experiment, result, earlier] : figures) {
    if (!result.curve) continue;
    curves.push_back(
        {name_of(experiment) + ": " + format_median(result, experiment.unit), *result.curve});
  }
  return bench::draw_curves(curves);
}

void check_copies(const std::vector<Figure>& figures, std::size_t width, std::size_t devices) {
  const std::size_t copies = width * std::min(devices, width);
  const auto is_shared = [](const Figure& row) {
    return row.experiment.devices == bench::kAllDevices;
  };
  if (copies <= kMaxCopiesInAStep || std::ranges::none_of(figures, is_shared)) return;
  throw UsageError(
      fmt::format("a width of {} on {} devices makes {} copies in a step, and the limit is {}",
                  width, devices, copies, kMaxCopiesInAStep));
}

class BenchCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.text("--devices", "LIST", devices_, kDevicesHelp);
    options.count("--threads", threads_, {1, 4096},
                  "How many tasks may run on the CPU at once (default: one for each CPU)");
    options.count("--width", width_, {1, 1024},
                  fmt::format("Tasks in each step of a graph (default: {})", kDefaultWidth));
    options.text("--only", "TEXT", only_, "Measure the rows that have this in them");
    options.number(
        "--seconds", seconds_, {0, 3600},
        fmt::format("About how long to take (default: at most {})", kDefaultBenchSeconds));
    options.text("--report", "FILE", report_, "Write the result as JSON");
    options.text("--svg", "FILE", svg_, "Draw the efficiency curves");
    options.text("--compare", "FILE", compare_, "Compare with an earlier JSON result");
  }

  ExitStatus run(OutputFormat format) override {
    const std::size_t width = width_.value_or(kDefaultWidth);
    // The new report may overwrite the report that it is compared with, but the SVG may not.
    check_outputs({{"--svg", svg_}}, compare_);
    check_outputs({{"--svg", svg_}, {"--report", report_}});
    const std::unique_ptr<Runtime> runtime =
        open_runtime({.devices = devices_, .threads = threads_.value_or(0)});
    const bench::Submitter submitter(*runtime);
    std::vector<Figure> figures =
        choose(bench::experiments_for(submitter, static_cast<std::uint32_t>(width)));
    check_copies(figures, width, runtime->devices().size());
    Json report = {{"format", kReportFormat}, {"version", TIDELINE_VERSION}, {"width", width}};
    for (const DeviceContext* device : runtime->devices()) {
      report["devices"].push_back({{"name", device->name()},
                                   {"model", device->properties().name},
                                   {"compute_units", device->properties().compute_units}});
    }
    if (!compare_.empty()) add_earlier(figures, Baseline(compare_, report));

    measure(figures);
    for (const Figure& figure : figures) report["figures"].push_back(describe_figure(figure));
    format == OutputFormat::kJson ? print_json(report) : print_figures(figures, !compare_.empty());
    if (!report_.empty())
      write_output(report_, report.dump(2, ' ', true, Json::error_handler_t::replace) + "\n");
    if (!svg_.empty()) write_output(svg_, draw_figures(figures));
    return ExitStatus::kSuccess;
  }

 private:
  std::vector<Figure> choose(const std::vector<Experiment>& experiments) const {
    std::vector<Figure> figures;
    bool has_curve = false;
    for (const Experiment& experiment : experiments) {
      if (name_of(experiment).find(only_) == std::string::npos) continue;
      figures.push_back({experiment});
      has_curve |= experiment.gives_curve;
    }
    if (figures.empty()) throw UsageError("no row has " + graphs::quote(only_) + " in it");
    if (!svg_.empty() && !has_curve)
      throw UsageError("--svg draws the curves of METG(50%), which --only leaves out");
    return figures;
  }

  void add_earlier(std::vector<Figure>& figures, const Baseline& baseline) const {
    for (Figure& figure : figures) figure.earlier = baseline.median_of(figure.experiment);
    if (std::ranges::none_of(figures, [](const Figure& row) { return row.earlier.has_value(); }))
      throw UsageError(compare_ + " has no figure for any of these rows");
  }

  void measure(std::vector<Figure>& figures) const {
    double weight = 0;
    for (const Figure& figure : figures) weight += figure.experiment.weight;
    const double seconds =
        seconds_.value_or(std::min(kDefaultBenchSeconds, kEnoughSeconds * weight));
    Progress progress;
    std::size_t count = 0;
    for (auto& [experiment, result, earlier] : figures) {
      progress.show(
          fmt::format("measuring {} of {}: {}", ++count, figures.size(), name_of(experiment)));
      result = experiment.run(seconds * experiment.weight / weight);
    }
  }

  std::string devices_;
  std::optional<std::size_t> threads_;
  std::optional<std::size_t> width_;
  std::string only_;
  std::optional<double> seconds_;
  std::string report_;
  std::string svg_;
  std::string compare_;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace tideline::cli
