#include "devices/compiler/source.h"

#include <algorithm>
#include <cctype>

#include "base/errors.h"

namespace tideline::compiler {
namespace {

bool is_identifier(std::string_view text) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && (text[0] < '0' || text[0] > '9') && std::ranges::all_of(text, is_part);
}

}  // namespace

std::string_view text_of(const Image& source) {
  std::string_view text = source.bytes;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (text.ends_with('\0')) text.remove_suffix(1);
  if (text.find('\0') != std::string_view::npos) {
    throw_invalid("{} is not source text: it has a zero byte at offset {}", source.options.name,
                  text.find('\0'));
  }
  return text;
}

std::vector<std::string> definitions_of(const CompileOptions& options) {
  std::vector<std::string> definitions;
  for (const auto& [name, value] : options.defines) {
    if (!is_identifier(std::string_view(name).substr(0, name.find('('))) ||
        name.find('=') != std::string::npos)
      throw_invalid("cannot define \"{}\" for {}: that is not the name of a macro", name,
                    options.name);
    const std::string& line = definitions.emplace_back(str_format("{}={}", name, value));
    if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos ||
        line.ends_with('\\'))
      throw_invalid("cannot define {} for {}: its value must be one line", name, options.name);
  }
  return definitions;
}

const std::vector<std::string>& include_paths_of(const CompileOptions& options) {
  for (const std::string& path : options.include_paths) {
    if (path.empty() || path.find('\0') != std::string::npos)
      throw_invalid("an include path of {} is empty, or has a zero byte", options.name);
  }
  return options.include_paths;
}

}  // namespace tideline::compiler
