#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace tideline::cli {

/// One line on standard error that says what a long command is doing. It shows only on a terminal,
/// and the destructor erases it.
class Progress {
 public:
  Progress();

  bool is_shown() const { return thread_.joinable(); }

  /// `detail` is called on another thread, until the next `show` or the destructor.
  void show(std::string activity, std::function<std::string()> detail = nullptr);

 private:
  void draw(const std::stop_token& stop);

  std::mutex mutex_;
  std::string activity_;
  std::function<std::string()> detail_;
  std::jthread thread_;
};

}  // namespace tideline::cli
