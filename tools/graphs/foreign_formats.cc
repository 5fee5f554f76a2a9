#include "tools/graphs/foreign_formats.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "tools/graphs/problem.h"

namespace tideline::graphs {
namespace {

/// Skips blanks and `/* */` comments.
std::string_view skip_to_token(std::string_view text) {
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
    const std::size_t end = text.starts_with("/*") ? text.find("*/", 2) : std::string_view::npos;
    if (end == std::string_view::npos) return text;
    text.remove_prefix(end + 2);
  }
}

/// The letters at the start of `text`, in lower case.
std::string first_word(std::string_view text) {
  std::string word;
  for (const unsigned char c : text) {
    if (std::isalpha(c) == 0) break;
    word += static_cast<char>(std::tolower(c));
  }
  return word;
}

/// The name of the format with its article, or null.
const char* foreign_format_of(std::string_view text) {
  text = skip_to_token(text);
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (text.starts_with('<'))
    return has("<adag") ? "a Pegasus DAX" : has("<graphml") ? "a GraphML" : "an XML";
  const std::string word = first_word(text);
  if (word == "graph" && skip_to_token(text.substr(word.size())).starts_with('[')) return "a GML";
  if (word == "graph" || word == "digraph" || word == "strict") return "a Graphviz DOT";
  const bool may_be_yaml = !word.empty() || text.starts_with("---");
  if (may_be_yaml && (text.starts_with("pegasus:") || has("\npegasus:"))) return "a Pegasus YAML";
  return nullptr;
}

}  // namespace

void check_not_foreign_format(std::string_view text) {
  if (const char* format = foreign_format_of(text)) {
    throw_at(Line::kNone, "it is {} file; convert it to STG, WfFormat or DAGBench", format);
  }
}

}  // namespace tideline::graphs
