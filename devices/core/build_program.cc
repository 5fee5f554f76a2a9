#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/floating_point.h"
#include "base/logging.h"
#include "devices/core/kernel_variants.h"

namespace tideline {
namespace {

/// One device could not build one image.
struct BuildFailure {
  const DeviceCore* device;
  Error error;

  /// Whether the image may be at fault, as opposed to a missing compiler or a lost device.
  bool blames_image() const {
    return error.code() == ErrorCode::kCompilation || error.code() == ErrorCode::kInvalidArgument;
  }
};

void throw_if_image_is_blamed(std::span<const BuildFailure> failures) {
  const auto found = std::ranges::find_if(failures, &BuildFailure::blames_image);
  if (found != failures.end()) throw found->error;
}

std::uint64_t hash_of(const std::string& text) { return std::hash<std::string>()(text); }

std::uint64_t hash_of(const std::vector<Image>& images) {
  std::string all;
  for (const Image& image : images) {
    all += str_format(" {}", hash_of(image.bytes));
    for (const auto& [name, value] : image.options.defines)
      all += str_format(" {}={}", name, value);
    for (const auto& [id, value] : image.options.constants) all += str_format(" {}={}", id, value);
    for (const std::string& option : image.options.build_options) all += ' ' + option;
  }
  return hash_of(all);
}

class ProgramBuilder {
 public:
  ProgramBuilder(std::span<DeviceCore* const> devices, std::uint64_t images_hash)
      : images_hash_(images_hash) {
    const auto domain_of = [](const DeviceCore* device) {
      return std::pair(device->backend().function_domain(), device->checks_bounds());
    };
    for (const DeviceCore* device : devices) {
      if (std::ranges::count(devices_, domain_of(device), domain_of) == 0)
        devices_.push_back(device);
    }
  }

  /// Returns whether any device could use the image. Source that none could compile is wrong.
  bool add(const Image& image) {
    const std::size_t earlier_failures = failures_.size();
    bool is_used = false;
    for (const DeviceCore* device : devices_) is_used |= add(image, *device);
    const bool is_source =
        image.format == ImageFormat::kPortable || image.format == ImageFormat::kCudaSource;
    if (is_source && !is_used)
      throw_if_image_is_blamed(std::span(failures_).subspan(earlier_failures));
    return is_used;
  }

  /// Throws the most telling failure, if there was any.
  void throw_failure() const {
    throw_if_image_is_blamed(failures_);
    if (!failures_.empty()) throw failures_.front().error;
  }

  /// A failure is worth a warning only if it has left its device without some kernel.
  Program finish() {
    std::string lines;
    for (const auto& [device, error] : failures_) {
      LogLevel level = LogLevel::kInfo;
      for (const auto& [name, variants] : by_name_) {
        if (variants->find(*device) != nullptr) continue;
        variants->add_failure(*device, error);
        level = LogLevel::kWarning;
      }
      const std::string line =
          str_format("{} cannot use an image: {}", device->name(), error.what());
      log(level, "{}", line);
      lines += '\n' + line;
    }
    return detail::Internals::make<Program>(std::move(kernels_), std::move(lines));
  }

 private:
  bool add(const Image& image, const DeviceCore& device) {
    std::optional<backend::Functions> functions;
    try {
      functions = device.backend().load(image, device.checks_bounds());
    } catch (const Error& error) {
      failures_.push_back({&device, error});
    }
    if (!functions) return false;
    for (auto& function : *functions) {
      std::shared_ptr<KernelVariants>& variants = by_name_[function->info().name];
      if (!variants) {
        const std::string& name = function->info().name;
        variants = std::make_shared<KernelVariants>(name, images_hash_ ^ hash_of(name));
        kernels_.push_back(detail::Internals::make<Kernel>(variants));
      }
      if (const std::string& problem = function->info().problem; !problem.empty()) {
        log(LogLevel::kInfo, "{} cannot run \"{}\": {}", device.name(), variants->name(), problem);
        variants->add_failure(device, Error(ErrorCode::kCompilation, problem));
        continue;
      }
      const bool lacks_checks =
          device.checks_bounds() && function->info().portable && !variants->has_own(device) &&
          image.format != ImageFormat::kPortable && image.format != ImageFormat::kHostLibrary;
      if (lacks_checks) {
        log(LogLevel::kWarning,
            "kernel \"{}\" was compiled ahead for {}, so its bounds are not checked; load its "
            "source first",
            variants->name(), device.name());
      }
      variants->add(device, std::move(function));
    }
    return true;
  }

  const std::uint64_t images_hash_;
  // One for each function domain, and a second if its devices differ in their bounds checks.
  std::vector<const DeviceCore*> devices_;
  std::vector<Kernel> kernels_;
  std::unordered_map<std::string, std::shared_ptr<KernelVariants>> by_name_;
  std::vector<BuildFailure> failures_;
};

}  // namespace

Program build_program(std::span<DeviceCore* const> devices, const std::vector<Image>& images) {
  if (images.empty()) throw_invalid("a program needs an image, and none was given");
  const DefaultFloatingPointScope mode;  // NVRTC and drivers fold constants on this thread.
  ProgramBuilder builder(devices, hash_of(images));
  bool is_usable = false;
  for (const Image& image : images) is_usable |= builder.add(image);
  if (is_usable) return builder.finish();

  builder.throw_failure();
  std::string names;
  for (const DeviceCore* device : devices) names += (names.empty() ? "" : ", ") + device->name();
  throw_invalid("none of the devices ({}) can use the format of \"{}\"{}", names,
                images.front().options.name, images.size() > 1 ? " or of the other images" : "");
}

}  // namespace tideline
