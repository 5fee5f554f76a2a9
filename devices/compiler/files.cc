#include "devices/compiler/files.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/errors.h"

namespace tideline::compiler {

File::~File() {
  const int reason = errno;
  if (descriptor_ >= 0) close(descriptor_);
  errno = reason;
}

std::optional<std::string> File::read_all() const {
  if (descriptor_ < 0) return std::nullopt;
  std::string bytes;
  char block[16 << 10];
  while (const ssize_t count = read(descriptor_, block, sizeof(block))) {
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) bytes.append(block, count);
  }
  return bytes;
}

bool File::write_all(std::string_view bytes) const {
  if (descriptor_ < 0) return false;
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

std::optional<std::string> read_file(const std::string& path) {
  return File(open(path.c_str(), O_RDONLY | O_CLOEXEC)).read_all();
}

bool write_file(const std::string& path, std::string_view bytes) {
  return File(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)).write_all(bytes);
}

std::string file_identity(const std::string& path) {
  struct stat status = {};
  stat(path.c_str(), &status);
  std::error_code ignored;
  return str_format("{} {} {}.{}", std::filesystem::canonical(path, ignored).string(),
                    status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::string library_identity(const void* symbol) {
  Dl_info library = {};
  return dladdr(symbol, &library) != 0 ? file_identity(library.dli_fname) : "";
}

std::string last_system_error() { return std::generic_category().message(errno); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace tideline::compiler
