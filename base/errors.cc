#include "base/errors.h"

#include <cstdlib>
#include <memory>
#include <typeinfo>

#include <cxxabi.h>
#include <fmt/format.h>

namespace tideline {

Error::Error(ErrorCode code, const std::string& message, std::exception_ptr cause)
    // NOLINTNEXTLINE(bugprone-throw-keyword-missing): the cause is kept, not thrown.
    : std::runtime_error(message), code_(code), cause_(std::move(cause)) {}

Error::~Error() = default;

std::string str_vformat(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

void vraise(ErrorCode code, fmt::string_view pattern, fmt::format_args args) {
  throw Error(code, fmt::vformat(pattern, args));
}

std::string describe(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    const char* mangled = abi::__cxa_current_exception_type()->name();
    const std::unique_ptr<char, decltype(&std::free)> name(
        abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), &std::free);
    return str_format("an exception of type {}", name ? name.get() : mangled);
  }
}

ErrorCode code_of(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    return error.code();
  } catch (...) {
    return ErrorCode::kTaskFailed;
  }
}

}  // namespace tideline
