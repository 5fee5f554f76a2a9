#include "tools/bench/experiments.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

namespace tideline::bench {
namespace {

using Devices = std::vector<DeviceContext*>;

bool is_cpu(const DeviceContext* device) { return device->spec().backend == Backend::kCpu; }

bool is_same_model(const DeviceContext* a, const DeviceContext* b) {
  return a->spec().backend == b->spec().backend && a->properties().name == b->properties().name;
}

/// Calls `round` once to warm up, repeats it for about `seconds`, and returns its results.
std::vector<double> sample(double seconds, const std::function<double()>& round) {
  constexpr std::size_t kFewestRounds = 3;
  const Deadline end = deadline_after(std::chrono::duration<double>(seconds));
  round();
  std::vector<double> samples;
  while (samples.size() < kFewestRounds || Deadline::clock::now() < end) samples.push_back(round());
  return samples;
}

/// Measures the seconds per task. As far as time permits, the graph grows until its start and its
/// end count for little.
Spread time_tasks(const Submitter& submitter, const Devices& devices, Mode mode, Shape shape,
                  std::uint32_t iterations, double seconds) {
  // A driver takes longer to prepare a replay than to run it many times.
  const std::size_t most_tasks = std::ranges::all_of(devices, is_cpu) ? 1 << 16 : 1 << 12;
  const Deadline end = deadline_after(std::chrono::duration<double>(seconds));
  for (shape.steps = 4;; shape.steps *= 4) {
    const Deadline start = Deadline::clock::now();
    const TaskGraph graph(shape, iterations);
    Runner runner(submitter, graph, mode, devices);
    runner.run();
    const Deadline now = Deadline::clock::now();
    if (4 * graph.tasks().size() <= most_tasks && 24 * (now - start) < end - now) continue;
    const std::vector<double> samples =
        sample(std::chrono::duration<double>(end - now).count(), [&] { return runner.run(); });
    runner.check();
    return Spread::of(samples) * (1 / static_cast<double>(graph.tasks().size()));
  }
}

/// A device other than the CPU counts as one worker, whose peak is the best rate that it shows.
Result find_metg(const Submitter& submitter, DeviceContext* device, Mode mode, std::uint32_t width,
                 double seconds) {
  constexpr int kSizes = 14;
  const std::size_t workers =
      is_cpu(device) ? std::min<std::size_t>(device->properties().compute_units, width) : 1;
  Curve curve{is_cpu(device) ? compute_rate(workers) : 0};
  for (int size = kSizes; size > 0; --size) {
    const std::uint32_t iterations = 4U << size;
    const Spread granularity = time_tasks(submitter, {device}, mode, {Pattern::kStencil, width},
                                          iterations, seconds / kSizes) *
                               static_cast<double>(workers);
    curve.points.push_back({static_cast<double>(iterations), granularity});
    curve.peak_rate = std::max(curve.peak_rate, iterations / granularity.median);
  }
  return {.value = curve.metg() * 1e6, .curve = curve};
}

/// Times a chain with one task on each of `devices`, in which each task reads what the previous
/// task wrote: from the first submission to the end of the wait for the last task.
Result time_latency(const Submitter& submitter, const Devices& devices, double seconds) {
  Runtime& runtime = submitter.runtime();
  const TaskGraph graph({Pattern::kNoComm, 1, static_cast<std::uint32_t>(devices.size())});
  const Buffer<Cell> cells = runtime.buffer<Cell>(graph.cells());
  const std::vector<double> samples = sample(seconds, [&] {
    return seconds_of([&] {
      Task last;
      for (const TaskInfo& task : graph.tasks())
        last = submitter.submit(runtime, *devices[task.step], task, cells);
      last.wait();
    });
  });
  graph.check(runtime.download(cells), samples.size() + 1);
  return {.value = Spread::of(samples) * 1e6, .p99 = quantile(samples, 0.99) * 1e6};
}

/// A null device stands for the host.
Result time_transfer(Runtime& runtime, DeviceContext* from, DeviceContext* to, double seconds) {
  constexpr std::size_t kBytes = 64 << 20;
  const Buffer<std::uint32_t> data = runtime.buffer<std::uint32_t>(kBytes / 4);
  std::vector<std::uint32_t> values(from == nullptr ? data.size() : 0);
  std::uint32_t round = 0;
  const auto bring = [&](DeviceContext* device) {
    (device != nullptr ? runtime.prefetch(data, *device) : runtime.write_back(data)).wait();
  };
  const std::vector<double> rates = sample(seconds, [&] {
    std::ranges::fill(values, ++round);
    from != nullptr ? void(runtime.task().on(*from).fill(data, round))
                    : runtime.upload(data, values);
    bring(from);
    return kBytes * 1e-9 / seconds_of([&] { bring(to); });
  });
  // A copy on the receiver reads what arrived there.
  const Buffer<std::uint32_t> tail = data.slice(data.size() - 1, 1);
  const Buffer<std::uint32_t> echo = to != nullptr ? runtime.buffer<std::uint32_t>(1) : tail;
  if (to != nullptr) runtime.task().on(*to).copy(tail, echo);
  if (runtime.download(echo)[0] != round)
    throw std::runtime_error("wrong result: a transfer did not deliver its data");
  return {Spread::of(rates)};
}

class Catalogue {
 public:
  Catalogue(const Submitter& submitter, std::uint32_t width)
      : submitter_(submitter), devices_(submitter.runtime().devices()), width_(width) {}

  std::vector<Experiment> list() && {
    const Devices models = first_of_each_model(nullptr);
    for (DeviceContext* device : models) {
      add_patterns(device->name(), {device});
      add_metgs(device);
      add_latency(device->name(), {device});
      if (is_cpu(device)) continue;
      add_transfer(nullptr, device);
      add_transfer(device, nullptr);
    }
    for (DeviceContext* from : models) {
      for (DeviceContext* to : first_of_each_model(from)) {
        add_latency(route(from, to), {from, to});
        if (!is_cpu(from) && !is_cpu(to)) add_transfer(from, to);
      }
    }
    if (devices_.size() > 1) add_patterns(kAllDevices, devices_);
    return std::move(list_);
  }

 private:
  Devices first_of_each_model(const DeviceContext* except) const {
    Devices firsts;
    for (DeviceContext* device : devices_) {
      const auto is_alike = [&](const DeviceContext* other) {
        return is_same_model(device, other);
      };
      if (device != except && std::ranges::none_of(firsts, is_alike)) firsts.push_back(device);
    }
    return firsts;
  }

  static std::string route(const DeviceContext* from, const DeviceContext* to) {
    return fmt::format("{} to {}", from != nullptr ? from->name() : "host",
                       to != nullptr ? to->name() : "host");
  }

  void add_patterns(const std::string& name, const Devices& devices) {
    for (const Mode mode : {Mode::kEager, Mode::kReplay}) {
      for (const Pattern pattern : kPatterns) {
        const Shape shape{pattern, width_};
        list_.push_back({name, fmt::format("{} {}", to_string(mode), to_string(pattern)),
                         "ns a task", 1, [=, &submitter = submitter_](double seconds) {
                           return Result{time_tasks(submitter, devices, mode, shape, 0, seconds) *
                                         1e9};
                         }});
      }
    }
  }

  void add_metgs(DeviceContext* device) {
    for (const Mode mode : {Mode::kEager, Mode::kReplay}) {
      list_.push_back({device->name(), fmt::format("{} METG(50%)", to_string(mode)), "us", 8,
                       [=, &submitter = submitter_, width = width_](double seconds) {
                         return find_metg(submitter, device, mode, width, seconds);
                       },
                       /*gives_curve=*/true});
    }
  }

  void add_latency(const std::string& name, const Devices& devices) {
    list_.push_back({name, "latency", "us", 1, [=, &submitter = submitter_](double seconds) {
                       return time_latency(submitter, devices, seconds);
                     }});
  }

  void add_transfer(DeviceContext* from, DeviceContext* to) {
    list_.push_back({route(from, to), "transfer", "GB/s", 1,
                     [=, &runtime = submitter_.runtime()](double seconds) {
                       return time_transfer(runtime, from, to, seconds);
                     }});
  }

  const Submitter& submitter_;
  const Devices& devices_;
  const std::uint32_t width_;
  std::vector<Experiment> list_;
};

}  // namespace

std::vector<Experiment> experiments_for(const Submitter& submitter, std::uint32_t width) {
  return Catalogue(submitter, width).list();
}

}  // namespace tideline::bench
