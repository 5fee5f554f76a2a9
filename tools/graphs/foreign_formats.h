#pragma once

#include <string_view>

namespace tideline::graphs {

/// Throws a `Problem` that names the format if `text` is in a well-known graph format that has no
/// reader here. The text's comment lines must have been blanked.
void check_not_foreign_format(std::string_view text);

}  // namespace tideline::graphs
