#pragma once

#include <cstdlib>
#include <string>

namespace tideline::test {

/// The number in the variable `name`, if that is set.
template <class Number>
Number from_environment(const char* name, Number otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<Number>(std::stoull(text)) : otherwise;
}

}  // namespace tideline::test
