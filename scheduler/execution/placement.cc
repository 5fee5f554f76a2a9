#include "scheduler/execution/placement.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <mutex>
#include <utility>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/dispatcher.h"
#include "scheduler/policies/cost_model.h"

namespace tideline::scheduler {
namespace {

/// Bytes that are overwritten need not move, but their old device has memory for them already.
constexpr double kOverwriteWeight = 0.1;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// The link by which `device` would get bytes that are in the memories of `holders`.
policies::Link link_to(const Device& device, MemorySet holders, const Devices& all) {
  if ((holders & kHostMemory) != 0) return device.speed().to_host;
  const Device& holder = **std::ranges::find_if(
      all, [&](const auto& other) { return (holders & other->memory_set()) != 0; });
  return link_between(holder.speed(), device.speed(), device.can_read(holder));
}

/// Where the task's data will be, and when its predecessors are expected to have ended.
struct Inputs {
  struct Part {
    MemorySet holders;
    double bytes;
  };
  SmallVector<Part, 8> parts;
  double bytes = 0;
  double time = now();
  double ready = 0;

  void follow(const Op* op) {
    if (op == nullptr || op->is_retired()) return;
    ready = std::max({ready, op->estimate().finish, time + op->estimate().seconds});
  }

  void add(MemorySet holders, double weighted_bytes) {
    if (holders == 0) return;
    Part* const known = std::ranges::find(parts, holders, &Part::holders);
    if (known == parts.end()) return parts.push_back({holders, weighted_bytes});
    known->bytes += weighted_bytes;
  }

  double seconds_to_reach(const Device& device, const Devices& all) const {
    double seconds = 0;
    for (const Part& part : parts) {
      if ((part.holders & device.memory_set()) != 0) continue;
      seconds += link_to(device, part.holders, all).time(part.bytes);
    }
    return seconds;
  }
};

Inputs find_inputs(const Demand& demand, bool with_data) {
  Inputs inputs;
  for (const Op* op : demand.after) inputs.follow(op);
  for (const Use& use : demand.uses) {
    inputs.bytes += static_cast<double>(use.region.bytes());
    if (!with_data || use.region.empty()) continue;
    const double weight = needs_contents(use.mode) ? 1 : kOverwriteWeight;
    const std::lock_guard lock(use.buffer->lock());
    // Of a view that is cut into many cells, the first few stand for the rest.
    constexpr std::size_t kMostCells = 64;
    SmallVector<std::pair<MemorySet, std::size_t>, kMostCells> sample;
    std::size_t sampled_bytes = 0;
    use.buffer->hazards().cells().any_of(use.region,
                                         [&](const Hazards::Cell& cell, const Region& part) {
                                           inputs.follow(cell.writer.get());
                                           sample.push_back({cell.holders, part.bytes()});
                                           sampled_bytes += part.bytes();
                                           return sample.size() == kMostCells;
                                         });
    const double scale =
        weight * static_cast<double>(use.region.bytes()) / static_cast<double>(sampled_bytes);
    for (const auto& [holders, bytes] : sample)
      inputs.add(holders, scale * static_cast<double>(bytes));
  }
  return inputs;
}

/// How long the task takes on one processor of `device`.
double seconds_on(const Device& device, const Demand& demand, double bytes) {
  constexpr double kLongest = 1e4;  // So that no sum of nanoseconds overflows.
  const double seconds =
      demand.seconds >= 0
          ? demand.seconds
          : std::max(policies::kLeastTaskSeconds,
                     policies::serial_seconds(demand.work_items, bytes) / device.speed().width);
  return std::clamp(seconds, 1e-9, kLongest);
}

/// When `device` is expected to be free. The clock corrects for estimates that were too long, and
/// the pending work for estimates that were too short.
double free_from(const Device& device, double time) {
  const std::int64_t pending = device.pending_nanoseconds.load(std::memory_order_relaxed);
  if (pending == 0) return time;
  return std::max(device.booked_until.load(std::memory_order_relaxed),
                  time + static_cast<double>(pending) * 1e-9);
}

}  // namespace

Booking place(const OpContext& context, std::span<Device* const> candidates, const Demand& demand) {
  const Inputs inputs = find_inputs(demand, /*with_data=*/candidates.size() > 1);
  Booking best;
  std::pair least_cost(true, std::numeric_limits<double>::infinity());
  for (Device* device : candidates) {
    // The time for which the task keeps the whole device busy.
    const double seconds = seconds_on(*device, demand, inputs.bytes) / device->speed().processors;
    const double finish = std::max(free_from(*device, inputs.time), inputs.ready) +
                          inputs.seconds_to_reach(*device, context.devices()) + seconds;
    std::pair cost(false, finish);  // Whether the device lacks room, and the time.
    if (MemorySpace* memory = Dispatcher::of(context).memory_space(*device);
        memory != nullptr && memory->has_pins()) {
      // Pinned bytes that are used elsewhere will have to come back.
      const auto pinned = static_cast<double>(memory->pinned_bytes_of(demand.uses));
      cost = {!memory->fits_beside_pins(demand.uses),
              finish - pinned / device->speed().to_host.bandwidth};
    }
    if (cost >= least_cost) continue;
    least_cost = cost;
    best = {device, {finish, static_cast<float>(seconds)}};
  }
  return best;
}

void book(Op& op, const Estimate& estimate) {
  op.set_estimate(estimate);
  op.device()->booked_until.store(estimate.finish, std::memory_order_relaxed);
  op.device()->pending_nanoseconds.fetch_add(estimate.nanoseconds(), std::memory_order_relaxed);
}

}  // namespace tideline::scheduler
