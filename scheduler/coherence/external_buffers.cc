#include "scheduler/coherence/external_buffers.h"

#include <iterator>
#include <utility>

#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {
namespace {

/// Drops a buffer's other copies after a write-back, because the caller may then change its memory.
class ForgetCopies final : public Body {
 public:
  explicit ForgetCopies(CoherenceDirectory& directory) : directory_(directory) {}
  void execute(Device*, const Binding*) override { directory_.forget_copies(); }

 private:
  CoherenceDirectory& directory_;
};

OpRef submit_write_back(BufferState& buffer, AccessMode mode, std::span<Op* const> after = {}) {
  const Use use{&buffer, linear(0, buffer.size()), mode, Use::Role::kWriteBack};
  OpRef op(Op::create<ForgetCopies>({.context = buffer.context().ops(),
                                     .device = buffer.directory().home_device(),
                                     .name = "the write-back of a wrapped buffer",
                                     .ignores_failures = true,
                                     .uses = {&use, 1}},
                                    0, buffer.directory()));
  for (Op* earlier : after) op->add_dependency(*earlier, EdgeKind::kData);
  commit_in_order(*op, {&use, 1});
  return op;
}

Region addresses_of(BufferState& buffer) {
  return linear(reinterpret_cast<std::uintptr_t>(buffer.directory().external_data()),
                buffer.size());
}

}  // namespace

void ExternalBuffers::add(const std::shared_ptr<BufferState>& buffer) {
  const std::byte* const begin = buffer->directory().external_data();
  const std::byte* const end = begin + buffer->size();
  const Trampoline scope;
  std::unique_lock lock(mutex_);
  for (;;) {
    const auto above = live_.lower_bound(end);
    if (above == live_.begin() || std::prev(above)->second.end <= begin) break;
    if (!std::prev(above)->second.handle.expired()) {
      throw_invalid(
          "the {} bytes at {} overlap memory that is wrapped already: take a slice of that buffer",
          buffer->size(), static_cast<const void*>(begin));
    }
    lock.unlock();  // Another thread is on its way to `give_back`.
    yield_cpu();
    lock.lock();
  }
  live_.emplace(begin, Live{end, buffer.get(), buffer});

  std::vector<Op*> before;
  returning_.inspect(addresses_of(*buffer), [&](const OpRef& op, std::size_t) {
    if (op && !op->is_retired()) before.push_back(op.get());
  });
  if (!before.empty()) submit_write_back(*buffer, AccessMode::kReadWrite, before);
}

OpRef ExternalBuffers::give_back(BufferState& buffer) {
  const std::lock_guard lock(mutex_);
  const auto entry = live_.find(buffer.directory().external_data());
  if (entry == live_.end() || entry->second.buffer != &buffer) return {};
  live_.erase(entry);
  {
    const std::lock_guard away_lock(away_lock_);
    away_.erase(buffer.directory().external_data());
  }
  OpRef op = submit_write_back(buffer, AccessMode::kReadWrite);
  returning_.update(addresses_of(buffer), [&](OpRef& last, const Region&) { last = op; });
  returning_.tidy([](OpRef& last) {
    if (last && last->is_retired()) last = {};
  });
  return op;
}

[[gnu::noinline]] void ExternalBuffers::note_away(const std::byte* address) {
  const std::lock_guard lock(away_lock_);
  away_.insert(address);
}

void ExternalBuffers::write_back() {
  const Trampoline scope;
  const std::lock_guard lock(mutex_);
  std::unique_lock away_lock(away_lock_);
  const std::set<const std::byte*> away = std::exchange(away_, {});
  away_lock.unlock();
  for (const std::byte* address : away) {
    // The write-back only reads, so a failed task's output stays failed.
    if (const auto live = live_.find(address); live != live_.end())
      submit_write_back(*live->second.buffer, AccessMode::kRead);
  }
}

std::shared_ptr<void> ExternalBuffers::note_outside_work() {
  ++outside_work_;
  return {this, [](ExternalBuffers* self) { --self->outside_work_; }};
}

void ExternalBuffers::close() {
  const std::lock_guard lock(mutex_);
  live_.clear();
  returning_ = RegionMap<OpRef>(0);
}

}  // namespace tideline::scheduler
