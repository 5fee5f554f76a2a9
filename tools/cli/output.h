#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace tideline::cli {

using Json = nlohmann::ordered_json;

/// Prints a command's result. The text is ASCII, whatever the strings in it are.
void print_json(const Json& result);

/// Prints rows in aligned columns, with each cell made harmless for a terminal.
void print_table(const std::vector<std::vector<std::string>>& rows);

/// As in "512 B" and "1.5 MiB".
std::string format_bytes(std::uint64_t bytes);

}  // namespace tideline::cli
