#include "tools/graphs/read.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <utility>

#include <sys/stat.h>

#include "tools/graphs/foreign_formats.h"
#include "tools/graphs/formats.h"
#include "tools/graphs/limits.h"
#include "tools/graphs/text.h"

namespace tideline::graphs {
namespace {

std::string in_file(std::string_view name, const Problem& problem) {
  std::string place = printable(name);
  if (problem.line != Line::kNone) {
    place += ':' + std::to_string(static_cast<std::size_t>(problem.line));
  }
  return place + ": " + problem.what();
}

void check_size(std::size_t bytes) {
  if (bytes <= kMaxFileBytes) return;
  throw_at(Line::kNone, "it is larger than the limit of {} MiB", kMaxFileBytes >> 20);
}

[[noreturn]] void throw_unreadable() {
  throw_at(Line::kNone, "cannot read it: {}", std::generic_category().message(errno));
}

std::string read_bytes(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  struct stat status = {};
  if (!file || fstat(fileno(file.get()), &status) != 0) throw_unreadable();
  check_size(status.st_size);
  std::string bytes;
  bytes.reserve(status.st_size);
  char chunk[1 << 16];
  while (const std::size_t count = std::fread(chunk, 1, sizeof(chunk), file.get())) {
    check_size(bytes.size() + count);
    bytes.append(chunk, count);
  }
  if (std::ferror(file.get())) throw_unreadable();
  return bytes;
}

/// Overwrites each line that starts with `#` or `//`, unless it may end a JSON comment of many
/// lines.
void blank_comment_lines(std::string& text) {
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\n", at)) != std::string::npos;) {
    const std::string_view line = std::string_view(text).substr(at, text.find('\n', at) - at);
    const bool is_comment = line.starts_with('#') || line.starts_with("//");
    if (is_comment && line.find("*/") == std::string_view::npos)
      std::fill_n(&text[at], line.size(), ' ');
    at += line.size();
  }
}

bool looks_like_json(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\n");
  return first != std::string_view::npos && (text[first] == '{' || text[first] == '/');
}

TaskGraph parse_json(std::string_view text, Warnings& warnings) {
  const JsonDocument document(text);
  const JsonValue root = document.root();
  if (root.find("task_graph")) return parse_dagbench(root, warnings);
  if (const auto workflow = root.find("workflow")) {
    return workflow->find("specification") ? parse_wfformat(root, warnings)
                                           : parse_legacy_wfformat(root, warnings);
  }
  throw_at(root.line(),
           "unknown format: the JSON has neither WfFormat's \"workflow\" nor DAGBench's "
           "\"task_graph\"");
}

}  // namespace

TaskGraph read_graph(const std::string& path, const WarningHandler& warn) {
  try {
    return parse_graph(read_bytes(path), path, warn);
  } catch (const Problem& problem) {
    throw FileError(in_file(path, problem));
  }
}

TaskGraph parse_graph(std::string bytes, std::string_view name, const WarningHandler& warn) {
  try {
    check_size(bytes.size());
    std::string text = decode_text(std::move(bytes));
    blank_comment_lines(text);
    check_not_foreign_format(text);
    Warnings warnings;
    TaskGraph graph =
        looks_like_json(text) ? parse_json(text, warnings) : parse_stg(text, warnings);
    if (warn) {
      for (const Problem& problem : warnings.problems()) warn(in_file(name, problem));
    }
    return graph;
  } catch (const Problem& problem) {
    throw FileError(in_file(name, problem));
  }
}

}  // namespace tideline::graphs
