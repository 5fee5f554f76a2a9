#pragma once

#include <initializer_list>
#include <string>

namespace tideline::cli {

/// An option that names a file to write. The path is empty if the option was not given.
struct OutputOption {
  const char* flag;
  std::string path;
};

/// Throws a `UsageError` if an output cannot be written, or if any path or link makes it the same
/// file as `input`, another output, standard output or standard error. `input` may be empty. A
/// command calls this before its work. It changes no file.
void check_outputs(std::initializer_list<OutputOption> outputs, const std::string& input = {});

/// Replaces a regular file atomically, and writes straight to a pipe or a device. It follows
/// symbolic links, and throws a `UsageError` if it fails.
void write_output(const std::string& path, const std::string& content);

}  // namespace tideline::cli
