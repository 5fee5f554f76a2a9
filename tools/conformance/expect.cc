#include "tools/conformance/expect.h"

#include <atomic>

#include "tools/conformance/conformance.h"

namespace tideline::conformance {
namespace {

std::atomic<bool> ignores_results{false};

}  // namespace

void ignore_wrong_results() { ignores_results = true; }

void skip_if_unavailable(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    skip_unless(error.code() != ErrorCode::kUnavailable, error.what());
    throw;
  }
}

void fail(std::string_view problem, Place place) {
  if (ignores_results) return;
  throw std::runtime_error(str_format("{} ({}:{})", problem, place.file_name(), place.line()));
}

void expect_error(ErrorCode code, std::initializer_list<std::string_view> parts,
                  const std::function<void()>& action, Place place) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    expect_equal(str_format("the code of the error \"{}\"", message),
                 static_cast<int>(error.code()), static_cast<int>(code), place);
    for (const std::string_view part : parts) {
      expect(message.find(part) != std::string_view::npos,
             str_format("the error \"{}\" does not say \"{}\"", message, part), place);
    }
    return;
  }
  fail("a call that must throw did not", place);
}

}  // namespace tideline::conformance
