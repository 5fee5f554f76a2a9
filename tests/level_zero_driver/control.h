#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>

#include <dlfcn.h>
#include <level_zero/ze_api.h>

namespace tideline::test_driver {

struct Failure {
  std::string function = {};
  std::uint64_t skipped = 0;  ///< How many calls of the function succeed first.
  std::uint64_t times = 1;
  ze_result_t result = ZE_RESULT_ERROR_UNKNOWN;
};

/// What a test can ask of the test driver. Thread-safe.
class Control {
 public:
  /// How often each function has been called, by name.
  virtual std::map<std::string, std::uint64_t> calls() = 0;

  /// Injects a failure, in place of any earlier one. A call that destroys something still does so.
  virtual void fail(const Failure& failure) = 0;
  /// Ends the failure, and returns how many calls hit it.
  virtual std::uint64_t stop_failing() = 0;

  /// What the newest queue or immediate list was made with.
  virtual ze_command_queue_desc_t last_queue() = 0;

  /// Hangs the devices: the contexts that exist now run nothing more and signal no event.
  virtual void lose_devices() = 0;

  /// While paused, no device starts a command.
  virtual void set_paused(bool paused) = 0;

  /// How many handles and allocations have been made and not destroyed.
  virtual std::size_t live_objects() = 0;

  /// Sets the devices' timestamp counter so that it wraps after `nanoseconds`.
  virtual void wrap_clock_in(std::uint64_t nanoseconds) = 0;

 protected:
  ~Control() = default;
};

inline std::string first_driver_file() {
  const char* variable = std::getenv("ZE_ENABLE_ALT_DRIVERS");
  const std::string files = variable != nullptr ? variable : "";
  return files.substr(0, files.find(','));
}

/// Changes the profile that `run` chose, in a process that has not called the loader yet.
inline void pose_as(const std::string& profile) {
  std::string files = first_driver_file();
  if (profile == "two_drivers")
    files += "," + files.substr(0, files.rfind('/')) + "/second_driver.so";
  setenv("ZE_ENABLE_ALT_DRIVERS", files.c_str(), /*replace=*/1);
  setenv("TIDELINE_TEST_DRIVER", profile.c_str(), /*replace=*/1);
}

/// The control of the first driver that the loader is given.
inline Control& control() {
  void* driver = dlopen(first_driver_file().c_str(), RTLD_NOW);
  void* get = driver != nullptr ? dlsym(driver, "test_driver_control") : nullptr;
  if (get == nullptr) throw std::runtime_error("run this under tests/level_zero_driver/run");
  return *reinterpret_cast<Control* (*)()>(get)();
}

}  // namespace tideline::test_driver
