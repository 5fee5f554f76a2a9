#include "devices/backends/cuda/bursts/backlog.h"

#include <array>
#include <chrono>

#include "base/errors.h"

namespace tideline::cuda::bursts {
namespace {

/// A launch that no other follows within this time is not kept waiting. A look at the count of
/// commands takes its cache line from the submitter, so the thread looks no more often either.
constexpr std::chrono::microseconds kLingerTime{5};

/// How many times `kSpinTime` the thread listens. A burst that goes round several devices leaves
/// each without commands for a while, and to wake the thread takes longer than a launch.
constexpr int kSpins = 8;

void spin_for(std::chrono::microseconds time) {
  for (const Deadline end = deadline_after(time); Deadline::clock::now() < end;) cpu_relax();
}

}  // namespace

Backlog::~Backlog() {
  is_closing_.store(true);
  wanted_.notify();
  thread_.join();
}

bool Backlog::start() {
  if (has_started_.load(std::memory_order_acquire)) return true;
  const std::lock_guard lock(pushing_);
  if (!slots_) slots_ = std::make_unique<Slot[]>(kSlots);
  try {
    if (!thread_) thread_ = Thread("tideline-launch", [this] { run(); });
  } catch (const Error&) {
    return false;
  }
  has_started_.store(true, std::memory_order_release);
  return true;
}

bool Backlog::listens() {
  if (is_listening_.load()) return true;
  is_called_.store(true);
  wanted_.notify();
  return false;
}

Backlog::Slot& Backlog::free_slot() {
  const Ticket ticket = pushed_.load(std::memory_order_relaxed) + 1;
  if (ticket > known_issued_ + kSlots) {
    await(ticket - kSlots);
    known_issued_ = issued_.load();
  }
  prefetch_for_writing(&slot_of(ticket + 2), sizeof(Slot));
  return slot_of(ticket);
}

Ticket Backlog::publish() {
  const Ticket ticket = ++pushed_;
  wanted_.notify();
  return ticket;
}

void Backlog::await(Ticket ticket) noexcept {
  // Step by step: a wait for all would outlast its spin, and the stream would starve until this
  // thread had woken up.
  for (Ticket issued = 0; ticket != 0 && (issued = issued_.load()) < ticket;)
    progressed_.wait(std::nothrow, [&] { return issued_.load() > issued; });
}

void Backlog::run() {
  Ticket issued = 0;
  const auto has_work = [&] { return pushed_.load() != issued; };
  while (!is_closing_.load() || has_work()) {
    is_listening_.store(true);
    std::size_t count = 0;
    for (int spins = kSpins; spins > 0; --spins) {
      while (spin_until(has_work)) {
        count = issue_from(issued + 1, count);
        issued_.store(issued += count);
        progressed_.notify();
        spins = kSpins;
      }
    }
    is_called_.store(false);
    is_listening_.store(false);
    wanted_.sleep([&] { return has_work() || is_called_.load() || is_closing_.load(); });
  }
}

/// Issues the command `first` and perhaps some launches behind it, and returns how many in all.
std::size_t Backlog::issue_from(Ticket first, std::size_t last_count) {
  Issuer& issuer = *slot_of(first).issuer;
  std::array<const Launch*, kMostLaunches> launches;
  std::size_t count = 0;
  // Returns whether later commands could still join.
  const auto gather = [&] {
    for (const Ticket pushed = pushed_.load(); count < launches.size(); ++count) {
      if (first + count > pushed) return true;
      const Slot& slot = slot_of(first + count);
      launches[count] = std::get_if<Launch>(&slot.command);
      if (launches[count] == nullptr || slot.issuer != &issuer) break;
    }
    return false;
  };
  // The launches that were issued last keep the GPU busy meanwhile, so the wait grows with them.
  std::size_t pauses = last_count + 2;
  for (std::size_t before = 0; gather() && std::exchange(before, count) != count && pauses != 0;) {
    spin_for(kLingerTime);
    --pauses;
  }
  if (count > 1) return issuer.issue(first, std::span(launches).first(count));
  issuer.issue(first, slot_of(first).command);
  return 1;
}

}  // namespace tideline::cuda::bursts
