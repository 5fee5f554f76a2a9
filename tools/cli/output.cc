#include "tools/cli/output.h"

#include <algorithm>
#include <cstddef>
#include <iterator>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "tools/graphs/text.h"

namespace tideline::cli {

void print_json(const Json& result) {
  fmt::print("{}\n", result.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  // A longer cell does not widen its column, and shifts only its own row.
  constexpr std::size_t kWidest = 80;
  std::vector<std::size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // The last cell of a row is not padded, so it may run across the columns of longer rows.
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      const std::size_t width = graphs::printable(row[i]).size();
      if (width <= kWidest) widths[i] = std::max(widths[i], width);
    }
  }
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = graphs::printable(row[i]);
      i + 1 < row.size() ? fmt::print("{:{}}  ", cell, widths[i]) : fmt::print("{}", cell);
    }
    fmt::print("\n");
  }
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < std::size(kUnits); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

}  // namespace tideline::cli
