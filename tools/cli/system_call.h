#pragma once

#include <cerrno>
#include <concepts>
#include <system_error>

namespace tideline::cli {

/// Returns the result of a POSIX call, or throws `errno` as a `std::system_error` if it is
/// negative.
auto check_call(std::signed_integral auto result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

}  // namespace tideline::cli
