#pragma once

#include <string_view>

namespace tideline::graphs {

/// Throws a `Problem` that names the format if `text` is in a well-known graph format that has no
/// reader here. It takes a text whose comment lines are blank.
void check_not_foreign_format(std::string_view text);

}  // namespace tideline::graphs
