#include "scheduler/coherence/external_buffers.h"

#include <iterator>
#include <utility>

#include "base/errors.h"
#include "scheduler/coherence/storage.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {
namespace {

/// The caller may change its memory once it is current, so no other copy can be trusted then.
class ForgetCopies final : public Body {
 public:
  explicit ForgetCopies(Residence& residence) : residence_(residence) {}
  void execute(Device*, const Binding*) override { residence_.forget_copies(); }

 private:
  Residence& residence_;
};

OpRef submit_write_back(Storage& storage, AccessMode mode, std::span<Op* const> after = {}) {
  const Use use{&storage, linear(0, storage.size()), mode, Use::Role::kWriteBack};
  OpRef op(Op::create<ForgetCopies>({.scheduler = storage.scheduler(),
                                     .device = storage.residence().home_device(),
                                     .name = "the write-back of a wrapped buffer",
                                     .ignores_failures = true,
                                     .uses = {&use, 1}},
                                    0, storage.residence()));
  storage.scheduler().submit(*op, {.after = after});
  return op;
}

Region addresses_of(Storage& storage) {
  return linear(reinterpret_cast<std::uintptr_t>(storage.residence().lent_data()), storage.size());
}

}  // namespace

void ExternalBuffers::add(const std::shared_ptr<Storage>& storage) {
  const std::byte* const begin = storage->residence().lent_data();
  const std::byte* const end = begin + storage->size();
  const Trampoline scope;
  std::unique_lock lock(mutex_);
  for (;;) {
    const auto above = live_.lower_bound(end);
    if (above == live_.begin() || std::prev(above)->second.end <= begin) break;
    if (!std::prev(above)->second.handle.expired()) {
      refuse(
          "the {} bytes at {} overlap memory that is wrapped already: take a slice of that buffer",
          storage->size(), static_cast<const void*>(begin));
    }
    lock.unlock();  // Another thread is on its way to `give_back`.
    yield_cpu();
    lock.lock();
  }
  live_.emplace(begin, Live{end, storage.get(), storage});

  std::vector<Op*> before;
  returning_.inspect(addresses_of(*storage), [&](const OpRef& op, std::size_t) {
    if (op && !op->is_over()) before.push_back(op.get());
  });
  if (!before.empty()) submit_write_back(*storage, AccessMode::kReadWrite, before);
}

OpRef ExternalBuffers::give_back(Storage& storage) {
  const std::lock_guard lock(mutex_);
  const auto entry = live_.find(storage.residence().lent_data());
  if (entry == live_.end() || entry->second.storage != &storage) return {};
  live_.erase(entry);
  {
    const std::lock_guard away_lock(away_lock_);
    away_.erase(storage.residence().lent_data());
  }
  OpRef op = submit_write_back(storage, AccessMode::kReadWrite);
  returning_.update(addresses_of(storage), [&](OpRef& last, const Region&) { last = op; });
  returning_.tidy([](OpRef& last) {
    if (last && last->is_over()) last = {};
  });
  return op;
}

void ExternalBuffers::note_away(const std::byte* address) {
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
    // As a reader, it leaves unreadable what a failed task wrote.
    if (const auto live = live_.find(address); live != live_.end())
      submit_write_back(*live->second.storage, AccessMode::kRead);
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
