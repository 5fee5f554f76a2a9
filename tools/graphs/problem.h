#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include <fmt/base.h>

namespace tideline::graphs {

/// A line of a file, from 1.
enum class Line : std::uint32_t { kNone = 0 };

/// What is wrong with a file's content. `parse_graph` adds the file's name.
struct Problem : std::runtime_error {
  Problem(Line where, fmt::string_view pattern, fmt::format_args args);

  Line line;
};

template <class... Args>
[[noreturn]] void throw_at(Line line, fmt::format_string<Args...> pattern, Args&&... args) {
  throw Problem(line, pattern, fmt::make_format_args(args...));
}

/// Collects the places where an accepted file may not say what its author meant.
class Warnings {
 public:
  template <class... Args>
  void add(Line line, fmt::format_string<Args...> pattern, Args&&... args) {
    problems_.emplace_back(line, pattern, fmt::make_format_args(args...));
  }

  const std::vector<Problem>& problems() const { return problems_; }

 private:
  std::vector<Problem> problems_;
};

}  // namespace tideline::graphs
