#include "scheduler/diagnostics/watchdog.h"

#include <algorithm>
#include <utility>

#include "base/logging.h"

namespace tideline::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Deadline::duration kShortestPause = 1ms;
constexpr Deadline::duration kLongestPause = 32ms;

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

std::string Watchdog::explain(std::size_t most_lines) {
  for (const std::shared_ptr<Watched>& entry : watched()) {
    const Trampoline scope;
    entry->expose();
  }
  return WaitForGraph::explain(context_, most_lines);
}

void Watchdog::run() {
  Deadline::duration pause = kShortestPause;
  std::unique_lock lock(mutex_);
  while (!thread_.is_stopped()) {
    lock.unlock();
    const Deadline start = Deadline::clock::now();
    bool is_wanted = false;
    for (const std::shared_ptr<Watched>& entry : watched()) {
      const Trampoline scope;
      is_wanted |= entry->look(start);
    }
    look_for_stall(start);
    const Deadline::duration spent = Deadline::clock::now() - start;
    lock.lock();

    const bool has_news = std::exchange(has_news_, false);
    pause = has_news ? kShortestPause : std::min(pause * 5 / 4, kLongestPause);
    is_alert_ = has_news;
    Deadline::duration sleep = std::max(pause, 10 * spent);
    if (!is_wanted && !has_news) sleep = patience_ > 0ms ? Deadline::duration(patience_) / 4 : 1h;
    thread_.wait(lock, [&] { return is_alert_ != has_news; }, deadline_after(sleep));
  }
}

void Watchdog::look_for_stall(Deadline now) {
  if (patience_ <= 0ms) return;
  std::uint64_t progress = unnumbered_progress_;
  for (const std::unique_ptr<Device>& device : context_.devices()) {
    progress += device->current_timeline() + device->signal().value();
  }
  if (std::exchange(progress_, progress) != progress || context_.quiescence().is_empty()) {
    progress_time_ = now;
    has_logged_ = false;
  } else if (now - progress_time_ >= patience_ && !std::exchange(has_logged_, true)) {
    log(LogLevel::kWarning, "no task has started or ended for {} ms:\n{}", patience_.count(),
        explain());
  }
}

}  // namespace tideline::scheduler
