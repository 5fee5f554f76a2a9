#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <tideline/device_context.h>

namespace tideline::conformance {

/// A timeout that only a broken device reaches.
inline constexpr std::chrono::seconds kTimeout{60};

/// A `tideline_kernels` function whose last image is the source.
using Library = std::vector<Image> (*)();

enum class Form { kPrebuilt, kSource };

/// An open device, and the programs that were loaded on it.
class DeviceUnderTest {
 public:
  explicit DeviceUnderTest(const DeviceSpec& spec, const DeviceOptions& options = {})
      : device_(spec, options) {}

  DeviceContext& device() { return device_; }
  const Program& program(Library library, Form form);

 private:
  DeviceContext device_;
  std::map<std::pair<Library, Form>, Program> programs_;
};

/// The queues and the memory of one check. However the check ends, its work ends before its memory
/// is freed.
class Fixture {
 public:
  explicit Fixture(DeviceUnderTest& target) : target_(target) { add_queue(QueueKind::kCompute); }

  DeviceContext& device() { return target_.device(); }
  const DeviceProperties& properties() { return device().properties(); }

  /// The compute queue that `upload` and `download` use.
  Queue& queue() { return queues_.front(); }
  Queue& add_queue(QueueKind kind) { return add_queue(QueueOptions{kind}); }
  Queue& add_queue(const QueueOptions& options) {
    return queues_.emplace_back(device().create_queue(options));
  }

  /// Chooses the form of later kernels. The default is prebuilt.
  void take_kernels_from(Form form) { form_ = form; }
  Kernel kernel(Library library, std::string_view name) {
    return target_.program(library, form_).kernel(name);
  }
  /// A kernel of kernels/basic.cl.
  Kernel kernel(std::string_view name);

  /// Skips the check if the device has no memory of that kind.
  void* allocate_bytes(std::size_t bytes, std::size_t alignment, MemoryKind kind);

  template <class T>
  T* allocate(std::size_t count, MemoryKind kind = MemoryKind::kDevice) {
    return static_cast<T*>(allocate_bytes(count * sizeof(T), alignof(T), kind));
  }

  /// New memory that holds `values`. It waits for `queue()`, as `download` does.
  template <class T>
  T* upload(const std::vector<T>& values, MemoryKind kind = MemoryKind::kDevice) {
    T* memory = allocate<T>(values.size(), kind);
    copy_and_wait(values.data(), memory, values.size() * sizeof(T));
    return memory;
  }

  template <class T>
  std::vector<T> download(const T* memory, std::size_t count) {
    std::vector<T> values(count);
    copy_and_wait(memory, values.data(), count * sizeof(T));
    return values;
  }

  /// Makes `queue` write `slow_result(seed)` to `out`, slowly enough that work which fails to wait
  /// for it runs first.
  std::uint64_t launch_slow(Queue& queue, std::uint32_t seed, std::uint32_t* out);

 private:
  struct Deallocate {
    Allocator* allocator;
    void operator()(void* block) const { allocator->deallocate(block); }
  };

  void copy_and_wait(const void* from, void* to, std::size_t bytes);

  DeviceUnderTest& target_;
  Form form_ = Form::kPrebuilt;
  std::vector<std::unique_ptr<void, Deallocate>> blocks_;
  std::deque<Queue> queues_;
};

std::uint32_t slow_result(std::uint32_t seed);

using Bytes = std::vector<std::uint8_t>;
using Words = std::vector<std::uint32_t>;

/// The same bytes for the same seed, with no short period.
Bytes noise(std::size_t size, std::uint32_t seed);

/// One group of one work-item.
inline constexpr Grid kSingle = {.groups = {1}, .group_size = {1}};

}  // namespace tideline::conformance
