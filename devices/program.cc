#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include <tideline/device_context.h>
#include <tideline/program.h>

#include "base/errors.h"
#include "devices/kernel_variants.h"

namespace tideline {

const KernelVariants::FunctionRef* KernelVariants::find(const DeviceCore& device) const {
  const void* domain = device.backend().function_domain();
  for (const auto& [known, function] : functions_) {
    if (known == domain) return &function;
  }
  return nullptr;
}

const KernelVariants::FunctionRef& KernelVariants::on(const DeviceCore& device) const {
  if (const FunctionRef* function = find(device)) return *function;
  refuse(
      "kernel \"{}\" has no implementation for {}: its program had no image for that device, or "
      "was built by another runtime",
      name_, device.name());
}

void KernelVariants::add(const DeviceCore& device, FunctionRef function) {
  if (find(device) != nullptr) return;
  functions_.emplace_back(device.backend().function_domain(), std::move(function));
}

Program build_program(std::span<DeviceCore* const> devices, const std::vector<Image>& images) {
  std::vector<Kernel> kernels;
  std::unordered_map<std::string, std::shared_ptr<KernelVariants>> by_name;
  bool usable = false;
  for (const Image& image : images) {
    std::unordered_set<const void*> domains;
    for (const DeviceCore* device : devices) {
      if (!domains.insert(device->backend().function_domain()).second) continue;
      std::optional<backend::Functions> functions = device->backend().load(image);
      if (!functions) continue;
      usable = true;
      for (auto& function : *functions) {
        std::shared_ptr<KernelVariants>& variants = by_name[function->info().name];
        if (!variants) {
          variants = std::make_shared<KernelVariants>(function->info().name);
          kernels.push_back(detail::Internals::make<Kernel>(variants));
        }
        variants->add(*device, std::move(function));
      }
    }
  }
  if (!usable) {
    std::string names;
    for (const DeviceCore* device : devices) names += (names.empty() ? "" : ", ") + device->name();
    if (images.empty()) refuse("a program needs an image, and none was given");
    refuse("none of the devices ({}) can use the format of \"{}\"{}", names,
           images.front().options.name, images.size() > 1 ? " or of the other images" : "");
  }
  return detail::Internals::make<Program>(std::move(kernels));
}

const KernelVariants& Kernel::variants() const {
  if (!variants_) refuse("the kernel is empty: take one from a Program");
  return *variants_;
}

const std::string& Kernel::name() const { return variants().name(); }

bool Kernel::runs_on(const DeviceContext& device) const {
  return variants().find(detail::Internals::core(device)) != nullptr;
}

std::size_t Kernel::max_group_size(const DeviceContext& device) const {
  return variants().on(detail::Internals::core(device))->info().max_group_size;
}

Kernel Program::kernel(std::string_view name) const {
  const auto found = std::ranges::find(kernels_, name, &Kernel::name);
  if (found != kernels_.end()) return *found;
  std::string names;
  for (const Kernel& kernel : kernels_) names += (names.empty() ? "" : ", ") + kernel.name();
  refuse("the program has no kernel \"{}\"; it has {}", name, names.empty() ? "none" : names);
}

Kernel Program::kernel(std::size_t index) const {
  if (index >= size()) refuse("the program has no kernel {}; it has {}", index, size());
  return kernels_[index];
}

}  // namespace tideline
