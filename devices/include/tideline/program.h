#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tideline/export.h>
#include <tideline/internals.h>

namespace tideline {

class DeviceContext;
class KernelVariants;

/// A kernel, with an implementation for each device that its program had one for. It is a cheap
/// shared handle, is safe to launch from many threads at once, and may outlive its program and its
/// runtime.
class TIDELINE_API Kernel {
 public:
  Kernel() = default;

  const std::string& name() const;
  /// False if the program had no image for `device`, or none that built there. A launch on that
  /// device then throws the reason.
  bool runs_on(const DeviceContext& device) const;

  /// The most work-items that one group of this kernel can have on `device`.
  std::size_t max_group_size(const DeviceContext& device) const;

 private:
  friend detail::Internals;

  explicit Kernel(std::shared_ptr<const KernelVariants> variants)
      : variants_(std::move(variants)) {}

  /// Throws if the handle is empty.
  const KernelVariants& variants() const;

  std::shared_ptr<const KernelVariants> variants_;
};

/// The kernels of one source or one list of images, in the order of their definitions.
class TIDELINE_API Program {
 public:
  Program() = default;

  std::size_t size() const { return kernels_.size(); }
  Kernel kernel(std::string_view name = "main") const;
  Kernel kernel(std::size_t index) const;

 private:
  friend detail::Internals;

  Program(std::vector<Kernel> kernels, std::string failures)
      : kernels_(std::move(kernels)), failures_(std::move(failures)) {}

  std::vector<Kernel> kernels_;
  std::string failures_;  // A line for each image that a device could not build.
};

}  // namespace tideline
