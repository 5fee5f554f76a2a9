#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include <tideline/allocator.h>
#include <tideline/device_info.h>
#include <tideline/export.h>
#include <tideline/internals.h>
#include <tideline/timeline_signal.h>

namespace tideline {

class DeviceMemory;

namespace detail {

class TIDELINE_API OwnedBlock {
 public:
  OwnedBlock() = default;
  OwnedBlock(std::shared_ptr<DeviceMemory> memory, void* data, std::size_t bytes)
      : memory_(std::move(memory)), data_(data), bytes_(bytes) {}
  OwnedBlock(OwnedBlock&& other) noexcept { swap(other); }
  OwnedBlock& operator=(OwnedBlock other) noexcept {
    swap(other);
    return *this;
  }
  ~OwnedBlock();

  void* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }
  void free_after(const TimePoint& point);

 private:
  void swap(OwnedBlock& other) noexcept {
    memory_.swap(other.memory_);
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
  }

  std::shared_ptr<DeviceMemory> memory_;
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace detail

/// Owns an array in a device's memory. The elements start undefined. An allocation may outlive its
/// context.
///
/// An allocation may be dropped while work still uses it, and dropping never blocks. The memory is
/// reused only after all work has ended that was in any `Queue` of any device at the time.
template <class T>
class Allocation {
 public:
  Allocation() = default;

  T* data() const { return static_cast<T*>(block_.data()); }
  std::size_t size() const { return block_.bytes() / sizeof(T); }
  explicit operator bool() const { return data() != nullptr; }

  void reset() { block_ = {}; }

  /// Like `reset`, for memory that work outside of any `Queue` uses until `point`. A later
  /// allocation that needs the memory waits for `point`.
  void free_after(const TimePoint& point) { block_.free_after(point); }

 private:
  friend detail::Internals;

  explicit Allocation(detail::OwnedBlock block) : block_(std::move(block)) {}

  detail::OwnedBlock block_;
};

struct PointerInfo : BlockInfo {
  DeviceSpec device = {};
};

/// The block that `pointer` points into, if any context's allocator allocated that block.
/// Thread-safe.
TIDELINE_API std::optional<PointerInfo> query_pointer(const void* pointer);

}  // namespace tideline
