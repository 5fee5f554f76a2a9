#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tideline/error.h>
#include <tideline/image.h>
#include <tideline/program.h>

#include "devices/core/device_core.h"
#include "devices/hal/backend.h"

namespace tideline {

/// The implementations of one kernel. Immutable once its program is built.
class KernelVariants {
 public:
  using FunctionRef = std::shared_ptr<const backend::Function>;

  explicit KernelVariants(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  /// Null if there is none for `device`.
  const FunctionRef* find(const DeviceCore& device) const;
  /// Throws if there is none for `device`: the error of its build, if that failed.
  const FunctionRef& on(const DeviceCore& device) const;

  /// Does nothing if there is one for `device` already.
  void add(const DeviceCore& device, FunctionRef function);
  /// Notes why there may be none for `device`.
  void add_failure(const DeviceCore& device, const Error& error);

 private:
  std::string name_;
  std::vector<std::pair<const void*, FunctionRef>> functions_;  // By function domain.
  std::vector<std::pair<const void*, Error>> failures_;  // The same, with one for each image.
};

/// Compiles and loads all that the devices can use of `images`, so that no launch has to. It throws
/// if some source is wrong, or if no device can use any image.
Program build_program(std::span<DeviceCore* const> devices, const std::vector<Image>& images);

}  // namespace tideline
