#include "runtime/submission/chunking.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "scheduler/splitting/distribution.h"

namespace tideline {
namespace {

using scheduler::Distribution;
using Rows = SplitLaunch::Rows;

/// So many chunks should fit a device at once, so that some come and go while one is computed.
constexpr std::size_t kChunksInMemory = 4;
/// Below this, the two launches for the edges of a share would cost more than a halo's transfer.
constexpr double kLeastSecondsForEdges = 200e-6;
/// A shorter chunk shows mostly what any launch costs, which does not grow with the rows.
constexpr double kLeastSecondsToScale = 100e-6;
/// A long 1-D launch is cut at multiples of this, so that its chunks' accesses stay aligned.
constexpr std::size_t kAlignedItems = 64;

class Chunker {
 public:
  Chunker(scheduler::Scheduler& scheduler, const ChunkingRequest& request)
      : scheduler_(scheduler), request_(request), launch_(request.launch) {}

  Chunks cut() {
    const std::size_t rows = launch_.rows();
    if (request_.devices.size() == 1 || rows == 0) {
      add_fitting({0, rows}, *request_.devices[0]);
      return std::move(chunks_);
    }
    const std::size_t unit = launch_.unit();
    const Bytes bytes = bytes_of({0, rows});
    const Distribution::Cuts cuts = distribution()->cut(
        {request_.workload.kernel, rows, unit,
         launch_.axis() == 0 ? std::lcm(unit, kAlignedItems) : unit,
         [&](const scheduler::Shares& shares) { return estimate(bytes, shares); },
         /*may_probe=*/!request_.is_recorded});
    // After a reduction the devices wait for each other anyway, and each chunk adds to its folds.
    const bool reduces = std::ranges::any_of(launch_.views(), is_reduction);
    std::size_t begin = 0;
    for (std::size_t index = 0; index < cuts.shares.size(); ++index) {
      const auto [end, seconds] = cuts.shares[index];
      const Rows share = {std::exchange(begin, end), end};
      if (share.begin == share.end) continue;
      // The first launches are whole shares, so that each gets one block of the device's memory.
      const bool is_steady = cuts.is_settled || request_.is_recorded;
      add_share(share, *request_.devices[index],
                is_steady && !reduces && seconds >= kLeastSecondsForEdges);
    }
    return std::move(chunks_);
  }

 private:
  /// The bytes that every chunk needs, and those that the chunks divide.
  struct Bytes {
    std::size_t shared = 0;
    std::size_t divided = 0;
  };

  Bytes bytes_of(Rows chunk) const {
    Bytes bytes;
    for (std::size_t view = 0; view < launch_.views().size(); ++view) {
      (is_partitioned(launch_.views()[view]) ? bytes.divided : bytes.shared) +=
          launch_.part(view, chunk).bytes();
    }
    return bytes;
  }

  /// The whole launch on a device that has `share` of it. Only chunks are timed, and their times
  /// say little about launches of another size. So this scales up the chunk that the device runs
  /// now, or else the largest that it has run.
  scheduler::Prediction predict(const scheduler::Device& device, double share) const {
    const scheduler::Workload& whole = request_.workload;
    scheduler::Prediction prediction = whole.on(device);
    for (const double part : {share, 1.0, 1.0 / 8, 1.0 / 64, 1.0 / 512}) {
      if (part == 0) continue;
      const scheduler::Workload chunk = whole.part(part);
      const scheduler::Prediction own = chunk.on(device);
      if (own.basis != scheduler::Basis::kMeasured) continue;
      if (own.seconds >= kLeastSecondsToScale)
        prediction.seconds = own.seconds * whole.span_on(device) / chunk.span_on(device);
      break;
    }
    return prediction;
  }

  std::vector<scheduler::LaunchCost> estimate(const Bytes& bytes,
                                              const scheduler::Shares& shares) const {
    const auto divided = static_cast<double>(bytes.divided);
    std::vector<scheduler::LaunchCost> costs;
    costs.reserve(request_.devices.size());
    for (const scheduler::Device* device : request_.devices) {
      const scheduler::Prediction prediction =
          predict(*device, shares.empty() ? 0 : shares[costs.size()]);
      scheduler::LaunchCost& cost = costs.emplace_back();
      cost.seconds = prediction.seconds;
      cost.is_measured = prediction.basis >= scheduler::Basis::kTwin;
      cost.wait_domain = device->wait_domain();
      cost.model = *std::ranges::find_if(request_.devices, [&](const scheduler::Device* other) {
        return other->is_twin_of(*device);
      });
      const scheduler::MemorySpace* const memory = scheduler_.memory_space(*device);
      if (memory == nullptr || bytes.divided == 0) continue;
      cost.fitting_share =
          static_cast<double>(memory->capacity() - std::min(memory->capacity(), bytes.shared)) /
          divided;
      cost.streaming_seconds = device->link_to_host().time(divided);
    }
    return costs;
  }

  /// That of the largest partitioned view that has one for these devices. The others join it.
  std::shared_ptr<Distribution> distribution() const {
    std::shared_ptr<Distribution> chosen;
    std::size_t largest = 0;
    for_each_partitioned([&](const detail::View& view, const std::shared_ptr<Distribution>& own) {
      if (!own || own == chosen || view.region.bytes() <= largest ||
          !own->is_for(request_.devices, request_.uses_all_devices))
        return;
      chosen = own;
      largest = view.region.bytes();
    });
    if (!chosen)
      chosen = std::make_shared<Distribution>(request_.devices, request_.uses_all_devices);
    for_each_partitioned([&](const detail::View&, std::shared_ptr<Distribution>& own) {
      if (own != chosen) own = chosen;
    });
    return chosen;
  }

  template <class Visit>
  void for_each_partitioned(Visit visit) const {
    for (const detail::Argument& argument : launch_.views()) {
      if (!is_partitioned(argument)) continue;
      scheduler::BufferState& buffer = *argument.view->buffer;
      const std::lock_guard lock(buffer.lock());
      visit(*argument.view, buffer.distribution());
    }
  }

  /// With `has_edges`, the rows that neighbours read go first as chunks of their own. Those rows
  /// can then travel while the interior is computed.
  void add_share(Rows share, scheduler::Device& device, bool has_edges) {
    const std::size_t edge = round_up(launch_.halo(), launch_.unit());
    if (has_edges && edge != 0 && share.end - share.begin >= 4 * edge && fits(share, device)) {
      const Rows interior = {share.begin + (share.begin != 0 ? edge : 0),
                             share.end - (share.end != launch_.rows() ? edge : 0)};
      if (interior.begin != share.begin) add_fitting({share.begin, interior.begin}, device);
      if (interior.end != share.end) add_fitting({interior.end, share.end}, device);
      share = interior;
    }
    add_fitting(share, device);
  }

  bool fits(Rows chunk, const scheduler::Device& device) const {
    return scheduler_.memory_space(device) == nullptr ||
           has_room(scheduler_, device, launch_.uses(chunk));
  }

  /// Adds the rows as one chunk if that fits, and else as chunks that can stream through the
  /// device.
  void add_fitting(Rows rows, scheduler::Device& device) {
    if (fits(rows, device)) return chunks_.push_back({rows, &device});
    const scheduler::MemorySpace& memory = *scheduler_.memory_space(device);
    const std::size_t units = divide_up(rows.end - rows.begin, launch_.unit());
    const Bytes bytes = bytes_of(rows);
    const Rows least = {rows.begin, std::min(rows.begin + launch_.unit(), rows.end)};
    memory.check_fit(launch_.uses(least));
    // Where pins leave no room for any chunk, cutting does not help. They may end in time.
    if (units <= 1 || (!fits(least, device) && memory.fits_when_rounded(launch_.uses(rows))))
      return chunks_.push_back({rows, &device});
    // Views that overlap count twice here, so their sum may exceed the memory that they fit.
    const std::size_t room = memory.capacity() - std::min(bytes.shared, memory.capacity() - 1);
    const std::size_t count =
        std::clamp<std::size_t>(divide_up(bytes.divided * kChunksInMemory, room), 2, units);
    const std::size_t step = divide_up(units, count) * launch_.unit();
    for (std::size_t begin = rows.begin; begin < rows.end; begin += step)
      add_fitting({begin, std::min(begin + step, rows.end)}, device);
  }

  scheduler::Scheduler& scheduler_;
  const ChunkingRequest& request_;
  const SplitLaunch& launch_;
  Chunks chunks_;
};

}  // namespace

bool has_room(scheduler::Scheduler& scheduler, const scheduler::Device& device,
              std::span<const scheduler::Use> uses) {
  scheduler::MemorySpace* const memory = scheduler.memory_space(device);
  return memory == nullptr || (memory->fits_when_rounded(uses) &&
                               (!memory->has_pins() || memory->fits_beside_pins(uses)));
}

Chunks cut_into_chunks(scheduler::Scheduler& scheduler, const ChunkingRequest& request) {
  return Chunker(scheduler, request).cut();
}

scheduler::Device* sole_device(scheduler::Scheduler& scheduler, const detail::TaskSpec& spec,
                               const detail::LaunchWork& work) {
  if (!spec.is_split || spec.extras->sequence || !spec.extras->uses.empty() ||
      !spec.extras->delegated.empty() || work.count != nullptr || spec.extras->devices.size() > 1)
    return nullptr;
  scheduler::BufferState* divided = nullptr;
  for (const detail::Argument& argument : work.arguments) {
    if (argument.view == nullptr) continue;
    if (division_of(argument) > detail::Division::Kind::kRows || argument.view->is_snapshot)
      return nullptr;
    if (divided == nullptr && is_partitioned(argument)) divided = argument.view->buffer.get();
  }
  if (spec.device != nullptr) return scheduler.find(*spec.device);
  if (!spec.extras->devices.empty()) return scheduler.find(*spec.extras->devices[0]);
  if (scheduler.devices().size() == 1) return scheduler.devices()[0].get();
  if (divided == nullptr || &divided->context() != &scheduler.buffers()) return nullptr;
  const std::lock_guard lock(divided->lock());
  const std::shared_ptr<Distribution>& distribution = divided->distribution();
  return distribution ? distribution->sole_device(scheduler.devices().size()) : nullptr;
}

}  // namespace tideline
