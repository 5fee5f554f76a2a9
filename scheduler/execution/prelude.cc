#include "scheduler/execution/prelude.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/label.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/dependencies/linker.h"
#include "scheduler/dependencies/place.h"
#include "scheduler/execution/bodies/launch.h"
#include "scheduler/execution/bodies/memory.h"
#include "scheduler/execution/dispatcher.h"
#include "scheduler/execution/family.h"

namespace tideline::scheduler {
namespace {

/// A snapshot is taken where the original lies, which is the quickest copy, if there is room.
Device& device_for_snapshot(std::span<const Use> uses, Device& readers) {
  MemorySet holders = 0;
  {
    const std::lock_guard lock(uses[0].buffer->lock());
    uses[0].buffer->hazards().cells().any_of(
        uses[0].region,
        [&](const Hazards::Cell& cell, const Region&) { return (holders = cell.holders) != 0; });
  }
  OpContext& context = uses[0].buffer->context().ops();
  const auto merit = [&](const Device& device) {
    MemorySpace* const space = Dispatcher::of(context).memory_space(device);
    return std::tuple(!device.is_lost() && (space == nullptr || space->fits_beside_pins(uses)),
                      (holders & device.memory_set()) != 0, &device == &readers);
  };
  return **std::ranges::max_element(context.devices(), {},
                                    [&](const auto& device) { return merit(*device); });
}

}  // namespace

bool has_set_byte(const Binding& view) {
  for (std::size_t row = 0; row < view.rows && view.width != 0; ++row) {
    const std::span<const std::byte> bytes(view.data + row * view.pitch, view.width);
    if (std::ranges::any_of(bytes, [](std::byte byte) { return byte != std::byte{0}; }))
      return true;
  }
  return false;
}

void check_count(std::size_t count, std::size_t most) {
  if (count > most)
    throw_invalid("its range has {} work-items, and may have at most {}", count, most);
}

/// What the reader tells the task's ops.
struct Prelude::Findings {
  /// Gives `launch` its size, or else fails it. All chunks of a task share one failure.
  void apply_count(Op& launch, std::size_t most) {
    if (count <= most) return static_cast<LaunchBody&>(launch.body()).resize(count);
    std::call_once(has_failed, [&] {
      try {
        check_count(count, most);
      } catch (...) {
        launch.fail(std::current_exception());
      }
      failure = launch.failure();
    });
    if (failure) launch.take_failure(failure);
  }

  bool holds = true;
  std::uint32_t count = 0;
  std::once_flag has_failed;
  FailureRef failure;
};

/// Reads a task's flags, and then its count if it has one.
class Prelude::Reader final : public Body {
 public:
  Reader(std::shared_ptr<Findings> findings, std::vector<bool> runs_if_set, bool has_count)
      : findings_(std::move(findings)),
        runs_if_set_(std::move(runs_if_set)),
        has_count_(has_count) {}

  void execute(Device*, const Binding* views) override {
    for (const bool runs_if_set : runs_if_set_)
      findings_->holds &= has_set_byte(*views++) == runs_if_set;
    if (has_count_) std::memcpy(&findings_->count, views->data, sizeof(std::uint32_t));
  }

 private:
  const std::shared_ptr<Findings> findings_;
  const std::vector<bool> runs_if_set_;
  const bool has_count_;
};

void Prelude::add_condition(const Use& flag, bool runs_if_set) {
  flags_.push_back(flag);
  runs_if_set_.push_back(runs_if_set);
}

void Prelude::add_count(const Use& count, std::size_t most) {
  count_ = {count};
  most_ = most;
}

void Prelude::add_snapshot(const Use& original, const Use& copy) {
  if (!original.region.empty()) snapshots_.emplace_back(original, copy);
}

std::vector<Use> Prelude::uses() const {
  std::vector<Use> all = flags_;
  all.reserve(all.size() + count_.size() + snapshots_.size());
  all.insert(all.end(), count_.begin(), count_.end());
  for (const auto& [original, copy] : snapshots_) all.push_back(original);
  return all;
}

bool Prelude::guard(Op& op) {
  if (flags_.empty() && count_.empty()) return false;
  // The launch keeps its explicit edges if it can, so that it drops its time points when it is
  // skipped. Only in wrapped memory can they have a bearing on the count.
  const bool takes_edges =
      !flags_.empty() || count_[0].buffer->directory().external_data() != nullptr;
  if (!guard_.reader) {
    std::vector<Use> uses = flags_;
    uses.insert(uses.end(), count_.begin(), count_.end());
    const auto findings = std::make_shared<Findings>();
    const bool has_count = !count_.empty();
    guard_.may_omit = !flags_.empty();
    guard_.decide = [findings, has_count, most = most_](Op& task) {
      if (findings->holds && has_count) findings->apply_count(task, most);
      return findings->holds;
    };
    const std::string name = str_format("the {} of {}", flags_.empty() ? "count" : "condition",
                                        task_label(task_.name, {}));
    guard_.reader = OpRef(Op::create<Reader>(
        {.context = context_,
         .is_task = task_.ignores_failures,  // So that a flag which cannot be fetched still fails.
         .name = name,
         .location = task_.location,
         .priority = task_.priority,
         .ignores_failures = task_.ignores_failures,
         .follows = takes_edges && !task_.after.empty(),
         .uses = uses},
        0, findings, runs_if_set_, has_count));
    if (takes_edges) add_explicit_edges(*guard_.reader, task_.after, task_.time_points);
  }
  op.set_guard(guard_);
  return takes_edges;
}

std::vector<Op*> Prelude::take_ops(Op& op) {
  std::vector<Op*> ops;
  if (std::exchange(has_given_ops_, true)) return ops;
  ops.reserve(snapshots_.size() + 1);
  if (guard_.reader) ops.push_back(guard_.reader.get());
  for (const auto& [original, copy] : snapshots_) {
    const Use uses[] = {original, copy};
    Device& device =
        device_for_snapshot(uses, op.device() != nullptr ? *op.device() : *context_.devices()[0]);
    Op& copier = Op::create<CopyBody>({.context = context_,
                                       .device = &device,
                                       .route = device.compute_route(),
                                       .name = "a snapshot for " + task_label(task_.name, {}),
                                       .location = task_.location,
                                       .priority = task_.priority,
                                       .follows = true,
                                       .uses = uses},
                                      0, /*staged=*/false);
    // Only in wrapped memory can the task's explicit edges have a bearing on the contents.
    if (original.buffer->directory().external_data() != nullptr) {
      add_explicit_edges(copier, task_.after, task_.time_points);
      op.add_helper(copier);
    }
    ops.push_back(&copier);
  }
  return ops;
}

void add_explicit_edges(Op& op, std::span<Op* const> after,
                        std::span<const TimePoint> time_points) {
  for (const TimePoint& point : time_points) op.context().time_point_waits().add(op, point);
  for (Op* earlier : after) op.follow(*earlier);
}

void commit_task(Op& op, std::span<const Use> uses, Prelude* prelude, std::span<Op* const> after,
                 std::span<const TimePoint> time_points) noexcept {
  std::vector<Op*> helpers;
  const auto commit_all = [&] {
    for (Op* helper : helpers) helper->commit();
    op.commit();
  };
  try {
    SmallVector<Use, 8> all;
    if (prelude != nullptr) {
      helpers = prelude->take_ops(op);
      for (const Op* helper : helpers) {
        for (const Use& use : helper->uses()) all.push_back(use);
      }
      for (const Use& use : uses) all.push_back(use);
    }
    const std::span<const Use> all_uses = prelude != nullptr ? std::span<const Use>(all) : uses;
    Family* const family = Family::of(op.context(), all_uses, after, time_points);
    if (family == nullptr && helpers.empty()) return commit_in_order(op, uses);

    const HazardLock lock(all_uses);
    const bool takes_place = family != nullptr && family->gives_place(all_uses);
    // Another thread may have submitted a task since `check_child`.
    if (takes_place) family->check(all_uses, after);
    if (family != nullptr && !takes_place) family->note_other(op, all_uses, after);
    const auto enter = [&](Op& each, std::span<const Use> own) {
      if (takes_place) return family->enter(each, own);
      enter_hazards(each, own, each.device() != nullptr ? each.device()->memory_set() : kHostMemory,
                    [](BufferState& buffer) -> Hazards& { return buffer.hazards(); });
      take_last_place(each);
    };
    for (Op* helper : helpers) {
      if (family != nullptr && !takes_place) family->note_other(*helper, helper->uses(), after);
      enter(*helper, helper->uses());
    }
    enter(op, uses);
    commit_all();  // Under the lock, as in `commit_in_order`.
  } catch (...) {
    op.fail(std::current_exception());
    for (Op* helper : helpers) helper->inherit(op.failure());
    commit_all();
  }
}

}  // namespace tideline::scheduler
