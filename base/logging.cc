#include "base/logging.h"

#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace tideline {
namespace {

spdlog::level::level_enum to_spdlog(LogLevel level) {
  static_assert(static_cast<int>(LogLevel::kTrace) == spdlog::level::trace &&
                static_cast<int>(LogLevel::kError) == spdlog::level::err);
  return level == LogLevel::kOff ? spdlog::level::off
                                 : static_cast<spdlog::level::level_enum>(level);
}

/// Forwards each message to the user's sink, or to standard error if there is none.
class ForwardingSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void set(LogSink sink) {
    const std::lock_guard lock(mutex_);
    user_.swap(sink);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (!user_) return standard_error_.log(message);
    user_(static_cast<LogLevel>(message.level), {message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  LogSink user_;
  spdlog::sinks::stderr_sink_st standard_error_;
};

struct Logging {
  std::shared_ptr<ForwardingSink> sink = std::make_shared<ForwardingSink>();
  spdlog::logger logger{"tideline", sink};

  Logging() {
    logger.set_level(spdlog::level::warn);
    const char* name = std::getenv("TIDELINE_LOG");
    if (name == nullptr || *name == '\0') return;
    const auto level = spdlog::level::from_str(name);
    if (level != spdlog::level::off || std::string(name) == "off") {
      logger.set_level(level);
    } else {
      logger.warn("TIDELINE_LOG is \"{}\"; use trace, debug, info, warning, error or off", name);
    }
  }
};

/// Never destroyed, so that static destructors can log.
Logging& logging() {
  static auto* const instance = new Logging;
  return *instance;
}

}  // namespace

void set_log_level(LogLevel level) { logging().logger.set_level(to_spdlog(level)); }

void set_log_sink(LogSink sink) { logging().sink->set(std::move(sink)); }

bool log_enabled(LogLevel level) noexcept { return logging().logger.should_log(to_spdlog(level)); }

void vlog(LogLevel level, fmt::string_view pattern, fmt::format_args args) noexcept {
  logging().logger.log(to_spdlog(level), fmt::vformat(pattern, args));
}

}  // namespace tideline
