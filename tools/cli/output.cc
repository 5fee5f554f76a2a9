#include "tools/cli/output.h"

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/graphs/text.h"

namespace tideline::cli {
namespace {

[[noreturn]] void refuse_to_write(const std::string& path, int error) {
  throw UsageError(
      fmt::format("cannot write \"{}\": {}", graphs::printable(path), std::strerror(error)));
}

}  // namespace

void print_json(const Json& result) {
  fmt::print("{}\n", result.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  // A longer cell pushes only its own row aside.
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

void check_writable(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) refuse_to_write(path, EISDIR);
  if (access(path.c_str(), W_OK) == 0) return;
  const std::filesystem::path folder = std::filesystem::path(path).parent_path() / ".";
  if (errno != ENOENT || access(folder.c_str(), W_OK) != 0) refuse_to_write(path, errno);
}

void write_file(const std::string& path, const std::string& content) {
  std::ofstream file(path, std::ios::binary);
  file << content;
  file.close();
  if (!file) refuse_to_write(path, errno);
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
