#include "scheduler/machine/kernel_times.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <utility>

namespace tideline::scheduler {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

/// The guess is that of a long kernel: if the kernel is short, a wrong device costs little.
constexpr double kGuessedSecondsPerItem = 1e-6;

/// A sample costs a GPU about 10 us, so one is due after this much of the kernel's time.
constexpr double kSecondsBetweenSamples = 2e-3;

/// By the clock too, since a short kernel may have become long.
constexpr double kMostSecondsUnsampled = 50e-3;

/// The first samples follow each other, and then the gaps double up to about a thousand launches.
/// They vary a little, so that a program's own period does not hide some of its launches.
std::uint32_t launches_after_sample(std::uint32_t samples) {
  constexpr std::uint32_t kInARow = 3;
  return samples < kInARow ? 0 : (1U << std::min(samples - kInARow, 10U)) + samples % 3;
}

constexpr std::uint32_t kKeyMask = (1U << 29) - 1;

/// A hash that is never 0. If two launches share one, the second is placed by the other's rate.
std::uint32_t key_of(const Features& features) {
  const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(features);
  const std::uint64_t mixed = (low * 0x9e3779b97f4a7c15 ^ low >> 32) + high * 0xc2b2ae3d27d4eb4f;
  return static_cast<std::uint32_t>((mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15 >> 35) | 1;
}

}  // namespace

KernelTimes::KernelTimes(std::uint64_t fingerprint, const Devices& devices,
                         std::vector<TimeModel> models)
    : fingerprint_(fingerprint), devices_(devices), tracks_(devices.size()) {
  for (std::size_t index = 0; index < models.size(); ++index)
    tracks_[index].model = std::move(models[index]);
}

Prediction KernelTimes::predict(const Workload& workload, const Device& device) {
  Answer answer = tracks_[device.index()].answer.load(kRelaxed);
  if (answer.key != key_of(workload.features)) answer = work_out(workload, device);
  const auto basis = static_cast<Basis>(answer.basis);
  const double least =
      basis != Basis::kMeasured && device.has_own_memory() ? policies::kLeastTaskSeconds : 0;
  return {.seconds = std::max(answer.rate * workload.span_on(device), least), .basis = basis};
}

/// Finds the best source for the rate of `workload` on `device`, and remembers the answer.
KernelTimes::Answer KernelTimes::work_out(const Workload& workload, const Device& device) {
  Track& track = tracks_[device.index()];
  const std::lock_guard lock(lock_);
  Basis best = Basis::kGuessed;
  const Device* source = nullptr;
  if (track.model.covers(workload.features)) {
    best = Basis::kMeasured;
    source = &device;
  }
  for (const std::unique_ptr<Device>& other : devices_) {
    if (best >= Basis::kTwin) break;
    if (!tracks_[other->index()].model.covers(workload.features)) continue;
    const Basis basis = other->is_twin_of(device) ? Basis::kTwin : Basis::kInferred;
    if (basis <= best) continue;
    best = basis;
    source = other.get();
  }
  double rate = source != nullptr ? tracks_[source->index()].model.predict(workload.features)
                                  : kGuessedSecondsPerItem;
  // A GPU's time for a launch as such says nothing about other devices.
  if (best == Basis::kInferred && source->executor() == nullptr)
    rate = std::max(rate - policies::kLeastTaskSeconds / workload.span_on(*source), rate / 8);
  const Answer answer = {static_cast<float>(rate), key_of(workload.features) & kKeyMask,
                         static_cast<std::uint32_t>(best) & 7};
  track.answer.store(answer, kRelaxed);
  return answer;
}

std::shared_ptr<Sample> KernelTimes::note_launch(const Workload& workload, const Device& device,
                                                 const Prediction& prediction, Purpose purpose,
                                                 double now) {
  Track& track = tracks_[device.index()];
  const bool is_measured = prediction.basis == Basis::kMeasured;
  const double seconds = is_measured ? prediction.seconds : 0;
  const double total = total_seconds_.load(kRelaxed) + seconds * prediction.occupancy;
  total_seconds_.store(total, kRelaxed);
  track.total_at_last_launch.store(total, kRelaxed);

  const double unsampled = track.unsampled_seconds.load(kRelaxed) + seconds;
  const std::uint32_t to_skip = track.launches_to_skip.load(kRelaxed);
  const bool is_novel = !is_measured && track.has_unsampled_novelty.exchange(false, kRelaxed);
  if (purpose == Purpose::kWork && !is_novel && to_skip != 0 &&
      unsampled < kSecondsBetweenSamples &&
      now < track.sampled_at.load(kRelaxed) + kMostSecondsUnsampled) {
    track.unsampled_seconds.store(unsampled, kRelaxed);
    track.launches_to_skip.store(to_skip - 1, kRelaxed);
    return nullptr;
  }
  track.unsampled_seconds.store(0, kRelaxed);
  track.sampled_at.store(now, kRelaxed);
  track.launches_to_skip.store(launches_after_sample(track.samples.fetch_add(1, kRelaxed)),
                               kRelaxed);
  if (purpose == Purpose::kRetrial)
    track.retrial_share.store(track.retrial_share.load(kRelaxed) / 2, kRelaxed);
  return std::make_shared<Sample>(device, prediction,
                                  [this, workload, &device, purpose](double measured) {
                                    observe(workload, device, measured, purpose);
                                  });
}

void KernelTimes::observe(const Workload& workload, const Device& device, double seconds,
                          Purpose purpose) {
  constexpr double kNoise = 50e-6;
  Track& track = tracks_[device.index()];
  const double span = workload.span_on(device);
  const std::lock_guard lock(lock_);
  const double expected =
      track.model.empty() ? seconds : track.model.predict(workload.features) * span;
  const auto [less, more] = std::minmax(expected, seconds);
  const bool is_surprise = more > 2 * less + kNoise;
  if (is_surprise) {
    track.samples.store(2, kRelaxed);
    track.launches_to_skip.store(0, kRelaxed);
  }
  track.model.observe(workload.features, seconds / span,
                      /*replaces_neighbours=*/purpose == Purpose::kRetrial && seconds < expected);
  track.has_news = true;
  track.has_unsampled_novelty.store(true, kRelaxed);
  for (Track& any : tracks_) any.answer.store({}, kRelaxed);
}

double KernelTimes::retrial_budget(const Device& device) const {
  const Track& track = tracks_[device.index()];
  return (total_seconds_.load(kRelaxed) - track.total_at_last_launch.load(kRelaxed)) *
         track.retrial_share.load(kRelaxed);
}

std::optional<TimeModel> KernelTimes::news_of(const Device& device) {
  const Track& track = tracks_[device.index()];
  const std::lock_guard lock(lock_);
  return track.has_news ? std::optional(track.model) : std::nullopt;
}

}  // namespace tideline::scheduler
