#pragma once

#include <string>
#include <string_view>

/// Escapes arbitrary bytes, such as a task's name, for output in a terminal or in another language.
namespace tideline {

/// For a terminal: control characters, characters that reorder text, and bytes that are not UTF-8
/// become escapes such as \x1b.
std::string printable(std::string_view text);

/// A JSON string with its quotes, which is also safe inside HTML's `script` element. Bytes that are
/// not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

/// The text between the quotes of a Graphviz label that shows `printable(text)`. Long text is cut
/// off.
std::string dot_label(std::string_view text);

}  // namespace tideline
