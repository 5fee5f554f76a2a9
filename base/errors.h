#pragma once

#include <exception>
#include <string>
#include <utility>

#include <fmt/base.h>

#include <tideline/error.h>

namespace tideline {

/// `fmt::format` without <fmt/format.h>, which takes a second to compile in each file that includes
/// it.
std::string str_vformat(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string str_format(fmt::format_string<Args...> pattern, Args&&... args) {
  return str_vformat(pattern, fmt::make_format_args(args...));
}

[[noreturn]] void vraise(ErrorCode code, fmt::string_view pattern, fmt::format_args args);

/// Throws an `Error` with a formatted message.
template <class... Args>
[[noreturn]] void raise(ErrorCode code, fmt::format_string<Args...> pattern, Args&&... args) {
  vraise(code, pattern, fmt::make_format_args(args...));
}

/// Throws `kInvalidArgument`, for a call that was wrong.
template <class... Args>
[[noreturn]] void throw_invalid(fmt::format_string<Args...> pattern, Args&&... args) {
  vraise(ErrorCode::kInvalidArgument, pattern, fmt::make_format_args(args...));
}

/// The message of any exception, whatever its type.
std::string describe(const std::exception_ptr& exception);

/// The code of an `Error`, and `kTaskFailed` for any other exception.
ErrorCode code_of(const std::exception_ptr& exception);

}  // namespace tideline
