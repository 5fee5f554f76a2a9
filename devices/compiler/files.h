#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tideline::compiler {

/// Owns a file descriptor, which is negative if opening failed.
class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

  /// Each works from the current position, and on failure leaves the reason in `errno`.
  std::optional<std::string> read_all() const;
  [[nodiscard]] bool write_all(std::string_view bytes) const;

 private:
  int descriptor_;
};

std::optional<std::string> read_file(const std::string& path);
[[nodiscard]] bool write_file(const std::string& path, std::string_view bytes);

/// A text that changes when the file is replaced: its real path, size and time of change.
std::string file_identity(const std::string& path);

/// The `file_identity` of the shared library that holds `symbol`.
std::string library_identity(const void* symbol);

/// The message for `errno`.
std::string last_system_error();

/// The value of an environment variable; empty if it is not set.
std::string environment(const char* name);

}  // namespace tideline::compiler
