#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace tideline::compiler {

struct ProcessResult {
  /// As `waitpid` gives it. It is 0 too if the application reaps its children itself.
  int status = 0;
  bool is_timed_out = false;
  std::string output = {};
  std::string errors = {};
};

/// Runs a program, with no shell and no file on disk, and kills it after `limit`. Throws
/// `kUnavailable` if it cannot be started.
ProcessResult run_process(std::vector<std::string> command, std::string_view input,
                          std::chrono::seconds limit);

}  // namespace tideline::compiler
