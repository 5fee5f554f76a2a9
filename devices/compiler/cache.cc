#include "devices/compiler/cache.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/logging.h"
#include "devices/compiler/files.h"
#include "devices/compiler/seal.h"

namespace tideline::compiler {
namespace {

namespace fs = std::filesystem;

/// It is part of each key, so versions of Tideline with different formats can share a directory.
constexpr std::string_view kFormat = "tideline-cache-2";
constexpr std::string_view kExtension = ".tlk";

std::string key_of(const std::vector<std::string>& inputs) {
  std::string all(kFormat);
  for (const std::string& input : inputs) all += str_format(" {}:{}", input.size(), input);
  return digest(all);
}

std::string label_of(const std::string& key) { return str_format("{} {} ", kFormat, key); }

/// Whether it is an entry, or what a process that died while writing one has left.
bool is_cache_file(std::string_view name) {
  const std::size_t key_length = name.find_first_not_of("0123456789abcdef");
  return key_length == kDigestLength && name.substr(key_length).starts_with(kExtension);
}

}  // namespace

Cache Cache::of_user() {
  if (std::string path = environment("TIDELINE_CACHE_DIR"); !path.empty()) return Cache(path);
  if (const std::string path = environment("XDG_CACHE_HOME"); path.starts_with('/')) {
    return Cache(path + "/tideline/kernels");
  }
  const std::string home = environment("HOME");
  return Cache(home.empty() ? "" : home + "/.cache/tideline/kernels");
}

std::string Cache::get(const std::vector<std::string>& inputs,
                       const std::function<std::string()>& build,
                       const std::function<bool(std::string_view)>& is_current) const {
  if (std::optional<std::string> kept = find(inputs); kept && (!is_current || is_current(*kept)))
    return std::move(*kept);
  std::string payload = build();
  put(inputs, payload);
  return payload;
}

std::optional<std::string> Cache::find(const std::vector<std::string>& inputs) const {
  return directory_.empty() ? std::nullopt : load(key_of(inputs));
}

void Cache::put(const std::vector<std::string>& inputs, const std::string& payload) const {
  if (directory_.empty()) return;
  store(key_of(inputs), payload);
  trim();
}

std::optional<std::string> Cache::load(const std::string& key) const {
  const std::string path = str_format("{}/{}{}", directory_, key, kExtension);
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file || fstat(file.descriptor(), &status) != 0) return std::nullopt;
  // An entry is code that this process will run, so another user's does not count.
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid()) return std::nullopt;

  const std::string sealed = file.read_all().value_or("");
  const std::optional<std::string_view> payload = unseal(sealed, label_of(key));
  if (!payload) {
    log(LogLevel::kInfo, "the kernel cache's entry {} is damaged, and is built again", path);
    return std::nullopt;
  }
  futimens(file.descriptor(), nullptr);  // For `trim`.
  return std::string(*payload);
}

void Cache::store(const std::string& key, const std::string& payload) const {
  std::error_code ignored;
  fs::create_directories(directory_, ignored);
  const std::string path = str_format("{}/{}{}", directory_, key, kExtension);
  std::string draft = path + ".XXXXXX";
  const File file(mkostemp(draft.data(), O_CLOEXEC));
  if (file.write_all(seal(payload, label_of(key))) &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  log(LogLevel::kInfo, "cannot write to the kernel cache {}: {}", directory_, last_system_error());
  if (file) unlink(draft.c_str());
}

void Cache::trim() const {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t size;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(directory_, error), end; file != end; file.increment(error)) {
    if (!is_cache_file(file->path().filename().native())) continue;
    const std::uintmax_t size = file->file_size(error);
    if (error) continue;  // Another process has removed it.
    entries.push_back({file->last_write_time(error), size, file->path()});
    total += size;
  }
  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry& entry : entries) {
    if (total <= capacity_) break;
    fs::remove(entry.path, error);
    total -= entry.size;
  }
}

}  // namespace tideline::compiler
