#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tideline/error.h>
#include <tideline/image.h>
#include <tideline/program.h>

#include "devices/core/device_core.h"
#include "devices/core/verdict_cache.h"
#include "devices/hal/backend.h"

namespace tideline {

/// The implementations of one kernel. Immutable once its program is built.
class KernelVariants {
 public:
  using FunctionRef = std::shared_ptr<const backend::Function>;

  KernelVariants(std::string name, std::uint64_t fingerprint)
      : name_(std::move(name)), fingerprint_(fingerprint) {}

  const std::string& name() const { return name_; }
  /// A hash of the kernel's name and its program's images, which is the same in every process.
  std::uint64_t fingerprint() const { return fingerprint_; }

  /// Null if there is none for `device`. Prefers a function whose bounds checks are as the device
  /// asks.
  const FunctionRef* find(const DeviceCore& device) const;
  /// Throws if there is none for `device`: the error of its build, if that failed.
  const FunctionRef& on(const DeviceCore& device) const;

  /// The portable implementations. Of those with equal parameters and accesses, only one is listed.
  std::span<const backend::FunctionInfo* const> portable() const { return portable_; }
  /// Whether some implementation is native, so that nothing is known of its accesses.
  bool has_native() const { return has_native_; }
  bool has_user_code() const { return has_user_code_; }
  /// Whether the accesses depend on the value of the argument at `index`, among `count`.
  bool depends_on(std::size_t index, std::size_t count) const {
    return index >= 64 ||
           (deciding_arguments_[count == parameter_count_ ? 0 : 1] >> index & 1) != 0;
  }
  /// Where submission remembers the results of checking recent launches.
  VerdictCache& verdicts() const { return verdicts_; }
  /// The results that hold for whole ranges of arguments, which single launches must not push out.
  VerdictCache& range_verdicts() const { return range_verdicts_; }
  /// How many low bits of the arguments the last verdict was for, or 0 if it was for one value. The
  /// next launch tries that kind first. It is only a hint.
  std::atomic<unsigned>& last_unknown_bits() const { return last_unknown_bits_; }

  /// Does nothing if there is one for `device` already.
  void add(const DeviceCore& device, FunctionRef function);
  /// Whether there is one for the domain of `device` and for its kind of checks.
  bool has_own(const DeviceCore& device) const;
  /// Notes why there may be none for `device`.
  void add_failure(const DeviceCore& device, const Error& error);

 private:
  struct Variant {
    const void* domain;
    bool checks_bounds;
    FunctionRef function;
  };

  void add_portable(const backend::FunctionInfo& function);

  std::string name_;
  std::uint64_t fingerprint_;
  std::vector<Variant> variants_;
  // By function domain, with one for each image.
  std::vector<std::pair<const void*, Error>> failures_;
  std::vector<const backend::FunctionInfo*> portable_;
  bool has_native_ = false;
  bool has_user_code_ = false;
  std::size_t parameter_count_ = 0;
  // A bit for each argument that `depends_on`. The second word is for a launch that leaves out the
  // arguments of `local` parameters.
  std::uint64_t deciding_arguments_[2] = {};
  mutable std::atomic<unsigned> last_unknown_bits_{0};
  mutable VerdictCache verdicts_;
  mutable VerdictCache range_verdicts_;
};

/// Compiles and loads all that the devices can use of `images`, so that no launch has to. It throws
/// if some source is wrong, or if no device can use any image.
Program build_program(std::span<DeviceCore* const> devices, const std::vector<Image>& images);

}  // namespace tideline
