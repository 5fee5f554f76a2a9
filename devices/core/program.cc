#include <algorithm>

#include <tideline/device_context.h>
#include <tideline/program.h>

#include "base/errors.h"
#include "devices/core/kernel_variants.h"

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
  std::string reasons;
  ErrorCode code{};
  for (const auto& [domain, error] : failures_) {
    if (domain != device.backend().function_domain()) continue;
    reasons += str_format("{}{}", reasons.empty() ? "" : "\n", error.what());
    code = error.code();
  }
  if (!reasons.empty())
    raise(code, "kernel \"{}\" was not built for {}: {}", name_, device.name(), reasons);
  throw_invalid(
      "kernel \"{}\" has no implementation for {}: its program had no image for that device, or "
      "was built by another runtime",
      name_, device.name());
}

void KernelVariants::add(const DeviceCore& device, FunctionRef function) {
  if (find(device) != nullptr) return;
  functions_.emplace_back(device.backend().function_domain(), std::move(function));
}

void KernelVariants::add_failure(const DeviceCore& device, const Error& error) {
  failures_.emplace_back(device.backend().function_domain(), error);
}

const KernelVariants& Kernel::variants() const {
  if (!variants_) throw_invalid("the kernel is empty: take one from a Program");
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
  throw_invalid("the program has no kernel \"{}\"; it has {}{}", name,
                names.empty() ? "none" : names, failures_);
}

Kernel Program::kernel(std::size_t index) const {
  if (index >= size()) throw_invalid("the program has no kernel {}; it has {}", index, size());
  return kernels_[index];
}

}  // namespace tideline
