#include "scheduler/coherence/coherence_directory.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/coherence/host_pages.h"
#include "scheduler/coherence/transfers.h"
#include "scheduler/dependencies/join.h"
#include "scheduler/execution/device.h"
#include "scheduler/memory/memory_space.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {
namespace {

/// Every op on a block that is taken over has to look at each of them.
constexpr std::size_t kMostFormerUsers = 8;
/// How often a cell may be read for each time that it is written, before joins pay.
constexpr std::size_t kReadsPerWrite = 4;

MemorySet memory_of(const Instance& instance) {
  return instance.device() != nullptr ? instance.device()->memory_set() : kHostMemory;
}

bool is_lost(const Device* device) { return device != nullptr && device->is_lost(); }

}  // namespace

CoherenceDirectory::CoherenceDirectory(Scheduler& scheduler, const BufferSpec& spec)
    : scheduler_(scheduler), spec_(spec), cells_(spec.size) {
  if (size() == 0 || spec.is_placeholder) return;
  const Region whole = linear(0, size());
  if (spec.external_data != nullptr) {
    // It points to the memory, and owns nothing.
    const std::shared_ptr<std::byte> memory(std::make_shared<bool>(), spec.external_data);
    if (spec.external_device != nullptr) {
      external_ = spec.external_device->memory()->adopt(*this, whole, memory).get();
    } else {
      set_host_memory(memory);
      external_ = host_.get();
    }
    hold_only_in(*external_);
    note_update(*external_);
    if (spec.is_exclusive || !scheduler.has_device_memory()) return;
    external_uses_ = std::make_shared<ExternalUses>(scheduler.publisher(), *this, size());
    scheduler.publisher().attach();
  }
}

void CoherenceDirectory::count_as_pending() {
  charge_ = scheduler_.pending_limit().charge_data(size(), has_host_memory());
}

void CoherenceDirectory::forget_ended() {
  const std::lock_guard lock(lock_);
  joins_.clear();
  if (size() != 0)
    cells_.update(linear(0, size()), [](Cell& cell, const Region&) { simplify(cell); });
}

void CoherenceDirectory::abandon(std::vector<OpRef> users) {
  if (external_uses_) scheduler_.publisher().detach(*external_uses_);
  // Before the instances, as a space makes new ones for its pins.
  for (const auto& space : pinned_in_) space->unpin(*this, linear(0, size()));

  // A space may be evicting one of them, so the lock is still needed, and cannot be held for long.
  std::vector<InstanceRef> instances;
  {
    const std::lock_guard lock(lock_);
    if (host_) host_->keep(charge_);
    if (instances_.empty()) return;
    instances.assign(instances_.begin(), instances_.end());
  }
  for (const InstanceRef& instance : instances) {
    instance->keep(charge_);
    instance->space()->abandon(*instance);
  }

  // Nothing starts a transfer any more.
  cells_.inspect(linear(0, size()), [&](const Cell& cell, std::size_t) {
    for (const Copy& copy : cell.copies) {
      if (copy.producer && !copy.producer->is_retired()) users.push_back(copy.producer);
    }
  });
  if (users.empty() || users.size() > kMostFormerUsers) return;
  for (const InstanceRef& instance : instances) {
    if (instance.get() != external_) instance->space()->offer(*instance, users);
  }
}

/// Whether it is too large to have the host's memory for all of its bytes.
bool CoherenceDirectory::is_sparse() const {
  return external_ == nullptr && size() > host_memory_bytes() / 2;
}

void CoherenceDirectory::provide_on_host(Op& op, const Use& use, Step step) {
  if (is_sparse()) check_host_could_hold(use.region.bytes());
  std::unique_lock lock(lock_);
  if (is_host_only()) return;
  const Region whole = linear(0, size());
  const auto has_failed = [](const Cell& cell, const Region&) { return cell.failure != nullptr; };
  const bool is_first_use = !host_;
  Instance& host = locked_host();
  if (is_first_use && !scheduler_.has_device_memory() && !is_sparse() &&
      !cells_.any_of(whole, has_failed)) {
    // The buffer has nowhere else to go, so no later op has to come here.
    if (spec_.is_zeroed) std::memset(host_data_, 0, size());
    hold_only_in(host);
    return host_only_.store(true, std::memory_order_release);
  }
  lock.unlock();
  provide(op, use, step, host);
}

/// Makes `instance`, which is of the whole buffer, the only holder of every byte.
void CoherenceDirectory::hold_only_in(Instance& instance) {
  joins_.clear();
  cells_.update(linear(0, size()), [&](Cell& cell, const Region&) {
    cell = {.is_new = false};
    cell.copies.push_back({&instance, {}});
  });
}

Instance& CoherenceDirectory::locked_host() {
  if (!host_) {
    set_host_memory(is_sparse() ? reserve_host_pages(size(), alignment())
                                : scheduler_.allocate_on_host(size(), alignment()));
  }
  return *host_;
}

void CoherenceDirectory::set_host_memory(std::shared_ptr<std::byte> memory) {
  host_data_ = memory.get();
  host_ =
      std::make_shared<Instance>(*this, linear(0, size()), MemoryBlock{std::move(memory)}, nullptr);
  has_host_memory_.store(true, std::memory_order_relaxed);
}

bool CoherenceDirectory::is_bad(const Copy& copy) {
  return (copy.producer && copy.producer->has_failed()) || is_lost(copy.instance->device());
}

void CoherenceDirectory::simplify(Cell& cell) {
  bool any_bad = false;
  for (Copy& copy : cell.copies) {
    copy.producer.drop_if_succeeded();
    any_bad |= is_bad(copy);
  }
  // What a failed transfer or a lost device was to give comes from a good copy. With none, readers
  // must hear of the failure.
  if (!any_bad) return;
  auto good = cell.copies;
  good.erase_if(is_bad);
  if (cell.is_new || !good.empty()) cell.copies = std::move(good);
}

const CoherenceDirectory::Copy* CoherenceDirectory::find_copy(const Cell& cell,
                                                              const Instance& instance) {
  const Copy* copy = std::ranges::find(cell.copies, &instance, &Copy::instance);
  return copy != cell.copies.end() ? copy : nullptr;
}

/// The cell's copy in `target`, which is started if there is none.
const CoherenceDirectory::Copy& CoherenceDirectory::fetch(Cell& cell, const Region& part,
                                                          Instance& target, Op* reader) {
  if (const Copy* copy = find_copy(cell, target)) return *copy;
  note_copy_in(target);
  const int priority = reader != nullptr ? reader->priority() : 0;
  if (cell.is_new) {
    cell.copies.push_back(
        {&target, spec_.is_zeroed ? start_zero_fill(scheduler_, target, part, priority) : OpRef()});
    return cell.copies.back();
  }

  // Nearest first: the same device, a peer, the host, and a device that must go through the host.
  const auto distance = [&](const Copy& copy) {
    if (copy.instance->space() == target.space()) return 0;
    if (copy.instance->space() == nullptr) return 2;
    return can_transfer(*copy.instance, target) ? 1 : 3;
  };
  const Copy* source = std::ranges::min_element(cell.copies, {}, distance);
  if (distance(*source) == 3) source = &fetch(cell, part, locked_host(), reader);
  // The caller's own queue is no producer here. If it writes these bytes, the reader waits for it.
  const bool may_be_unwritten =
      source->instance == external_ && scheduler_.external_buffers().has_outside_work();
  cell.copies.push_back(
      {&target, start_transfer(scheduler_, *source->instance, source->producer, target, part,
                               priority, may_be_unwritten ? reader : nullptr)});
  return cell.copies.back();
}

void CoherenceDirectory::provide(Op& op, const Use& use, Step step, Instance& target) {
  const std::lock_guard lock(lock_);
  if (op.is_poisoned()) return;
  note_copy_in(target);
  if (external_uses_) note_external_use(op, use, step, target);
  if (use.mode == AccessMode::kRead && fetch_through_joins(op, use, target))
    return note_update(target);
  std::size_t visited = 0;
  cells_.update(use.region, [&](Cell& cell, const Region& part) {
    ++visited;
    step == Step::kFetch ? fetch_for(op, use.mode, cell, part, target)
                         : claim_for(op, use.mode, cell, target);
  });
  if (step == Step::kClaim) {
    outdate_joins(use.region);
    read_debt_ -= std::min(read_debt_, kReadsPerWrite * visited);
  } else if (visited > kFewJoinInputs) {
    read_debt_ += visited;
  }
  note_update(target);
}

/// Returns false if joins would not pay, or would hide from the op which transfer has failed.
bool CoherenceDirectory::fetch_through_joins(Op& op, const Use& use, Instance& target) {
  if (read_debt_ <= kReadsPerWrite * cells_.cells() || cells_.cells() <= kFewJoinInputs ||
      op.ignores_failures())
    return false;
  struct Source {
    void collect(const Region& region, JoinTree<OpRef>::Inputs& inputs) {
      directory.cells_.update(region, [&](Cell& cell, const Region& part) {
        simplify(cell);
        if (cell.failure) failure = cell.failure;
        if (const OpRef& producer = directory.fetch(cell, part, target, &reader).producer)
          inputs.push_back({producer, part});
      });
    }
    OpRef join(const JoinTree<OpRef>::Inputs& inputs) const {
      return start_join(reader, buffer, AccessMode::kRead, inputs);
    }
    static bool is_usable(const OpRef& join) { return !join->is_poisoned(); }

    CoherenceDirectory& directory;
    Op& reader;
    BufferState& buffer;
    Instance& target;
    FailureRef failure = nullptr;
  } source{*this, op, *use.buffer, target};
  JoinTree<OpRef>& joins = joins_.try_emplace(&target, size()).first->second;
  for (const auto& [producer, part] : joins.read(use.region, cells_, source))
    op.add_dependency(*producer, EdgeKind::kData);
  if (source.failure) {
    op.inherit(source.failure);
    joins.invalidate(use.region);  // They do not tell of it.
  }
  return true;
}

void CoherenceDirectory::outdate_joins(const Region& region) {
  for (auto& [instance, joins] : joins_) joins.invalidate(region);
}

void CoherenceDirectory::note_copy_in(const Instance& instance) {
  if (external_ != nullptr && &instance != external_ && !std::exchange(is_away_, true))
    scheduler_.external_buffers().note_away(external_data());
}

void CoherenceDirectory::note_external_use(Op& op, const Use& use, Step step,
                                           const Instance& target) {
  const bool writes = step == Step::kClaim;
  // At home, only a writer on a device counts: a publication must not wait for that op's end.
  const bool counts =
      &target != external_ || (writes && target.space() != nullptr && use.role == Use::Role::kTask);
  if (!counts) return;
  const MemorySet used = use.role == Use::Role::kPrefetch ? 0 : memory_of(target);
  op.keep(external_uses_->begin_use(use.region, writes, used),
          writes ? Op::Until::kEnd : Op::Until::kEndOrCancellation);
}

void CoherenceDirectory::fetch_for(Op& op, AccessMode mode, Cell& cell, const Region& part,
                                   Instance& target) {
  simplify(cell);
  // `simplify` leaves a bad copy only where there is no good one.
  const Copy* const bad =
      !cell.copies.empty() && is_bad(cell.copies[0]) ? cell.copies.data() : nullptr;
  if (mode == AccessMode::kWrite && (cell.failure || bad != nullptr)) {
    SmallVector<Op*, 2> producers;
    for (const Copy& copy : cell.copies) {
      if (copy.producer) producers.push_back(copy.producer.get());
    }
    return op.add_dependency(
        *start_zero_fill(scheduler_, target, part, op.priority(), producers, &op), EdgeKind::kData);
  }
  // If the op ignores failures, its claim is about to drop the copy that tells of this one.
  if (mode == AccessMode::kReadWrite && !cell.failure && bad != nullptr && bad->producer)
    cell.failure = bad->producer->failure();
  if (cell.failure) op.inherit(cell.failure);
  if (op.is_poisoned()) return;
  const bool is_read_from_caller = external_uses_ && is_writing(mode) && external_ == host_.get() &&
                                   find_copy(cell, target) == nullptr &&
                                   find_copy(cell, *external_) != nullptr;
  const OpRef& producer = fetch(cell, part, target, &op).producer;
  if (producer) op.add_dependency(*producer, EdgeKind::kData);
  // The op's claim is about to drop the copy, in which a publication would find the transfer.
  if (is_read_from_caller)
    op.keep(external_uses_->note_transfer(producer), Op::Until::kEndOrCancellation);
}

void CoherenceDirectory::claim_for(Op& op, AccessMode mode, Cell& cell, Instance& target) {
  // Hazards know the tasks; this is for transfers that no task waits for, such as a write-back.
  for (const Copy& copy : cell.copies) {
    if (copy.producer) op.add_dependency(*copy.producer, EdgeKind::kOrderOnly);
  }
  // What follows an op on the host is let go only when that has ended. So only a transfer that is
  // bringing its input stays known, for a publication to wait for.
  const Copy* const input = is_reading(mode) ? find_copy(cell, target) : nullptr;
  OpRef producer = target.space() != nullptr ? OpRef(op)
                   : input != nullptr        ? input->producer
                                             : OpRef();
  cell.copies.truncate(0);
  cell.copies.push_back({&target, std::move(producer)});
  cell.is_new = cell.is_displaced = false;
  if (!is_reading(mode)) cell.failure = nullptr;
}

void CoherenceDirectory::mark_failed(const Region& region, const FailureRef& failure) {
  scheduler_.note_failed_bytes();
  const std::lock_guard lock(lock_);
  cells_.update(region, [&](Cell& cell, const Region&) { cell.failure = failure; });
  outdate_joins(region);
  cells_.tidy(simplify);
  host_only_.store(false, std::memory_order_relaxed);
}

bool CoherenceDirectory::may_be_unreadable(const Region& region) {
  const auto is_doubtful = [](const Copy& copy) {
    return is_lost(copy.instance->device()) || (copy.producer && is_lost(copy.producer->device()));
  };
  if (region.empty() || is_host_only()) return false;
  const std::lock_guard lock(lock_);
  return cells_.any_of(region, [&](const Cell& cell, const Region&) {
    return cell.failure || std::ranges::any_of(cell.copies, is_doubtful);
  });
}

void CoherenceDirectory::discard() {
  const std::lock_guard lock(lock_);
  if (size() == 0 || is_host_only()) return;
  joins_.clear();
  cells_.update(linear(0, size()), [](Cell& cell, const Region&) {
    cell.copies.erase_if(
        [](const Copy& copy) { return copy.producer && copy.producer->has_failed(); });
    cell.failure = nullptr;
    cell.is_new = true;
    cell.is_displaced = false;
  });
}

void CoherenceDirectory::forget_copies() {
  const Region whole = linear(0, size());
  const std::lock_guard lock(lock_);
  if (external_uses_) external_uses_->end_promises(whole);
  forget_copies_of(whole, /*except=*/0);
  is_away_ = false;
  cells_.inspect(whole, [&](const Cell& cell, std::size_t) {
    for (const Copy& copy : cell.copies) note_copy_in(*copy.instance);
  });
}

void CoherenceDirectory::forget_copies_of(const Region& region, MemorySet except) {
  outdate_joins(region);
  cells_.update(region, [&](Cell& cell, const Region&) {
    simplify(cell);
    cell.is_displaced = false;
    const Copy* home = find_copy(cell, *external_);
    if (home == nullptr || (home->producer && home->producer->has_failed())) return;
    // One that is on its way stays, so that what next touches its instance follows that transfer.
    cell.copies.erase_if([&](const Copy& copy) {
      return copy.instance != external_ && !copy.producer &&
             (memory_of(*copy.instance) & except) == 0;
    });
  });
  note_update(*external_);
}

void CoherenceDirectory::write_back_idle(Op& op, const Region& region) {
  const std::lock_guard lock(lock_);
  if (is_host_only()) return;
  external_uses_->inspect(region, [&](const ExternalUses::State& state, const Region& idle) {
    if (state.writers != 0 || state.pinned != 0) return;
    cells_.update(idle, [](Cell& cell, const Region&) { simplify(cell); });  // So that they merge.
    cells_.update(idle, [&](Cell& cell, const Region& part) {
      const auto has_failed = [](const Copy& copy) {
        return copy.producer && copy.producer->failure();
      };
      if (std::ranges::all_of(cell.copies, has_failed)) return;
      if (cell.failure && is_bad(cell.copies[0])) {
        if (!cell.failure->seen.load()) op.inherit(cell.failure);
        return;
      }
      if (const OpRef& producer = fetch(cell, part, *external_, nullptr).producer)
        op.add_dependency(*producer, cell.failure ? EdgeKind::kOrderOnly : EdgeKind::kData);
      // A copy can be forgotten only once it has arrived.
      for (const Copy& copy : cell.copies) {
        if (copy.producer && state.readers == 0)
          op.add_dependency(*copy.producer, EdgeKind::kOrderOnly);
      }
    });
  });
}

void CoherenceDirectory::forget_idle_copies(const Region& region, const FailureRef& failure) {
  const std::lock_guard lock(lock_);
  if (is_host_only()) return;
  if (failure) {
    cells_.update(region, [&](Cell& cell, const Region&) {
      if (!cell.failure && std::ranges::all_of(cell.copies, is_bad)) cell.failure = failure;
    });
  }
  external_uses_->inspect(region, [&](const ExternalUses::State& state, const Region& idle) {
    if (state.readers == 0 && state.writers == 0 && state.pinned == 0)
      forget_copies_of(idle, state.prefetched);
  });
}

void CoherenceDirectory::note_pin(std::shared_ptr<MemorySpace> space) {
  const std::lock_guard lock(lock_);
  pinned_in_.insert(std::move(space));
}

void CoherenceDirectory::displace(const Instance& instance, const Region& region) {
  const std::lock_guard lock(lock_);
  cells_.update(region, [&](Cell& cell, const Region&) {
    cell.is_displaced |= find_copy(cell, instance) != nullptr;
  });
}

void CoherenceDirectory::restore(Instance& target, const Region& region) {
  const std::lock_guard lock(lock_);
  cells_.update(region, [&](Cell& cell, const Region& part) {
    simplify(cell);
    if (std::exchange(cell.is_displaced, false)) fetch(cell, part, target, nullptr);
  });
}

/// Keeps the cells few, and `host_only_` true to them.
void CoherenceDirectory::note_update(const Instance& target) {
  cells_.tidy(simplify);
  if (target.space() != nullptr) {
    if (is_host_only()) host_only_.store(false, std::memory_order_relaxed);
    return;
  }
  // Away from a device's wrapped memory, each use on the host has to be counted.
  if (external_uses_ && home_device() != nullptr) return;
  // Looking at every cell is paid for by as many updates.
  if (++host_updates_ < cells_.cells()) return;
  host_updates_ = 0;
  bool host_only = true;
  cells_.inspect(linear(0, size()), [&](const Cell& cell, std::size_t) {
    const Copy* copy = cell.copies.size() == 1 ? find_copy(cell, target) : nullptr;
    host_only &= copy != nullptr && !cell.is_displaced && !cell.failure &&
                 (!copy->producer || copy->producer->has_succeeded());
  });
  if (!host_only) return;
  // From here on the host's ops write with no word to this map.
  hold_only_in(*host_);
  host_only_.store(true, std::memory_order_release);
}

InstanceRef CoherenceDirectory::find(const MemorySpace& space, const Region& region) {
  const std::lock_guard lock(lock_);
  const auto index = indices_.find(&space);
  if (index == indices_.end()) return nullptr;
  Instance* const found = index->second.find_at(
      region.offset, [&](const Instance* instance) { return holds(instance->region(), region); });
  return found != nullptr ? found->shared_from_this() : nullptr;
}

std::vector<InstanceRef> CoherenceDirectory::overlapping(const MemorySpace& space,
                                                         const Region& region) {
  std::vector<InstanceRef> found;
  const std::lock_guard lock(lock_);
  if (const auto index = indices_.find(&space); index != indices_.end()) {
    for (Instance* instance : index->second.overlapping(region))
      found.push_back(instance->shared_from_this());
  }
  // So that what is made of them does not depend on their addresses.
  std::ranges::sort(found, {}, [](const InstanceRef& other) { return other->region().offset; });
  return found;
}

void CoherenceDirectory::add(InstanceRef instance) {
  const std::lock_guard lock(lock_);
  RegionIndex<Instance*>& index = indices_.try_emplace(instance->space(), size()).first->second;
  index.insert(instance->region(), instance.get());
  instances_.insert(std::move(instance));
}

void CoherenceDirectory::remove(Instance& instance, Instance* merge_target) {
  const std::lock_guard lock(lock_);
  cells_.update(instance.region(), [&](Cell& cell, const Region& part) {
    simplify(cell);
    const Copy* copy = find_copy(cell, instance);
    if (copy == nullptr) return;
    // Another device's copy that is still on its way may yet fail, and so does not count.
    const bool is_safe =
        cell.is_new || std::ranges::any_of(cell.copies, [&](const Copy& other) {
          return &other != copy && (!other.producer || other.instance->space() == nullptr);
        });
    if (merge_target != nullptr ? !cell.is_new : !is_safe) {
      Instance& target = merge_target != nullptr ? *merge_target : locked_host();
      if (find_copy(cell, target) == nullptr) {
        cell.copies.push_back(
            {&target, start_transfer(scheduler_, instance, copy->producer, target, part, 0)});
      }
    }
    cell.copies.erase_if([&](const Copy& other) { return other.instance == &instance; });
  });
  joins_.erase(&instance);
  indices_.at(instance.space()).erase(instance.region(), &instance);
  instances_.erase(instance.shared_from_this());
}

void provide_on_host(Op& op) {
  op.reopen();
  try {
    for_each_data_step(op.uses(), [&](const Use& use, CoherenceDirectory::Step step) {
      CoherenceDirectory& directory = use.buffer->directory();
      if (!directory.is_host_only()) directory.provide_on_host(op, use, step);
    });
  } catch (...) {
    op.fail(std::current_exception());
  }
  op.commit();
}

}  // namespace tideline::scheduler
