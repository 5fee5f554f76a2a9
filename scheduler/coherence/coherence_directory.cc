#include "scheduler/coherence/coherence_directory.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "devices/hal/host_memory.h"
#include "scheduler/coherence/buffer_context.h"
#include "scheduler/coherence/transfers.h"
#include "scheduler/dependencies/join.h"
#include "scheduler/regions/small_transfer.h"

namespace tideline::scheduler {
namespace {

/// A limit, because every op on a reused block has to check each of the block's former users.
constexpr std::size_t kMostFormerUsers = 8;
/// How often a cell may be read for each time that it is written, before joins pay.
constexpr std::size_t kReadsPerWrite = 4;

MemorySet memory_of(const Instance& instance) {
  return instance.device() != nullptr ? instance.device()->memory_set() : kHostMemory;
}

bool is_lost(const Device* device) { return device != nullptr && device->is_lost(); }

}  // namespace

CoherenceDirectory::CoherenceDirectory(BufferState& buffer, BufferContext& context,
                                       const BufferSpec& spec)
    : buffer_(buffer), context_(context), spec_(spec), cells_(spec.size), instances_(spec.size) {
  if (size() == 0 || spec.is_placeholder) return;
  const Region whole = linear(0, size());
  if (spec.external_data != nullptr) {
    // This pointer does not own the caller's memory.
    const std::shared_ptr<std::byte> memory(std::make_shared<bool>(), spec.external_data);
    if (spec.external_owner != nullptr) {
      external_ = spec.external_owner->adopt(*this, whole, memory).get();
    } else {
      set_host_memory(memory);
      external_ = host_.get();
    }
    hold_only_in(*external_);
    note_update(*external_);
    if (spec.is_exclusive || !context.has_device_memory()) return;
    external_uses_ = std::make_shared<ExternalUses>(context.publisher(), *this, size());
    context.publisher().attach();
  }
}

void CoherenceDirectory::count_as_pending() {
  charge_ = context_.ops().pending_limit().charge_data(size(), has_host_memory());
}

void CoherenceDirectory::forget_ended() {
  const std::lock_guard lock(lock_);
  joins_.clear();
  if (size() != 0)
    cells_.update(linear(0, size()), [](Cell& cell, const Region&) { simplify(cell); });
}

void CoherenceDirectory::abandon(std::vector<OpRef> users) {
  if (external_uses_) context_.publisher().detach(*external_uses_);
  // The pins end first, since an owner may make new instances for them.
  for (const auto& owner : pinned_in_) owner->unpin(*this, linear(0, size()));

  // An owner may be evicting an instance, so the lock is needed, and must not be held over its
  // calls.
  std::vector<InstanceRef> instances;
  {
    const std::lock_guard lock(lock_);
    if (host_) host_->keep(charge_);
    instances = instances_.all();
  }
  if (instances.empty()) return;
  for (const InstanceRef& instance : instances) {
    instance->keep(charge_);
    instance->owner()->abandon(*instance);
  }

  // Nothing starts a transfer any more.
  cells_.inspect(linear(0, size()), [&](const Cell& cell, std::size_t) {
    for (const Copy& copy : cell.copies) {
      if (copy.producer && !copy.producer->is_retired()) users.push_back(copy.producer);
    }
  });
  if (users.empty() || users.size() > kMostFormerUsers) return;
  for (const InstanceRef& instance : instances) {
    if (instance.get() != external_ && !is_in_host_memory(*instance))
      instance->owner()->offer(*instance, users);
  }
}

void CoherenceDirectory::drop_memory() {
  std::unique_lock lock(lock_);
  const std::vector<InstanceRef> instances = instances_.all();
  lock.unlock();
  for (const InstanceRef& instance : instances) instance->owner()->discard(*instance);

  InstanceRef host;  // It is freed after the lock.
  const std::lock_guard relock(lock_);
  joins_.clear();
  if (size() != 0) cells_.update(linear(0, size()), [](Cell& cell, const Region&) { cell = {}; });
  host_only_.store(false, std::memory_order_relaxed);
  host.swap(host_);
  host_data_ = nullptr;
  has_host_memory_.store(false, std::memory_order_relaxed);
}

CoherenceDirectory::Holdings CoherenceDirectory::holdings(const Region& region) {
  Holdings holdings;
  const std::lock_guard lock(lock_);
  cells_.any_of(region, [&](const Cell& cell, const Region& part) {
    MemorySet holders = 0;
    for (const Copy& copy : cell.copies) holders |= memory_of(*copy.instance);
    holdings.push_back({cell.is_new ? 0 : holders, part.bytes()});
    return holdings.size() == kMostHoldings;
  });
  return holdings;
}

/// Whether the buffer is too large to get host memory for all of its bytes.
bool CoherenceDirectory::is_sparse() const {
  return external_ == nullptr && size() > HostAllocator::capacity() / 2;
}

bool CoherenceDirectory::is_in_host_memory(const Instance& instance) const {
  return &instance == host_.get() || instance.block().memory.get() == host_data_;
}

void CoherenceDirectory::provide_on_host(Op& op, const Use& use, Step step) {
  if (is_sparse()) HostAllocator::check_fit(use.region.bytes());
  std::unique_lock lock(lock_);
  if (is_host_only()) return;
  const Region whole = linear(0, size());
  const auto has_failed = [](const Cell& cell, const Region&) { return cell.failure != nullptr; };
  const bool is_first_use = !host_;
  Instance& host = host_without_memory();
  if (is_first_use && !context_.has_device_memory() && !is_sparse() &&
      !cells_.any_of(whole, has_failed)) {
    // The buffer has nowhere else to go, so no later op has to come here.
    host_needs_zeros_ = spec_.is_zeroed;
    hold_only_in(host);
    return host_only_.store(true, std::memory_order_release);
  }
  if (step == Step::kFetch) locked_host();
  lock.unlock();
  provide(op, use, step, host);
}

/// Makes `instance`, which covers the whole buffer, the only holder of every byte.
[[gnu::noinline]] void CoherenceDirectory::hold_only_in(Instance& instance) {
  joins_.clear();
  cells_.update(linear(0, size()), [&](Cell& cell, const Region&) {
    cell = {.is_new = false};
    cell.copies.push_back({&instance, {}});
  });
}

Instance& CoherenceDirectory::host_without_memory() {
  if (!host_) host_ = std::make_shared<Instance>(*this, linear(0, size()), MemoryBlock{}, nullptr);
  return *host_;
}

Instance& CoherenceDirectory::locked_host() {
  if (!has_host_memory()) {
    set_host_memory(is_sparse() ? HostAllocator::reserve(size(), alignment())
                                : context_.host_allocator().allocate(size(), alignment()));
  }
  return *host_;
}

void CoherenceDirectory::allocate_host_memory() {
  const std::lock_guard lock(lock_);
  locked_host();
}

void CoherenceDirectory::set_host_memory(std::shared_ptr<std::byte> memory) {
  host_data_ = memory.get();
  if (std::exchange(host_needs_zeros_, false))
    host_memory::fill(host_data_, size(), spec_.zero.bytes());
  host_without_memory().set_memory(std::move(memory));
  has_host_memory_.store(true, std::memory_order_release);  // For `host_data`, which takes no lock.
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
  // A good copy replaces one whose transfer failed or whose device is lost. If there is no good
  // copy, the bad ones stay, so that readers fail.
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

/// Returns the cell's copy in `target`. If there is none, this starts the transfer that makes it.
[[gnu::noinline]] const CoherenceDirectory::Copy& CoherenceDirectory::fetch(Cell& cell,
                                                                            const Region& part,
                                                                            Instance& target,
                                                                            Op* reader) {
  if (const Copy* copy = find_copy(cell, target)) return *copy;
  note_copy_in(target);
  const int priority = reader != nullptr ? reader->priority() : 0;
  if (is_in_host_memory(target)) {
    for (const Copy& copy : cell.copies) {
      if (!is_in_host_memory(*copy.instance)) continue;
      // The bytes are in the target's memory already, or will be when their producer has run.
      OpRef producer = copy.producer;
      cell.copies.push_back({&target, std::move(producer)});
      return cell.copies.back();
    }
  }
  if (cell.is_new) {
    cell.copies.push_back(
        {&target, spec_.is_zeroed ? start_fill(buffer_, target, part, spec_.zero, priority, reader)
                                  : OpRef()});
    return cell.copies.back();
  }

  // Nearest first: the same device, a peer, the host, and a device that must go through the host.
  const auto distance = [&](const Copy& copy) {
    if (copy.instance->owner() == target.owner()) return 0;
    if (copy.instance->owner() == nullptr) return 2;
    return can_transfer(*copy.instance, target) ? 1 : 3;
  };
  const Copy* source = std::ranges::min_element(cell.copies, {}, distance);
  if (distance(*source) == 0) target.count_local_transfer();
  if (distance(*source) == 3) {
    source = &fetch(cell, part, locked_host(), reader);
    if (is_in_host_memory(target)) return fetch(cell, part, target, reader);
  }
  if (source->instance == host_.get()) locked_host();  // Its writer may have been skipped.
  // The application's own queue may still be writing wrapped memory, and is not known as a
  // producer. The reader waits for that queue, so the transfer takes the reader's waits.
  const bool may_be_unwritten =
      source->instance == external_ && context_.external_buffers().has_outside_work();
  cell.copies.push_back(
      {&target, start_transfer(buffer_, *source->instance, source->producer, target, part, priority,
                               reader, may_be_unwritten)});
  return cell.copies.back();
}

[[gnu::flatten]] void CoherenceDirectory::provide(Op& op, const Use& use, Step step,
                                                  Instance& target) {
  const std::lock_guard lock(lock_);
  if (op.is_poisoned()) return;
  note_copy_in(target);
  if (external_uses_) note_external_use(op, use, step, target);
  const bool joins_pay =
      read_debt_ > kReadsPerWrite * cells_.cells() && cells_.cells() > kFewJoinInputs;
  if (use.mode == AccessMode::kRead && joins_pay && fetch_through_joins(op, use, target))
    return note_update(target);
  std::size_t visited = 0;
  cells_.update(use.region, [&](Cell& cell, const Region& part) {
    ++visited;
    step == Step::kFetch ? fetch_for(op, use.mode, cell, part, target)
                         : claim_for(op, use.mode, cell, target);
  });
  if (step == Step::kClaim) {
    if (!joins_.empty()) outdate_joins(use.region);
    read_debt_ -= std::min(read_debt_, kReadsPerWrite * visited);
  } else if (visited > kFewJoinInputs) {
    read_debt_ += visited;
  }
  note_update(target);
}

namespace {

/// An op that ignores failures must still learn of a transfer that fails, which a join would hide.
/// So it waits for `inputs`, and then asks for its data again. Returns false if it cannot.
bool await_and_fetch_again(Op& op, const JoinTree<OpRef>::Inputs& inputs) {
  if (std::ranges::all_of(inputs, [](const auto& input) { return input.task->has_succeeded(); }))
    return true;
  if (op.asks_admission()) return false;  // Its body is to be admitted only once.
  for (const auto& [producer, part] : inputs) op.add_dependency(*producer, EdgeKind::kOrderOnly);
  if (std::ranges::any_of(inputs, [](const auto& input) { return input.task->is_poisoned(); }))
    return false;
  op.set_step(Op::Step::kFetchOnly);
  return true;
}

}  // namespace

/// Returns false if joins would hide from the op which transfer has failed.
[[gnu::noinline]] bool CoherenceDirectory::fetch_through_joins(Op& op, const Use& use,
                                                               Instance& target) {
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
  const JoinTree<OpRef>::Inputs inputs = joins.read(use.region, cells_, source);
  if (source.failure) joins.invalidate(use.region);  // A cached join would not report the failure.
  if (op.ignores_failures()) return !source.failure && await_and_fetch_again(op, inputs);
  for (const auto& [producer, part] : inputs) op.add_dependency(*producer, EdgeKind::kData);
  if (source.failure) op.inherit(source.failure);
  return true;
}

[[gnu::noinline]] void CoherenceDirectory::outdate_joins(const Region& region) {
  for (auto& [instance, joins] : joins_) joins.invalidate(region);
}

void CoherenceDirectory::note_copy_in(const Instance& instance) {
  if (external_ != nullptr && &instance != external_ && !std::exchange(is_away_, true))
    context_.external_buffers().note_away(external_data());
}

[[gnu::noinline]] void CoherenceDirectory::note_external_use(Op& op, const Use& use, Step step,
                                                             const Instance& target) {
  // A prefetch's promise protects its copy. Once that promise ends, a publication may forget a part
  // of the copy, although other parts are still on their way.
  if (use.role == Use::Role::kPrefetch) return external_uses_->make_due(use.region);
  const bool writes = step == Step::kClaim;
  // At home, only a writer on a device counts: a publication must not wait for that op's end.
  const bool counts =
      &target != external_ || (writes && target.owner() != nullptr && use.role == Use::Role::kTask);
  if (!counts) return;
  op.keep(external_uses_->begin_use(use.region, writes, memory_of(target)),
          writes ? Until::kEnd : Until::kEndOrCancellation);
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
    return op.add_dependency(*start_clearing(buffer_, target, part, op, producers),
                             EdgeKind::kData);
  }
  // If the op ignores failures, its claim is about to drop the copy that carries this failure.
  if (mode == AccessMode::kReadWrite && !cell.failure && bad != nullptr && bad->producer)
    cell.failure = bad->producer->failure();
  if (cell.failure) op.inherit(cell.failure);
  if (op.is_poisoned()) return;
  const Copy* const present = find_copy(cell, target);
  const bool is_read_from_caller = external_uses_ && is_writing(mode) && external_ == host_.get() &&
                                   present == nullptr && find_copy(cell, *external_) != nullptr;
  const OpRef& producer = (present != nullptr ? *present : fetch(cell, part, target, &op)).producer;
  if (producer) op.add_dependency(*producer, EdgeKind::kData);
  // The op's claim is about to drop the copy, in which a publication would find the transfer.
  if (is_read_from_caller)
    op.keep(external_uses_->note_transfer(producer), Until::kEndOrCancellation);
}

void CoherenceDirectory::claim_for(Op& op, AccessMode mode, Cell& cell, Instance& target) {
  // The hazards order the op after tasks. These edges order it after transfers that no task waits
  // for, such as a write-back. The op's fetch has ordered it after the copy that it reads.
  for (Copy& copy : cell.copies) {
    copy.producer.drop_if_succeeded();
    const bool is_fetched = mode == AccessMode::kReadWrite && copy.instance == &target;
    if (copy.producer && !is_fetched) op.add_dependency(*copy.producer, EdgeKind::kOrderOnly);
  }
  // An op on the host releases its successors only when it has ended, so it need not be noted as a
  // producer. The transfer of its input stays noted, for a publication to wait for.
  const Copy* const input = is_reading(mode) ? find_copy(cell, target) : nullptr;
  OpRef producer = target.owner() != nullptr ? OpRef(op)
                   : input != nullptr        ? input->producer
                                             : OpRef();
  cell.copies.truncate(0);
  cell.copies.push_back({&target, std::move(producer)});
  cell.is_new = cell.is_displaced = false;
  if (!is_reading(mode)) cell.failure = nullptr;
}

void CoherenceDirectory::mark_failed(const Region& region, const FailureRef& failure) {
  context_.note_failed_bytes();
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

FailureRef CoherenceDirectory::failure_in(const Region& region) {
  FailureRef found;
  const std::lock_guard lock(lock_);
  cells_.any_of(region, [&](const Cell& cell, const Region&) {
    if (cell.failure && (!found || cell.failure->is_cancellation())) found = cell.failure;
    return found && found->is_cancellation();
  });
  return found;
}

std::vector<std::pair<Region, FailureRef>> CoherenceDirectory::failed_fetches(const Region& region,
                                                                              MemorySet memory) {
  std::vector<std::pair<Region, FailureRef>> parts;
  const std::lock_guard lock(lock_);
  cells_.any_of(region, [&](const Cell& cell, const Region& part) {
    for (const Copy& copy : cell.copies) {
      if (copy.producer && is_transfer(copy.producer->route()) && copy.producer->is_poisoned() &&
          memory_of(*copy.instance) == memory)
        parts.emplace_back(part, copy.producer->failure());
    }
    return false;
  });
  return parts;
}

void CoherenceDirectory::zero_ahead(const Region& region, Instance& target, Op* reader) {
  const std::lock_guard lock(lock_);
  const auto lacks_zeros = [&](const Cell& cell, const Region&) {
    return cell.is_new && find_copy(cell, target) == nullptr;
  };
  if (!spec_.is_zeroed || !cells_.any_of(region, lacks_zeros)) return;
  cells_.update(region, [&](Cell& cell, const Region& part) {
    if (cell.is_new) fetch(cell, part, target, reader);
  });
}

void CoherenceDirectory::fetch_to_host_ahead(const Region& region) {
  if (region.empty() || !is_small_transfer(region.bytes()) || is_host_only() || !has_host_memory())
    return;
  const std::lock_guard lock(lock_);
  if (external_ != nullptr || !host_) return;
  cells_.update(region, [&](Cell& cell, const Region& part) {
    if (cell.copies.size() == 1 && !cell.failure && is_last_computed(cell.copies[0].producer))
      fetch(cell, part, *host_, nullptr);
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
    // A copy that is on its way stays, so that the next user of its instance waits for the
    // transfer.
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
        if (copy.producer && state.readers == 0 &&
            (memory_of(*copy.instance) & state.prefetched) == 0)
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
    if (state.is_idle()) forget_copies_of(idle, state.prefetched);
  });
}

void CoherenceDirectory::note_pin(std::shared_ptr<InstanceOwner> owner) {
  const std::lock_guard lock(lock_);
  pinned_in_.insert(std::move(owner));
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

/// Merges equal cells, and updates `host_only_`.
void CoherenceDirectory::note_update(const Instance& target) {
  cells_.tidy(simplify);
  if (target.owner() != nullptr) {
    if (is_host_only()) host_only_.store(false, std::memory_order_relaxed);
    return;
  }
  // Away from a device's wrapped memory, each use on the host has to be counted.
  if (external_uses_ && home_device() != nullptr) return;
  // Scan the cells only after as many updates as there are cells, to amortise the scan.
  if (++host_updates_ < cells_.cells()) return;
  host_updates_ = 0;
  bool host_only = true;
  cells_.inspect(linear(0, size()), [&](const Cell& cell, std::size_t) {
    const Copy* copy = cell.copies.size() == 1 ? find_copy(cell, target) : nullptr;
    host_only &= copy != nullptr && !cell.is_displaced && !cell.failure &&
                 (!copy->producer || copy->producer->has_succeeded());
  });
  if (!host_only) return;
  // From here on, ops on the host write without telling the directory.
  hold_only_in(*host_);
  host_only_.store(true, std::memory_order_release);
}

std::shared_ptr<std::byte> CoherenceDirectory::host_memory_for(const Device& device) {
  // The caller may change wrapped memory after any wait, and no kernel can reach it in general.
  if (!device.computes_in_host_memory() || spec_.external_data != nullptr || is_sparse())
    return nullptr;
  const std::lock_guard lock(lock_);
  const std::shared_ptr<std::byte>& memory = locked_host().block().memory;
  return device.core().backend().reaches_host_memory(memory.get()) ? memory : nullptr;
}

void CoherenceDirectory::add(InstanceRef instance) {
  const std::lock_guard lock(lock_);
  instances_.add(std::move(instance));
}

void CoherenceDirectory::remove(Instance& instance, Instance* merge_target, bool is_dead) {
  const std::lock_guard lock(lock_);
  cells_.update(instance.region(), [&](Cell& cell, const Region& part) {
    simplify(cell);
    const Copy* copy = find_copy(cell, instance);
    if (copy == nullptr) return;
    // Another device's copy that is still on its way may yet fail, and so does not count.
    const bool is_safe =
        cell.is_new || std::ranges::any_of(cell.copies, [&](const Copy& other) {
          return &other != copy && (!other.producer || other.instance->owner() == nullptr);
        });
    // A publication may be about to let the caller change these bytes. It would not know of a new
    // copy.
    const bool is_with_caller = external_uses_ && find_copy(cell, *external_) != nullptr &&
                                external_uses_->has_idle_part(part);
    if (!is_dead && !is_with_caller && (merge_target != nullptr ? !cell.is_new : !is_safe)) {
      Instance& target = merge_target != nullptr ? *merge_target : locked_host();
      if (find_copy(cell, target) == nullptr) {
        cell.copies.push_back(
            {&target, start_transfer(buffer_, instance, copy->producer, target, part, 0)});
      }
    }
    cell.copies.erase_if([&](const Copy& other) { return other.instance == &instance; });
    if (is_dead && cell.copies.empty()) cell.is_new = true;
  });
  joins_.erase(&instance);
  instances_.erase(instance);
}

}  // namespace tideline::scheduler
