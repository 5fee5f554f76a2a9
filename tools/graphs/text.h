#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "tools/graphs/problem.h"

namespace tideline::graphs {

/// A file's bytes as UTF-8 with no byte-order mark, and with "\n" at the end of lines. It takes
/// UTF-8 and UTF-16 of either order, and throws a `Problem` for what is not text.
std::string decode_text(std::string bytes);

using tideline::printable;

/// `printable` text in double quotes for a message, and cut short if it is long.
std::string quote(std::string_view text);

/// Whether two names differ only in their case and in the `_` or `-` between their words. A leading
/// `_` or `-` is significant, because a key "_id" often stands beside "id".
bool is_same_name(std::string_view a, std::string_view b);

/// The number that all of `text` spells, blanks around it aside, in any locale.
std::optional<double> parse_number(std::string_view text);

/// Parses a cost, a size or a speed. If `text` is not valid, throws a `Problem` that starts with
/// `what` and the name `whose`, as in: the cost of task "a" is negative.
double parse_quantity(std::string_view text, Line line, std::string_view what,
                      std::string_view whose);

}  // namespace tideline::graphs
