#include <algorithm>

#include <tideline/device_context.h>
#include <tideline/program.h>

#include "base/errors.h"
#include "devices/compiler/format/archive.h"
#include "devices/core/kernel_variants.h"

namespace tideline {

const KernelVariants::FunctionRef* KernelVariants::find(const DeviceCore& device) const {
  const void* domain = device.backend().function_domain();
  const FunctionRef* found = nullptr;
  for (const Variant& variant : variants_) {
    if (variant.domain != domain) continue;
    found = &variant.function;
    if (variant.checks_bounds == device.checks_bounds()) break;
  }
  return found;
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

bool KernelVariants::has_own(const DeviceCore& device) const {
  return std::ranges::any_of(variants_, [&](const Variant& variant) {
    return variant.domain == device.backend().function_domain() &&
           variant.checks_bounds == device.checks_bounds();
  });
}

void KernelVariants::add(const DeviceCore& device, FunctionRef function) {
  if (has_own(device)) return;
  const backend::FunctionInfo& info = function->info();
  variants_.push_back(
      {device.backend().function_domain(), device.checks_bounds(), std::move(function)});
  has_native_ |= !info.portable;
  has_user_code_ |= info.is_user_code;
  if (info.portable) add_portable(info);
}

void KernelVariants::add_portable(const backend::FunctionInfo& function) {
  const auto accesses_of = [](const backend::FunctionInfo* one) {
    return compiler::serialize(one->portable->parameters) +
           compiler::serialize(one->portable->summary);
  };
  if (std::ranges::count(portable_, accesses_of(&function), accesses_of) != 0) return;
  const std::vector<backend::Parameter>& parameters = function.parameters;
  if (!portable_.empty() && parameters.size() != parameter_count_)
    std::ranges::fill(deciding_arguments_, ~0ull);
  portable_.push_back(&function);
  parameter_count_ = parameters.size();
  for (const compiler::Expression& expression : function.portable->summary.expressions) {
    const std::uint32_t index = expression.operands[0];
    if (expression.op != compiler::Expression::Op::kArgument) continue;
    const auto locals =
        std::ranges::count(std::span(parameters).first(index), backend::Parameter::Kind::kLocal,
                           &backend::Parameter::kind);
    if (index < 64) deciding_arguments_[0] |= std::uint64_t{1} << index;
    if (index - locals < 64) deciding_arguments_[1] |= std::uint64_t{1} << (index - locals);
  }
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
