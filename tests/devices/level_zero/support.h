#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <tideline/device_context.h>

#include "devices/compiler/files.h"
#include "tests/devices/level_zero/kernels.h"
#include "tests/level_zero_driver/control.h"
#include "tests/support/errors.h"

namespace tideline::test {

using test_driver::control;

inline constexpr Grid kSingle = {.groups = {1}, .group_size = {1}};

/// What Clang has made of a source of this folder.
inline std::string native_module(const std::string& name) {
  return compiler::read_file("tests/devices/level_zero/" + name + ".spv").value_or("");
}

/// The profile of the test driver.
inline std::string_view profile() {
  const char* name = std::getenv("TIDELINE_TEST_DRIVER");
  return name != nullptr ? name : "";
}

/// Memory that is freed at the end of its scope, so declare it before the queues that use it.
template <class T>
class Block {
 public:
  Block(DeviceContext& device, std::size_t count, MemoryKind kind = MemoryKind::kDevice)
      : allocator_(device.allocator()),
        data_(static_cast<T*>(allocator_.allocate(count * sizeof(T), alignof(T), kind))) {}
  ~Block() { allocator_.deallocate(data_); }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  T* get() const { return data_; }

 private:
  Allocator& allocator_;
  T* data_;
};

/// Keeps the first driver's devices from starting any command.
class Pause {
 public:
  Pause() { control().set_paused(true); }
  ~Pause() { control().set_paused(false); }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
};

/// How often `action` and Tideline's threads called each function of the first driver, if at all.
template <class Action>
std::map<std::string, std::uint64_t> calls_during(Action action) {
  std::map<std::string, std::uint64_t> before = control().calls();
  action();
  std::map<std::string, std::uint64_t> during;
  for (const auto& [name, count] : control().calls()) {
    if (count != before[name]) during[name] = count - before[name];
  }
  return during;
}

}  // namespace tideline::test
