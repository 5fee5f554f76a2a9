#pragma once

#include <string>
#include <string_view>

/// Any bytes, such as a task's name, made to stay text in some other language.
namespace tideline {

/// For a terminal: control characters, characters that reorder text, and bytes that are not UTF-8
/// become escapes such as \x1b.
std::string printable(std::string_view text);

/// A JSON string with its quotes, which is also safe inside HTML's `script` element. Bytes that are
/// not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

/// What goes between the quotes of a Graphviz label to show `printable(text)`, or its start.
std::string dot_label(std::string_view text);

}  // namespace tideline
