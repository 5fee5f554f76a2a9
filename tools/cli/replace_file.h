#pragma once

#include <filesystem>
#include <string_view>

namespace tideline::cli {

/// Writes `content` to a temporary file beside `path`, and renames that to `path`. So however the
/// process ends, `path` holds its old content or all of the new. An existing file keeps its
/// permissions. Throws a `std::system_error` if it fails. Not thread-safe.
void replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace tideline::cli
