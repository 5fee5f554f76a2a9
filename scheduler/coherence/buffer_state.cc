#include "scheduler/coherence/buffer_state.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/process.h"
#include "base/text.h"
#include "base/threading/later.h"
#include "scheduler/dependencies/linker.h"
#include "scheduler/dependencies/place.h"

namespace tideline::scheduler {
namespace {

constinit thread_local bool holds_reservation = false;

/// Owns a buffer until its op ends.
class BufferOwner final : public Body {
 public:
  BufferOwner(std::shared_ptr<BufferState> buffer, std::shared_ptr<BufferContext> context)
      : buffer_(std::move(buffer)), context_(std::move(context)) {}
  // The buffer may be the last to keep the scheduler, which this op needs until it is retired.
  ~BufferOwner() override {
    later([context = std::move(context_)] {});
  }

 private:
  std::shared_ptr<BufferState> buffer_;
  std::shared_ptr<BufferContext> context_;
};

/// Flattened, as its many tiny calls are half of a submission's cost. Rare ones are `noinline`.
[[gnu::flatten]] void enter_buffers_hazards(Op& op, std::span<const Use> uses) {
  enter_hazards(op, uses, op.device() != nullptr ? op.device()->memory_set() : kHostMemory,
                [](BufferState& buffer) -> Hazards& { return buffer.hazards(); });
}

template <class LabelOf>
std::string mention_by(std::span<const Use> uses, LabelOf label_of) {
  constexpr std::size_t kMostNamed = 8;
  std::vector<std::string> labels;
  for (const Use& use : uses) {
    std::string label = use.buffer != nullptr ? label_of(use.buffer) : "";
    if (!label.empty() && std::ranges::find(labels, label) == labels.end())
      labels.push_back(std::move(label));
    if (labels.size() == kMostNamed) break;
  }
  std::string text;
  for (const std::string& label : labels)
    (text += text.empty() ? "; it uses " : &label == &labels.back() ? " and " : ", ") += label;
  return text;
}

}  // namespace

BufferState::BufferState(BufferContext& context, const BufferSpec& spec)
    : context_(context.ops().shared_from_this(), &context),
      hazards_(spec.size),
      directory_(*this, context, spec),
      registration_(context.add(*this, spec.is_placeholder ? 0 : spec.size)) {}

BufferState::~BufferState() {
  context_->remove(registration_, is_placeholder() ? 0 : size());
  std::unique_lock lock(lock_);  // An eviction may still be asking `is_dead`.
  std::vector<OpRef> users = hazards_.pending();
  lock.unlock();
  directory_.abandon(std::move(users));
}

void BufferState::set_name(std::string_view name) {
  std::string copy(name);
  const std::lock_guard lock(name_lock_);
  name_.swap(copy);
}

std::string BufferState::name() const {
  const std::lock_guard lock(name_lock_);
  return name_;
}

std::string BufferState::label(std::string_view unnamed) const {
  const std::string own = name();
  return own.empty() ? std::string(unnamed) : str_format("buffer \"{}\"", printable(own));
}

bool BufferState::is_dead(const Region& region) {
  if (is_idle_scratch_.load()) return true;
  if (has_handle_.load() || directory_.external_data() != nullptr) return false;
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) return false;
  // A pending writer does not make the bytes dead: it may yet be withdrawn, or follow a reader.
  bool is_wanted = false;
  hazards_.update(region, [&](const Hazards::Cell& cell, const Region&) {
    cell.for_each_conflict(AccessMode::kWrite, [&](const HazardRef& op, bool) {
      is_wanted |= op->state() != Op::State::kEnqueued && !op->is_retired();
    });
  });
  return !is_wanted;
}

void BufferState::forget_ended_ops() {
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) return;
  hazards_.forget_ended();
  directory_.forget_ended();
}

std::shared_ptr<BufferState> BufferState::create(BufferContext& context, const BufferSpec& spec) {
  auto buffer = std::make_shared<BufferState>(context, spec);
  std::shared_ptr<BufferState> handle(
      buffer.get(), [buffer](BufferState*) mutable { keep_for_users(std::move(buffer)); });
  if (spec.external_data != nullptr && spec.size != 0) context.external_buffers().add(handle);
  return handle;
}

/// Called when the last handle is gone.
void BufferState::keep_for_users(std::shared_ptr<BufferState> buffer) {
  // After a fork, the buffer's locks and memory belong to the parent process.
  if (was_forked()) return abandon(std::move(buffer));
  BufferState* const last = buffer.get();
  last->has_handle_.store(false);
  const bool is_external = last->directory_.external_data() != nullptr;
  const auto pending = [last] {
    // `ExternalBuffers` and the housekeeper reach the buffer without a handle.
    const std::lock_guard lock(last->lock_);
    return last->hazards_.pending();
  };
  const bool was_idle = pending().empty();
  // A handle may be dropped under a queue's lock, by a native function, where freeing must wait.
  const bool may_block = was_idle && !Trampoline::active();
  if (may_block && !is_external) return;

  OpRef write_back;
  {
    const Trampoline scope;
    if (is_external) {
      write_back = last->context_->external_buffers().give_back(*last);
    } else if (!was_idle) {
      last->directory_.count_as_pending();
    }
    Op& op = Op::create<BufferOwner>(
        {.context = last->context_->ops(), .name = "the freeing of a buffer"}, 0, std::move(buffer),
        last->context_);
    for (const OpRef& user : pending()) op.add_dependency(*user, EdgeKind::kLifetime);
    op.commit();
  }
  // A caller who has waited for every task is likely to free the memory next.
  if (write_back && may_block) write_back->await(kNoDeadline);
}

std::string mention_of_buffers(std::span<const Use> uses) {
  return mention_by(uses, [](const BufferState* buffer) { return buffer->label(""); });
}

BufferLabels::BufferLabels(BufferContext& context) {
  context.for_each_buffer([&](const BufferState& buffer) {
    if (std::string label = buffer.label(""); !label.empty()) labels_[&buffer] = std::move(label);
  });
}

std::string BufferLabels::mention(const Op& op) const {
  // The ops of a run may be changing their uses of scratch.
  if (labels_.empty() || op.asks_admission()) return {};
  return mention_by(op.uses(), [&](const BufferState* buffer) {
    const auto known = labels_.find(buffer);
    return known != labels_.end() ? known->second : std::string();
  });
}

HazardLock::HazardLock(std::span<const Use> uses) {
  bool is_sorted = true;
  for (const Use& use : uses) {
    if (use.region.empty() || (!buffers_.empty() && buffers_.back() == use.buffer)) continue;
    is_sorted &= buffers_.empty() || std::less()(buffers_.back(), use.buffer);
    buffers_.push_back(use.buffer);
  }
  if (!is_sorted) {
    std::ranges::sort(buffers_);
    buffers_.truncate(std::unique(buffers_.begin(), buffers_.end()) - buffers_.begin());
  }
  if (lock()) [[unlikely]]
    lock_after_reservation();
}

HazardLock::~HazardLock() { unlock(); }

inline bool HazardLock::lock() {
  bool is_reserved = false;
  for (BufferState* buffer : buffers_) {
    buffer->lock_.lock();
    is_reserved |= buffer->is_reserved_;
  }
  return is_reserved;
}

inline void HazardLock::unlock() {
  for (BufferState* buffer : buffers_) buffer->lock_.unlock();
}

[[gnu::noinline]] void HazardLock::lock_after_reservation() {
  if (holds_reservation) return;
  unlock();
  const std::lock_guard no_reservation(buffers_[0]->context().reservation_mutex());
  lock();
}

Reservation::Reservation(BufferContext& context, std::span<const Use> uses)
    : lock_(context.reservation_mutex()) {
  const HazardLock hazards(uses);
  buffers_ = hazards.buffers_;
  for (BufferState* buffer : buffers_) buffer->is_reserved_ = true;
  holds_reservation = true;
}

Reservation::~Reservation() {
  holds_reservation = false;
  for (BufferState* buffer : buffers_) {
    const std::lock_guard lock(buffer->lock_);
    buffer->is_reserved_ = false;
  }
}

[[gnu::flatten]] void commit_in_order(Op& op, std::span<const Use> uses) noexcept {
  try {
    const HazardLock lock(uses);
    enter_buffers_hazards(op, uses);
    take_last_place(op);
    // Under the lock, so that no op can depend on one that the quiescence counter does not cover.
    op.commit();
  } catch (...) {
    op.fail(std::current_exception());
    op.commit();
  }
}

}  // namespace tideline::scheduler
