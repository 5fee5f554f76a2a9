#include "scheduler/ops/tracer.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/logging.h"
#include "scheduler/trace/assembly.h"

namespace tideline::scheduler {
namespace {

/// A smaller log would not give each thread a page, and a larger one would run out of record ids.
constexpr std::size_t kLeastTraceBytes = std::size_t{1} << 20;
constexpr std::size_t kMostTraceBytes = std::size_t{16} << 30;

/// A device's clock may wrap within minutes, so a longer gap is not measured by it.
constexpr std::chrono::seconds kLongestGap{10};

/// A trace shows the tasks that a piece on the host ran, and not the piece itself.
bool is_shown(const OpSpec& spec) {
  if (spec.is_join) return false;
  if (spec.route == Route::kWorker && spec.asks_admission) return spec.is_task;
  return spec.route != Route::kInline || spec.traffic.bytes != 0;
}

trace::DeviceNames names_of(const Device& device) {
  trace::DeviceNames names{device.name(), {}};
  for (const auto& queue : device.queues().all())
    names.queues.push_back(device.queues().name_of(*queue));
  return names;
}

}  // namespace

void Tracer::start(const TraceOptions& options) {
  if (options.max_bytes < kLeastTraceBytes || options.max_bytes > kMostTraceBytes)
    throw_invalid("a trace takes from 1 MiB to 16 GiB, and max_bytes is {}", options.max_bytes);
  const std::lock_guard lock(mutex_);
  if (!log_.open(options.max_bytes))
    throw_invalid("a trace was started already: stop that one first");
  process_ = options.process;
  splits_plans_.store(options.split_plans, std::memory_order_relaxed);
  sample_memory();
}

Trace Tracer::stop() {
  std::unique_lock lock(mutex_);
  sample_memory();
  const std::optional<trace::Contents> contents = log_.close();
  if (!contents) throw_invalid("no trace was started: call start_trace first");
  const std::string process = std::move(process_);
  queue_ends_.clear();
  lock.unlock();

  std::vector<trace::DeviceNames> names;
  names.reserve(devices_.size());
  for (const std::unique_ptr<Device>& device : devices_) names.push_back(names_of(*device));
  return trace::assemble(*contents, process, names);
}

void Tracer::close() noexcept {
  const std::lock_guard lock(mutex_);
  log_.close();
  queue_ends_.clear();
}

trace::Id Tracer::describe(const OpSpec& spec) noexcept {
  return log_.append(
      trace::Submitted{.device = index_in_trace(spec.device),
                       .kind = spec.traffic.kind,
                       .is_shown = is_shown(spec),
                       .time = trace::now(),
                       .amount = spec.traffic.kind == Trace::Kind::kWork ? spec.traffic.tasks
                                                                         : spec.traffic.bytes,
                       .location = spec.location},
      spec.name);
}

void Tracer::on_dependency(trace::Id earlier, trace::Id later) noexcept {
  // Two tiles may conflict in each row, and each row adds the same edge again.
  thread_local std::uint64_t recent[64] = {};
  const std::uint64_t edge = std::uint64_t{earlier} << 32 | later;
  if (earlier == 0 || std::exchange(recent[earlier * 0x9e3779b1U >> 26], edge) == edge) return;
  log_.append(trace::Dependencies{.to = later}, std::span(&earlier, 1));
}

void Tracer::on_time_point_reached(trace::Id op) noexcept {
  log_.append(trace::Event{.op = op, .time = trace::now(), .frees = trace::Event::Frees::kStart});
}

void Tracer::on_placed(trace::Id op, const Device& device, std::string_view reason) noexcept {
  log_.append(trace::Placed{.op = op, .device = index_in_trace(&device)}, reason);
}

void Tracer::on_moves(trace::Id op, std::string_view buffer, trace::DeviceIndex source,
                      trace::DeviceIndex destination) noexcept {
  log_.append(trace::Moves{.op = op, .source = source, .destination = destination}, buffer);
}

void Tracer::on_member(trace::Id op, trace::Id handle, Trace::Group::Kind kind) noexcept {
  if (op != 0 && handle != 0) log_.append(trace::Member{.op = op, .handle = handle, .kind = kind});
}

void Tracer::on_contents(trace::Id piece, std::span<const Trace::TaskCount> contents) noexcept {
  for (const auto& [name, count] : contents)
    log_.append(trace::TaskCount{.piece = piece, .count = count}, name);
}

void Tracer::on_released(trace::Id op) noexcept {
  log_.append(trace::Event{.op = op, .time = trace::now(), .frees = trace::Event::Frees::kEnd});
}

void Tracer::on_ran(trace::Id op, trace::Ticks start, trace::Outcome outcome) noexcept {
  log_.append(trace::Ran{.op = op, .start = start, .end = trace::now(), .outcome = outcome});
}

void Tracer::on_ran(trace::Id piece, trace::Ticks start, trace::Outcome outcome,
                    const Part& part) noexcept {
  log_.append(trace::RanPart{.piece = piece,
                             .part = part.index,
                             .outcome = outcome,
                             .start = start,
                             .end = trace::now(),
                             .location = part.location},
              part.name);
  log_.append(trace::Dependencies{.piece = piece, .to = part.index}, part.waits);
}

void Tracer::on_share(trace::Id piece, const Device& device, std::size_t tasks) noexcept {
  log_.append(trace::Share{.piece = piece, .device = index_in_trace(&device), .tasks = tasks});
}

void Tracer::on_ended(trace::Id op, const Device& device, const DeviceQueue& queue, Timing& timing,
                      trace::Outcome outcome) noexcept {
  const trace::Ticks seen = trace::now();
  const auto& queues = device.queues().all();
  const auto position = std::ranges::find(queues, &queue, &std::unique_ptr<DeviceQueue>::get);
  try {
    const std::lock_guard lock(mutex_);
    if (!is_on()) return;
    QueueEnd& last = queue_ends_[&queue];
    const Deadline now = Deadline::clock::now();
    const bool is_near = last.timestamp && now - last.seen < kLongestGap;
    log_.append(trace::Queued{.op = op,
                              .queue = static_cast<std::uint32_t>(position - queues.begin()),
                              .outcome = outcome,
                              .enqueued = timing.enqueued,
                              .seen = seen,
                              .gap = is_near ? timing.start->since(*last.timestamp).count() : -1,
                              .length = timing.end->since(*timing.start).count()});
    last = {std::move(timing.end), now};
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, "the trace misses work on {}: {}", device.name(), error.what());
  }
  sample_memory(device);
}

void Tracer::sample_memory(const Device& device) noexcept {
  const auto live = device.core().memory().totals().live;
  const auto of = [&](MemoryKind kind) { return live[static_cast<std::size_t>(kind)]; };
  log_.append(trace::Memory{.device = index_in_trace(&device),
                            .time = trace::now(),
                            .on_device = of(MemoryKind::kDevice) + of(MemoryKind::kShared),
                            .on_host = of(MemoryKind::kHost)});
}

void Tracer::sample_memory() noexcept {
  if (!is_on()) return;
  for (const std::unique_ptr<Device>& device : devices_) sample_memory(*device);
}

}  // namespace tideline::scheduler
