#include "tools/graphs/text.h"

#include <charconv>
#include <cmath>
#include <cstddef>

#include <boost/locale/encoding_utf.hpp>

#include "tools/graphs/limits.h"

namespace tideline::graphs {
namespace {

std::string from_utf16(std::string_view bytes, bool big_endian) {
  namespace conv = boost::locale::conv;
  if (bytes.size() % 2 != 0) throw_at(Line::kNone, "it is cut off within a UTF-16 character");
  std::u16string units(bytes.size() / 2, 0);
  for (std::size_t i = 0; i < units.size(); ++i) {
    units[i] = static_cast<char16_t>(static_cast<unsigned char>(bytes[2 * i + !big_endian]) << 8 |
                                     static_cast<unsigned char>(bytes[2 * i + big_endian]));
  }
  try {
    return conv::utf_to_utf<char>(units, conv::stop);
  } catch (const conv::conversion_error&) {
    throw_at(Line::kNone, "it is not valid UTF-16: it has half of a surrogate pair");
  }
}

void unify_line_ends(std::string& text) {
  std::size_t size = 0;
  bool after_return = false;
  for (const char c : text) {
    if (c != '\n' || !after_return) text[size++] = c == '\r' ? '\n' : c;
    after_return = c == '\r';
  }
  text.resize(size);
}

}  // namespace

std::string decode_text(std::string bytes) {
  // Every format starts with an ASCII character, so a zero byte reveals UTF-16 with no byte-order
  // mark.
  if (bytes.size() >= 2) {
    if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') {
      bytes = from_utf16(bytes, /*big_endian=*/true);
    } else if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') {
      bytes = from_utf16(bytes, /*big_endian=*/false);
    }
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  if (bytes.find('\0') != std::string::npos) {
    throw_at(Line::kNone,
             "it is not text in UTF-8 or UTF-16; if it is compressed, unpack it first");
  }
  unify_line_ends(bytes);
  return bytes;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 100;
  return '"' + printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "...\"" : "\"");
}

bool is_same_name(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  const auto advance = [](std::string_view& name) {
    name.remove_prefix(name.size() > 2 && (name[1] == '_' || name[1] == '-') ? 2 : 1);
  };
  for (; !a.empty() && !b.empty() && lower(a[0]) == lower(b[0]); advance(b)) advance(a);
  return a.empty() && b.empty();
}

std::optional<double> parse_number(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, value);
  if (error != std::errc() || end != last || !std::isfinite(value)) return std::nullopt;
  return value;
}

double parse_quantity(std::string_view text, Line line, std::string_view what,
                      std::string_view whose) {
  const std::optional<double> value = parse_number(text);
  if (!value) throw_at(line, "{} {} is {}, which is not a number", what, quote(whose), quote(text));
  if (*value < 0) throw_at(line, "{} {} is negative: {}", what, quote(whose), *value);
  if (*value > kMaxQuantity) {
    throw_at(line, "{} {} is {}, over the limit of {}", what, quote(whose), *value, kMaxQuantity);
  }
  return std::abs(*value);  // "-0" is 0.
}

}  // namespace tideline::graphs
