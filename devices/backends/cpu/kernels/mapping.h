#pragma once

#include <cstddef>
#include <utility>

namespace tideline::cpu {

/// Pages of address space, which take memory only where they are touched.
class Mapping {
 public:
  Mapping() = default;
  /// Throws `kOutOfMemory`, and says that they were for `purpose`.
  Mapping(std::size_t bytes, const char* purpose);
  Mapping(Mapping&& other) noexcept { swap(other); }
  Mapping& operator=(Mapping other) noexcept {
    swap(other);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  void swap(Mapping& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tideline::cpu
