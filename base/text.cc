#include "base/text.h"

#include <cstddef>

namespace tideline {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t length = 0;  ///< 0 if the bytes are not UTF-8.

  bool is_printable() const {
    const bool controls = code < 0x20 || (code >= 0x7f && code < 0xa0);
    const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    const bool breaks_xml = code == 0xfffe || code == 0xffff;
    return length != 0 && !controls && !reorders && !breaks_xml;
  }
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return {};
  char32_t code = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return {};
    code = code << 6 | (next & 0x3f);
  }
  constexpr char32_t kLeast[] = {0x80, 0x800, 0x10000};  // Lower codes have a shorter encoding.
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  if (code < kLeast[length - 2] || code > 0x10ffff || is_surrogate) return {};
  return {code, length};
}

void append_hex(std::string& text, std::string_view prefix, char32_t code, int digits) {
  text += prefix;
  while (digits-- > 0) text += "0123456789abcdef"[code >> (4 * digits) & 0xf];
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (const Character next = first_character(text); next.is_printable()) {
      result += text.substr(0, next.length);
      text.remove_prefix(next.length);
    } else {
      append_hex(result, "\\x", static_cast<unsigned char>(text[0]), 2);
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string json_string(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.length == 0) {
      result += "\\ufffd";
    } else if (!next.is_printable() || next.code == '<') {
      append_hex(result, "\\u", next.code, 4);
    } else {
      if (next.code == '"' || next.code == '\\') result += '\\';
      result += text.substr(0, next.length);
    }
    text.remove_prefix(next.length != 0 ? next.length : 1);
  }
  return result += '"';
}

/// Graphviz gives a meaning to backslashes and to HTML entities in a label, and fails on a node
/// that is very wide.
std::string dot_label(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::string escaped;
  for (const char c : printable(text)) {
    const bool starts_character = (c & 0xc0) != 0x80;
    if (starts_character && escaped.size() >= kLongest) return escaped + "...";
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
    if (c == '&') escaped += "amp;";
  }
  return escaped;
}

}  // namespace tideline
