#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <tideline/error.h>

#include "devices/backends/level_zero/loader/api.h"

namespace tideline::level_zero {

/// As in "ZE_RESULT_ERROR_DEVICE_LOST".
std::string to_string(ze_result_t result);

ErrorCode error_code(ze_result_t result);

/// Throws an `Error` that names `call` and its result.
[[noreturn]] void throw_failure(ze_result_t result, const char* call);

inline void check(ze_result_t result, const char* call) {
  if (result != ZE_RESULT_SUCCESS) [[unlikely]] {
    throw_failure(result, call);
  }
}

/// Returns whether a status query found its event or fence signalled. Throws on a failure.
inline bool is_ready(ze_result_t result, const char* call) {
  if (result == ZE_RESULT_NOT_READY) return false;
  check(result, call);
  return true;
}

/// Calls a function whose last parameter receives a new handle, and returns that as an `Owner`.
template <class Owner, class Function, class... Arguments>
Owner create(const char* call, Function function, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check(function(arguments..., &handle), call);
  return Owner(handle);
}

/// Calls a function whose last parameters are a count and an array, first for the count and then
/// for the items. The array starts as copies of `blank`. A driver that does not support the call
/// gives an empty list.
template <class T, class Function, class... Arguments>
std::vector<T> enumerate(const char* call, Function function, const T& blank,
                         Arguments... arguments) {
  std::uint32_t count = 0;
  const ze_result_t result = function(arguments..., &count, nullptr);
  if (result == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE) return {};
  check(result, call);
  std::vector<T> items(count, blank);
  if (count != 0) check(function(arguments..., &count, items.data()), call);
  items.resize(count, blank);
  return items;
}

}  // namespace tideline::level_zero

/// These three call a function of the loader, and throw if it fails.
#define TIDELINE_ZE_CALL(name, ...) \
  ::tideline::level_zero::check(::tideline::level_zero::api().name(__VA_ARGS__), #name)
#define TIDELINE_ZE_CREATE(Owner, name, ...) \
  ::tideline::level_zero::create<Owner>(#name, ::tideline::level_zero::api().name, __VA_ARGS__)
#define TIDELINE_ZE_LIST(name, ...) \
  ::tideline::level_zero::enumerate(#name, ::tideline::level_zero::api().name, __VA_ARGS__)
