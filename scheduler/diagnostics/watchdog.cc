#include "scheduler/diagnostics/watchdog.h"

#include <algorithm>
#include <utility>

#include "base/logging.h"
#include "scheduler/diagnostics/wait_for_graph.h"

namespace tideline::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Deadline::duration kShortestPause = 1ms;
constexpr Deadline::duration kLongestPause = 32ms;
constexpr Deadline::duration kCyclePause = 100ms;

}  // namespace

Watchdog::Watchdog(OpContext& context, std::chrono::milliseconds patience)
    : context_(context), patience_(std::min<std::chrono::milliseconds>(patience, 24h)) {
  const std::lock_guard lock(mutex_);
  thread_.start();
}

void Watchdog::stop() { thread_.stop(); }

void Watchdog::watch(std::weak_ptr<Watched> watched) {
  const std::lock_guard lock(mutex_);
  watched_.push_back(std::move(watched));
  note_news();
}

void Watchdog::wake() {
  const std::lock_guard lock(mutex_);
  note_news();
}

void Watchdog::note_news() {
  has_news_ = true;
  if (!std::exchange(is_alert_, true)) thread_.wake();
}

std::vector<std::shared_ptr<Watched>> Watchdog::watched() {
  std::vector<std::shared_ptr<Watched>> alive;
  const std::lock_guard lock(mutex_);
  std::erase_if(watched_, [&](const std::weak_ptr<Watched>& entry) {
    return !alive.emplace_back(entry.lock());
  });
  std::erase(alive, nullptr);
  return alive;
}

void Watchdog::run() {
  Deadline::duration pause = kShortestPause;
  bool has_runs = false;
  std::unique_lock lock(mutex_);
  while (!thread_.is_stopped()) {
    lock.unlock();
    const Deadline start = Deadline::clock::now();
    bool is_wanted = false;
    for (const std::shared_ptr<Watched>& entry : watched()) {
      const Trampoline scope;
      is_wanted |= entry->look(start);
    }
    note_stall(start);
    if (has_runs) break_cycles(start);
    log_stall(start);
    const Deadline::duration spent = Deadline::clock::now() - start;
    lock.lock();

    const bool has_news = std::exchange(has_news_, false);
    pause = has_news ? kShortestPause : std::min(pause * 5 / 4, kLongestPause);
    is_alert_ = has_news;
    Deadline::duration sleep = std::max(pause, 10 * spent);
    has_runs = has_news || (has_runs && !context_.quiescence().is_empty());
    if (!is_wanted && !has_news) sleep = patience_ > 0ms ? Deadline::duration(patience_) / 4 : 1h;
    if (has_runs) sleep = std::min(sleep, std::max(kCyclePause, 10 * spent));
    thread_.wait(lock, [&] { return is_alert_ != has_news; }, deadline_after(sleep));
  }
}

void Watchdog::note_stall(Deadline now) {
  std::uint64_t progress = unnumbered_progress_;
  for (const std::unique_ptr<Device>& device : context_.devices()) {
    progress += device->current_timeline() + device->signal().value();
  }
  if (std::exchange(progress_, progress) != progress || context_.quiescence().is_empty()) {
    progress_time_ = now;
    has_logged_ = false;
    next_cycle_search_ = now + kCyclePause;
  }
}

/// A waiter with no timeout searches for cycles itself. This search is for programs that poll.
void Watchdog::break_cycles(Deadline now) {
  if (now < next_cycle_search_ || !context_.time_point_waits().oldest()) return;
  if (WaitForGraph(context_).relax_cycle(nullptr)) return;
  next_cycle_search_ = now + std::max(std::min<Deadline::duration>(now - progress_time_, 1s),
                                      100 * (Deadline::clock::now() - now));
}

void Watchdog::log_stall(Deadline now) {
  if (patience_ <= 0ms || now - progress_time_ < patience_ || std::exchange(has_logged_, true))
    return;
  log(LogLevel::kWarning, "no task has started or ended for {} ms:\n{}", patience_.count(),
      WaitForGraph(context_).text());
}

}  // namespace tideline::scheduler
