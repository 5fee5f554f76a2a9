#include "tools/cli/progress.h"

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace tideline::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{250};

/// The limit on the line's width. A line that wrapped could not be erased.
std::size_t widest_line() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col - 1 : 79;
}

}  // namespace

Progress::Progress() {
  const char* terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb"))
    return;
  thread_ = std::jthread([this](const std::stop_token& stop) { draw(stop); });
}

void Progress::show(std::string activity, std::function<std::string()> detail) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
  detail_ = std::move(detail);
}

void Progress::draw(const std::stop_token& stop) {
  const auto start = std::chrono::steady_clock::now();
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  bool has_drawn = false;
  while (!stopped.wait_for(lock, stop, kRedrawInterval, [&] { return stop.stop_requested(); })) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const std::string line =
        fmt::format("[{:.1f} s] {}{}", elapsed.count(), activity_, detail_ ? detail_() : "");
    // The cursor goes back to the line's start, so that a warning overwrites the line.
    std::fputs(("\x1b[K" + line.substr(0, widest_line()) + '\r').c_str(), stderr);
    has_drawn = true;
  }
  if (has_drawn) std::fputs("\x1b[K", stderr);
}

}  // namespace tideline::cli
