#pragma once

#include <functional>
#include <string_view>

#include <tideline/export.h>

namespace tideline {

enum class LogLevel { kTrace, kDebug, kInfo, kWarning, kError, kOff };

/// Receives one message at a time, on any thread. A sink must not call into Tideline.
using LogSink = std::function<void(LogLevel, std::string_view message)>;

/// Sets the lowest level that is logged. The level starts at `kWarning`, or at TIDELINE_LOG if that
/// is set. Tideline has a logger of its own, and leaves an application's spdlog alone. Thread-safe.
TIDELINE_API void set_log_level(LogLevel level);

/// Sends messages to `sink`, or to standard error if `sink` is empty. Thread-safe: once this
/// returns, the previous sink is not called again.
TIDELINE_API void set_log_sink(LogSink sink);

}  // namespace tideline
