#include "devices/backends/cuda/launcher.h"

#include <algorithm>

#include "base/errors.h"
#include "base/small_vector.h"
#include "base/threading/cache_line.h"
#include "base/threading/cpus.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {
namespace {

constexpr std::chrono::microseconds kBurstGap{15};
constexpr int kBurstCredit = 16;
constexpr int kMostCredit = 64;

/// Any other command waits for the helper, which then idles until the next launch is prepared.
constexpr int kCommandDebit = 4;

/// The helper meets the other thread's cache lines once for this many launches. They must take less
/// time than that thread spins.
constexpr std::uint64_t kBatch = 4;

template <class T>
void prefetch(const T& object) {
  for (std::size_t offset = 0; offset < sizeof(T); offset += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + offset);
}

}  // namespace

Launcher::~Launcher() {
  closing_.store(true);
  wanted_.notify();
  helper_.join();
}

void Launcher::call_driver(const Function& function, const Grid& grid,
                           const std::byte* arguments) const {
  SmallVector<void*, 16> parameters;
  for (const std::size_t offset : function.entry_offsets()) {
    parameters.push_back(const_cast<std::byte*>(arguments + offset));
  }
  const auto& [groups, size, local_bytes] = grid;
  TIDELINE_CUDA(cuLaunchKernel, function.handle(arguments), narrow(groups.x), narrow(groups.y),
                narrow(groups.z), narrow(size.x), narrow(size.y), narrow(size.z),
                narrow(local_bytes), stream_, parameters.data(), nullptr);
}

void Launcher::launch(const Function& function, const Grid& grid,
                      std::span<const std::byte> arguments) {
  // A refusal after a hand-off is the end of the queue, so a kernel must have been accepted once.
  if (in_burst() && function.was_launched() && arguments.size() <= sizeof(Slot::arguments) &&
      helper_listens()) {
    const std::uint64_t index = handed_.load(std::memory_order_relaxed);
    progressed_.wait(std::nothrow, [&] { return index - launched_.load() < kSlots; });
    Slot& slot = slots_[index % kSlots];
    std::ranges::copy(arguments, slot.arguments.begin());
    slot.function = &function;
    slot.grid = grid;
    handed_.store(index + 1);
    return wanted_.notify();
  }
  await_hand_offs();
  if (error_) std::rethrow_exception(error_);
  const CurrentContext current(context_);
  call_driver(function, grid, arguments.data());
  function.note_launch();
}

bool Launcher::in_burst() {
  const auto now = std::chrono::steady_clock::now();
  const bool is_quick = now - std::exchange(last_launch_, now) < kBurstGap;
  credit_ = is_quick ? std::min(credit_ + 1, kMostCredit) : credit_ / 2;
  return credit_ >= kBurstCredit;
}

/// If it does not, it is called for later launches. Nothing waits for it to wake up.
bool Launcher::helper_listens() {
  if (listening_.load()) return true;
  static const bool has_spare_cpu = available_cpus() > 2;
  if (!has_spare_cpu) return false;
  called_.store(true);
  wanted_.notify();
  try {
    if (!helper_) helper_ = Thread("tideline-launch", [this] { help(); });
  } catch (const Error&) {
    credit_ = 0;
  }
  return false;
}

void Launcher::await_hand_offs() noexcept {
  const std::uint64_t handed = handed_.load();
  // Step by step: a wait for all would outlast its spin, and the stream would starve until this
  // thread had woken up.
  for (std::uint64_t launched = 0; (launched = launched_.load()) < handed;)
    progressed_.wait(std::nothrow, [&] { return launched_.load() > launched; });
}

void Launcher::drain() {
  credit_ = std::max(credit_ - kCommandDebit, 0);
  await_hand_offs();
  if (error_) std::rethrow_exception(error_);
}

void Launcher::help() {
  const CurrentContext current(context_);
  std::uint64_t next = 0;
  const auto has_work = [&] { return handed_.load() != next; };
  while (!closing_.load() || has_work()) {
    listening_.store(true);
    while (spin_until(has_work)) {
      const std::uint64_t end = std::min(handed_.load(), next + kBatch);
      for (; next != end; ++next) {
        prefetch(slots_[(next + 1) % kSlots]);
        const Slot& slot = slots_[next % kSlots];
        try {
          if (!error_) call_driver(*slot.function, slot.grid, slot.arguments.data());
        } catch (...) {
          error_ = std::current_exception();
        }
      }
      launched_.store(next);
      progressed_.notify();
    }
    called_.store(false);
    listening_.store(false);
    wanted_.sleep([&] { return has_work() || called_.load() || closing_.load(); });
  }
}

}  // namespace tideline::cuda
