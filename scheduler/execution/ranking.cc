#include "scheduler/execution/ranking.h"

#include <algorithm>
#include <mutex>

#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/block_distribution.h"
#include "scheduler/execution/dispatcher.h"

namespace tideline::scheduler {
namespace {

/// Bytes that are overwritten need not move, but their old device has memory for them already.
constexpr double kOverwriteWeight = 0.1;

/// Predictions are not exact, so written data stays put unless moving saves this share of the wait.
constexpr double kLeastGainOfMoving = 0.03;

/// The end of queued work that nobody waits for is noticed this late.
constexpr double kUnnoticedSeconds = 250e-6;

/// A retrial counts as at least this long, so that short programs have none.
constexpr double kLeastRetrialSeconds = 1e-3;

/// Like devices differ a little by noise, and their times for a short launch by far more.
bool is_faster(const Ranking::Option& one, const Ranking::Option& other) {
  constexpr double kLeastSpeedUp = 1.25;
  return kLeastSpeedUp * one.cautious_seconds() < other.prediction.seconds &&
         !(other.prediction.is_short() && one.device->is_twin_of(*other.device));
}

const char* word_for(Basis basis) {
  constexpr const char* kWords[] = {"guessed", "assumed", "inferred", "inferred", "measured"};
  return kWords[static_cast<std::size_t>(basis)];
}

}  // namespace

void Inputs::follow(const Op* op) {
  if (op == nullptr || op->is_retired()) return;
  const auto [finish, seconds] = op->estimate();
  if (finish == 0) return;
  // The op ends as much later than expected as its device has fallen behind.
  const Device& device = *op->device();
  const double lateness = now_ + device.backlog() - device.booked_until();
  ready_ = std::max({ready_, finish + std::max(lateness, 0.0), now_ + seconds});
}

double Inputs::backlog_of(const Device& device) const {
  for (const auto& [overtaken, seconds] : overtaken_) {
    if (overtaken == &device) return std::max(device.backlog() - seconds, 0.0);
  }
  return device.backlog();
}

[[gnu::flatten]] void Inputs::add_by_hazards(const Use& use, std::vector<OpRef>* users) {
  if (use.region.empty()) return;
  CoherenceDirectory::Holdings holdings;
  const auto follow_user = [&](const HazardRef& user) {
    follow(user.get());
    if (users != nullptr && user) users->emplace_back(*user);
  };
  const std::lock_guard lock(use.buffer->lock());
  use.buffer->hazards().cells().any_of(
      use.region, [&](const Hazards::Cell& cell, const Region& part) {
        follow_user(cell.writer);
        if (is_writing(use.mode) && !cell.readers.empty()) follow_user(cell.readers.end()[-1]);
        holdings.push_back({cell.holders, part.bytes()});
        return holdings.size() == CoherenceDirectory::kMostHoldings;
      });
  add(use, holdings);
}

void Inputs::add_by_directory(const Use& use) {
  if (!use.region.empty()) add(use, use.buffer->directory().holdings(use.region));
}

/// `holdings` are of the view's first few cells, which stand for the rest.
void Inputs::add(const Use& use, std::span<const CoherenceDirectory::Holding> holdings) {
  std::size_t seen = 0;
  for (const auto& [holders, bytes] : holdings) seen += bytes;
  double scale = needs_contents(use.mode) ? 1 : kOverwriteWeight;
  if (seen != use.region.bytes())
    scale *= static_cast<double>(use.region.bytes()) / static_cast<double>(seen);
  for (const auto& [holders, bytes] : holdings) {
    if (holders == 0) continue;
    Part* part = std::ranges::find(parts_, holders, &Part::holders);
    if (part == parts_.end()) part = &parts_.emplace_back(Part{holders, 0, 0});
    part->bytes += scale * static_cast<double>(bytes);
    if (is_writing(use.mode)) part->written_bytes += scale * static_cast<double>(bytes);
  }
}

Ranking::Ranking(OpContext& context, std::span<Device* const> candidates, std::span<const Use> uses,
                 const Workload& workload, const Inputs& inputs)
    : context_(context),
      candidates_(candidates),
      uses_(uses),
      workload_(workload),
      inputs_(inputs) {
  for (const Inputs::Part& part : inputs.parts()) {
    const auto holds = [&](const auto& device) {
      return (part.holders & device->memory_set()) != 0;
    };
    sources_.push_back((part.holders & kHostMemory) != 0
                           ? nullptr
                           : std::ranges::find_if(context.devices(), holds)->get());
  }
  options_.reserve(candidates.size());
  for (Device* device : candidates) {
    const Option& option = options_.emplace_back(evaluate(*device, candidates.size() > 1));
    if (chosen_ == nullptr || option.is_better_than(*chosen_)) chosen_ = &option;
  }
}

Ranking::Option Ranking::evaluate(Device& device, bool has_rivals) const {
  Option option{
      .device = &device, .prediction = workload_.on(device), .backlog = inputs_.backlog_of(device)};
  const auto& [seconds, occupancy, basis] = option.prediction;
  // A task that needs only a part of the device starts before the backlog has ended.
  option.wait =
      std::max(option.backlog - (1 - occupancy) * seconds, inputs_.ready() - inputs_.now());
  if (!has_rivals) return option;

  double penalty = 0;
  bool holds_output = false;
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    const auto& [holders, bytes, written_bytes] = inputs_.parts()[index];
    if ((holders & device.memory_set()) != 0) {
      holds_output |= written_bytes != 0;
      continue;
    }
    const policies::Link link =
        sources_[index] != nullptr ? device.link_from(*sources_[index]) : device.link_to_host();
    option.transfer += link.time(bytes);
    // The data's other users are likely to fetch what the task writes.
    if (written_bytes != 0)
      penalty = std::max(penalty, link.time(written_bytes) + kLeastGainOfMoving * option.wait);
  }
  if (inputs_.downloaded_bytes() != 0 && device.has_own_memory())
    penalty = std::max(penalty, device.link_to_host().time(inputs_.downloaded_bytes()));
  // A guess that turns out wrong has also moved the data for nothing.
  const double transfer_weight = basis == Basis::kGuessed ? option.prediction.doubt() : 1;
  option.cost =
      option.wait + transfer_weight * option.transfer + option.cautious_seconds() + penalty;
  // Much of a short backlog may have ended unnoticed, and so is no reason to move data away.
  if (holds_output && is_queued(device.compute_route()) && option.backlog < 3 * kUnnoticedSeconds)
    option.cost -= std::min(option.wait - (inputs_.ready() - inputs_.now()), kUnnoticedSeconds);
  if (MemorySpace* memory = Dispatcher::of(context_).memory_space(device);
      memory != nullptr && memory->has_pins()) {
    option.lacks_room = !memory->fits_beside_pins(uses_);
    // Pinned bytes that are used elsewhere will have to come back.
    option.cost -=
        static_cast<double>(memory->pinned_bytes_of(uses_)) / device.link_to_host().bandwidth;
  }
  return option;
}

void Ranking::choose(const Option& option, Purpose purpose, const char* why) {
  chosen_ = &option;
  purpose_ = purpose;
  why_ = why;
}

void Ranking::invest() {
  const Option& cheapest = *chosen_;
  if (cheapest.prediction.basis != Basis::kMeasured) return;
  const Option* fastest = &cheapest;
  for (const Option& other : options_) {
    if (&other == &cheapest || other.lacks_room) continue;
    const double loss =
        std::max(other.wait - cheapest.wait, 0.0) + 2 * other.transfer + other.prediction.seconds;
    if (std::max(loss, kLeastRetrialSeconds) < workload_.kernel->retrial_budget(*other.device))
      return choose(other, Purpose::kRetrial, "this device has not been timed for long");
    if (other.cautious_seconds() < fastest->cautious_seconds() && other.wait <= cheapest.wait)
      fastest = &other;
  }
  if (inputs_.downloaded_bytes() != 0) return;  // The data would not stay where it was moved.
  if (is_faster(*fastest, cheapest) && pay_rent(*fastest))
    return choose(*fastest, Purpose::kWork,
                  "its data is used often enough to be worth moving here");
  if (const Option* owner = fetches_only_halos() ? find_block_owner() : nullptr)
    choose(*owner, Purpose::kWork, "it exchanges halos with slices that belong here");
}

/// Whether the chosen device has nearly all of the task's data, and another device has the rest.
bool Ranking::fetches_only_halos() const {
  constexpr double kMostShare = 1.0 / 8;
  double all = 0, fetched = 0;
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    const auto& [holders, bytes, written_bytes] = inputs_.parts()[index];
    all += bytes;
    if ((holders & chosen_->device->memory_set()) != 0) continue;
    if (sources_[index] == nullptr || written_bytes != 0) return false;
    fetched += bytes;
  }
  return fetched != 0 && fetched <= kMostShare * all;
}

/// The `block_owner` of what the task writes, if that is not the chosen device, and is no busier or
/// slower. Pinned data stays where it is.
const Ranking::Option* Ranking::find_block_owner() const {
  const Use* const slice = written_slice(uses_);
  const Device* const device =
      slice != nullptr ? block_owner(*slice, *chosen_->device, candidates_) : nullptr;
  if (device == nullptr || device == chosen_->device) return nullptr;
  MemorySpace* const memory = Dispatcher::of(context_).memory_space(*chosen_->device);
  if (memory != nullptr && memory->pinned_bytes_of({slice, 1}) != 0) return nullptr;
  const Option& owner = *std::ranges::find(options_, device, &Option::device);
  const bool is_busier =
      owner.backlog > chosen_->backlog + chosen_->prediction.seconds + kUnnoticedSeconds;
  return owner.lacks_room || is_busier || is_faster(*chosen_, owner) ? nullptr : &owner;
}

bool Ranking::has_faster_option() const {
  return std::ranges::any_of(options_,
                             [&](const Option& other) { return is_faster(other, *chosen_); });
}

/// The ski-rental rule: charges the task's largest buffer with the time that staying away from
/// `faster` loses, and returns whether those charges have reached the price of moving. The price
/// doubles with each move, in case the data is called back.
bool Ranking::pay_rent(const Option& faster) const {
  const auto largest =
      std::ranges::max_element(uses_, {}, [](const Use& use) { return use.region.bytes(); });
  if (largest == uses_.end() || largest->region.empty()) return false;
  const std::lock_guard lock(largest->buffer->lock());
  auto& [paid, price_factor] = largest->buffer->rent();
  paid += chosen_->prediction.seconds - faster.cautious_seconds();
  if (paid < price_factor * faster.transfer) return false;
  paid = 0;
  price_factor *= 2;
  return true;
}

Booking Ranking::close() const {
  const auto& [device, prediction, backlog, wait, transfer, cost, lacks_room] = *chosen_;
  // Transfers overlap with the device's other tasks, unless they take longer than those.
  const double busy = std::max(prediction.seconds * prediction.occupancy, transfer);
  Booking booking{
      .device = device,
      .estimate = {inputs_.now() + wait + transfer + prediction.seconds, static_cast<float>(busy)},
      .prediction = prediction};
  if (workload_.kernel != nullptr)
    booking.sample =
        workload_.kernel->note_launch(workload_, *device, prediction, purpose_, inputs_.now());
  if ((options_.size() > 1 || why_ != nullptr) && context_.tracer().is_on())
    booking.reason = reason();
  return booking;
}

std::string Ranking::reason() const {
  std::string text = why_ != nullptr ? why_ : "it is expected to end first here";
  for (const Option& option : options_) {
    text += str_format(
        "; on {} it waits {:.1f} us, fetches for {:.1f} us and runs for {:.1f} us ({}){}",
        option.device->name(), option.wait * 1e6, option.transfer * 1e6,
        option.prediction.seconds * 1e6, word_for(option.prediction.basis),
        option.lacks_room ? ", but pins leave no room" : "");
  }
  return text;
}

}  // namespace tideline::scheduler
