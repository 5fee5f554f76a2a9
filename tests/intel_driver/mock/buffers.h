#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include <sys/types.h>

namespace tideline::xe_mock {

/// The buffer objects of all GPUs. They are ranges of one sparse file, whose descriptor also stands
/// for each GPU's device file. So the driver maps a buffer with the real `mmap`.
class Buffers {
 public:
  Buffers();

  /// A new descriptor of the file.
  int duplicate_file() const;

  /// Returns the new buffer's handle. No handle or range is ever reused.
  std::uint32_t create(std::size_t bytes);
  void close(std::uint32_t handle) { by_handle_.erase(handle); }

  std::uint64_t offset(std::uint32_t handle) const { return by_handle_.at(handle)->offset; }
  std::byte* memory(std::uint32_t handle) const { return mapping_ + offset(handle); }
  std::size_t count() const { return by_handle_.size(); }

  /// A descriptor through which another GPU can import the buffer, while the buffer is open.
  int export_buffer(std::uint32_t handle);
  std::uint32_t import_buffer(int descriptor);

 private:
  struct Range {
    std::uint64_t offset;
    std::size_t bytes;
  };

  std::uint32_t add(std::shared_ptr<const Range> range);

  const int file_;
  std::byte* const mapping_;
  std::uint64_t next_offset_;
  std::uint32_t next_handle_ = 1;
  /// A range gives up its pages with its last handle.
  std::map<std::uint32_t, std::shared_ptr<const Range>> by_handle_;
  std::map<ino_t, std::weak_ptr<const Range>> exported_;
};

}  // namespace tideline::xe_mock
