#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include <tideline/log.h>

namespace tideline::test {

/// Collects the warnings that Tideline logs while this object lives.
class Warnings {
 public:
  Warnings() {
    set_log_level(LogLevel::kWarning);
    set_log_sink([this](LogLevel, std::string_view message) {
      const std::lock_guard lock(mutex_);
      text_.append(message).push_back('\n');
    });
  }
  ~Warnings() { set_log_sink(nullptr); }
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;

  std::string text() const {
    const std::lock_guard lock(mutex_);
    return text_;
  }

 private:
  mutable std::mutex mutex_;
  std::string text_;
};

}  // namespace tideline::test
