#include "tools/cli/output_file.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/cli/replace_file.h"
#include "tools/cli/system_call.h"
#include "tools/graphs/text.h"

namespace tideline::cli {
namespace {

namespace fs = std::filesystem;

/// Identifies a file, whichever path leads to it. A file that does not exist yet has its
/// directory's device and inode, and its name in that directory.
struct FileIdentity {
  dev_t device;
  ino_t inode;
  std::string new_name = {};

  friend bool operator==(const FileIdentity&, const FileIdentity&) = default;
};

/// Empty if `path` leads to no file.
std::optional<FileIdentity> identity_of(const fs::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

std::string quote_path(const std::string& path) { return '"' + graphs::printable(path) + '"'; }

[[noreturn]] void throw_cannot_write(const std::string& path, const std::string& reason) {
  throw UsageError(fmt::format("cannot write {}: {}", quote_path(path), reason));
}

/// The directory entry to replace for the file at `path`. It is empty for a file that can only be
/// written in place: a pipe, a device, or an open file with no name, as /dev/fd/3 may be.
std::optional<fs::path> entry_to_replace(const std::string& path) {
  // This throws for a cycle of links, so the loop below ends.
  const fs::file_status status = fs::status(path);
  if (exists(status) && !is_regular_file(status)) return std::nullopt;
  fs::path entry = fs::absolute(path);
  while (is_symlink(entry)) entry = entry.parent_path() / read_symlink(entry);
  if (identity_of(entry) != identity_of(path)) return std::nullopt;
  return entry;
}

/// Throws a `std::system_error` unless `write_output` has the rights that it needs for `path`.
FileIdentity check_writable(const std::string& path) {
  if (fs::is_directory(path)) throw std::system_error(EISDIR, std::generic_category());
  const std::optional<FileIdentity> existing = identity_of(path);
  if (existing || errno != ENOENT) check_call(access(path.c_str(), W_OK));
  const fs::path entry = entry_to_replace(path).value_or(fs::path());
  struct stat directory = {};
  if (!entry.empty()) {
    check_call(stat(entry.parent_path().c_str(), &directory));
    if (access(entry.parent_path().c_str(), W_OK) != 0)
      throw_cannot_write(path, "its directory is not writable");
  }
  return existing.value_or(FileIdentity{directory.st_dev, directory.st_ino, entry.filename()});
}

/// Throws if standard output or error goes to the output file. Once the file is replaced, what the
/// command prints would go to the old version.
void check_apart_from_streams(const OutputOption& output) {
  if (!fs::is_regular_file(output.path)) return;
  for (const auto& [stream, name] :
       {std::pair("/dev/stdout", "output"), {"/dev/stderr", "error"}}) {
    if (identity_of(stream) != identity_of(output.path)) continue;
    throw UsageError(fmt::format("{} and standard {} go to one file, {}", output.flag, name,
                                 quote_path(output.path)));
  }
}

}  // namespace

void check_outputs(std::initializer_list<OutputOption> outputs, const std::string& input) {
  std::vector<std::pair<FileIdentity, const char*>> earlier;
  for (const OutputOption& output : outputs) {
    const auto& [flag, path] = output;
    if (path.empty()) continue;
    try {
      const FileIdentity identity = check_writable(path);
      // Any number of outputs can go to a terminal, or to /dev/null.
      if (fs::is_character_file(path)) continue;
      if (identity == identity_of(input))
        throw UsageError(fmt::format("{} would overwrite the input {}", flag, quote_path(input)));
      for (const auto& [other, other_flag] : earlier) {
        if (other != identity) continue;
        throw UsageError(
            fmt::format("{} and {} name one file, {}", other_flag, flag, quote_path(path)));
      }
      check_apart_from_streams(output);
      earlier.emplace_back(identity, flag);
    } catch (const std::system_error& error) {
      throw_cannot_write(path, error.code().message());
    }
  }
}

void write_output(const std::string& path, const std::string& content) {
  try {
    if (const auto entry = entry_to_replace(path)) return replace_file(*entry, content);
    if (!(std::ofstream(path, std::ios::binary) << content << std::flush))
      throw std::system_error(errno, std::generic_category());
  } catch (const std::system_error& error) {
    throw_cannot_write(path, error.code().message());
  }
}

}  // namespace tideline::cli
