#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <tideline/error.h>

#include "base/errors.h"

/// How a check ends early. Any exception but `Skip` is a failure.
namespace tideline::conformance {

class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void skip_unless(bool applies, const std::string& reason) {
  if (!applies) throw Skip(reason);
}

/// Runs `action`, and skips the check if the action needs something that this machine lacks.
void skip_if_unavailable(const std::function<void()>& action);

using Place = std::source_location;

/// Reports a wrong result, and ends the check unless those are ignored.
void fail(std::string_view problem, Place place = Place::current());

inline void expect(bool holds, std::string_view otherwise, Place place = Place::current()) {
  if (!holds) fail(otherwise, place);
}

template <class T>
void expect_equal(std::string_view what, const T& actual, const std::type_identity_t<T>& expected,
                  Place place = Place::current()) {
  if (actual != expected) fail(str_format("{} is {}, not {}", what, actual, expected), place);
}

template <class T>
void expect_equal(std::string_view what, const std::vector<T>& actual,
                  const std::vector<T>& expected, Place place = Place::current()) {
  expect_equal(str_format("the size of {}", what), actual.size(), expected.size(), place);
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  if (got == actual.end() || wanted == expected.end()) return;
  expect_equal(str_format("element {} of {}", got - actual.begin(), what), *got, *wanted, place);
}

/// `action` must throw an `Error` with `code`, whose message has each of `parts`.
void expect_error(ErrorCode code, std::initializer_list<std::string_view> parts,
                  const std::function<void()>& action, Place place = Place::current());

inline void expect_refusal(std::initializer_list<std::string_view> parts,
                           const std::function<void()>& action, Place place = Place::current()) {
  expect_error(ErrorCode::kInvalidArgument, parts, action, place);
}

}  // namespace tideline::conformance
